//! `onboard-node remove` and `onboard-cluster remove` with the repository alone.

use gitops_shared::object::Object;
use gitops_tests::example;
use gitops_tests::git::Repository;
use gitops_tests::lab::application;
use gitops_tests::plugins::Gitops;
use serde_json::json;

use crate::onboarding::offline;

#[test]
fn remove_undoes_add_byte_for_byte() {
    let files = [
        "\u{feff}# Größe\r\nhosts:\r\n  - name: db-1 # first\r\n    site: a\r\n  - name: db-2\r\n    site: a",
        "all: [db-1,db-2 ]\nby-name: {db-1: {}, db-2: {}}\n",
        "all: [\n  db-1,\n  db-2\n]\n",
        "---\nkind: Probe\nmetadata: {name: db-1}\n---\nkind: Probe\nmetadata: {name: db-2}\n---\n# the rest\nkind: Other\n",
        "kind: Probe\nmetadata: {name: db-1}\n---\nkind: Probe\nmetadata: {name: db-2}",
    ];
    let repository = Repository::default();
    for (number, text) in files.iter().enumerate() {
        repository.write(&format!("lists/{number}.yaml"), text);
    }
    for node in ["db-1", "db-2"] {
        repository.write(&format!("nodes/{node}/boot.conf"), format!("host={node}\n"));
    }
    repository.commit("hosts");
    let homelab = example::publish_without_lab();
    let cases = [(&repository, "db-3", "--keep site", 6), (&homelab, "ovh-node-4", "--set address=192.0.2.4", 3)];
    for (repository, node, flags, changed) in cases {
        offline(repository, &format!("add {node} --yes {flags}")).run().exits(0);
        assert_eq!(repository.git(&["status", "--porcelain"]).lines().count(), changed);
        offline(repository, &format!("remove {node} --yes"))
            .run()
            .exits(0)
            .says("what was not committed is in")
            .says("drain");
        assert_eq!(repository.git(&["status", "--porcelain"]), "");
    }
    assert!(!repository.checkout.join("nodes/db-3").exists());
}

#[test]
fn remove_leaves_a_file_that_only_shares_the_nodes_name() {
    let repository = example::publish_without_lab();
    repository.write("media/ovh-node-1/notes.yaml", "a: b\n");
    repository.write("media/ovh-node-1/photos.yaml", "a: b\n");
    repository.commit("Add notes");
    let places = "is left as it is\n        at media/ovh-node-1/notes.yaml\n        at media/ovh-node-1/photos.yaml\n";
    offline(&repository, "remove ovh-node-1 --yes").run().exits(0).says(places);
    assert!(!repository.checkout.join("values/nodes/ovh-node-1.yaml").exists());
    assert_eq!(repository.read("media/ovh-node-1/notes.yaml"), "a: b\n");
}

#[test]
fn remove_refuses_to_delete_or_strand_data_and_leaves_what_pins_a_workload() {
    let repository = example::publish_without_lab();
    let claim = "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: {{ .Release.Name }}}\n";
    repository.write("charts/node-monitor/templates/claim.yaml", claim);
    let on_it = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["ovh-node-1"]}]}]});
    let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk"}, "spec": {"nodeAffinity": {"required": on_it}}});
    repository.write_object("platform/storage/disk.yaml", &volume);
    let wiki = "services/wiki/wiki.yaml";
    repository.write(
        wiki,
        repository.read(wiki).replace("      containers:", "      nodeName: ovh-node-1\n      containers:"),
    );
    repository.commit("Give the node data");

    let refused =
        offline(&repository, "remove ovh-node-1 --yes").json().exits(1).says("Application argocd/monitor-ovh-node-1");
    assert_eq!(refused.ids("fail"), [("data-deleted", "monitoring/monitor-ovh-node-1"), ("data-stranded", "disk")]);
    assert!(refused.ids("warn").contains(&("pinned", "Deployment wiki/wiki")), "{refused}");
    assert_eq!(repository.git(&["status", "--porcelain"]), "");

    offline(&repository, "remove ovh-node-1 --yes --commit --allow data-deleted --allow data-stranded:disk")
        .run()
        .exits(0);
    let committed = repository.git(&["show", "--name-only", "--format=%s"]);
    assert_eq!(
        committed,
        "Remove node ovh-node-1\n\napps/node-monitors.yaml\ncatalog.yaml\nvalues/nodes/ovh-node-1.yaml"
    );
}

#[test]
fn remove_refuses_where_a_database_or_a_workload_with_a_claim_is_pinned_to_the_node() {
    let repository = example::publish_without_lab();
    let on = |node: &str| json!({"kubernetes.io/hostname": node});
    for (name, node) in [("pinned", "ovh-node-1"), ("elsewhere", "ovh-node-2")] {
        let spec = json!({"instances": 1, "affinity": {"nodeSelector": on(node)}});
        let database =
            json!({"apiVersion": "postgresql.cnpg.io/v1", "kind": "Cluster", "metadata": {"name": name}, "spec": spec});
        repository.write_object(&format!("services/wiki/{name}.yaml"), &database);
    }
    let spec = json!({"nodeSelector": on("ovh-node-1"), "storage": {"volumeClaimTemplate": {"spec": {}}}});
    let metrics = json!({"apiVersion": "monitoring.coreos.com/v1", "kind": "Prometheus", "metadata": {"name": "metrics"}, "spec": spec});
    repository.write_object("services/wiki/metrics.yaml", &metrics);
    let volumes = json!([{"name": "a", "persistentVolumeClaim": {"claimName": "a"}}]);
    let pod =
        json!({"nodeSelector": on("ovh-node-1"), "containers": [{"name": "a", "image": "a"}], "volumes": volumes});
    let files = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "files"}, "spec": {"template": {"spec": pod}}});
    repository.write_object("services/wiki/files.yaml", &files);
    for (name, path) in [("on-disk", "/srv/files"), ("probe", "/proc")] {
        let mut workload = files.clone();
        workload["metadata"]["name"] = name.into();
        workload["spec"]["template"]["spec"]["volumes"] = json!([{"name": "a", "hostPath": {"path": path}}]);
        repository.write_object(&format!("services/wiki/{name}.yaml"), &workload);
    }
    repository.commit("Pin some data");

    let refused = offline(&repository, "remove ovh-node-1 --yes").json().exits(1);
    assert_eq!(
        refused.ids("fail"),
        ["wiki/files", "wiki/on-disk", "wiki/metrics", "wiki/pinned"].map(|it| ("data-stranded", it))
    );
    assert!(refused.ids("warn").contains(&("pinned", "Deployment wiki/probe")), "{refused}");
    assert_eq!(repository.git(&["status", "--porcelain"]), "");
}

/// Each cluster is listed with its environment, and reads a values file for each of the two.
fn fleet(clusters: &[(&str, &str)]) -> Repository {
    let repository = Repository::default();
    let mut app = application("shop-{{environment}}-{{cluster}}", "default", &repository.url, "chart", "default");
    app["spec"]["destination"] = json!({"name": "{{cluster}}"});
    let files = ["/environments/{{environment}}.yaml", "/clusters/{{cluster}}.yaml"];
    app["spec"]["source"]["helm"] = json!({"valueFiles": files, "ignoreMissingValueFiles": true});
    let elements =
        clusters.iter().map(|(cluster, environment)| json!({"cluster": cluster, "environment": environment}));
    let generator = json!({"list": {"elements": elements.collect::<Vec<_>>()}});
    let template = json!({"metadata": {"name": app.name()}, "spec": app["spec"]});
    repository.write_object(
        "fleet.yaml",
        &json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "metadata": {"name": "fleet", "namespace": "argocd"}, "spec": {"generators": [generator], "template": template}}),
    );
    repository.write("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
    let map = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: shop}\ndata: {tier: '{{ .Values.tier }}'}\n";
    repository.write("chart/templates/map.yaml", map);
    for (cluster, environment) in clusters {
        repository.write(&format!("clusters/{cluster}.yaml"), format!("name: {cluster}\n"));
        repository.write(&format!("environments/{environment}.yaml"), "tier: some\n");
    }
    repository.commit("Describe the fleet");
    repository
}

fn for_a_cluster(repository: &Repository, arguments: &str) -> Gitops {
    Gitops::new(&format!("onboard-cluster {arguments} --yes --offline")).in_folder(&repository.checkout)
}

#[test]
fn removing_a_cluster_undoes_adding_it() {
    let repository = fleet(&[("paris", "prod"), ("tokyo", "prod")]);
    for_a_cluster(&repository, "add oslo").run().exits(0);
    assert_eq!(repository.git(&["status", "--porcelain"]).lines().count(), 2);
    for_a_cluster(&repository, "remove oslo").run().exits(0).says("Application argocd/shop-prod-oslo");
    assert_eq!(repository.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_cluster_does_not_take_along_the_values_of_an_environment_of_its_name() {
    let repository = fleet(&[("staging", "staging"), ("prod", "prod"), ("canary", "staging")]);
    for_a_cluster(&repository, "remove staging").run().exits(0).says("shop-staging-canary reads it too");
    assert_eq!(repository.git(&["diff", "--name-only"]), "clusters/staging.yaml\nfleet.yaml");
    assert!(repository.read("fleet.yaml").contains("canary"));
}

#[test]
fn a_cluster_does_not_take_along_a_file_that_another_overlay_lists() {
    let repository = Repository::default();
    let map = |name: &str| format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\n");
    for (cluster, settings) in [("staging", "staging"), ("prod", "prod"), ("canary", "staging")] {
        let mut app = application(
            &format!("shop-{cluster}"),
            "default",
            &repository.url,
            &format!("overlays/{cluster}"),
            "default",
        );
        app["spec"]["destination"] = json!({"name": cluster, "namespace": "default"});
        repository.write_object(&format!("apps/{cluster}.yaml"), &app);
        repository.write(
            &format!("overlays/{cluster}/kustomization.yaml"),
            format!("resources: [../../settings/{settings}]\n"),
        );
        repository.write(&format!("settings/{settings}/kustomization.yaml"), "resources: [map.yaml]\n");
        repository.write(&format!("settings/{settings}/map.yaml"), map("settings"));
    }
    repository.write_object("root.yaml", &application("root", "default", &repository.url, "apps", "argocd"));
    repository.commit("Describe the fleet");
    for_a_cluster(&repository, "remove staging").run().exits(0).says("shop-canary reads it too");
    assert_eq!(repository.git(&["diff", "--name-only"]), "apps/staging.yaml\noverlays/staging/kustomization.yaml");
}
