//! Whether an app is paused, and for how long.

use super::*;

#[test]
fn what_cannot_be_read_is_not_taken_for_not_paused() {
    let scene = paused_shop();
    assert_snapshot!(transcript(&scene, "status"), @r#"
    APP  STATE    AGE  LEFT   BY   REASON
    web  holding  2h   1h59m  ada  overloaded

    [exit 0]
    "#);
    let commands = ["status", "diff web", "resume web --dry-run", "resume --all --dry-run"];
    let exit_codes = |scene: &Scene| commands.map(|arguments| report(scene, arguments).exit_code());
    assert_eq!(exit_codes(&scene), [0; 4]);

    set_project(&scene, json!({ANNOTATION: "{"}), json!([]));
    assert_eq!(exit_codes(&scene), [3; 4], "a damaged record");
    set_project(&scene, json!({}), json!("not a list"));
    assert_eq!(exit_codes(&scene), [3; 4], "a project that cannot be understood");
    scene.forbid("appprojects");
    assert_eq!(exit_codes(&scene), [3; 4], "a forbidden project");
    assert_snapshot!(transcript(&scene, "extend web --for 1h --dry-run"), @r#"
    unknown unreadable web: whether web is paused cannot be told: you may not get appprojects.argoproj.io default
    [exit 3]
    "#);
    scene.forbid("applications");
    assert_eq!(exit_codes(&scene), [3; 4], "forbidden apps");
}

#[test]
fn an_unread_set_may_be_what_switched_automation_off() {
    let scene = paused_shop();
    set_project(&scene, json!({}), json!([]));
    let owners = json!([{"kind": "ApplicationSet", "name": "fleet"}]);
    set_app(
        &scene,
        json!({"metadata": {"ownerReferences": owners}, "spec": {"syncPolicy": {"automated": {"enabled": false}}}}),
    );
    assert!(transcript(&scene, "resume web --dry-run").contains("fail    still-held web: it is paused by other means"));
    scene.forbid("applicationsets");
    assert!(transcript(&scene, "resume web --dry-run").contains("unknown still-held web: it may be paused"));
    assert_eq!(report(&scene, "status").exit_code(), 3);
}

#[test]
fn an_extend_that_waited_does_not_shorten_a_longer_pause() {
    let scene = paused_shop();
    let flags = flags("extend web --for 1h");
    let session = Session::open(&flags, Ui::unattended(), scene.snapshot()).unwrap();
    let options = PauseOptions { length: Some(Duration::from_hours(1)), ..PauseOptions::default() };
    let step = PauseStep::new(&session, web(), Purpose::Extend, &options);
    let stale = plan(&step);
    let agreed = stale.identity.clone();
    assert_eq!(stale.summary, "keep it paused until 2030-06-01 15:00 UTC (in 3h)");
    assert_eq!(plan(&step).identity, agreed);

    set_pause(&scene, "20:00");
    let fresh = plan(&step);
    assert_eq!(failure(&step, stale), ErrorKind::Overtaken);
    assert_eq!(scene.writes(), [""; 0]);
    assert_eq!(fresh.summary, "keep it paused until 2030-06-01 21:00 UTC (in 9h)");
    assert_ne!(fresh.identity, agreed);
    // A plan that is current gets as far as its write.
    assert_eq!(failure(&step, fresh), ErrorKind::Api(403));
}

#[test]
fn clearing_expired_pauses_spares_one_that_was_extended_meanwhile() {
    let scene = paused_shop();
    set_pause(&scene, "11:00");
    let flags = flags("resume --expired");
    let session = Session::open(&flags, Ui::unattended(), scene.snapshot()).unwrap();
    let step = resume_step(&session);
    let stale = plan(&step);
    set_pause(&scene, "14:00");
    assert_eq!(failure(&step, stale), ErrorKind::Overtaken);
    assert!(scene.writes().iter().all(|write| !write.contains("appprojects")));
    assert_eq!(plan(&step).summary, "its pause has been extended, and stays");
}

#[test]
fn pausing_again_never_shortens_and_a_dry_run_writes_nothing() {
    let scene = paused_shop();
    assert_snapshot!(transcript(&scene, "pause web --for 10m --dry-run"), @r#"
    pending pause web: pause it until 2030-06-01 12:10 UTC (in 10m)
            owned by: nothing; it is a root
            holds: web, by a deny window in AppProject default
            keeps deploying: every other app
            also held by: the pause of web by ada: overloaded
            ends: by itself when the time is up; Argo CD then reverts live edits, with no preview and no saved copy
    [exit 0]
    "#);
    set_pause_by(&scene, "tester", Some("14:00"));
    assert_snapshot!(transcript(&scene, "pause web --for 10m --dry-run"), @r#"
    pass    pause web: already paused until 2030-06-01 14:00 UTC (in 2h), by tester 2h ago: overloaded
            owned by: nothing; it is a root
            holds: web, by a deny window in AppProject default
            keeps deploying: every other app
            ends: by itself when the time is up; Argo CD then reverts live edits, with no preview and no saved copy
            hint: gitops pause-heal resume web
    warn    already-paused web: --for was not applied: it is paused for longer already, and a pause is never shortened

    1 warn, 1 pass
    [exit 0]
    "#);
    assert_snapshot!(transcript(&scene, "pause --resource web/deployment/shop --dry-run"), @r#"
    pending pause web: keep it paused until resumed
            owned by: nothing; it is a root
            holds: web, by a deny window in AppProject default
            keeps deploying: every other app
    warn    already-paused web: it had an end, and without --for it now has none

    1 warn, 1 pending
    [exit 0]
    "#);
    assert_eq!(scene.writes(), [""; 0]);
}

#[test]
fn a_namesake_and_later_rolling_steps_are_named() {
    let scene = paused_shop();
    set_project(&scene, json!({}), json!([]));
    let warnings = || {
        let plan = report(&scene, "pause argocd/web --dry-run");
        assert_eq!(plan.exit_code(), 0);
        let lines = plan
            .results
            .iter()
            .skip(1)
            .map(|said| format!("{} {} {}: {}\n", said.status.label(), said.id, said.subject, said.message));
        lines.collect::<String>()
    };
    assert_eq!(warnings(), "");

    let mut namesake = app("web", "web", "team");
    namesake["metadata"]["namespace"] = "team".into();
    scene.live(namesake).live(json!({
        "apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "metadata": {"namespace": "argocd", "name": "fleet"},
        "spec": {"strategy": {"type": "RollingSync", "rollingSync": {"steps": [{}]}}},
    }));
    set_app(&scene, json!({"metadata": {"ownerReferences": [{"kind": "ApplicationSet", "name": "fleet"}]}}));
    assert!(transcript(&scene, "pause web --dry-run").contains("write it as NAMESPACE/NAME"));
    assert_snapshot!(warnings(), @r"
    warn rolling-sync web: later RollingSync steps of ApplicationSet fleet wait for web, so they are held too
    warn namesake web: a window names apps without their namespace, so it holds team/web too
    ");
}
