//! CRDs that a chart's `skipCrds` leaves out.

use gitops_shared::cluster::Resource;
use gitops_shared::object::Object;
use gitops_shared::yaml;
use gitops_tests::charts::Charts;
use gitops_tests::lab::{Lab, Version, application};
use gitops_tests::unique;
use serde_json::{Value, json};

use super::Group;

/// Of its four CRDs, one is templated and one is in a subchart that values can switch off.
fn publish(group: &Group, charts: &Charts, version: &str) -> std::path::PathBuf {
    let [main, templated, on, off] = ["Main", "Templated", "On", "Off"]
        .map(|kind| yaml::to_string(&group.crd(kind, version, &["v1"], super::text_fields(&["size"]))));
    let dependencies =
        ["used", "spare"].map(|name| json!({"name": name, "version": "1.0.0", "condition": format!("{name}.enabled")}));
    let chart =
        json!({"apiVersion": "v2", "name": "operator", "version": version, "dependencies": dependencies}).to_string();
    let [on_chart, off_chart] =
        ["used", "spare"].map(|name| json!({"apiVersion": "v2", "name": name, "version": "1.0.0"}).to_string());
    charts.publish(
        "operator",
        version,
        &[
            ("Chart.yaml", &chart),
            ("crds/main.yaml", &main),
            ("templates/crd.yaml", &format!("{{{{ if .Values.templated }}}}\n{templated}{{{{ end }}}}")),
            ("charts/used/Chart.yaml", &on_chart),
            ("charts/used/crds/crd.yaml", &on),
            ("charts/spare/Chart.yaml", &off_chart),
            ("charts/spare/crds/crd.yaml", &off),
        ],
    )
}

fn app(name: &str, charts: &Charts, version: &str, templated: bool) -> Value {
    let mut app = application(name, "default", &charts.url(), "", "default");
    let helm = json!({"skipCrds": true, "valuesObject": {"spare": {"enabled": false}, "templated": templated}});
    json_patch::merge(
        &mut app["spec"]["source"],
        &json!({"path": null, "chart": "operator", "targetRevision": version, "helm": helm}),
    );
    app
}

#[test]
fn the_pinned_chart_is_the_source_and_the_checkout_comes_before_the_cluster() {
    let group = Group::new(Lab::shared(Version::preferred()));
    let (charts, name, releases) = (Charts::new(group.lab), unique("operator"), || {
        ["Main", "On", "Off", "Templated"].map(|kind| group.release(kind))
    });
    let archives = ["1.0.0", "1.0.2"].map(|version| publish(&group, &charts, version));
    group.lab.apply_object(&app(&name, &charts, "1.0.0", true));
    group.lab.wait_until_synced(&name);
    group.gitops(&format!("{name} --check")).run().exits(1).says("is not installed");
    group
        .gitops(&format!("{name} --yes"))
        .run()
        .exits(0)
        .says("2 CRDs from chart operator 1.0.0, as the live Application has it");
    assert_eq!(releases(), ["1.0.0", "1.0.0", "", "1.0.0"]);
    group.gitops(&format!("{name} --check")).run().exits(0);

    group.repository.write_object("operator.yaml", &app(&name, &charts, "1.0.2", true));
    group
        .gitops(&format!("{name} --check"))
        .run()
        .exits(1)
        .says("1.0.0 -> 1.0.2")
        .says("as operator.yaml:1 in the checkout has it (the live Application has chart operator 1.0.0)");
    group.gitops(&format!("{name} --yes")).run().exits(0);
    assert_eq!(releases(), ["1.0.2", "1.0.2", "", "1.0.0"]);

    assert_eq!(
        group.gitops("--dry-run --from").arg(&archives[1]).json().exits(0).ids("pending")[0],
        ("crd", group.full("Off").as_str())
    );
    let managed = group
        .upgrade(&[group.crd("Templated", "1.0.2", &["v1"], json!({}))], "")
        .json()
        .exits(1)
        .says(&format!("app {name} manages it"));
    assert_eq!(managed.ids("fail"), [("managed-by-app", group.full("Templated").as_str())]);
    group.lab.delete(&Resource::APPLICATIONS, "argocd", &name);
}

#[test]
fn two_apps_that_ship_one_crd_are_both_named_and_the_older_is_refused() {
    let group = Group::new(Lab::bare());
    let charts = Charts::new(group.lab);
    for (name, version) in [("older", "1.0.0"), ("newer", "2.0.0")] {
        publish(&group, &charts, version);
        group.repository.write_object(&format!("{name}.yaml"), &app(name, &charts, version, false));
    }
    let together = group.gitops("--all --yes").json().exits(1).says("app newer ships 2.0.0 and app older ships 1.0.0");
    assert_eq!((together.ids("fail")[0].0, group.release("Main")), ("downgrade", String::new()));
    group.gitops("newer --yes").run().exits(0);
    group
        .gitops("older --yes")
        .run()
        .exits(1)
        .says("from 2.0.0 to 1.0.0: app older ships the older one, and app newer a newer");
    group.gitops("--all --check --allow downgrade").run().exits(0);
}

#[test]
fn all_does_not_pass_over_what_it_cannot_read() {
    let group = Group::new(Lab::bare());
    let (charts, repository) = (Charts::new(group.lab), &group.repository);
    publish(&group, &charts, "1.0.0");
    let (operator, check) = (app("operator", &charts, "1.0.0", false), || group.gitops("--all --check").json());
    repository.write_object("root.yaml", &application("root", "default", &repository.url, "apps", "argocd"));
    repository.write_object("apps/web.yaml", &application("web", "default", &repository.url, "web", "default"));
    repository.write("web/map.yaml", "what no app is declared in: [");
    check().exits(0);
    repository.write_object("apps/operator.yaml", &operator);
    check().exits(1).says("is not installed");

    repository.write("apps/operator.yaml", yaml::to_string(&operator) + "bad: [\n");
    assert_eq!(check().exits(3).says("apps/operator.yaml").ids("unknown"), [("not-evaluated", "root")]);
    let spec =
        json!({"generators": [{"plugin": {}}], "template": {"metadata": {"name": "x"}, "spec": operator["spec"]}});
    repository.write_object("apps/operator.yaml", &json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "metadata": {"name": "operators"}, "spec": spec}));
    assert_eq!(check().exits(3).ids("unknown"), [("not-evaluated", "operators")]);
    group.gitops("--all --check --allow not-evaluated:operators").run().exits(0);
}

#[test]
fn an_app_on_a_second_cluster_gets_its_crds_there() {
    let (group, edge) = (Group::new(Lab::shared(Version::preferred())), Lab::edge(Version::preferred()));
    let (charts, name) = (Charts::new(group.lab), unique("remote"));
    publish(&group, &charts, "1.0.0");
    let mut remote = app(&name, &charts, "1.0.0", false);
    remote["spec"]["destination"] = json!({"name": "edge", "namespace": "default"});
    group.repository.write_object("remote.yaml", &remote);
    assert_eq!(group.gitops(&format!("{name} --yes")).json().exits(3).ids("unknown"), [("destination", name.as_str())]);
    group
        .gitops(&format!("{name} --yes"))
        .env("KUBECONFIG", group.lab.kubeconfig_with(edge))
        .run()
        .exits(0)
        .says("Context edge");
    assert!(
        edge.get(&Resource::CRDS, "", &group.full("Main")).has_condition("Established") && group.live("Main").is_null()
    );
}
