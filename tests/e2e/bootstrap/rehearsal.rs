//! `bootstrap rehearse`, against what the real Argo CD then does.

use std::collections::BTreeSet;

use gitops_shared::cluster::Resource;
use gitops_shared::object::Object;
use gitops_tests::git::Repository;
use gitops_tests::lab::{Lab, Version, application};
use gitops_tests::plugins::{Gitops, Outcome};
use gitops_tests::proxy::Proxy;
use gitops_tests::{example, wait_until};
use serde_json::{Value, json};

use crate::why::case::Case;
use crate::why::manifests::{Manifest, bucket, claim, config_map, deployment, job, object, service, stateful_set};

fn rehearse(repository: &Repository, flags: &str) -> Gitops {
    Gitops::new(&format!("bootstrap rehearse {flags}")).with_sandbox().in_folder(&repository.checkout)
}

fn apps_that_come_up(outcome: &Outcome) -> BTreeSet<String> {
    let apps = outcome.document.list("/data/apps").iter();
    apps.filter(|app| app["comesUp"] == true).map(|app| app.text("/name").to_owned()).collect()
}

/// One app, with a patch to its Application. It comes up unless it has a cause.
struct Variant {
    name: &'static str,
    cause: Option<&'static str>,
    patch: Value,
    objects: Vec<Value>,
}

fn variants(prefix: &str) -> Vec<Variant> {
    let broken = |name, cause, objects| Variant { name, cause: Some(cause), patch: json!({}), objects };
    let sound = |name, objects| Variant { name, cause: None, patch: json!({}), objects };
    let web = || deployment("web", "web");
    let hook = || job("migrate", "completes").in_phase("PreSync");
    let reading = |workload: Value, source: &str| {
        let from = json!({source: {"name": "db", "key": "url"}});
        workload.with_container(json!({"env": [{"name": "URL", "valueFrom": from}]}))
    };
    let secret = |key: &str| object("v1", "Secret", "db").with(json!({"stringData": {key: "a"}}));
    let account = || object("v1", "ServiceAccount", "migrate");
    let as_account = |workload: Value| workload.with_pod(json!({"serviceAccountName": "migrate"}));
    let with_claim = || web().mounting(json!({"persistentVolumeClaim": {"claimName": "data"}}));
    let late_class = object("storage.k8s.io/v1", "StorageClass", prefix)
        .with(json!({"provisioner": "example.com/disk", "volumeBindingMode": "WaitForFirstConsumer"}));
    let policy =
        object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", prefix).with(json!({"webhooks": [{
            "name": "policy.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"service": {"namespace": format!("{prefix}-webhook"), "name": "web"}},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": format!("{prefix}-webhook")}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
        }]}));
    let no_options = json!({"spec": {"syncPolicy": {"syncOptions": null}}});
    let late_namespace = object("v1", "Namespace", &format!("{prefix}-late-namespace")).in_wave(1);
    vec![
        broken("no-secret", "missing-object", vec![reading(web(), "secretKeyRef")]),
        broken("no-secret-key", "missing-key", vec![reading(web(), "secretKeyRef"), secret("uri")]),
        broken("no-map", "missing-object", vec![web().mounting(json!({"configMap": {"name": "db"}}))]),
        broken(
            "no-map-key",
            "missing-key",
            vec![reading(web(), "configMapKeyRef"), config_map("db", json!({"uri": "a"}))],
        ),
        broken("no-account", "missing-object", vec![as_account(web())]),
        broken("no-class", "missing-object", vec![stateful_set("db", "db", "absent")]),
        broken("no-claim", "missing-object", vec![with_claim()]),
        broken("no-priority", "missing-object", vec![web().with_pod(json!({"priorityClassName": "absent"}))]),
        broken("no-crd", "missing-object", vec![bucket("files").with(json!({"apiVersion": "absent.example.com/v1"}))]),
        Variant { patch: no_options.clone(), ..broken("no-namespace", "missing-object", vec![web()]) },
        Variant {
            patch: json!({"spec": {"project": "absent"}}),
            ..broken("no-project", "missing-object", vec![web()])
        },
        broken("no-path", "render-failed", vec![]),
        broken("hook-account", "deadlock", vec![as_account(hook()), account()]),
        broken("hook-secret", "deadlock", vec![reading(hook(), "secretKeyRef"), secret("url")]),
        broken("late-wave", "deadlock", vec![reading(web(), "secretKeyRef"), secret("url").in_wave(1)]),
        broken("late-phase", "deadlock", vec![reading(web(), "secretKeyRef"), secret("url").in_phase("PostSync")]),
        broken(
            "early-claim",
            "deadlock",
            vec![late_class.in_wave(-2), claim("data", prefix).in_wave(-1), with_claim()],
        ),
        broken("webhook", "deadlock", vec![policy.in_wave(-1), service("web").in_wave(-1), web()]),
        broken(
            "quantity",
            "sync-refused",
            vec![web().with_container(json!({"resources": {"limits": {"memory": "1GB"}}}))],
        ),
        broken(
            "selector",
            "sync-refused",
            vec![web().with(json!({"spec": {"selector": {"matchLabels": {"app": "other"}}}}))],
        ),
        broken("port", "sync-refused", vec![service("web").with(json!({"spec": {"ports": [{"port": 70000}]}}))]),
        broken("too-large", "sync-refused", vec![config_map("page", json!({"text": "x".repeat(270_000)}))]),
        sound("secret", vec![reading(web(), "secretKeyRef"), secret("url")]),
        sound("optional", vec![web().mounting(json!({"secret": {"secretName": "db", "optional": true}}))]),
        sound("early-account", vec![as_account(hook()), account().in_phase("PreSync").in_wave(-1), web()]),
        sound("class", vec![stateful_set("db", "db", "standard")]),
        sound("no-replica", vec![reading(web(), "secretKeyRef").with(json!({"spec": {"replicas": 0}}))]),
        Variant { patch: no_options, ..sound("late-namespace", vec![hook(), late_namespace]) },
    ]
}

fn is_up(app: &Value) -> bool {
    let has_synced = app.text("/status/operationState/phase") == "Succeeded";
    has_synced && app.text("/status/sync/status") == "Synced" && app.text("/status/health/status") == "Healthy"
}

#[test]
fn the_apps_that_it_says_come_up_are_the_ones_that_do() {
    let case = Case::without_namespace(Version::preferred());
    let repository = &case.repository;
    let variants = variants(&case.name);
    let name_of = |variant: &Variant| format!("{}-{}", case.name, variant.name);
    let mut apps = Vec::new();
    for variant in &variants {
        let name = name_of(variant);
        let policy =
            json!({"syncOptions": ["CreateNamespace=true"], "retry": {"limit": 1, "backoff": {"duration": "1s"}}});
        let app = application(&name, "default", &repository.url, variant.name, &name);
        apps.push(app.with(json!({"spec": {"syncPolicy": policy}})).with(variant.patch.clone()));
        case.write(variant.name, &variant.objects);
    }
    case.write("apps", &apps);
    let root = application(&case.name, "default", &repository.url, "apps", "argocd");
    repository.write_object("root.yaml", &root);
    repository.push("Describe the apps");

    let rehearsed = rehearse(repository, "--no-cluster --root root.yaml").json().exits(1);
    for variant in &variants {
        let is_of_it = |(_, subject): &&(&str, &str)| subject.split([' ', ',']).any(|app| app == name_of(variant));
        assert_eq!(
            rehearsed.ids("fail").iter().find(is_of_it).map(|(id, _)| *id),
            variant.cause,
            "{}: {rehearsed}",
            variant.name
        );
    }
    let mut foreseen = apps_that_come_up(&rehearsed);
    foreseen.remove(&case.name);

    case.lab.apply_object(&root);
    let children = || case.apps().into_iter().filter(|app| app.name() != case.name).collect::<Vec<_>>();
    let up = || children().iter().filter(|app| is_up(app)).map(|app| app.name().to_owned()).collect::<BTreeSet<_>>();
    let has_been_tried =
        |app: &Value| app.at("/status/operationState").is_object() || !app.list("/status/conditions").is_empty();
    // The sound ones are the control: they were created with the others, and need as many steps.
    wait_until("every app has been tried, and just those are up", || {
        children().iter().filter(|app| has_been_tried(app)).count() == variants.len() && up() == foreseen
    });
    assert_eq!(foreseen.len(), 6);
    case.lab.kubectl(&["delete", "validatingwebhookconfiguration", &case.name]);
    case.lab.clear_apps(&case.name, &repository.url);
    variants.iter().for_each(|variant| case.lab.clear_workloads(&name_of(variant)));
}

#[test]
fn the_example_comes_up_until_its_secret_is_late_or_left_out() {
    let repository = example::publish_without_lab();
    let whole = rehearse(&repository, "--no-cluster").json().exits(0);
    assert_eq!(apps_that_come_up(&whole).len(), 18, "{whole}");

    rehearse(&repository, "--no-cluster --skip database-password")
        .run()
        .exits(1)
        .says("nothing provides Secret postgres/postgres");
    let runbook = repository.read("gitops.yaml");
    let (before, root) = runbook.split_at(runbook.find("  - name: root").unwrap());
    repository.write(
        "gitops.yaml",
        before.replace("  - name: database-password", &format!("{root}  - name: database-password")),
    );
    let late = rehearse(&repository, "--no-cluster").json().exits(1);
    assert_eq!(late.ids("fail"), [("step-order", "postgres")], "{late}");
}

#[test]
fn it_writes_to_no_real_cluster_and_runs_no_command() {
    let lab = Lab::bare();
    let repository = example::publish_without_lab();
    let step = "bootstrap:\n  - {name: mark, run: {command: [touch, ran], check: [touch, ran]}}";
    repository.write("gitops.yaml", repository.read("gitops.yaml").replace("bootstrap:", step));
    let proxy = Proxy::watching(lab);
    let outcome = rehearse(&repository, "--allow-commands --yes --keep").env("KUBECONFIG", &proxy.kubeconfig).json();
    let sandbox = outcome.document.at("/data/sandbox").clone();
    let kubeconfig = std::path::Path::new(sandbox.text("/kubeconfig"));
    let mut kubectl = lab.command("kubectl");
    let stored = kubectl.env("KUBECONFIG", kubeconfig).args(["get", "secret/postgres", "-n", "postgres"]).output();
    let ids = sandbox.list("/processIds").iter().map(Value::to_string);
    lab.command("sh").args(["-c", "kill -KILL \"$@\"", "sh"]).args(ids).status().unwrap();

    let outcome = outcome.exits(0);
    assert!(stored.unwrap().status.success(), "the steps wrote to the sandbox: {outcome}");
    assert!(!proxy.calls().is_empty());
    assert_eq!(proxy.writes(), [""; 0]);
    assert!(lab.get(&Resource::CONFIG_MAPS, "kube-system", "ingress-settings").is_null());
    assert!(!repository.checkout.join("ran").exists());
    std::fs::remove_dir_all(kubeconfig.parent().unwrap()).ok();
}

#[test]
fn manifests_are_validated_only_with_the_sandbox() {
    let repository = example::publish_without_lab();
    let run = |arguments: &str| Gitops::new(arguments).in_folder(&repository.checkout);
    let edit = |file: &str, old: &str, new: &str| repository.write(file, repository.read(file).replace(old, new));
    edit("services/wiki/wiki.yaml", "  replicas: 1", "  replica: 1");
    edit("services/postgres/postgres.yaml", "10Gi", "10GB");

    run("bootstrap rehearse --no-cluster").run().exits(2).says("setup-envtest");
    let audit = "audit --offline --rule invalid-manifest";
    assert_eq!(run(audit).json().exits(0).ids("skip"), [("invalid-manifest", "")]);
    for arguments in [audit, "audit impact --offline"] {
        let outcome = run(arguments).with_sandbox().json().exits(1);
        assert!(outcome.ids("fail").contains(&("invalid-manifest", "postgres")), "{outcome}");
        assert!(outcome.ids("warn").contains(&("invalid-manifest", "wiki")), "{outcome}");
    }
}
