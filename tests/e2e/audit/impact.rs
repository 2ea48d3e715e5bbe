//! `audit impact` predicts exactly what Argo CD then deletes.

use std::collections::BTreeSet;

use gitops_shared::cluster::Resource;
use gitops_shared::object::Object;
use gitops_tests::git::Repository;
use gitops_tests::impact::{CASCADES, app, object, predicted};
use gitops_tests::lab::{ArgoCd, Lab, Version};
use gitops_tests::{always_on_both_versions, wait_until};
use serde_json::{Value, json};

use super::{audit, fragments};

const CLAIMS: Resource = Resource::known("v1", "PersistentVolumeClaim", "persistentvolumeclaims", true);

fn set(name: &str, elements: &[&str], policy: &str) -> String {
    let elements: Vec<String> = elements.iter().map(|element| format!("{{id: {name}-{element}}}")).collect();
    format!(
        "# apps/{name}.yaml\nkind: ApplicationSet\nmetadata: {{name: {name}}}\nspec:\n  syncPolicy: {{{policy}}}\n  generators: [{{list: {{elements: [{}]}}}}]\n  template: {{metadata: {{name: '{{{{id}}}}'}}, spec: {{source: {{path: site}}, destination: {{namespace: '{{{{id}}}}'}}}}}}\n",
        elements.join(", ")
    )
}

const NAMESPACES: [&str; 20] = [
    "held",
    "web",
    "pruned",
    "cascaded",
    "orphaned",
    "unpruned",
    "inner",
    "outer",
    "spaced",
    "emptied",
    "survivor",
    "listed-a",
    "listed-b",
    "kept-a",
    "kept-b",
    "frozen-a",
    "frozen-b",
    "dropped-a",
    "by-hand",
    "doomed",
];

/// Each app is one scenario.
fn scenarios() -> String {
    let map = |folder, name, annotation| object(folder, "ConfigMap", name, annotation);
    [
        app("apps", "pruned", "", ""),
        map("pruned", "stays", ""),
        map("pruned", "goes", "@Delete=false"),
        map("pruned", "protected", "@Prune=false"),
        "# pruned/crd.yaml\nkind: CustomResourceDefinition\nmetadata: {name: pages.example.com}\n".into(),
        app("apps", "cascaded", CASCADES, "syncPolicy: {automated: {prune: false}}"),
        map("cascaded", "goes", "@Prune=false"),
        map("cascaded", "protected", "@Delete=false"),
        map("cascaded", "kept", "helm.sh/resource-policy: keep"),
        object("cascaded", "PersistentVolumeClaim", "data", ""),
        app("apps", "orphaned", "", ""),
        map("orphaned", "stays", ""),
        app("apps", "unpruned", "", "syncPolicy: {automated: {prune: false}}"),
        map("unpruned", "stays", ""),
        map("unpruned", "left", ""),
        app("apps", "outer", CASCADES, ""),
        app("outer", "inner", CASCADES, ""),
        map("inner", "goes", ""),
        app("apps", "spaced", "", ""),
        map("spaced", "stays", ""),
        object("spaced", "Namespace", "doomed", ""),
        "# spaced/inside.yaml\nkind: ConfigMap\nmetadata: {name: inside, namespace: doomed, annotations: {argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}}\n".into(),
        app("apps", "emptied", "", ""),
        map("emptied", "stays", ""),
        "# emptied/README.md\nnote: The folder stays.\n".into(),
        app("apps", "survivor", "annotations: {argocd.argoproj.io/sync-options: Prune=false}", ""),
        map("survivor", "stays", ""),
        map("survivor", "goes", ""),
        map("site", "site", ""),
        set("listed", &["a", "b"], ""),
        set("kept", &["a", "b"], "preserveResourcesOnDeletion: true"),
        set("frozen", &["a", "b"], "applicationsSync: create-update"),
        set("dropped", &["a"], ""),
        app("apps", "by-hand", CASCADES, ""),
        map("by-hand", "goes", ""),
app("apps", "held", "", ""),
map("held", "goes", ""),
"# held/README.md\nnote: The folder stays.\n".into(),
        map("by-hand", "protected", "@Delete=false"),
    ]
    .concat()
}

fn change(repository: &Repository) {
    let gone = "pruned/goes pruned/protected pruned/crd apps/cascaded apps/orphaned unpruned/left apps/outer spaced/doomed spaced/inside emptied/stays apps/survivor survivor/goes apps/dropped";
    fragments::write(repository, &object("held", "ConfigMap", "new", ""));
    gone.split(' ').for_each(|file| _ = repository.git(&["rm", "--quiet", &format!("{file}.yaml")]));
    fragments::write(
        repository,
        &[
            set("listed", &["a"], ""),
            set("kept", &["a"], "preserveResourcesOnDeletion: true"),
            set("frozen", &["a"], "applicationsSync: create-update"),
        ]
        .concat(),
    );
}

/// The lab has no controller to take a claim's finalizer off, so that is done here.
fn existing(lab: &Lab) -> BTreeSet<String> {
    let kinds = [
        Resource::APPLICATIONS,
        Resource::APPLICATION_SETS,
        Resource::CONFIG_MAPS,
        CLAIMS,
        Resource::NAMESPACES,
        Resource::CRDS,
    ];
    for claim in lab.list(&CLAIMS, "").iter().filter(|claim| !claim.list("/metadata/finalizers").is_empty()) {
        lab.cluster
            .patch::<Value>(
                &CLAIMS.named(claim.namespace(), claim.name()),
                gitops_shared::cluster::Patch::Merge(&json!({"metadata": {"finalizers": null}})),
                gitops_shared::cluster::Write::REAL,
            )
            .ok();
    }
    let named = |resource: &Resource| {
        lab.list(resource, "")
            .iter()
            .map(|object| format!("{} {}/{}", resource.kind, object.namespace(), object.name()))
            .collect::<Vec<_>>()
    };
    kinds.iter().flat_map(named).collect()
}

/// Refreshes every app that is left until Argo CD has nothing more to do, and at least `expected` is gone.
fn deleted_after_settling(lab: &Lab, before: &BTreeSet<String>, expected: &BTreeSet<String>) -> BTreeSet<String> {
    let refresh_all = || {
        let apps = lab.list(&Resource::APPLICATIONS, "argocd");
        let staying: Vec<&str> = apps
            .iter()
            .map(Object::name)
            .filter(|name| !expected.contains(&format!("Application argocd/{name}")))
            .collect();
        staying.iter().for_each(|name| lab.refresh(name));
        wait_until("no sync runs", || staying.iter().all(|name| lab.app(name).operation.is_none()));
    };
    refresh_all();
    wait_until("what was predicted is gone", || existing(lab).is_disjoint(expected));
    refresh_all();
    before - &existing(lab)
}

always_on_both_versions!(it_predicts_exactly_what_argo_cd_deletes);
fn it_predicts_exactly_what_argo_cd_deletes(version: Version) {
    let (lab, repository) = (Lab::start(version, ArgoCd::Running), fragments::repository(&scenarios()));
    repository.push("scenarios");
    NAMESPACES.iter().filter(|name| **name != "doomed").for_each(|name| lab.create_namespace(name));
    lab.apply(&repository.read("root.yaml"));
    for name in NAMESPACES.iter().filter(|name| **name != "doomed").chain(&["root"]) {
        lab.wait_until_synced(name);
    }
    lab.apply_object(&fragments::completed(
        &json!({"kind": "PersistentVolumeClaim", "metadata": {"name": "undeclared", "namespace": "doomed"}}),
        "",
    ));
    // Argo CD refuses to prune an app's last object, until a later commit gives the app another.
    repository.git(&["rm", "--quiet", "held/goes.yaml"]);
    repository.push("empty an app");
    lab.refresh("held");
    let impact = |flags: &str| audit(&repository, &format!("impact {flags}")).on(&lab).json();
    assert_eq!(impact("").exits(0).document["data"]["changes"], json!([]));

    let before = existing(&lab);
    change(&repository);
    let (outcome, offline) = (impact("").exits(1), impact("--offline").exits(1));
    let expected = predicted(&outcome, "deleted");
    assert_eq!(
        outcome.ids("fail"),
        [
            ("data-deleted", "cascaded/data"),
            ("data-deleted", "doomed/undeclared"),
            ("data-deleted", "doomed"),
            ("sync-refused", "emptied")
        ]
    );
    assert_eq!(outcome.document.text("/data/changes/0/name"), "data");
    assert_eq!(
        &expected - &predicted(&offline, "deleted"),
        ["ConfigMap held/goes", "PersistentVolumeClaim doomed/undeclared"].map(String::from).into()
    );
    assert_eq!(offline.ids("unknown"), [("not-evaluated", "held")]);
    repository.push("remove things");
    assert_eq!(deleted_after_settling(&lab, &before, &expected), expected);
    assert_eq!(
        (expected.len(), predicted(&outcome, "orphaned").len()),
        (19, 9),
        "{expected:#?} {:#?}",
        predicted(&outcome, "orphaned")
    );

    // The root would create the app again.
    lab.edit(&Resource::APPLICATIONS, "argocd", "root", json!({"spec": {"syncPolicy": null}}));
    let (before, expected) = (existing(&lab), predicted(&impact("--if-deleted by-hand").exits(0), "deleted"));
    lab.delete(&Resource::APPLICATIONS, "argocd", "by-hand");
    assert_eq!((deleted_after_settling(&lab, &before, &expected), expected.len()), (expected, 2));
}

#[test]
fn what_the_cluster_would_refuse_is_found_and_no_password_is_shown() {
    let values = |pin: &str| {
        format!(
            "# apps/web.yaml\nkind: Application\nmetadata: {{name: web}}\nspec: {{source: {{helm: {{valuesObject: {{pin: planted-{pin}, adminPassword: planted-{pin}-too}}}}}}}}\n"
        )
    };
    let (lab, repository) = (
        Lab::start(Version::preferred(), ArgoCd::Idle),
        fragments::repository(&(values("a") + "# web/Chart.yaml\n{apiVersion: v2, name: web, version: 1.0.0}\n")),
    );
    repository.write(
        "web/templates/login.yaml",
        "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {pin: {{ .Values.pin }} }\n",
    );
    repository.push("a chart");
    lab.create_namespace("web");
    lab.apply(&repository.read("root.yaml"));
    fragments::write(&repository, &values("b"));
    audit(&repository, "impact -o markdown").on(&lab).run().exits(0).says("pin: (hidden, new)").never_says("planted");
    for (file, object, cause) in [
        (
            "web/templates/new",
            "kind: Service\nmetadata: {name: Bad_Name}\nspec: {ports: [{port: 80}]}",
            "metadata.name",
        ),
        ("web/templates/new", "apiVersion: example.com/v1\nkind: Foo\nmetadata: {name: a}", "no app brings its CRD"),
        ("web/templates/new", "kind: Secret\nmetadata: {name: a}\nstringData: {pin: 98765432}", "put it in quotes"),
        (
            "apps/new",
            "kind: Application\nmetadata: {name: new}\nspec: {destination: {server: 'https://127.0.0.1:1'}}",
            "knows no cluster",
        ),
    ] {
        fragments::write(&repository, &format!("# {file}.yaml\n{object}\n"));
        audit(&repository, "impact").on(&lab).run().exits(1).says(cause).never_says("98765432");
        std::fs::remove_file(repository.checkout.join(format!("{file}.yaml"))).unwrap();
    }
}

#[test]
fn the_cluster_tells_whether_a_reverted_commit_was_refused() {
    let deployment = |label: &str| {
        let labels = format!("{{app: {label}}}");
        format!(
            "# web/web.yaml\nkind: Deployment\nmetadata: {{name: web, namespace: web}}\n\
             spec: {{selector: {{matchLabels: {labels}}}, template: {{metadata: {{labels: {labels}}}}}}}\n"
        )
    };
    for (in_the_cluster, code) in [("old", 0), ("new", 1)] {
        let lab = Lab::start(Version::preferred(), ArgoCd::Idle);
        let repository = fragments::repository(&deployment(in_the_cluster));
        lab.create_namespace("web");
        lab.apply(&repository.read("root.yaml"));
        lab.apply(&repository.read("web/web.yaml"));
        for label in ["old", "new"] {
            fragments::write(&repository, &deployment(label));
            repository.push(label);
        }
        repository.git(&["revert", "--no-edit", "HEAD"]);
        audit(&repository, "impact").on(&lab).run().exits(code).says("Deployment web/web");
    }
}
