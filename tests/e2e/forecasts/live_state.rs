//! What only the cluster knows, and that no case beside others can try.

use gitops_fixtures::fragments;
use gitops_shared::argocd::IN_CLUSTER;
use gitops_shared::cluster::Resource;
use gitops_shared::object::Object;
use gitops_tests::lab::Version;
use gitops_tests::proxy::{Fault, Proxy};
use serde_json::json;

use super::DEFAULT;
use super::awkward::case;
use super::case::Case;
use super::generate::{NEW_PAGE, NO_SELF_HEAL, SET, SITE, STATEFUL_SET};
use super::observe::CLAIMS;
use super::trial::Trial;

#[test]
fn an_object_outside_the_namespaces_of_its_clusters_secret_stops_the_sync() {
    let cases = [
        case(&[], &["web/far + {kind: ConfigMap, metadata: {name: far, namespace: ID-b}}", NEW_PAGE]),
        case(&[], &["web/space + {kind: Namespace, metadata: {name: ID-c}}"]),
        case(&[], &["web/far + {kind: ConfigMap, metadata: {name: far, namespace: ID-b}}"]),
    ];
    let stage = Trial { version: Version::preferred(), settings: [DEFAULT; 2] }.set_up(&cases);
    stage.lab.apply_object(&json!({
        "apiVersion": "v1", "kind": "Secret",
        "metadata": {"name": "home", "namespace": "argocd", "labels": {"argocd.argoproj.io/secret-type": "cluster"}},
        "stringData": {"name": "in-cluster", "server": IN_CLUSTER, "namespaces": "argocd,c0,c1,c2,c2-b", "config": "{}"},
    }));
    stage.propose(&cases[..1]);
    stage.forecast().exits(1).says("add c0-b to namespaces");
    stage.propose(&cases);
    assert_eq!(stage.forecast().ids("fail"), [("sync-refused", "c0-web"), ("sync-refused", "c1-web")]);

    // The controller takes the Secret in at some moment of its own, which this one shows.
    stage.propose(&[case(&[], &[]), cases[1].clone(), case(&[], &[])]);
    stage.repository.push("a namespace");
    gitops_tests::wait_until("Argo CD keeps to the Secret", || {
        stage.lab.refresh("c1-web");
        stage.lab.app("c1-web").complaint().is_some_and(|complaint| complaint.contains("namespaced mode"))
    });
    stage.propose(&cases);
    stage.merge();
    assert!(stage.lab.app("c0-web").complaint().is_some_and(|complaint| complaint.contains("is not managed")));
    assert!(stage.lab.get(&Resource::CONFIG_MAPS, "c2-b", "far").is_object());
}

#[test]
fn sources_that_were_edited_live_and_a_login_that_is_dropped_do_not_pass() {
    let edited = |edit: &str, change: &[&str]| {
        let mut case = case(&[], change);
        case.live.push(format!("apps/web + {{spec: {{source: {edit}}}}}"));
        case
    };
    let cases = [
        edited("{directory: {exclude: note.yaml}}", &[NEW_PAGE]),
        edited("{directory: {exclude: note.yaml}}", &[]),
        // The root puts this one back.
        edited("{targetRevision: HEAD}", &[NEW_PAGE]),
    ];
    let stage = Trial { version: Version::V2, settings: [DEFAULT; 2] }.set_up(&cases);
    assert!(stage.lab.get(&Resource::CONFIG_MAPS, "c0", "note").is_null(), "the edit did not last");
    assert!(stage.lab.get(&CLAIMS, "c0", "data").is_object());
    stage.propose(&cases);
    assert_eq!(stage.forecast().exits(3).says("spec.source.directory").ids("unknown"), [("not-evaluated", "c0-web")]);

    let settings = |data: &str| {
        let metadata = "{name: argocd-cm, labels: {app.kubernetes.io/part-of: argocd}}";
        let file = format!("# c1/apps/argocd-cm.yaml\nkind: ConfigMap\nmetadata: {metadata}\ndata: {{{data}}}\n");
        fragments::write(&stage.repository, &file);
    };
    let url = "https://charts.example.com";
    settings(&format!("helm.repositories: '[{{url: \"{url}\", passwordSecret: {{name: argocd-secret, key: a}}}}]'"));
    stage.merge();
    settings("url: a");
    assert_eq!(stage.forecast().exits(1).ids("fail"), [("removed-setting", "helm.repositories")]);
    stage.lab.apply_object(&json!({
        "apiVersion": "v1", "kind": "Secret",
        "metadata": {"name": "charts", "namespace": "argocd", "labels": {"argocd.argoproj.io/secret-type": "repository"}},
        "stringData": {"url": url, "password": "a"},
    }));
    stage.forecast().exits(0);
}

#[test]
fn a_rolling_sync_prunes_the_last_object_of_an_app_that_automation_would_spare() {
    let rolling = "apps/set + {spec: {strategy: {type: RollingSync, rollingSync: {steps: [{matchExpressions: \
        [{key: stage, operator: In, values: [all]}]}]}}, template: {metadata: {labels: {stage: all}}}}}";
    let emptied = ["site/site -"];
    let cases = [case(&[SET, SITE[0], rolling], &emptied), case(&[SET, SITE[0]], &emptied)];
    let stage = Trial { version: Version::preferred(), settings: [DEFAULT; 2] }.set_up(&cases);
    let has_site = |namespace: &str| stage.lab.get(&Resource::CONFIG_MAPS, namespace, "site").is_object();
    gitops_tests::wait_until("the set has rolled out", || has_site("c0") && has_site("c0-b"));
    stage.propose(&cases);
    let forecast = stage.forecast();
    let deletions = forecast.document.list("/data/changes").iter().filter(|change| change["action"] == "deleted");
    let namespaces: Vec<&str> = deletions.map(|change| change.text("/namespace")).collect();
    assert_eq!(namespaces, ["c0", "c0-b"]);
    assert_eq!(forecast.ids("fail"), [("sync-refused", "c1-site-a"), ("sync-refused", "c1-site-b")]);

    stage.merge();
    gitops_tests::wait_until("the set has pruned", || !has_site("c0") && !has_site("c0-b"));
    assert!(has_site("c1") && has_site("c1-b"));
}

#[test]
fn a_hotfix_that_the_merge_undoes_is_named_without_its_value() {
    let shedding = "web/db + {spec: {replicas: 1, persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}}}";
    let hotfixed = |edits: &[&str], case: Case| Case { live: edits.iter().map(|it| (*it).into()).collect(), ..case };
    let second_disk = "undeclared + {kind: PersistentVolumeClaim, metadata: {name: disk-db-1}}";
    let cases = [
        hotfixed(&["web/note + {data: {text: hunter2}}"], case(&[NO_SELF_HEAL], &["web/note + {data: {more: new}}"])),
        hotfixed(&["web/db + {spec: {replicas: 2}}", second_disk], case(&[NO_SELF_HEAL, STATEFUL_SET, shedding], &[])),
        hotfixed(&["web/note + {data: {text: sealed}, immutable: true}"], case(&[NO_SELF_HEAL], &[NEW_PAGE])),
    ];
    let stage = Trial { version: Version::preferred(), settings: [DEFAULT; 2] }.set_up(&cases);
    stage.propose(&cases);
    let forecast = stage.forecast().exits(1).says("edited in the cluster: data.text").never_says("hunter2");
    assert_eq!(forecast.ids("fail"), [("data-deleted", "c1/disk-db-1"), ("sync-refused", "c2-web")]);
    let proxy = Proxy::injecting(&stage.lab, |calls| {
        calls.last()?.uri.contains("/namespaces/c1/statefulsets").then_some(Fault::Forbidden)
    });
    let blind = stage.gitops("audit impact").env("KUBECONFIG", &proxy.kubeconfig).json();
    assert_eq!(blind.says("was edited is not known").ids("unknown"), [("not-evaluated", "c1/db")]);

    stage.merge();
    assert!(stage.lab.app("c2-web").complaint().is_some_and(|complaint| complaint.contains("immutable")));
    assert_eq!(stage.lab.get(&Resource::CONFIG_MAPS, "c0", "note").text("/data/text"), "old");
    assert_eq!(stage.lab.get(&Resource::STATEFUL_SETS, "c1", "db")["spec"]["replicas"], 1);
}
