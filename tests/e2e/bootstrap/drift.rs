//! Drift that comes from the runbook's side: its files change, and the cluster does not.

use gitops_shared::cluster::Resource;
use gitops_tests::git::Repository;
use gitops_tests::lab::Lab;
use gitops_tests::unique;
use serde_json::json;

use super::{bootstrap, checks, steps};

#[test]
fn a_dropped_field_a_changed_literal_and_an_edited_chart_are_drift() {
    let (lab, repository, namespace) = (Lab::bare(), Repository::default(), unique("adopted"));
    let map = |name: &str, data: &str| {
        format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}, namespace: {namespace}}}\ndata: {{{data}}}\n"
        )
    };
    let declare = |url: &str, version: &str| {
        repository.write("chart/Chart.yaml", format!("apiVersion: v2\nname: local\nversion: {version}\n"));
        repository.write(
            "gitops.yaml",
            format!(
                "version: 1
bootstrap:
  - {{name: map, apply: {{path: map.yaml}}}}
  - {{name: login, secret: {{namespace: {namespace}, name: login, keys: {{url: {{value: {url}}}}}}}}}
  - {{name: chart, helm: {{release: local, namespace: {namespace}, chart: chart}}}}
"
            ),
        );
    };
    let run = |arguments: &str| bootstrap(lab, &repository, arguments).json();
    lab.create_namespace(&namespace);
    declare("a.git", "2.0.0");
    repository.write("map.yaml", map("adopted", "a: x, b: x"));
    repository.write("chart/templates/map.yaml", map("charted", "a: x"));
    lab.kubectl(&["apply", "-f", repository.checkout.join("map.yaml").to_str().unwrap()]);
    run("apply --yes").exits(0);
    run("verify").exits(0);

    declare("b.git", "2.0.0");
    repository.write("map.yaml", map("adopted", "a: x"));
    repository.write("chart/templates/map.yaml", map("charted", "a: x, c: x"));
    assert_eq!(steps(&run("verify").exits(1).says("- data.b"), "fail"), ["map", "login", "chart"]);
    run("apply --yes").exits(0);
    let data = |name| lab.get(&Resource::CONFIG_MAPS, &namespace, name)["data"].clone();
    assert_eq!(["adopted", "charted"].map(data), [json!({"a": "x"}), json!({"a": "x", "c": "x"})]);
    run("verify").exits(0);

    declare("b.git", "1.0.0");
    assert_eq!(checks(&run("apply --yes").exits(1), "fail"), ["downgrade"]);
    run("apply --yes --allow downgrade").exits(0);
}

#[test]
fn what_the_server_would_refuse_stops_the_run_before_its_first_write() {
    let (lab, repository, namespace) = (Lab::bare(), Repository::default(), unique("early"));
    repository.write("namespace.yaml", format!("apiVersion: v1\nkind: Namespace\nmetadata: {{name: {namespace}}}\n"));
    for (step, cause) in [
        (format!("secret: {{namespace: {namespace}, name: Bad_Name, keys: {{a: {{value: b}}}}}}"), "metadata.name"),
        (
            format!("secret: {{namespace: {namespace}, name: a, type: kubernetes.io/tls, keys: {{a: {{value: b}}}}}}"),
            "tls.crt",
        ),
        ("wait: {rollout: configmap/a}".to_owned(), "is no Deployment"),
    ] {
        repository.write(
            "gitops.yaml",
            format!("version: 1\nbootstrap: [{{name: a, apply: {{path: namespace.yaml}}}}, {{name: b, {step}}}]\n"),
        );
        bootstrap(lab, &repository, "apply --yes").run().exits(2).says(cause);
    }
    assert!(lab.get(&Resource::NAMESPACES, "", &namespace).is_null());
    repository.write("gitops.yaml", "version: 1\nbootstrap: [{name: a, apply: {path: namespace.yaml}}]\n");
    bootstrap(lab, &repository, "apply --yes").run().exits(0);
    assert!(!lab.get(&Resource::NAMESPACES, "", &namespace).is_null());
}
