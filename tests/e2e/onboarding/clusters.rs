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
    let lab = Lab::start(Version::preferred(), ArgoCd::Running);
    let edge = Lab::bare();
    let repository = Repository::default();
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
    let removal = onboard("remove tokyo --yes").exits(0).says("delete secret tokyo --namespace argocd");
    assert_eq!((removal.ids("warn"), labels()), (vec![("apps-left", "tokyo")], 3));

    // Its URL is also the current context's.
    lab.register("hub", &lab);
    let mut on_hub = application("anchored", "fleet", &repository.url, "chart", "default");
    on_hub["spec"]["destination"]["server"] = lab.server.as_str().into();
    lab.apply_object(&on_hub);
    lab.wait_until_synced("anchored");
    assert!(onboard("remove hub --yes").says("cannot sync: anchored").ids("warn").contains(&("apps-left", "hub")));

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
