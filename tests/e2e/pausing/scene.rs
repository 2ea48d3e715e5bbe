//! A root over two apps, `web` and `control`, in a shared lab under names of its own.

use gitops_shared::cluster::Resource;
use gitops_shared::object::Object;

use gitops_tests::git::Repository;
use gitops_tests::lab::{Lab, Version, application, project};
use gitops_tests::plugins::{Gitops, Outcome};
use gitops_tests::{unique, wait_until};
use serde_json::{Value, json};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    AppOfApps,
    SelfManagedRoot,
    ApplicationSet,
    ProjectInGit,
    ProjectWithWindows,
    ServerSideRoot,
    /// The root also declares the project's windows, and so leaves no last-applied annotation.
    ServerSideWindows,
    /// The root's own project declares windows too, and a third app applies it.
    ThreeLevels,
    ReplacingOwner,
}

pub struct Scene {
    pub lab: &'static Lab,
    pub repository: Repository,
    /// The workloads' namespace, the project, and the start of every app's name.
    pub name: String,
    layout: Layout,
}

impl Scene {
    pub fn new(version: Version, layout: Layout) -> Self {
        Self::prepared(version, layout, |_| {})
    }

    /// `prepare` may change the repository before the first commit.
    pub fn prepared(version: Version, layout: Layout, prepare: impl FnOnce(&Self)) -> Self {
        use Layout::*;
        let lab = Lab::shared(version);
        let scene = Self { lab, repository: Repository::under(lab.folder()), name: unique("p"), layout };
        lab.create_namespace(&scene.name);
        scene.declare_children("first");
        ["web", "control"].iter().for_each(|app| scene.declare_workload(app, "first"));
        let own = scene.project(&scene.name);
        let of_root = scene.project(&scene.app("ops"));
        let mut root = scene.application("root", "apps");
        match layout {
            ServerSideRoot | ServerSideWindows => {
                root["spec"]["syncPolicy"]["syncOptions"] = json!(["ServerSideApply=true"])
            }
            ReplacingOwner => root["spec"]["syncPolicy"]["syncOptions"] = json!(["Replace=true"]),
            ThreeLevels => root["spec"]["project"] = of_root["metadata"]["name"].clone(),
            SelfManagedRoot => scene.repository.write_object("apps/root.yaml", &root),
            _ => {}
        }
        if !matches!(layout, AppOfApps | SelfManagedRoot | ApplicationSet | ServerSideRoot) {
            scene.repository.write_object("apps/project.yaml", &own);
        }
        let mut top = scene.application("top", "top");
        top["spec"]["project"] = scene.app("base").into();
        scene.repository.write_object("top/root.yaml", &root);
        scene.repository.write_object("top/project.yaml", &of_root);
        prepare(&scene);
        scene.repository.push("first");
        let by_hand =
            if layout == ThreeLevels { [project(&scene.app("base")), top] } else { [project(&scene.name), root] };
        by_hand.iter().for_each(|object| lab.apply_object(object));
        scene.apps().iter().for_each(|app| lab.wait_until_synced(app));
        scene
    }

    fn project(&self, name: &str) -> Value {
        let mut project = project(name);
        if matches!(self.layout, Layout::ProjectWithWindows | Layout::ServerSideWindows | Layout::ThreeLevels) {
            project["spec"]["syncWindows"] =
                json!([{"kind": "deny", "schedule": "0 3 * * *", "duration": "1h", "applications": ["nightly"]}]);
        }
        project
    }

    pub fn app(&self, role: &str) -> String {
        format!("{}-{role}", self.name)
    }

    /// Parents first.
    fn apps(&self) -> Vec<String> {
        ["top", "root", "web", "control"][usize::from(self.layout != Layout::ThreeLevels)..]
            .iter()
            .map(|role| self.app(role))
            .collect()
    }

    pub fn application(&self, role: &str, path: &str) -> Value {
        application(&self.app(role), &self.name, &self.repository.url, path, &self.name)
    }

    /// The mark is a label on the children, which shows whether their parent still deploys.
    pub fn declare_children(&self, mark: &str) {
        let child = |role: &str| {
            let mut child = self.application(role, role);
            child["metadata"]["labels"] = json!({"mark": mark, "scene": self.name});
            child
        };
        if self.layout == Layout::ApplicationSet {
            let template = child("{{role}}");
            let spec = json!({
                "generators": [{"list": {"elements": [{"role": "web"}, {"role": "control"}]}}],
                "template": {"metadata": template["metadata"], "spec": template["spec"]},
            });
            let set = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "metadata": {"name": self.name, "namespace": "argocd"}, "spec": spec});
            self.repository.write_object("apps/set.yaml", &set);
        } else {
            ["web", "control"]
                .iter()
                .for_each(|role| self.repository.write_object(&format!("apps/{role}.yaml"), &child(role)));
        }
    }

    /// Changes an app's manifest in the checkout.
    pub fn amend(&self, role: &str, patch: Value) {
        let file = format!("apps/{role}.yaml");
        let mut app = gitops_shared::yaml::parse(&self.repository.read(&file)).unwrap();
        json_patch::merge(&mut app, &patch);
        self.repository.write_object(&file, &app);
    }

    pub fn declare_workload(&self, role: &str, release: &str) {
        let text = format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {role}\ndata:\n  value: git # tuned\n  release: {release}\n"
        );
        self.repository.write(&format!("{role}/map.yaml"), text);
    }

    /// Pushes, and waits until every app has been compared with the commit.
    pub fn push(&self, message: &str) -> String {
        let commit = self.repository.push(message);
        for app in self.apps() {
            wait_until(&format!("{app} has seen the commit"), || {
                let live = self.lab.app(&app);
                live.skips_reconcile() || live.status.sync.revisions() == [commit.clone()] || {
                    self.lab.refresh(&app);
                    false
                }
            });
        }
        commit
    }

    /// Pushes a release of `web`, and waits until it is deployed. Returns its commit.
    pub fn release(&self, release: &str) -> String {
        self.declare_workload("web", release);
        let commit = self.push(&format!("Release {release}"));
        wait_until("the release is deployed", || self.data("web", "release") == release);
        self.lab.wait_until_synced(&self.app("web"));
        commit
    }

    /// While `web` is held: leaves a sync waiting that would create the ConfigMap `old`, and pushes the release `fixed`.
    pub fn freeze_a_sync_of_an_old_commit(&self) {
        let web = self.app("web");
        let metadata = json!({"name": "old", "annotations": {"argocd.argoproj.io/sync-options": "Prune=false"}});
        self.repository
            .write_object("web/old.yaml", &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
        let old = self.push("a bad commit");
        let operation = json!({"initiatedBy": {"automated": true}, "sync": {"revision": old}});
        self.lab.edit(
            &Resource::APPLICATIONS,
            "argocd",
            &web,
            json!({"operation": operation, "status": {"operationState": null}}),
        );
        wait_until("the sync is frozen", || {
            self.lab.app(&web).sync_in_progress().is_some_and(|state| state.message.contains("sync window"))
        });
        self.repository.git(&["rm", "--quiet", "web/old.yaml"]);
        self.declare_workload("web", "fixed");
        self.repository.push("the fix");
    }

    pub fn declare_claim(&self, role: &str) {
        let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        let claim =
            json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": role}, "spec": spec});
        self.repository.write_object(&format!("{role}/claim.yaml"), &claim);
    }

    pub fn claim(&self, role: &str) -> Value {
        self.lab.get(&Resource::known("v1", "PersistentVolumeClaim", "persistentvolumeclaims", true), &self.name, role)
    }

    pub fn has_claim(&self, role: &str) -> bool {
        let claim = self.claim(role);
        !claim.is_null() && claim.at("/metadata/deletionTimestamp").is_null()
    }

    pub fn data(&self, role: &str, key: &str) -> String {
        self.lab.get(&Resource::CONFIG_MAPS, &self.name, role)["data"][key].text("").to_owned()
    }

    pub fn edit(&self, role: &str) {
        self.lab.edit(&Resource::CONFIG_MAPS, &self.name, role, json!({"data": {"value": "hotfix"}}));
    }

    /// The same edit to the control app is healed, while `web` keeps its own.
    #[track_caller]
    pub fn assert_edit_survives(&self) {
        self.edit("control");
        if !self.lab.app(&self.app("web")).skips_reconcile() {
            self.lab.refresh(&self.app("web"));
        }
        wait_until("the control app is healed", || self.data("control", "value") == "git");
        assert_eq!(self.data("web", "value"), "hotfix");
    }

    /// `WEB` and the like in the arguments stand for this scene's apps, and `PROJECT` for its project.
    pub fn gitops(&self, arguments: &str) -> Gitops {
        let arguments =
            ["web", "control", "root"].iter().fold(arguments.replace("PROJECT", &self.name), |text, role| {
                text.replace(&role.to_uppercase(), &self.app(role))
            });
        Gitops::new(&format!("pause-heal {arguments}")).on(self.lab).in_folder(&self.repository.checkout)
    }

    /// This scene's entries in `status`. Its exit code speaks of other scenes too.
    pub fn pauses(&self) -> Vec<Value> {
        let outcome = self.gitops("status").json();
        assert!(outcome.document.at("/data/pauses").is_array(), "{outcome}");
        outcome
            .document
            .list("/data/pauses")
            .iter()
            .filter(|pause| pause.text("/app").starts_with(&self.name))
            .cloned()
            .collect()
    }

    pub fn states(&self) -> Vec<String> {
        self.pauses().iter().map(|pause| pause.text("/state").to_owned()).collect()
    }

    /// Every spec but for the mark, and any record of a pause.
    pub fn specs(&self) -> Vec<Value> {
        let all = [Resource::APPLICATIONS, Resource::APPLICATION_SETS, Resource::PROJECTS]
            .into_iter()
            .flat_map(|kind| self.lab.list(&kind, "argocd"));
        let marks = |object: &Value| {
            let is_ours = |key: &str| key.starts_with("kubectl-gitops/") || key.ends_with("/skip-reconcile");
            let ours = object.entries("/metadata/annotations").filter(|(key, _)| is_ours(key));
            ours.map(|(key, value)| format!("{key}: {value}")).collect::<Vec<_>>()
        };
        let spec = |mut object: Value| {
            gitops_shared::object::remove(&mut object, &["spec", "template", "metadata", "labels", "mark"]);
            json!([object.name(), object["spec"], marks(&object)])
        };
        all.filter(|object| object.name().starts_with(&self.name)).map(spec).collect()
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        self.lab.clear_apps(&self.name, &self.repository.url);
    }
}

pub const AS_COLLEAGUE: &str = "--as colleague --as-group system:masters";

pub fn saved_files(outcome: &Outcome) -> Vec<std::path::PathBuf> {
    let folders = outcome.home.path().join(".local/state/kubectl-gitops").read_dir().into_iter().flatten();
    folders.flat_map(|folder| folder.unwrap().path().read_dir().unwrap()).map(|file| file.unwrap().path()).collect()
}

pub fn has_saved(outcome: &Outcome, text: &str) -> bool {
    saved_files(outcome).iter().any(|file| std::fs::read_to_string(file).unwrap().contains(text))
}
