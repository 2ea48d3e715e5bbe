//! One app with a repository and a namespace of its own, in the lab that runs workloads.

use std::sync::Once;

use gitops_shared::cluster::Resource;
use gitops_shared::object::Object;
use gitops_tests::git::Repository;
use gitops_tests::lab::{Lab, Version, application};
use gitops_tests::{unique, wait_until};
use serde_json::{Value, json};

use super::manifests::Manifest;

pub const CASCADE: &str = "resources-finalizer.argocd.argoproj.io";

pub struct Case {
    pub lab: &'static Lab,
    /// Of the app, and of its namespace.
    pub name: String,
    pub repository: Repository,
}

/// The CRDs and settings go in before the first app, so that Argo CD knows them from the start.
pub fn prepared_lab(version: Version) -> &'static Lab {
    static INSTALLED: [Once; 2] = [Once::new(), Once::new()];
    let lab = Lab::with_workloads(version);
    INSTALLED[version as usize].call_once(|| {
        lab.kubectl(&["patch", "configmap/argocd-cm", "--type=merge", "--patch", include_str!("child-health.yaml")]);
        lab.apply(include_str!("crds.yaml"));
        wait_until("the CRDs and their schemas are served", || {
            let explains = |kind| lab.command("kubectl").args(["explain", kind]).output().unwrap().status.success();
            ["buckets", "externalsecrets", "secretstores"].into_iter().all(explains)
        });
    });
    lab
}

impl Case {
    /// The name says nothing of the fault, so that no answer can match by repeating it.
    pub fn new() -> Self {
        Self::on(Version::preferred())
    }

    pub fn on(version: Version) -> Self {
        let case = Self::without_namespace(version);
        case.lab.create_namespace(&case.name);
        // Until Kubernetes has added these, any pod would be stuck for another reason.
        wait_until("the namespace can run pods", || {
            !case.live("ServiceAccount", "default").is_null() && !case.live("ConfigMap", "kube-root-ca.crt").is_null()
        });
        case
    }

    pub fn without_namespace(version: Version) -> Self {
        let lab = prepared_lab(version);
        Self { lab, name: unique("shop"), repository: Repository::under(lab.folder()) }
    }

    /// Writes objects to a folder of the checkout, each to its own file.
    pub fn write(&self, folder: &str, objects: &[Value]) {
        for object in objects {
            let file = format!("{folder}/{}-{}.yaml", object.kind().to_lowercase(), object.name());
            self.repository.write_object(&file, object);
        }
    }

    /// Adds or replaces objects of the app in git. Returns the commit.
    pub fn push(&self, objects: &[Value]) -> String {
        self.write("work", objects);
        self.repository.push("Change the shop")
    }

    /// An app that deploys a folder to the case's namespace. It gives up after one quick retry.
    pub fn app_of(&self, name: &str, folder: &str) -> Value {
        application(name, "default", &self.repository.url, folder, &self.name)
            .with(json!({"spec": {"syncPolicy": {"retry": {"limit": 1, "backoff": {"duration": "1s"}}}}}))
    }

    /// Pushes the objects and creates their app.
    pub fn deploy(&self, objects: &[Value]) {
        self.deploy_with(json!({}), objects);
    }

    /// The same, with a change to the Application.
    pub fn deploy_with(&self, patch: Value, objects: &[Value]) {
        let app = self.app_of(&self.name, "work").with(patch);
        self.repository.write_object("app.yaml", &app);
        self.push(objects);
        self.lab.apply_object(&app);
    }

    /// Pushes a change, and makes Argo CD see it.
    pub fn update(&self, objects: &[Value]) -> String {
        let commit = self.push(objects);
        self.wait_for_app("Argo CD has the commit", |app| app.text("/status/sync/revision") == commit);
        commit
    }

    /// Creates an object in the namespace, as a person would.
    pub fn create(&self, object: Value) {
        self.lab.apply_object(&object.in_namespace(&self.name));
    }

    /// Writes the status of a custom resource, in place of its controller.
    pub fn set_status(&self, object: &str, status: Value) {
        let patch = json!({"status": status}).to_string();
        self.kubectl(&["patch", object, "--subresource=status", "--type=merge", "--patch", &patch]);
    }

    pub fn delete_app(&self) {
        self.lab.delete(&Resource::APPLICATIONS, "argocd", &self.name);
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        self.lab.kubectl(&[&["--namespace", &self.name], arguments].concat())
    }

    pub fn app(&self) -> Value {
        self.lab.get(&Resource::APPLICATIONS, "argocd", &self.name)
    }

    /// The case's own app, and the others that deploy from its repository.
    pub fn apps(&self) -> Vec<Value> {
        let mut apps = self.lab.list(&Resource::APPLICATIONS, "argocd");
        apps.retain(|app| app.name() == self.name || app.text("/spec/source/repoURL") == self.repository.url);
        apps
    }

    /// Null if the namespace has no such object.
    pub fn live(&self, kind: &str, name: &str) -> Value {
        let groups = ["v1", "apps/v1", "batch/v1", "granary.example.com/v1", "external-secrets.io/v1"];
        let resource = groups.iter().find_map(|group| self.lab.cluster.resource(group, kind).unwrap());
        self.lab.get(&resource.unwrap(), &self.name, name)
    }

    /// An object of the namespace, as `why` names it.
    pub fn named(&self, kind: &str, name: &str) -> String {
        format!("{kind} {}/{name}", self.name)
    }
}

impl Drop for Case {
    fn drop(&mut self) {
        self.lab.clear_apps(&self.name, &self.repository.url);
        self.lab.clear_workloads(&self.name);
    }
}
