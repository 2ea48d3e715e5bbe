//! What the root step checks before it applies, and how it waits.

use gitops_shared::argocd::HealthState;
use gitops_shared::cluster::Resource;
use gitops_shared::object::Object;
use gitops_tests::git::Repository;
use gitops_tests::http::Server;
use gitops_tests::lab::{ArgoCd, Lab, Version, application, argocd_crds, project};
use gitops_tests::{unique, wait_until};
use serde_json::{Value, json};

use super::{bootstrap, checks, steps};

const WORKLOAD: &str = "apiVersion: apps/v1
kind: Deployment
metadata: {name: NAME}
spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}
";

struct Tree {
    lab: &'static Lab,
    repository: Repository,
    name: String,
}

impl Tree {
    fn new() -> Self {
        let lab = Lab::shared(Version::preferred());
        let tree = Self { lab, repository: Repository::under(lab.folder()), name: unique("b") };
        lab.create_namespace(&tree.name);
        tree.declare("root.yaml", "root", "apps", json!({}));
        tree
    }

    fn declare(&self, file: &str, role: &str, path: &str, patch: Value) {
        let mut app = application(&format!("{}-{role}", self.name), "default", &self.repository.url, path, &self.name);
        json_patch::merge(&mut app, &patch);
        self.repository.write_object(file, &app);
    }

    fn child(&self, role: &str, manifest: &str, patch: Value) {
        self.declare(&format!("apps/{role}.yaml"), role, role, patch);
        self.repository.write(&format!("{role}/all.yaml"), manifest.replace("NAME", role));
    }

    fn apply(&self, flags: &str) -> gitops_tests::plugins::Outcome {
        bootstrap(self.lab, &self.repository, &format!("apply --yes --root root.yaml {flags}")).json()
    }

    fn is_applied(&self) -> bool {
        !self.lab.app(&format!("{}-root", self.name)).metadata.name.is_empty()
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.lab.clear_apps(&self.name, &self.repository.url);
    }
}

#[test]
fn a_path_that_is_not_pushed_and_a_child_that_is_too_large_stop_it() {
    let tree = Tree::new();
    tree.repository.push("only the root");
    let large =
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: NAME}}\ndata: {{text: {}}}\n", "x".repeat(300_000));
    tree.child("large", &large, json!({}));
    assert_eq!(checks(&tree.apply("").exits(1).says("only in your checkout"), "fail"), ["source"]);
    tree.declare("root.yaml", "root", "apps", json!({"spec": {"project": "nowhere"}}));
    tree.repository.push("a child");
    assert_eq!(
        checks(&tree.apply("").exits(1).says("ServerSideApply=true"), "fail"),
        ["project", "annotation-too-large"]
    );
    assert!(!tree.is_applied());

    tree.child("large", &large, json!({"spec": {"syncPolicy": {"syncOptions": ["ServerSideApply=true"]}}}));
    tree.declare("root.yaml", "root", "apps", json!({}));
    tree.repository.push("server-side");
    assert_eq!(checks(&tree.apply("").exits(0), "warn"), ["control-plane-down"]);
}

#[test]
fn it_waits_for_each_child_and_explains_one_that_is_stuck() {
    let tree = Tree::new();
    tree.child("slow", WORKLOAD, json!({}));
    tree.child("manual", WORKLOAD, json!({"spec": {"syncPolicy": null}}));
    tree.child("stuck", WORKLOAD, json!({"spec": {"source": {"path": "no/such/path"}}}));
    tree.repository.push("children");
    tree.apply("--timeout 20s").exits(1).says("slow (Synced, Progressing)").says("app path does not exist");
    assert_eq!(tree.lab.app(&format!("{}-root", tree.name)).status.health.status, HealthState::Healthy);

    tree.repository.git(&["rm", "--quiet", "apps/stuck.yaml"]);
    tree.repository.push("drop it");
    tree.lab.refresh(&format!("{}-root", tree.name));
    let status = json!({"status": {"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1}});
    tree.lab.kubectl(&[
        "-n",
        &tree.name,
        "patch",
        "deploy/slow",
        "--subresource=status",
        "--type=merge",
        "-p",
        &status.to_string(),
    ]);
    assert!(checks(&tree.apply("").exits(0), "warn").contains(&"manual-sync"));
}

#[test]
fn repointing_a_root_says_what_it_would_prune() {
    let tree = Tree::new();
    tree.child(
        "old",
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: NAME}\n",
        json!({"metadata": {"finalizers": [gitops_shared::argocd::CASCADE_FINALIZER]}}),
    );
    tree.declare("other/root.yaml", "root", "other", json!({}));
    tree.repository.push("two folders");
    tree.apply("").exits(0);
    tree.declare("root.yaml", "root", "other", json!({}));
    let refused = tree.apply("").exits(1).says(&format!("{}-old, and all that it deployed", tree.name));
    assert_eq!(
        (checks(&refused, "fail"), checks(&refused, "warn")),
        (vec!["prune"], vec!["control-plane-down", "self-referencing-root"])
    );
    let patch = format!(
        "patch: {{kind: Application, namespace: argocd, name: {}-root, merge: {{spec: {{source: {{path: other}}}}}}}}",
        tree.name
    );
    for step in ["apply: {path: root.yaml}", &patch] {
        tree.repository.write("gitops.yaml", format!("version: 1\nbootstrap: [{{name: a, {step}}}]\n"));
        assert_eq!(checks(&bootstrap(tree.lab, &tree.repository, "apply --yes").json().exits(1), "fail"), ["prune"]);
    }
    tree.repository.write(
        "gitops.yaml",
        "version: 1\nbootstrap: [{name: a, apply: {path: root.yaml}}, {name: b, root: {path: root.yaml}}]\n",
    );
    assert_eq!(steps(&bootstrap(tree.lab, &tree.repository, "apply --yes").json().exits(1), "pass"), ["a"]);
    tree.apply("--allow prune").exits(0);
    wait_until("the old child's objects are gone", || {
        tree.lab.get(&Resource::CONFIG_MAPS, &tree.name, "old").is_null()
    });
}

#[test]
fn a_set_and_an_app_can_both_be_roots() {
    let tree = Tree::new();
    tree.child("web", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: NAME}\n", json!({}));
    tree.repository.write("extra/map.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: extra}\n");
    let template =
        application(&format!("{}-{{{{role}}}}", tree.name), "default", &tree.repository.url, "{{role}}", &tree.name);
    let spec = json!({"generators": [{"list": {"elements": [{"role": "extra"}]}}], "template": {"metadata": template["metadata"], "spec": template["spec"]}});
    tree.repository.write_object("set.yaml", &json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "metadata": {"name": tree.name}, "spec": spec}));
    tree.repository.push("roots");
    tree.apply("--root set.yaml").exits(0);
    assert_eq!(
        ["web", "extra"].map(|name| tree.lab.get(&Resource::CONFIG_MAPS, &tree.name, name).name().to_owned()),
        ["web", "extra"]
    );
    assert_eq!(tree.apply("--root set.yaml").exits(0).ids("pass").len(), 2);
}

/// No controller runs here, so nothing connects to these repositories but the plugin.
#[test]
fn settings_controllers_rights_and_credentials_are_reported_at_once() {
    let (lab, repository) = (Lab::start(Version::preferred(), ArgoCd::Idle), Repository::default());
    let private = Server::start(|_| {
        http::Response::builder().status(401).header("www-authenticate", "Basic").body(Vec::new()).ok()
    });
    let (over_http, over_ssh) = (format!("{}/private.git", private.url()), "ssh://git@127.0.0.1:1/private.git");
    let roots = [("http", over_http.as_str()), ("ssh", over_ssh)]
        .map(|(name, url)| format!("---\n{}\n", application(name, "default", url, "apps", "argocd")));
    repository.write("root.yaml", roots.concat());
    let plan = |flags: &str| bootstrap(&lab, &repository, &format!("plan --root root.yaml {flags}")).json();
    let known_hosts = |hosts: &str| {
        lab.apply_object(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "argocd-ssh-known-hosts-cm"}, "data": {"ssh_known_hosts": hosts}}))
    };
    let label = |value: Value| {
        lab.edit(
            &Resource::CONFIG_MAPS,
            "argocd",
            "argocd-cm",
            json!({"metadata": {"labels": {"app.kubernetes.io/part-of": value}}}),
        )
    };
    known_hosts("");
    label(Value::Null);
    lab.apply(
        &WORKLOAD.replace("NAME", "argocd-repo-server").replace("spec: {selector", "spec: {replicas: 0, selector"),
    );
    lab.grant("reader", "", json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]));
    let refused = bootstrap(&lab, &repository, "apply --yes --root root.yaml --as reader")
        .json()
        .exits(1)
        .says("app.kubernetes.io/part-of=argocd")
        .says("asks for a login")
        .says("no SSH key")
        .says("[127.0.0.1]:1 is not among");
    let mut failed = checks(&refused, "fail");
    failed.dedup();
    assert_eq!(failed, ["settings", "control-plane-down", "permission", "repo-trust-missing"]);

    known_hosts("[127.0.0.1]:1 ssh-ed25519 AAAA");
    label("argocd".into());
    lab.edit(&Resource::DEPLOYMENTS, "argocd", "argocd-repo-server", json!({"spec": {"replicas": 1}}));
    lab.finish_rollouts();
    for (name, url, key) in [("http", over_http.as_str(), "password"), ("ssh", over_ssh, "sshPrivateKey")] {
        lab.apply_object(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "labels": {"argocd.argoproj.io/secret-type": "repository"}}, "stringData": {"url": url, key: "x"}}));
    }
    plan("").exits(0);
}

#[test]
fn a_root_that_comes_with_its_crd_and_project_goes_in_last() {
    let (lab, repository) = (Lab::start(Version::preferred(), ArgoCd::Absent), Repository::default());
    repository.write("apps/README.md", "");
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "argocd"}});
    let objects = [
        vec![application("root", "boot", &repository.url, "apps", "argocd"), project("boot"), namespace],
        argocd_crds(lab.version),
    ]
    .concat();
    repository.write("root.yaml", objects.iter().map(|object| format!("---\n{object}\n")).collect::<String>());
    repository.push("all in one");
    // With no controller to answer, the wait that follows runs out.
    bootstrap(&lab, &repository, "apply --yes --root root.yaml --timeout 25s")
        .run()
        .exits(1)
        .says("application controller");
    let written = |resource: &Resource, name: &str| {
        lab.get(resource, "argocd", name).text("/metadata/resourceVersion").parse::<u64>().unwrap()
    };
    assert!(
        written(&Resource::CRDS, "applications.argoproj.io") < written(&Resource::PROJECTS, "boot")
            && written(&Resource::PROJECTS, "boot") < written(&Resource::APPLICATIONS, "root")
    );
}
