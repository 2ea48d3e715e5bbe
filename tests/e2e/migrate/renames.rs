//! Apps and objects that change hands.

use gitops_shared::cluster::Resource;
use gitops_shared::object::Object;
use gitops_tests::lab::{Lab, Version, project};
use gitops_tests::{always_on_both_versions, on_both_versions, unique, wait_until};
use serde_json::json;

use super::scene::{Scene, workload};
use crate::why::manifests::{Manifest, job};

const NONE: [&str; 0] = [];

/// The new app comes in a later wave, as it may by chance, so that a plain merge always loses the race.
fn rename(scene: &Scene, from: &str, to: &str) {
    scene.declare(from, &scene.app(to, from).in_wave(1));
}

fn renaming(scene: &Scene) {
    scene.add("web");
    scene.add("control");
    let before = scene.deploy(2);
    rename(scene, "web", "shop");
    scene.gitops("audit impact").run().exits(1).says("migrate plan");
    scene.migrate("plan").exits(0).says("Before the push");
    scene.assert_no_trace();

    scene.land("");
    assert_eq!(scene.lost(&before), NONE);
    assert!(!scene.has_app("web"));
    scene.migrate("apply --yes").exits(0).says("no migration is open");
    scene.assert_tracks("shop", "web", "web");

    rename(scene, "control", "other");
    scene.merge_plainly();
    wait_until("the plain merge has deleted the claim", || {
        scene.lost(&before).contains(&"PersistentVolumeClaim/control".into())
    });
}

fn an_app_is_renamed(version: Version) {
    renaming(&Scene::on(version));
}

fn an_app_is_renamed_under_the_tracking_method_that_is_not_the_default(version: Version) {
    let lab = Lab::start_with_workloads(version);
    lab.track_by(if version == Version::V3 { "label" } else { "annotation+label" });
    renaming(&Scene::within(&lab));
}

fn an_app_moves_to_another_parent_project_and_namespace(version: Version) {
    let scene = Scene::on(version);
    let team = unique("team");
    scene.lab.create_namespace(&team);
    scene.lab.apply_object(&project(&team));
    ["web", "wiki", "control"].into_iter().for_each(|role| scene.add(role));
    let before = scene.deploy(3);
    let uid_of_web = || scene.lab.app(&scene.app_name("web")).metadata.uid;
    let first_uid = uid_of_web();

    scene.declare("wiki", &scene.app("wiki", "wiki").with(json!({"spec": {"project": "absent"}})));
    scene.migrate("plan").exits(1).says("there is no AppProject absent");
    scene.declare("wiki", &scene.app("wiki", "wiki").with(json!({"spec": {"project": team}})));
    scene.migrate("plan").exits(0).says("merge it as usual");
    scene.declare("wiki", &scene.app("wiki", "wiki").in_namespace(&team).with(json!({"spec": {"project": team}})));
    let move_down = |role: &str| {
        scene.delete(&format!("apps/{role}.yaml"));
        scene.write(&format!("above-{role}"), &[scene.app(role, role)]);
        let parent = format!("above-{role}");
        scene.declare(&parent, &scene.app(&parent, &parent).in_wave(1));
    };
    move_down("web");
    scene.land("");
    assert_eq!((scene.lost(&before), uid_of_web()), (vec![], first_uid));
    scene.assert_tracks("wiki", "wiki", "wiki");

    move_down("control");
    scene.merge_plainly();
    wait_until("the plain merge has deleted the claim", || {
        scene.lost(&before).contains(&"PersistentVolumeClaim/control".into())
    });
}

fn an_app_goes_into_a_set_is_renamed_by_it_and_leaves_it(version: Version) {
    let scene = Scene::on(version);
    scene.add("web");
    scene.write("control", &workload("control"));
    scene.declare("set", &scene.set("", &["control"]));
    let before = scene.deploy(2);

    scene.delete("apps/web.yaml");
    scene.declare("set", &scene.set("", &["control", "web"]));
    scene.land("");
    assert!(scene.lab.app(&scene.app_name("web")).generator().is_some());
    scene.declare("set", &scene.set("new-", &["control", "web"]));
    scene.land("");
    scene.declare("set", &scene.set("new-", &["control"]));
    scene.declare("web", &scene.app("new-web", "web"));
    scene.land("");
    assert_eq!(scene.lost(&before), NONE);
    assert!(scene.lab.app(&scene.app_name("new-web")).generator().is_none());
    scene.assert_tracks("new-web", "web", "web");

    // Without automation, its successor cannot win the race.
    scene.declare(
        "set",
        &scene.set("last-", &["control"]).with(json!({"spec": {"template": {"spec": {"syncPolicy": null}}}})),
    );
    scene.merge_plainly();
    wait_until("the plain merge has deleted the claim", || {
        scene.lost(&before).contains(&"PersistentVolumeClaim/control".into())
    });
}

fn objects_move_to_an_app_that_is_synced_by_hand(version: Version) {
    let scene = Scene::on(version);
    scene.add("web");
    scene.add("wiki");
    scene.write("web", &[workload("db"), workload("control")].concat());
    let before = scene.deploy(4);
    scene.declare("wiki", &scene.app("wiki", "wiki").with(json!({"spec": {"syncPolicy": null}})));
    scene.merge_plainly();
    wait_until("it no longer syncs by itself", || scene.lab.app(&scene.app_name("wiki")).spec.automation().is_none());
    let move_over = |name: &str| {
        for object in workload(name) {
            scene.delete(&format!("web/{}-{name}.yaml", object.kind().to_lowercase()));
        }
        scene.write("wiki", &workload(name));
    };

    move_over("db");
    scene.land("");
    assert_eq!(scene.lost(&before), NONE);
    assert!(["web", "wiki"].iter().all(|role| scene.lab.app(&scene.app_name(role)).is_synced()));

    move_over("control");
    scene.merge_plainly();
    wait_until("the plain merge has deleted the claim", || {
        scene.lost(&before).contains(&"PersistentVolumeClaim/control".into())
    });
    assert!(scene.lost(&before).iter().all(|name| name.contains("control")));
}

fn a_release_keeps_its_name_and_hooks_and_passwords_are_refusals(version: Version) {
    let scene = Scene::on(version);
    scene.declare("web", &scene.app("web", "chart"));
    scene.repository.write("chart/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}");
    for (index, object) in workload("{{ .Release.Name }}").iter().enumerate() {
        scene.repository.write(&format!("chart/templates/{index}.yaml"), format!("---\n{object}"));
    }
    let before = scene.deploy(1);

    scene.declare("web", &scene.app("shop", "chart").with(json!({"spec": {"destination": {"namespace": "default"}}})));
    assert!(scene.migrate("apply --yes").exits(1).ids("fail").contains(&("new-destination", &scene.app_name("web"))));
    scene.declare("web", &scene.app("shop", "chart"));
    assert_eq!(scene.migrate("apply --yes").exits(1).ids("fail"), [("release-name", &*scene.app_name("shop"))]);

    scene.write("chart/templates", &[job("setup", "completes").in_phase("PreSync")]);
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: key}\nstringData: {key: '{{ randAlphaNum 20 }}'}\n";
    scene.repository.write("chart/templates/key.yaml", secret);
    let refused = scene.migrate("apply --yes --pin-release").exits(1);
    assert_eq!(
        refused.ids("fail").iter().map(|(id, _)| *id).collect::<Vec<_>>(),
        ["generated-anew", "hook-runs-again"]
    );
    assert!(scene.repository.read("apps/web.yaml").contains(&format!("releaseName: {}", scene.app_name("web"))));
    scene.assert_no_trace();

    scene.delete("chart/templates/key.yaml");
    scene.land(&format!("--allow hook-runs-again:{}/setup", scene.name));
    assert_eq!(scene.lost(&before), NONE);
}

always_on_both_versions!(an_app_is_renamed);
on_both_versions!(
    an_app_is_renamed_under_the_tracking_method_that_is_not_the_default,
    an_app_moves_to_another_parent_project_and_namespace,
    an_app_goes_into_a_set_is_renamed_by_it_and_leaves_it,
    objects_move_to_an_app_that_is_synced_by_hand,
    a_release_keeps_its_name_and_hooks_and_passwords_are_refusals,
);

#[test]
fn an_old_app_that_its_parent_does_not_prune_is_deleted_alone() {
    let scene = Scene::on(Version::preferred());
    scene.repository.write("root.yaml", scene.repository.read("root.yaml").replace("prune: true", "prune: false"));
    scene.add("web");
    let before = scene.deploy(1);
    let strict = json!({"spec": {"syncPolicy": {"syncOptions": ["FailOnSharedResource=true"]}}});
    scene.declare("web", &scene.app("shop", "web").with(strict));
    scene.land("").says("which only you can read");
    assert_eq!(scene.lost(&before), NONE);
    assert!(!scene.has_app("web"));
    scene.assert_tracks("shop", "web", "web");
}

#[test]
fn a_delete_hook_is_a_refusal() {
    let scene = Scene::on(Version::preferred());
    scene.add("web");
    scene.write("web", &[job("wipe", "completes").in_phase("PostDelete")]);
    scene.deploy(1);
    rename(&scene, "web", "shop");
    assert_eq!(scene.migrate("apply --yes").exits(1).ids("fail"), [("delete-hook", &*format!("{}/wipe", scene.name))]);
    assert!(scene.lab.get(&Resource::PROJECTS, "argocd", &scene.name).list("/spec/syncWindows").is_empty());
}
