//! `onboard-cluster`.

use gitops_shared::cluster::Resource;
use gitops_shared::object::Object;
use gitops_tests::git::Repository;
use gitops_tests::lab::{ArgoCd, Lab, Version, application, project};
use gitops_tests::plugins::Gitops;
use gitops_tests::wait_until;
use serde_json::{Value, json};

use super::gaps;

fn set(name: &str, generator: Value, app: &Value) -> Value {
    let template = json!({"metadata": {"name": app.name()}, "spec": app["spec"]});
    json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "metadata": {"name": name, "namespace": "argocd"}, "spec": {"generators": [generator], "template": template}})
}

#[test]
fn labels_are_previewed_refused_while_something_is_missing_and_then_set() {
    let (lab, edge, repository) =
        (Lab::start(Version::preferred(), ArgoCd::Running), Lab::bare(), Repository::default());
    repository.write("chart/Chart.yaml", "apiVersion: v2\nname: chart\nversion: 1.0.0\n");
    repository
        .write("chart/templates/map.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ .Release.Name }}}\n");
    repository.write("chart/values-eu.yaml", "");
    repository.push("a chart");
    let mut app = application("shop-{{name}}", "fleet", &repository.url, "chart", "default");
    json_patch::merge(
        &mut app["spec"],
        &json!({"destination": {"server": "{{server}}"}, "source": {"helm": {"valueFiles": ["values-{{metadata.labels.region}}.yaml"]}}}),
    );
    let mut fleet = project("fleet");
    fleet["spec"]["destinations"] = json!([{"name": "paris", "namespace": "*"}]);
    lab.apply_object(&fleet);
    lab.apply("{apiVersion: v1, kind: Secret, metadata: {name: paris, labels: {argocd.argoproj.io/secret-type: cluster, env: prod, region: eu}}, stringData: {name: paris, server: 'https://127.0.0.1:1', config: '{}'}}");
    lab.apply_object(&set("shop", json!({"clusters": {"selector": {"matchLabels": {"env": "prod"}}}}), &app));
    let onboard = |arguments: &str| {
        Gitops::new(&format!("onboard-cluster {arguments}"))
            .on(&lab)
            .in_folder(&repository.checkout)
            .json()
            .never_says(&edge.token)
    };
    let labels = || lab.get(&Resource::SECRETS, "argocd", "tokyo").string_map("/metadata/labels").len();
    onboard("check tokyo --label env=prod --destination-context jp")
        .exits(1)
        .says("argocd cluster add jp --name tokyo --label env=prod");

    lab.register("tokyo", edge);
    onboard("check tokyo --like pariss").exits(2).says("did you mean paris?");
    onboard("check tokyo --label env=prod")
        .exits(1)
        .says("lacks the label region, which is set on paris (eu), and ApplicationSet shop reads it");
    let add = "add tokyo --yes --label env=prod --label region=ap";
    assert_eq!(
        gaps(&onboard(add).exits(1).says("values-ap.yaml does not exist").says("would create shop-tokyo"), "fail"),
        ["value-file tokyo", "project tokyo"]
    );
    repository.write("chart/values-ap.yaml", "");
    lab.apply_object(&project("fleet"));
    assert_eq!(gaps(&onboard(add).exits(1).says("except in your checkout"), "fail"), ["value-file tokyo"]);
    assert_eq!(labels(), 1);

    repository.push("values");
    onboard(add).exits(0);
    assert_eq!((labels(), edge.get(&Resource::CONFIG_MAPS, "default", "shop-tokyo").name()), (3, "shop-tokyo"));
    assert_eq!(onboard(add).exits(0).ids("changed"), []);
    onboard("check tokyo").exits(0);

    assert_eq!(
        gaps(
            &onboard("add tokyo --yes --label env-").exits(1).says("would DELETE shop-tokyo, and all that it deployed"),
            "fail"
        ),
        ["deletes-apps tokyo"]
    );
    onboard("add tokyo --yes --label env- --allow deletes-apps").exits(0);
    wait_until("its objects are gone", || edge.get(&Resource::CONFIG_MAPS, "default", "shop-tokyo").is_null());
}

#[test]
fn a_folder_that_no_list_names_is_found_and_added() {
    let repository = Repository::default();
    let mut app = application("vg-{{cluster}}-exporter", "default", &repository.url, "clusters/{{cluster}}", "default");
    app["spec"]["destination"] = json!({"name": "{{cluster}}"});
    repository.write_object(
        "fleet.yaml",
        &set("fleet", json!({"list": {"elements": [{"cluster": "edge"}, {"cluster": "core"}]}}), &app),
    );
    for cluster in ["edge", "core", "edge-dev"] {
        repository
            .write(&format!("clusters/{cluster}/map.yaml"), "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n");
    }
    let onboard = |arguments: &str| {
        Gitops::new(&format!("onboard-cluster {arguments} --offline")).in_folder(&repository.checkout).json()
    };
    let found = onboard("check").exits(1).says("ApplicationSet fleet lists");
    assert_eq!(gaps(&found, "fail"), ["repo-entry edge-dev fleet.yaml"]);
    assert!(
        repository
            .read("fleet.yaml")
            .lines()
            .nth(found.results("fail")[0]["line"].as_u64().unwrap() as usize - 1)
            .unwrap()
            .contains("- cluster: ")
    );
    onboard("add edge-dev --yes").exits(0).says("now yields Application vg-edge-dev-exporter");
    onboard("check").exits(0);
}

#[test]
fn a_hubs_own_folder_may_list_the_spokes_and_a_word_in_a_longer_name_is_no_trace() {
    let repository = Repository::default();
    for name in ["hub", "demo", "paris", "tokyo"] {
        repository.write(&format!("clusters/{name}/values.yaml"), "a: 1\n");
    }
    repository.write("clusters/hub/spokes.yaml", "spokes: [demo, paris, tokyo]\n");
    ["demo", "web"].iter().for_each(|name| repository.write(&format!("teams/{name}-team.yaml"), "a: 1\n"));
    let outcome =
        Gitops::new("onboard-cluster check oslo --like demo --offline").in_folder(&repository.checkout).json().exits(1);
    assert_eq!(
        gaps(&outcome, "fail"),
        ["repo-file oslo clusters/oslo/values.yaml", "repo-entry oslo clusters/hub/spokes.yaml"]
    );
}

#[test]
fn a_label_that_moves_an_app_and_a_policy_that_the_controller_overrides_are_refused() {
    let (lab, repository) = (Lab::start(Version::preferred(), ArgoCd::Idle), Repository::default());
    repository.write("web/map.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n");
    repository.push("web");
    lab.register("rome", Lab::bare());
    lab.edit(&Resource::SECRETS, "argocd", "rome", json!({"metadata": {"labels": {"tier": "gold", "env": "prod"}}}));
    let mut app = application("web-{{name}}", "default", &repository.url, "web", "");
    app["spec"]["destination"] = json!({"name": "{{name}}", "namespace": "{{metadata.labels.tier}}"});
    let mut web = set("web", json!({"clusters": {"selector": {"matchLabels": {"env": "prod"}}}}), &app);
    web["spec"]["syncPolicy"] = json!({"applicationsSync": "create-update"});
    lab.apply_object(&web);
    let check = |label: &str| {
        Gitops::new(&format!("onboard-cluster check rome --label {label}"))
            .on(&lab)
            .in_folder(&repository.checkout)
            .run()
    };
    check("tier=bronze").says("DELETE ConfigMap gold/a").says(r#"spec.destination.namespace: "gold" -> "bronze""#);
    check("env=dev").says("its policy leaves running").never_says("DELETE");
    lab.edit(
        &Resource::CONFIG_MAPS,
        "argocd",
        "argocd-cmd-params-cm",
        json!({"data": {"applicationsetcontroller.policy": "sync"}}),
    );
    check("env=dev").exits(1).says("would DELETE web-rome");
}
