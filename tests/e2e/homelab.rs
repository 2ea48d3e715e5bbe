//! The example repository, from an empty Argo CD to a forgotten node.

use gitops_shared::cluster::Resource;
use gitops_shared::object::Object;
use gitops_tests::example::{self, FORGOTTEN_NODE};
use gitops_tests::lab::{ArgoCd, Lab, Version};
use gitops_tests::plugins::Gitops;
use gitops_tests::proxy::Proxy;
use serde_json::json;

fn bootstrap_and_find_the_forgotten_node(rename: impl Fn(&str) -> String) {
    let lab = Lab::start(Version::preferred(), ArgoCd::Running);
    example::join_nodes(&lab, &rename);
    let (repository, proxy) = (example::publish_renamed(&lab, &rename), Proxy::watching(&lab));
    let gitops = |arguments: &str| {
        Gitops::new(&rename(arguments)).env("KUBECONFIG", &proxy.kubeconfig).in_folder(&repository.checkout)
    };

    assert_eq!(gitops("bootstrap plan --root root-app.yaml").json().exits(0).ids("pending"), [("root", "root")]);
    gitops("bootstrap verify --root root-app.yaml").run().exits(1);
    assert_eq!(proxy.writes(), [""; 0]);
    let applied = lab.with_rollouts(|| gitops("bootstrap apply --yes").json().exits(0));
    assert_eq!(applied.results("changed").iter().filter(|result| result["check"].is_null()).count(), 4);
    let apps = lab.list(&Resource::APPLICATIONS, "argocd");
    assert_eq!(apps.len(), 17);
    assert!(
        apps.iter()
            .all(|app| app.text("/status/sync/status") == "Synced" && app.text("/status/health/status") == "Healthy")
    );

    let writes = proxy.writes();
    assert_eq!(gitops("bootstrap apply --root root-app.yaml --yes").json().exits(0).ids("pass"), [("root", "root")]);
    gitops("bootstrap apply --yes").run().exits(0);
    gitops("bootstrap verify").run().exits(0);

    let check = gitops("onboard-node check").json().exits(1);
    let found = |result: &&serde_json::Value| ["/id", "/subject", "/file"].map(|field| result.text(field).to_owned());
    let expected = [
        ("repo-file", "values/nodes/ovh-node-4.yaml"),
        ("repo-entry", "apps/node-monitors.yaml"),
        ("repo-entry", "catalog.yaml"),
        ("application", ""),
        ("monitor", ""),
    ];
    let mut expected = expected.map(|(id, file)| [id.to_owned(), rename(FORGOTTEN_NODE), rename(file)]);
    let mut failed: Vec<_> = check.results("fail").iter().map(found).collect();
    failed.sort();
    expected.sort();
    assert_eq!(failed, expected);
    check.says(&rename("monitor-ovh-node-4"));
    assert_eq!(proxy.writes(), writes);

    lab.edit(&Resource::APPLICATIONS, "argocd", "root", json!({"spec": {"source": {"targetRevision": "feature"}}}));
    gitops("bootstrap verify --root root-app.yaml")
        .run()
        .exits(1)
        .says(r#"spec.source.targetRevision: "feature" -> "main""#);
}

#[test]
fn as_it_is_written() {
    bootstrap_and_find_the_forgotten_node(str::to_owned);
}

#[test]
fn with_every_file_node_and_set_renamed() {
    let renames = [
        ("ovh-node-", "rack7.host"),
        ("aks-node-", "cloud"),
        ("ws-node-", "desk-"),
        ("values/nodes", "inventory/machines"),
        ("node-monitors", "scrapers"),
        ("monitor-", "scrape-"),
        ("catalog.yaml", "assets.yml"),
        ("root-app.yaml", "start.yaml"),
    ];
    bootstrap_and_find_the_forgotten_node(|text| {
        renames.iter().fold(text.to_owned(), |text, (old, new)| text.replace(old, new))
    });
}
