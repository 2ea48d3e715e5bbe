//! What a rename would do besides renaming, and states in which Argo CD does not answer.

use gitops_shared::cluster::Resource;
use gitops_shared::object::Object;
use gitops_tests::lab::{Version, project};
use gitops_tests::wait_until;
use serde_json::json;

use super::scene::Scene;
use crate::why::manifests::{Manifest, config_map};

#[test]
fn a_live_value_that_the_first_sync_would_reset_is_refused() {
    let scene = Scene::on(Version::preferred());
    let ignoring = json!({"spec": {"ignoreDifferences": [{"kind": "ConfigMap", "jsonPointers": ["/data"]}]}});
    let with_option = |option: &str| json!({"spec": {"syncPolicy": {"syncOptions": [option]}}});
    scene.add("web");
    scene.declare("web", &scene.app("web", "web").with(ignoring.clone()));
    scene.deploy(1);
    scene.lab.edit(&Resource::CONFIG_MAPS, &scene.name, "web", json!({"data": {"a": "live"}}));

    let renamed = scene.app("shop", "web").with(ignoring);
    scene.declare("web", &renamed);
    scene.migrate("plan").exits(1).says("live-value-overwritten").says("data.a of this ConfigMap");
    scene.declare("web", &renamed.with(with_option("RespectIgnoreDifferences=true")));
    scene.land("");
    assert_eq!(scene.lab.get(&Resource::CONFIG_MAPS, &scene.name, "web").text("/data/a"), "live");

    scene.lab.kubectl(&["-n", &scene.name, "rollout", "restart", "deployment/web"]);
    scene.declare("web", &scene.app("last", "web").with(with_option("Replace=true")));
    scene.migrate("plan").exits(1).says("restartedAt");
}

#[test]
fn what_a_prune_by_hand_or_a_lost_project_would_spoil_is_refused() {
    let scene = Scene::on(Version::preferred());
    let own_project = format!("{}-own", scene.name);
    let without_pruning = json!({"spec": {"project": own_project, "syncPolicy": {"automated": {"prune": false}}}});
    scene.add("web");
    scene.add("wiki");
    scene.declare("project", &project(&own_project).in_wave(-1));
    scene.declare("web", &scene.app("web", "web").with(without_pruning));
    scene.deploy(2);

    scene.repository.git(&["mv", "web/configmap-web.yaml", "wiki/"]);
    scene.migrate("plan").exits(1).says("pruned-by-hand");
    scene.repository.git(&["reset", "--hard"]);
    scene.declare("web", &scene.app("shop", "web"));
    scene.migrate("plan").exits(0);
    scene.delete("apps/project.yaml");
    scene.migrate("plan").exits(1).says("goes in the same change");
}

#[test]
fn an_app_that_git_cannot_render_is_renamed_by_what_it_runs() {
    let scene = Scene::on(Version::preferred());
    scene.add("web");
    let before = scene.deploy(1);
    scene.repository.git(&["mv", "web", "shop"]);
    scene.merge_plainly();
    wait_until("the app cannot be rendered", || scene.lab.app(&scene.app_name("web")).complaint().is_some());

    scene.declare("web", &scene.app("shop", "shop").in_wave(1));
    scene.land("");
    assert_eq!(scene.lost(&before), [""; 0]);
}

#[test]
fn a_set_that_fails_does_not_keep_a_migration_from_being_abandoned() {
    let scene = Scene::on(Version::preferred());
    scene.add("web");
    scene.delete("apps/web.yaml");
    scene.declare("set", &scene.set("", &["web"]));
    let before = scene.deploy(1);
    scene.declare("set", &scene.set("new-", &["web"]));
    scene.migrate("apply --yes").exits(0).says("push now");

    let git = json!({"repoURL": scene.repository.url, "revision": "absent", "directories": [{"path": "*"}]});
    scene.declare("set", &scene.set("", &["web"]).with(json!({"spec": {"generators": [{"git": git}]}})));
    scene.merge_plainly();
    wait_until("the set fails", || {
        scene.lab.get(&Resource::APPLICATION_SETS, "argocd", &scene.name).has_condition("ErrorOccurred")
    });
    scene.migrate("abandon --yes").exits(0);
    scene.assert_no_trace();
    assert_eq!(scene.lost(&before), [""; 0]);
}

#[test]
fn a_release_is_not_pinned_in_a_set_whose_template_gives_the_new_name_too() {
    let scene = Scene::on(Version::preferred());
    for folder in ["charts/web", "charts/wiki"] {
        scene.repository.write(&format!("{folder}/Chart.yaml"), "{apiVersion: v2, name: chart, version: 1.0.0}");
        let map = config_map("{{ .Release.Name }}", json!({}));
        scene.repository.write(&format!("{folder}/templates/map.yaml"), format!("---\n{map}"));
    }
    let git = json!({"repoURL": scene.repository.url, "revision": "main", "directories": [{"path": "charts/*"}]});
    let app = scene.app("{{path.basename}}", "{{path}}");
    let template = json!({"metadata": {"name": app.name()}, "spec": app["spec"]});
    scene.declare(
        "set",
        &scene.set("", &[]).with(json!({"spec": {"generators": [{"git": git}], "template": template}})),
    );
    scene.deploy(0);
    wait_until("both apps have synced", || scene.uids().keys().filter(|name| name.contains(&scene.name)).count() == 2);

    scene.repository.git(&["mv", "charts/web", "charts/shop"]);
    let set = scene.repository.read("apps/set.yaml");
    let refused = scene.migrate("apply --yes --pin-release").exits(1).says("set helm.releaseName");
    assert_eq!(refused.ids("fail"), [("release-name", &*scene.app_name("shop"))]);
    assert_eq!(scene.repository.read("apps/set.yaml"), set);
}

#[test]
fn each_of_a_hundred_objects_keeps_its_uid() {
    let scene = Scene::on(Version::preferred());
    scene.declare("web", &scene.app("web", "web"));
    let maps: Vec<_> = (0..100).map(|number| config_map(&format!("page-{number}"), json!({}))).collect();
    scene.write("web", &maps);
    scene.deploy(0);
    wait_until("all are there", || scene.uids().len() > maps.len());
    scene.lab.wait_until_synced(&scene.app_name("web"));
    let before = scene.uids();

    scene.declare("web", &scene.app("shop", "web").in_wave(1));
    scene.land("").says("100 objects kept");
    assert_eq!(scene.lost(&before), [""; 0]);
}
