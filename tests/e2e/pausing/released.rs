//! A pause as the first release wrote it.

use gitops_shared::cluster::Resource;
use gitops_shared::object::Object;
use gitops_shared::pause::ANNOTATION;
use gitops_tests::always_on_both_versions;
use gitops_tests::lab::Version;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::scene::{Layout, Scene};

fn it_shows_extends_and_resumes(version: Version) {
    let scene = Scene::new(version, Layout::AppOfApps);
    let original = scene.specs();
    let app = json!({"namespace": "argocd", "name": scene.app("web")});
    let since = Timestamp::from_second(Timestamp::now().as_second() / 60 * 60).unwrap();
    let hours = |count| since + SignedDuration::from_hours(count);
    let window = json!({
        "kind": "deny", "schedule": hours(-1).strftime("%-M %-H %-d %-m *").to_string(), "duration": "2h0m0s",
        "applications": [app["name"]], "manualSync": true, "timeZone": "UTC",
    });
    let pause = json!({
        "id": "k3v9x2qa", "app": app, "by": "colleague", "reason": "overloaded", "since": since, "until": hours(1),
        "holds": [{"app": app, "method": "window", "project": scene.name, "cause": "paused"}],
        "undo": {"window": {"added": window, "hadEmptyList": false}},
    });
    let annotations = json!({ANNOTATION: json!({"version": 1, "pauses": [pause]}).to_string()});
    let patch = json!({"metadata": {"annotations": annotations}, "spec": {"syncWindows": [window]}});
    scene.lab.edit(&Resource::PROJECTS, "argocd", &scene.name, patch);
    assert_eq!(scene.states(), ["holding"]);

    scene.gitops("extend WEB --for 2h --yes").run().exits(0);
    let project = scene.lab.get(&Resource::PROJECTS, "argocd", &scene.name);
    let mut record: Value = serde_json::from_str(project.annotation(ANNOTATION).unwrap()).unwrap();
    // Nothing else has moved, so that release still reads it.
    record["pauses"][0]["undo"]["window"]["added"] = window;
    let mut extended = pause;
    extended["until"] = json!(hours(3));
    assert_eq!(record, json!({"version": 1, "pauses": [extended]}));
    scene.edit("web");
    scene.assert_edit_survives();
    scene.gitops("resume WEB --yes").run().exits(0);
    assert_eq!((scene.data("web", "value"), scene.specs()), ("git".into(), original));
}

always_on_both_versions!(it_shows_extends_and_resumes);
