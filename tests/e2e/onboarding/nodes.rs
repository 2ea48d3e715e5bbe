//! A node's layers in a cluster.

use gitops_shared::cluster::Resource;
use gitops_tests::example::{self, FORGOTTEN_NODE};
use gitops_tests::git::Repository;
use gitops_tests::http::{Server, response};
use gitops_tests::lab::{ArgoCd, Lab, Version, application};
use gitops_tests::plugins::Gitops;
use gitops_tests::proxy::{Fault, Proxy};
use gitops_tests::wait_until;
use serde_json::{Value, json};

use super::gaps;

fn set_status(lab: &Lab, object: &str, status: Value) {
    lab.kubectl(&[
        "-n",
        "monitoring",
        "patch",
        object,
        "--subresource=status",
        "--type=merge",
        "-p",
        &json!({"status": status}).to_string(),
    ]);
}

#[test]
fn the_forgotten_node_goes_from_red_to_green() {
    let lab = Lab::start(Version::preferred(), ArgoCd::Running);
    example::join_nodes(&lab, str::to_owned);
    let repository = example::publish(&lab);
    lab.with_rollouts(|| Gitops::new("bootstrap apply --yes").on(&lab).in_folder(&repository.checkout).run().exits(0));
    let onboard =
        |arguments: &str| Gitops::new(&format!("onboard-node {arguments}")).on(&lab).in_folder(&repository.checkout);
    onboard("check")
        .run()
        .exits(1)
        .says("ovh-node-4, compared with ovh-node-3, ovh-node-2 and ovh-node-1")
        .says("values/nodes/NAME.yaml <- first gap")
        .says("add --prometheus URL");

    onboard("add ovh-node-4 --yes").run().exits(2).says("--set address=VALUE");
    assert_eq!(repository.git(&["status", "--porcelain"]), "");
    for (node, address) in [("ovh-node-3", "192.0.2.13"), (FORGOTTEN_NODE, "192.0.2.44")] {
        set_status(&lab, &format!("node/{node}"), json!({"addresses": [{"type": "InternalIP", "address": address}]}));
    }
    onboard("add ovh-node-4 --yes")
        .run()
        .exits(0)
        .says("the checkout now yields Application monitor-ovh-node-4")
        .says("values/nodes/*.yaml could replace");
    repository.git(&["add", "--intent-to-add", "."]);
    assert_eq!(
        repository.git(&["diff", "--numstat"]),
        "1\t0\tapps/node-monitors.yaml\n3\t0\tcatalog.yaml\n2\t0\tvalues/nodes/ovh-node-4.yaml"
    );
    assert!(
        repository
            .read("catalog.yaml")
            .contains("192.0.2.13\n  - name: ovh-node-4\n    site: rented\n    address: 192.0.2.44\n")
    );
    let diff = repository.git(&["diff"]);
    onboard("add ovh-node-4 --yes").run().exits(0).says("has all of it");
    assert_eq!(repository.git(&["diff"]), diff);

    assert!(
        gaps(&onboard("check").json().exits(1).says("only in your work tree"), "fail")[0]
            .starts_with("pushed ovh-node-4")
    );
    repository.commit("Onboard it");
    onboard("check ovh-node-4").run().exits(1).says("committed, but not pushed");
    repository.push("Onboard it");
    onboard("add ovh-node-4 --wait").run().exits(0);
    assert!(lab.app("monitor-ovh-node-4").is_synced());
    onboard("check --strict").run().exits(0);

    lab.delete(&Resource::NODES, "", "ws-node-1");
    wait_until("the leftovers are seen", || {
        gaps(&onboard("check").json().exits(0), "warn") == ["leftover ws-node-1 values/nodes/ws-node-1.yaml"]
    });
    onboard("check --context lab").run().says("onboard-node remove ws-node-1 --context lab");
    onboard("remove ws-node-1 --yes")
        .run()
        .exits(0)
        .says("deletes Application argocd/monitor-ws-node-1")
        .never_says("drain");
    onboard("check --strict").run().exits(0);

    let on_it = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "example.com/node", "operator": "In", "values": [FORGOTTEN_NODE]}]}]});
    lab.apply_object(&json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk"}, "spec": {
        "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "local": {"path": "/disk"},
        "claimRef": {"namespace": "wiki", "name": "pages"}, "nodeAffinity": {"required": on_it},
    }}));
    assert_eq!(onboard("remove ovh-node-4 --yes").json().exits(1).ids("fail"), [("data-stranded", "disk")]);
    onboard("remove ovh-node-4 --yes --allow data-stranded:disk").run().exits(0).says("drain ovh-node-4");
    assert!(!lab.get(&Resource::NODES, "", FORGOTTEN_NODE).is_null());
}

/// Three nodes, each with a file, an app, a pod and a monitor. Argo CD is in another cluster.
fn onboarded(lab: &Lab, home: &Lab) -> Repository {
    let repository = Repository::default();
    let crd = |kind: &str, plural: &str| {
        let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}});
        let spec = json!({"group": "monitoring.coreos.com", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]});
        lab.apply_object(&json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("{plural}.monitoring.coreos.com")}, "spec": spec}));
        wait_until("the CRD is served", || {
            lab.cluster
                .storage_hash(&Resource::known("monitoring.coreos.com/v1", kind.to_owned().leak(), "", true))
                .unwrap()
                .is_some()
        });
    };
    crd("PodMonitor", "podmonitors");
    crd("Prometheus", "prometheuses");
    lab.create_namespace("monitoring");
    lab.apply("---
{apiVersion: monitoring.coreos.com/v1, kind: Prometheus, metadata: {name: main, namespace: monitoring}, spec: {podMonitorSelector: {matchLabels: {release: main}}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: exporter, namespace: monitoring}
spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}");
    let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "exporter", "uid": lab.get(&Resource::DAEMON_SETS, "monitoring", "exporter")["metadata"]["uid"]});
    for node in ["node-1", "node-2", "node-10"] {
        lab.add_ready_node(node);
        repository.write(&format!("nodes/{node}.yaml"), format!("name: {node}\n"));
        let mut app = application(&format!("scrape-{node}"), "default", &repository.url, "nodes", "monitoring");
        app["status"] = json!({"sync": {"status": "Synced"}, "health": {"status": "Healthy"}});
        home.apply_object(&app);
        let metadata = json!({"name": format!("exporter-{node}"), "namespace": "monitoring", "labels": {"release": "main"}, "ownerReferences": [owner]});
        lab.apply_object(
            &json!({"apiVersion": "monitoring.coreos.com/v1", "kind": "PodMonitor", "metadata": metadata}),
        );
        lab.apply_object(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": node, "containers": [{"name": "a", "image": "a"}]}}));
        set_status(lab, &format!("pod/exporter-{node}"), json!({"conditions": [{"type": "Ready", "status": "True"}]}));
    }
    repository.push("nodes");
    repository
}

#[test]
fn a_taint_an_unselected_monitor_and_missing_series_are_each_named() {
    let mut lab = Lab::start(Version::preferred(), ArgoCd::Absent);
    let home = Lab::start(Version::preferred(), ArgoCd::Idle);
    let repository = onboarded(&lab, &home);
    let exporter = Server::start(|_| Some(response(200, b"answer 42\n".to_vec())));
    let url = lab.start_prometheus(&[("node-1", exporter.address.to_string()), ("node-2", "127.0.0.1:1".into())]);
    let kubeconfig = home.kubeconfig_with(&lab);
    let check = |flags: &str| {
        Gitops::new(&format!("onboard-node check --destination-context edge {flags}"))
            .env("KUBECONFIG", &kubeconfig)
            .in_folder(&repository.checkout)
            .json()
    };
    assert_eq!(check("--strict").exits(0).ids("pass").len(), 3 * 6);

    let with_metrics = || check(&format!("--prometheus {url}/ node-1 node-2 node-10 --like node-1"));
    wait_until("both targets are scraped", || {
        let said = with_metrics().stdout;
        said.contains("its target is down") && said.contains("there is no series")
    });
    let outcome = check(&format!("--prometheus {url}"))
        .exits(1)
        .says(r#"there is no series up{job=\"exporters\",node=\"node-10\"}"#);
    assert_eq!(gaps(&outcome, "fail"), ["metrics node-10", "metrics node-2"]);
    check(&format!("--prometheus {}", exporter.url())).exits(3).says("does not answer as Prometheus does");

    lab.edit(
        &Resource::NODES,
        "",
        "node-10",
        json!({"spec": {"taints": [{"key": "storage", "value": "ceph", "effect": "NoExecute"}]}}),
    );
    lab.kubectl(&["-n", "monitoring", "delete", "pod", "exporter-node-10", "--force"]);
    lab.kubectl(&["-n", "monitoring", "label", "podmonitor", "exporter-node-2", "release-"]);
    wait_until("the caches have both", || check("").results("fail").len() == 2);
    let outcome = check("")
        .says("kept off it by the taint storage=ceph:NoExecute")
        .says("exists but is not selected by Prometheus main: it lacks the label release=main");
    assert_eq!(gaps(&outcome, "fail"), ["daemon-pods node-10", "monitor node-2"]);
}

/// The lab's API server will not proxy to loopback, and its Prometheus has no TLS.
#[test]
fn prometheus_is_reached_through_the_service_proxy_or_with_a_token_and_an_authority() {
    const SERIES: &str = r#"{"status": "success", "data": {"result": [
        {"metric": {"job": "a", "instance": "node-1:9100"}, "value": [0, "1"]}, {"metric": {"job": "a", "instance": "node-2:9100"}, "value": [0, "1"]}]}}"#;
    let lab = Lab::start(Version::preferred(), ArgoCd::Idle);
    let repository = onboarded(&lab, &lab);
    lab.apply("{apiVersion: v1, kind: Service, metadata: {name: prometheus-operated, namespace: monitoring}, spec: {clusterIP: None, ports: [{port: 9090}]}}");
    let proxy = Proxy::injecting(&lab, |calls| {
        calls[calls.len() - 1]
            .uri
            .contains("/services/prometheus-operated:9090/proxy/api/v1/query")
            .then_some(Fault::Answer(SERIES))
    });
    let check = |flags: &str| {
        Gitops::new(&format!("onboard-node check {flags}"))
            .env("KUBECONFIG", &proxy.kubeconfig)
            .in_folder(&repository.checkout)
    };
    assert_eq!(gaps(&check("").json().exits(1), "fail"), ["metrics node-10"]);

    let guarded = Server::start_tls(lab.certificate(), |request| {
        Some(if request.headers().get("authorization").is_some_and(|token| token == "Bearer t0ken") {
            response(200, SERIES.into())
        } else {
            response(401, Vec::new())
        })
    });
    repository.write("token", "t0ken\r\n");
    let direct = format!("--prometheus https://{} --prometheus-ca {}", guarded.address, lab.certificate().0.display());
    check(&direct).run().exits(3).says("--prometheus-token-file");
    assert_eq!(
        gaps(&check(&format!("{direct} --prometheus-token-file token")).json().exits(1).never_says("t0ken"), "fail"),
        ["metrics node-10"]
    );

    repository.write("gitops.yaml", "version: 1
nodes:
  checklist:
    - resource: monitoring/podmonitor/exporter-{name}
  groups:
    - {name: first, names: [node-1], checklist: [{label: rack}, {resource: 'monitoring/cm/{name}'}, {promql: 'up{node=\"{name}\"}'}]}
  exceptions:
    - {name: node-10, skip: [metrics], reason: It has no exporter.}
");
    assert_eq!(
        gaps(&check("").json().exits(1).says("an exception: It has no exporter."), "fail"),
        ["labels node-1", "resource node-1"]
    );
    assert!(
        proxy.calls().iter().any(|call| call.uri.ends_with("query=up%7Bnode%3D%22node-1%22%7D"))
            && proxy.writes().is_empty()
    );

    let bare = Repository::default();
    bare.push("nothing for any node");
    let alone = |arguments: &str| Gitops::new(arguments).on(&lab).in_folder(&bare.checkout).run();
    alone("onboard-node check --strict").exits(0);
    alone("onboard-node check node-1 --no-cluster").exits(3).says("no onboarded sibling");
}
