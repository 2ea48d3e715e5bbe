//! `bootstrap capture`, from a cluster that is built partly by hand to a second one that equals it.

use gitops_shared::cluster::Resource;
use gitops_shared::object::Object;
use gitops_tests::charts::Charts;
use gitops_tests::example;
use gitops_tests::lab::{ArgoCd, Lab, Version};
use gitops_tests::plugins::Gitops;
use serde_json::{Value, json};

use super::bootstrap;

const PASSWORD: &str = "MARKER-of-the-mailer";
const TOKEN: &str = "MARKER-of-the-chart";

const BY_HAND: [&str; 6] = [
    "-n wiki create ingress wiki --rule=wiki.example.com/*=wiki:8080",
    "-n wiki create cronjob backup --image=registry.example.com/backup --schedule=@daily",
    "create clusterrolebinding admins --clusterrole=cluster-admin --group=admins",
    "-n wiki create secret generic mailer --from-literal=password=MARKER-of-the-mailer",
    "annotate storageclass local-disk storageclass.kubernetes.io/is-default-class=true",
    r#"-n argocd patch configmap argocd-cm --patch={"data":{"url":"https://argocd.example.com"}}"#,
];

/// What those commands, and the release, leave behind.
fn made_by_hand(lab: &Lab) -> Vec<String> {
    let fields = [
        ("-n wiki ingress/wiki", "{.spec}"),
        ("-n wiki cronjob/backup", "{.spec}"),
        ("clusterrolebinding/admins", "{.roleRef}{.subjects}"),
        ("-n wiki secret/mailer", "{.data}"),
        ("storageclass/local-disk", r"{.metadata.annotations.storageclass\.kubernetes\.io/is-default-class}"),
        ("-n argocd configmap/argocd-cm", "{.data.url}"),
        ("-n tools secret/agent", "{.data}"),
    ];
    let read = |(object, path): &(&str, &str)| {
        let output = format!("--output=jsonpath={path}");
        lab.kubectl(&["get", &output].into_iter().chain(object.split(' ')).collect::<Vec<_>>())
    };
    fields.iter().map(read).collect()
}

/// Each document of the file, written by the field manager that its first line names.
fn add_what_distributions_and_operators_leave(lab: &Lab) {
    for document in include_str!("platform.yaml").split("\n---\n").skip(1) {
        let manager = document.lines().next().unwrap().trim_start_matches("# ");
        let file = lab.folder().join("platform.yaml");
        std::fs::write(&file, document).unwrap();
        lab.kubectl(&["create", "--field-manager", manager, "--filename", file.to_str().unwrap()]);
    }
}

#[test]
fn a_second_cluster_is_built_from_what_was_captured() {
    let first = Lab::start(Version::preferred(), ArgoCd::Running);
    let repository = example::publish_without_lab();
    let on_first = |arguments: &str| bootstrap(&first, &repository, arguments);
    first.with_rollouts(|| on_first("apply --yes").run().exits(0));
    add_what_distributions_and_operators_leave(&first);
    on_first("capture --strict").run().exits(0);

    for command in BY_HAND {
        first.kubectl(&command.split(' ').collect::<Vec<_>>());
    }
    let charts = Charts::new(&first);
    let template =
        "{apiVersion: v1, kind: Secret, metadata: {name: agent}, stringData: {token: '{{ .Values.token }}'}}";
    let archive = charts.publish("agent", "1.0.0", &[("templates/secret.yaml", template)]);
    let mut helm = first.command("helm");
    helm.args(["install", "agent", "--namespace=tools", "--create-namespace", &format!("--set=token={TOKEN}")]);
    gitops_tests::output_of(helm.arg(archive));

    let found = on_first("capture --strict").json().exits(1).never_says("MARKER");
    let mut warned = found.ids("warn");
    warned.sort_unstable();
    let expected = [
        ("hand-made-object", "ClusterRoleBinding/admins"),
        ("hand-made-object", "wiki/CronJob/backup"),
        ("hand-made-object", "wiki/Ingress/wiki"),
        ("hand-made-object", "wiki/Secret/mailer"),
        ("hand-made-release", "tools/release/agent"),
        ("hand-set-field", "StorageClass/local-disk"),
        ("hand-set-field", "argocd/ConfigMap/argocd-cm"),
    ];
    assert_eq!(warned, expected, "{found}");

    repository.write("gitops.yaml", format!("# Ours.\n{}", repository.read("gitops.yaml")));
    let written = on_first("capture --write").json().exits(0).never_says("MARKER");
    repository.commit("Capture");
    let change = repository.git(&["show"]);
    assert!(!change.contains("MARKER") && !change.contains("\n-  "), "{change}");
    assert!(repository.read("gitops.yaml").starts_with("# Ours.\n"));
    on_first("capture --strict").run().exits(0);
    let inputs: Vec<&str> = written.document.texts("/data/inputs").collect();
    assert_eq!(inputs, ["WIKI_MAILER_PASSWORD", "AGENT_CHART_REPOSITORY", "AGENT_TOKEN"]);
    let with_inputs = |gitops: Gitops| {
        gitops
            .env("WIKI_MAILER_PASSWORD", PASSWORD)
            .env("AGENT_CHART_REPOSITORY", charts.url())
            .env("AGENT_TOKEN", TOKEN)
    };
    with_inputs(on_first("verify")).run().exits(0);
    on_first("apply --yes --only agent").env("AGENT_CHART_REPOSITORY", charts.url()).run().says("AGENT_TOKEN");
    let original = made_by_hand(&first);
    assert!(original.iter().all(|fields| !fields.is_empty()));

    repository.git(&["push", "--quiet"]);
    let second = Lab::start(Version::preferred(), ArgoCd::Running);
    second.with_rollouts(|| {
        with_inputs(bootstrap(&second, &repository, "apply --yes")).run().exits(0).never_says("MARKER")
    });
    assert_eq!(made_by_hand(&second), original);
    bootstrap(&second, &repository, "capture --strict").run().exits(0);

    // A Pod that runs does not miss its Secret until it starts again.
    second.delete(&Resource::SECRETS, "postgres", "postgres");
    let verified = bootstrap(&second, &repository, "verify --only root").json().exits(1);
    assert_eq!(super::checks(&verified, "fail"), ["secret-missing"]);
}

#[test]
fn what_argo_cd_generates_at_its_first_start_is_not_set_by_hand() {
    let lab = Lab::start(Version::preferred(), ArgoCd::Idle);
    let repository = gitops_tests::git::Repository::default();
    repository.write("gitops.yaml", "{version: 1, bootstrap: [{name: argo-cd, apply: {path: install.yaml}}]}");
    let metadata =
        json!({"name": "argocd-secret", "namespace": "cd", "labels": {"app.kubernetes.io/part-of": "argocd"}});
    repository.write("install.yaml", json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata}).to_string());
    lab.kubectl(&["create", "namespace", "cd"]);
    bootstrap(&lab, &repository, "apply --yes").run().exits(0);
    let as_manager = |manager: &str, arguments: &[&str]| {
        lab.kubectl(&[&["--namespace=cd", "--field-manager", manager], arguments].concat());
    };
    let set = |manager: &str, data: Value| {
        let patch = json!({"stringData": data}).to_string();
        as_manager(manager, &["patch", "secret", "argocd-secret", "--patch", &patch]);
    };
    let set_password = |time: jiff::Timestamp| {
        set("argocd-server", json!({"admin.password": format!("hash of {time}"), "admin.passwordMtime": time}));
    };
    let found = || {
        let outcome = bootstrap(&lab, &repository, "capture").json().exits(0);
        let mut results = outcome.document.list("/results").iter();
        let finding = results.find(|finding| finding["subject"] == "cd/Secret/argocd-secret");
        finding.map(|finding| finding.text("/message").to_owned())
    };
    as_manager("argocd-server", &["create", "secret", "generic", "argocd-initial-admin-secret"]);
    let start = lab.get(&Resource::SECRETS, "cd", "argocd-initial-admin-secret").time("/metadata/creationTimestamp");
    set_password(start.unwrap());
    set("argocd-server", json!({"server.secretkey": "key", "tls.crt": "certificate", "tls.key": "key"}));
    assert_eq!(found(), None);

    set_password(start.unwrap() + jiff::SignedDuration::from_hours(1));
    assert!(found().unwrap().starts_with("set by argocd-server, which last wrote"));
    set("kubectl-patch", json!({"webhook.github.secret": "shared"}));
    let both = found().unwrap();
    assert!(both.contains("by argocd-server") && both.contains("by kubectl-patch"), "{both}");
}

#[test]
fn on_a_terminal_each_is_recorded_ignored_or_skipped() {
    let lab = Lab::start(Version::preferred(), ArgoCd::Idle);
    let repository = gitops_tests::git::Repository::default();
    repository.write("gitops.yaml", "version: 1\n");
    for name in ["a-recorded", "b-ignored", "c-skipped"] {
        lab.kubectl(&["-n", "default", "create", "configmap", name, "--from-literal=a=b"]);
    }
    let (mut terminal, _home) = bootstrap(&lab, &repository, "capture --write").on_terminal();
    const DOWN: &str = "\x1b[B";
    for (name, moves) in [("a-recorded", 0), ("b-ignored", 1), ("c-skipped", 2)] {
        terminal.exp_regex(&format!("warn[^\\n]*{name}")).unwrap();
        terminal.exp_string("skip it for now").unwrap();
        terminal.send_line(&DOWN.repeat(moves)).unwrap();
        if moves == 1 {
            terminal.exp_string("Why need it not come back?").unwrap();
            terminal.send_line("A trial.").unwrap();
        }
    }
    terminal.exp_eof().unwrap();
    let again = bootstrap(&lab, &repository, "capture").json().exits(0);
    assert_eq!(again.ids("warn"), [("hand-made-object", "default/ConfigMap/c-skipped")]);
    assert_eq!(again.ids("skip"), [("hand-made-object", "default/ConfigMap/b-ignored")]);
    let manifest: Value =
        gitops_shared::yaml::objects(&repository.read("captured/default-objects.yaml"), "").unwrap().remove(0).0;
    let metadata = json!({"namespace": "default", "name": "a-recorded"});
    assert_eq!(manifest, json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": "b"}}));
}

#[test]
fn what_leaves_few_traces_is_found_and_no_password_is_written() {
    let lab = Lab::start(Version::preferred(), ArgoCd::Idle);
    let repository = gitops_tests::git::Repository::default();
    let step = "{name: login, secret: {namespace: shop, name: login, keys: {user: {value: me}}}}";
    repository.write("gitops.yaml", format!("version: 1\nbootstrap:\n  - {step}\n"));
    bootstrap(&lab, &repository, "apply --yes").run().exits(0);
    for command in [
        "label namespace shop pod-security.kubernetes.io/enforce=privileged",
        "-n shop create serviceaccount eks-admin",
        "-n shop create secret generic db --from-literal=password=MARKER-known --from-literal=note=",
        "-n shop create configmap app --from-literal=motd=MARKER-known --from-literal=DB_PW=MARKER --from-literal=a=b",
        "-n shop create serviceaccount default",
        r#"-n shop patch serviceaccount default --patch={"imagePullSecrets":[{"name":"login"}]}"#,
        "-n shop create configmap left --field-manager=helm --from-literal=a=b",
        "-n shop annotate configmap left meta.helm.sh/release-name=gone meta.helm.sh/release-namespace=shop",
    ] {
        lab.kubectl(&command.split(' ').collect::<Vec<_>>());
    }
    let file = lab.folder().join("api.yaml");
    std::fs::write(&file, "{apiVersion: v1, kind: Secret, metadata: {name: api}, stringData: {id: MARKER}}").unwrap();
    lab.kubectl(&["-n", "shop", "apply", "--server-side", "--filename", file.to_str().unwrap()]);
    let found = bootstrap(&lab, &repository, "capture").json().exits(0).never_says("MARKER");
    let expected = [
        ("hand-set-field", "Namespace/shop"),
        ("hand-made-object", "shop/ConfigMap/app"),
        ("unsure-origin", "shop/ConfigMap/left"),
        ("hand-made-object", "shop/Secret/api"),
        ("hand-made-object", "shop/Secret/db"),
        ("hand-made-object", "shop/ServiceAccount/default"),
        ("hand-made-object", "shop/ServiceAccount/eks-admin"),
    ];
    assert_eq!(found.ids("warn"), expected, "{found}");

    // Its Secret stays in the cluster, with a key that only this suite ever wrote.
    let other = "{name: shop, secret: {namespace: shop, name: other, keys: {a: {value: b}}}}";
    repository.write("gitops.yaml", format!("version: 1\nbootstrap:\n  - {other}\n"));
    let written = bootstrap(&lab, &repository, "capture --write").run().exits(0).never_says("MARKER");
    written.says("SHOP_API_ID").says("SHOP_DB_PASSWORD").says("SHOP_LOGIN_USER");
    repository.commit("Capture");
    assert!(!repository.git(&["show"]).contains("MARKER"));
    assert!(repository.read("captured/cluster-objects.yaml").contains("enforce: privileged"));
    let again = bootstrap(&lab, &repository, "capture").json().exits(0);
    assert_eq!(again.ids("warn"), [("unsure-origin", "shop/ConfigMap/left")]);
}
