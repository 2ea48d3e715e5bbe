//! A root with its children, in a repository and a namespace of its own.

use std::collections::BTreeMap;

use gitops_shared::cluster::Resource;
use gitops_shared::object::Object;
use gitops_tests::git::Repository;
use gitops_tests::lab::{Lab, Version, application, kubelet, project};
use gitops_tests::plugins::{Gitops, Outcome};
use gitops_tests::{unique, wait_until};
use serde_json::{Value, json};

use crate::why::case::{CASCADE, prepared_lab};
use crate::why::manifests::{Manifest, claim, config_map, deployment, object};

/// A StorageClass whose volumes can grow.
pub const ELASTIC: &str = "elastic";

pub struct Scene<'a> {
    pub lab: &'a Lab,
    /// Of the root, the project and the namespace. Every other app's name begins with it.
    pub name: String,
    pub repository: Repository,
}

/// By kind and name.
pub type Uids = BTreeMap<String, String>;

/// A Deployment with its claim and its settings, all named after it.
pub fn workload(name: &str) -> Vec<Value> {
    let pods = deployment(name, "web").mounting(json!({"persistentVolumeClaim": {"claimName": name}}));
    // A guard cannot go where git has sync options.
    let settings = config_map(name, json!({"a": "b"})).annotated("argocd.argoproj.io/sync-options", "Validate=true");
    vec![pods, claim(name, "standard"), settings]
}

impl<'a> Scene<'a> {
    pub fn on(version: Version) -> Self {
        Self::within(prepared_lab(version))
    }

    pub fn within(lab: &'a Lab) -> Self {
        let scene = Self { lab, name: unique("m"), repository: Repository::under(lab.folder()) };
        lab.create_namespace(&scene.name);
        lab.apply_object(&project(&scene.name));
        let class = json!({"provisioner": kubelet::PROVISIONER, "allowVolumeExpansion": true});
        lab.apply_object(&object("storage.k8s.io/v1", "StorageClass", ELASTIC).with(class));
        scene
            .repository
            .write_object("root.yaml", &application(&scene.name, &scene.name, &scene.repository.url, "apps", "argocd"));
        scene.write("apps", &[config_map("anchor", json!({})).in_namespace(&scene.name)]);
        scene
    }

    pub fn app_name(&self, role: &str) -> String {
        format!("{}-{role}", self.name)
    }

    /// It cascades.
    pub fn app(&self, role: &str, folder: &str) -> Value {
        application(&self.app_name(role), &self.name, &self.repository.url, folder, &self.name).held_by(CASCADE)
    }

    /// Its apps are named `PREFIX-ROLE`, and each reads the folder `ROLE`.
    pub fn set(&self, prefix: &str, roles: &[&str]) -> Value {
        let elements: Vec<Value> = roles.iter().map(|role| json!({"role": role})).collect();
        let app = self.app(&format!("{prefix}{{{{role}}}}"), "{{role}}");
        let template = json!({"metadata": {"name": app.name()}, "spec": app["spec"]});
        let spec = json!({"generators": [{"list": {"elements": elements}}], "template": template});
        object("argoproj.io/v1alpha1", "ApplicationSet", &self.name).in_namespace("argocd").with(json!({"spec": spec}))
    }

    /// Each to a file of its own.
    pub fn write(&self, folder: &str, objects: &[Value]) {
        for object in objects {
            self.repository
                .write_object(&format!("{folder}/{}-{}.yaml", object.kind().to_lowercase(), object.name()), object);
        }
    }

    /// Gives the root this child, in the place of whatever had its file.
    pub fn declare(&self, file: &str, child: &Value) {
        self.repository.write_object(&format!("apps/{file}.yaml"), child);
    }

    /// An app named after its folder, with a workload of that name.
    pub fn add(&self, role: &str) {
        self.declare(role, &self.app(role, role));
        self.write(role, &workload(role));
    }

    pub fn delete(&self, file: &str) {
        std::fs::remove_file(self.repository.checkout.join(file)).unwrap();
    }

    /// Pushes, applies the root, and waits until that many pods run and every app has synced.
    pub fn deploy(&self, pods: usize) -> Uids {
        self.repository.push("Describe the apps");
        self.lab.apply(&self.repository.read("root.yaml"));
        wait_until("the pods run", || {
            let running =
                self.lab.list(&Resource::PODS, &self.name).into_iter().filter(|pod| pod.has_condition("Ready"));
            let is_settled = |app: &Value| app.text("/status/sync/status") == "Synced" && app["operation"].is_null();
            running.count() == pods && self.apps().iter().all(is_settled)
        });
        self.uids()
    }

    pub fn apps(&self) -> Vec<Value> {
        let mut apps = self.lab.list(&Resource::APPLICATIONS, "");
        apps.retain(|app| app.text("/spec/source/repoURL") == self.repository.url);
        apps
    }

    pub fn has_app(&self, role: &str) -> bool {
        self.apps().iter().any(|app| app.name() == self.app_name(role))
    }

    fn objects(&self) -> Vec<Value> {
        let kinds = "pods,deployments,statefulsets,persistentvolumeclaims,configmaps,secrets";
        let list: Value =
            serde_json::from_str(&self.lab.kubectl(&["get", kinds, "-n", &self.name, "-o", "json"])).unwrap();
        list.list("/items")
            .iter()
            .filter(|object| object.time("/metadata/deletionTimestamp").is_none())
            .cloned()
            .collect()
    }

    pub fn uids(&self) -> Uids {
        let entry =
            |object: &Value| (format!("{}/{}", object.kind(), object.name()), object.text("/metadata/uid").to_owned());
        self.objects().iter().map(entry).collect()
    }

    /// Those of `before` that are gone, or have been made again.
    pub fn lost(&self, before: &Uids) -> Vec<String> {
        let now = self.uids();
        before.iter().filter(|(name, uid)| now.get(*name) != Some(uid)).map(|(name, _)| name.clone()).collect()
    }

    pub fn gitops(&self, arguments: &str) -> Gitops {
        Gitops::new(arguments).on(self.lab).in_folder(&self.repository.checkout)
    }

    pub fn migrate(&self, arguments: &str) -> Outcome {
        self.gitops(&format!("migrate {arguments} --timeout 100s")).json()
    }

    /// Prepares, pushes and finishes. Returns what finishing said.
    #[track_caller]
    pub fn land(&self, flags: &str) -> Outcome {
        self.migrate(&format!("apply --yes {flags}")).exits(0).says("push now");
        self.repository.push("Migrate");
        let finished = self.migrate("apply --yes").exits(0);
        assert!(finished.ids("changed").iter().any(|(id, _)| *id == "finish"), "{finished}");
        self.assert_no_trace();
        finished
    }

    /// The control: a push with no migration.
    pub fn merge_plainly(&self) {
        self.repository.push("Merge");
        for app in self.apps().iter().filter(|app| app.namespace() == "argocd") {
            let refresh = ["annotate", "--overwrite", "application", app.name(), "argocd.argoproj.io/refresh=normal"];
            // It may have been deleted by now.
            self.lab.command("kubectl").args(refresh).output().unwrap();
        }
    }

    #[track_caller]
    pub fn assert_no_trace(&self) {
        for object in
            self.objects().iter().chain(&self.apps()).chain([&self.lab.get(&Resource::PROJECTS, "argocd", &self.name)])
        {
            let text = object.at("/metadata/annotations").to_string() + object.name();
            assert!(
                !["kubectl-gitops", "resource-policy", "Delete=false"].iter().any(|mark| text.contains(mark)),
                "{object}"
            );
        }
        assert!(
            !self
                .lab
                .get(&Resource::CONFIG_MAPS, "argocd", "kubectl-gitops-migrations")
                .to_string()
                .contains(&self.name)
        );
    }

    /// The app prunes an object that leaves git only if it is its own.
    #[track_caller]
    pub fn assert_tracks(&self, role: &str, folder: &str, name: &str) {
        let app = self.apps().into_iter().find(|app| app.name() == self.app_name(role)).unwrap();
        assert_eq!((app.text("/status/sync/status"), app.list("/status/conditions")), ("Synced", &[][..]));
        self.delete(&format!("{folder}/configmap-{name}.yaml"));
        self.repository.push("Drop the settings");
        let refresh = json!({"metadata": {"annotations": {"argocd.argoproj.io/refresh": "normal"}}});
        wait_until("the new app prunes it", || {
            self.lab.edit(&Resource::APPLICATIONS, app.namespace(), app.name(), refresh.clone());
            self.lab.get(&Resource::CONFIG_MAPS, &self.name, name).is_null()
        });
    }
}

impl Drop for Scene<'_> {
    fn drop(&mut self) {
        self.lab.clear_apps(&self.name, &self.repository.url);
        self.lab.clear_workloads(&self.name);
    }
}
