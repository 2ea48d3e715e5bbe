//! A pause holds in every layout, holds no more than it must, and leaves nothing behind.

use gitops_shared::cluster::Resource;
use gitops_shared::object::Object;
use gitops_tests::lab::Version;
use gitops_tests::proxy::Proxy;
use gitops_tests::{always_on_both_versions, on_both_versions, wait_until};
use serde_json::json;

use super::scene::{Layout, Scene};

fn holds_and_restores(version: Version, layout: Layout, owners: &[&str]) {
    let scene = Scene::new(version, layout);
    let original = scene.specs();
    let paused = scene.gitops("pause WEB --yes").json().exits(0).says(&format!("Application {}", scene.app("root")));
    let held: Vec<&str> =
        paused.document.list("/data/pauses/0/holds").iter().map(|hold| hold.text("/app/name")).collect();
    assert_eq!(held, ["web"].iter().chain(owners).map(|role| scene.app(role)).collect::<Vec<_>>());
    scene.edit("web");

    scene.repository.write("README.md", "news");
    scene.push("touch only the README");
    scene.assert_edit_survives();

    ["web", "control"].iter().for_each(|role| scene.declare_workload(role, "second"));
    scene.declare_children("second");
    scene.push("change workloads and Applications");
    let mark = || scene.lab.app(&scene.app("control")).metadata.labels["mark"].clone();
    wait_until("the sibling deploys", || {
        scene.data("control", "release") == "second" && (!owners.is_empty() || mark() == "second")
    });
    scene.assert_edit_survives();
    assert_eq!((scene.data("web", "release"), scene.states()), ("first".into(), vec!["holding".into()]));
    assert_eq!(mark() == "first", !owners.is_empty());

    scene
        .gitops("resume WEB --yes")
        .run()
        .exits(0)
        .says(r#"data.value: "hotfix" -> "git""#)
        .says("change workloads and Applications");
    assert_eq!([scene.data("web", "value"), scene.data("web", "release")], ["git", "second"]);
    wait_until("the owner deploys", || mark() == "second");
    assert_eq!(scene.specs(), original);
}

macro_rules! layouts {
    ($($test:ident: $layout:ident holds $owners:expr;)+) => {$(
        fn $test(version: Version) {
            holds_and_restores(version, Layout::$layout, &$owners);
        }
        always_on_both_versions!($test);
    )+};
}

layouts! {
    app_of_apps: AppOfApps holds [];
    self_managed_root: SelfManagedRoot holds [];
    application_set: ApplicationSet holds [];
    project_in_git: ProjectInGit holds [];
    project_with_windows: ProjectWithWindows holds ["root"];
    server_side_root: ServerSideRoot holds [];
    three_levels: ThreeLevels holds ["root", "top"];
    replacing_owner: ReplacingOwner holds ["root"];
}

fn an_owner_stays_held_until_its_last_pause_ends(version: Version) {
    let scene = Scene::new(version, Layout::ServerSideWindows);
    let original = scene.specs();
    // The second round finds the list of windows claimed by the first, and no longer by Argo CD.
    for round in ["one", "two"] {
        scene.gitops("pause CONTROL WEB --yes").run().exits(0);
        scene.edit("web");
        scene.gitops("resume CONTROL --yes").run().exits(0).says(&format!("{} stays held", scene.app("root")));
        scene.declare_children(round);
        scene.push("change the Applications");
        scene.assert_edit_survives();
        scene.gitops("resume WEB --yes").run().exits(0);
        assert_eq!((scene.data("web", "value"), scene.specs()), ("git".into(), original.clone()));
    }
}

fn spec_holds_the_parents_and_is_refused_for_a_generated_app(version: Version) {
    let scene = Scene::new(version, Layout::AppOfApps);
    let original = scene.specs();
    scene.gitops("pause WEB --spec --yes").run().exits(0);
    scene.lab.edit(
        &Resource::APPLICATIONS,
        "argocd",
        &scene.app("web"),
        json!({"spec": {"source": {"targetRevision": "HEAD"}}}),
    );
    scene.edit("web");
    scene.push("anything");
    scene.assert_edit_survives();
    scene.gitops("resume WEB --yes").run().exits(0).says(r#"spec.source.targetRevision: "HEAD" -> "main""#);
    assert_eq!(scene.specs(), original);

    let generated = Scene::new(version, Layout::ApplicationSet);
    generated
        .gitops("pause WEB --spec --yes")
        .run()
        .exits(1)
        .says(&format!("ApplicationSet {} generates", generated.name));
    assert_eq!(generated.states(), [""; 0]);
}

/// Neither stops the parent from putting self-heal back, so neither may be relied on.
fn ignore_differences_and_create_only_are_not_taken_for_protection(version: Version) {
    let ignoring = Scene::prepared(version, Layout::AppOfApps, |scene| {
        scene.amend("web", json!({"spec": {"ignoreDifferences": [{"group": "argoproj.io", "kind": "Application", "jsonPointers": ["/spec/syncPolicy"]}]}}));
    });
    let create_only = Scene::prepared(version, Layout::ApplicationSet, |scene| {
        scene.amend("set", json!({"spec": {"syncPolicy": {"applicationsSync": "create-only"}}}));
    });
    for scene in [ignoring, create_only] {
        scene.gitops("pause WEB --yes").run().exits(0).says("by a deny window");
        scene.edit("web");
        scene.push("anything");
        scene.assert_edit_survives();
        scene.gitops("resume WEB --yes").run().exits(0);
    }
}

fn a_restricted_user_gets_what_holds_or_is_refused(version: Version) {
    let scene = Scene::new(version, Layout::AppOfApps);
    let generated = Scene::new(version, Layout::ApplicationSet);
    let user = scene.app("dev");
    let original = scene.specs();
    scene.lab.grant(
        &user,
        "argocd",
        json!([{"apiGroups": ["argoproj.io"], "resources": ["applications"], "verbs": ["get", "list", "patch"]}]),
    );
    scene.lab.grant(&user, &scene.name, json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}]));
    let as_user = |scene: &Scene, arguments: &str| scene.gitops(&format!("{arguments} --yes --as {user}")).run();
    as_user(&scene, "pause WEB --for 1h")
        .exits(1)
        .says("appprojects.argoproj.io")
        .says("only a sync window can keep --for");
    as_user(&generated, "pause WEB").exits(1).says("appprojects.argoproj.io").says("would undo");
    assert_eq!(scene.specs(), original);

    as_user(&scene, "pause WEB")
        .exits(0)
        .says(if version == Version::V3 { "automated.enabled=false" } else { "skip-reconcile" })
        .says("never ends by itself");
    scene.edit("web");
    scene.declare_children("second");
    scene.push("change the Applications");
    wait_until("the root has synced", || scene.lab.app(&scene.app("web")).metadata.labels["mark"] == "second");
    scene.assert_edit_survives();
    assert_eq!(scene.pauses()[0]["by"], user);
    as_user(&scene, "resume WEB").exits(0).says(r#"data.value: "hotfix" -> "git""#);
    assert_eq!((scene.data("web", "value"), scene.specs()), ("git".into(), original));
}

on_both_versions!(
    an_owner_stays_held_until_its_last_pause_ends,
    spec_holds_the_parents_and_is_refused_for_a_generated_app,
    ignore_differences_and_create_only_are_not_taken_for_protection,
    a_restricted_user_gets_what_holds_or_is_refused,
);

#[test]
fn an_owner_that_respects_an_ignore_rule_for_windows_is_not_held() {
    let scene = Scene::new(Version::preferred(), Layout::ProjectWithWindows);
    let rule = json!({"group": "argoproj.io", "kind": "AppProject", "jsonPointers": ["/spec/syncWindows"]});
    scene.lab.edit(&Resource::APPLICATIONS, "argocd", &scene.app("root"), json!({"spec": {"ignoreDifferences": [rule], "syncPolicy": {"syncOptions": ["RespectIgnoreDifferences=true"]}}}));
    assert_eq!(scene.gitops("pause WEB --yes").json().exits(0).document.list("/data/pauses/0/holds").len(), 1);
    scene.edit("web");
    scene.declare_children("second");
    scene.push("change the Applications");
    wait_until("the root has synced", || scene.lab.app(&scene.app("web")).metadata.labels["mark"] == "second");
    scene.assert_edit_survives();
    scene.gitops("resume WEB --yes").run().exits(0);
}

/// Waiting for a refresh aside, which takes as many requests as the controller is slow.
#[test]
fn a_pause_and_an_extend_need_few_requests() {
    let scene = Scene::new(Version::preferred(), Layout::AppOfApps);
    let one_app = format!("/applications/{}", scene.app("web"));
    for (command, most) in [("pause", 12), ("extend", 12)] {
        let proxy = Proxy::watching(scene.lab);
        scene.gitops(&format!("{command} WEB --for 1h --yes")).env("KUBECONFIG", &proxy.kubeconfig).run().exits(0);
        let mut calls: Vec<String> = proxy.calls().iter().map(|call| format!("{} {}", call.method, call.uri)).collect();
        calls.retain(|call| !call.contains(&one_app));
        assert!(calls.len() <= most, "{calls:#?}");
    }
    scene.gitops("resume WEB --yes").run().exits(0);
}
