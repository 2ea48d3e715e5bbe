//! Whole commands, on a cluster in memory. It refuses every write, and its clock says 2030-06-01 12:00.

mod edits;
mod pauses;

use std::time::Duration;

use clap::Parser;
use gitops_fixtures::{Scene, app};
use gitops_shared::ErrorKind;
use gitops_shared::argocd::AppName;
use gitops_shared::cli::Reach;
use gitops_shared::deadline::Deadline;
use gitops_shared::pause::ANNOTATION;
use gitops_shared::procedure::{Answers, Applying, Plan, Planning, State, Step};
use gitops_shared::report::Report;
use gitops_shared::ui::Ui;
use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::pause::PauseStep;
use crate::resume::{Ending, ResumeStep};
use crate::session::Session;
use crate::terms::Purpose;
use crate::{PauseHeal, PauseOptions, ResumeOptions};

const MANIFEST: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  replicas: 1 # tuned
  template:
    spec:
      containers:
        - name: app
          env:
            - {name: DB_PASSWORD, value: MARKER-git}
";

/// The app `web`, Synced, with one Deployment. It is paused until 14:00.
fn paused_shop() -> Scene {
    let scene = Scene::default();
    scene.file("web/shop.yaml", MANIFEST).push();
    set_app(&scene, json!({}));
    set_live(&scene, 1, json!([{"name": "DB_PASSWORD", "value": "MARKER-git"}]));
    set_pause(&scene, "14:00");
    scene
}

fn set_app(scene: &Scene, patch: Value) {
    let mut web = app("web", "web", "web");
    let listed = json!({"group": "apps", "version": "v1", "kind": "Deployment", "namespace": "web", "name": "shop", "status": "Synced"});
    let revision = scene.repository.git(&["rev-parse", "HEAD"]);
    web["status"] = json!({"sync": {"status": "Synced", "revision": revision}, "resources": [listed]});
    json_patch::merge(&mut web, &patch);
    scene.live(web);
}

/// A person has set the variables.
fn set_live(scene: &Scene, replicas: u32, env: Value) {
    let key = |variable: &Value| {
        (format!("k:{}", json!({"name": variable["name"]})), json!({".": {}, "f:name": {}, "f:value": {}}))
    };
    let variables: Value = env.as_array().unwrap().iter().map(key).collect();
    let fields =
        json!({"f:spec": {"f:template": {"f:spec": {"f:containers": {r#"k:{"name":"app"}"#: {"f:env": variables}}}}}});
    scene.live(json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"namespace": "web", "name": "shop", "managedFields": [{"manager": "kubectl-set", "fieldsV1": fields}]},
        "spec": {"replicas": replicas, "template": {"spec": {"containers": [{"name": "app", "env": env}]}}},
    }));
}

fn scale(scene: &Scene) {
    set_live(scene, 5, json!([{"name": "DB_PASSWORD", "value": "MARKER-git"}]));
}

fn set_project(scene: &Scene, annotations: Value, windows: Value) {
    scene.live(json!({
        "apiVersion": "argoproj.io/v1alpha1", "kind": "AppProject",
        "metadata": {"namespace": "argocd", "name": "default", "annotations": annotations}, "spec": {"syncWindows": windows},
    }));
}

fn set_pause(scene: &Scene, until: &str) {
    set_pause_by(scene, "ada", Some(until));
}

pub fn set_pause_by(scene: &Scene, user: &str, until: Option<&str>) {
    let hours = until.map_or(24, |until| until[..2].parse::<u32>().unwrap() - 10);
    let schedule = if until.is_some() { "0 10 1 6 *" } else { "* * * * *" };
    let window =
        json!({"kind": "deny", "schedule": schedule, "duration": format!("{hours}h"), "applications": ["web"]});
    let pause = json!({
        "id": "first", "app": web(), "by": user, "reason": "overloaded",
        "since": "2030-06-01T10:00:00Z", "until": until.map(|until| format!("2030-06-01T{until}:00Z")),
        "holds": [{"app": web(), "method": "window", "project": "default", "cause": "paused"}],
        "undo": {"window": {"added": window, "hadEmptyList": false}},
    });
    set_project(scene, json!({ANNOTATION: json!({"version": 1, "pauses": [pause]}).to_string()}), json!([window]));
}

fn web() -> AppName {
    AppName::new("argocd", "web")
}

pub fn flags(arguments: &str) -> PauseHeal {
    PauseHeal::parse_from(["pause-heal"].into_iter().chain(arguments.split(' ')))
}

pub fn transcript(scene: &Scene, arguments: &str) -> String {
    let scope = scene.scope(Reach::default());
    let text = scene.transcript(|report| flags(arguments).run_in(scope, Ui::unattended(), report));
    text.replace(&gitops_shared::cli::suite().to_string(), "gitops")
}

pub fn report(scene: &Scene, arguments: &str) -> Report {
    let mut report = Report::default();
    report.error = flags(arguments).run_in(scene.scope(Reach::default()), Ui::unattended(), &mut report).err();
    report
}

fn checked_out(scene: &Scene) -> String {
    scene.repository.read("web/shop.yaml")
}

pub fn plan<S: Step>(step: &S) -> Plan<S::Change> {
    let progress = Ui::unattended().progress("");
    let deadline = Deadline::after(Duration::from_secs(10));
    step.plan(&Planning { progress: &progress, deadline, answers: &Answers::new(false) }).unwrap()
}

/// Applies a plan that must fail, and returns how.
pub fn failure<S: Step>(step: &S, plan: Plan<S::Change>) -> ErrorKind {
    let State::Todo(change) = plan.state else { panic!("nothing to do: {}", plan.summary) };
    let mut context = Applying {
        ui: Ui::unattended(),
        progress: &Ui::unattended().progress(""),
        deadline: Deadline::after(Duration::from_secs(10)),
        answers: &Answers::new(false),
        findings: &mut Vec::new(),
    };
    step.apply(change, &mut context).err().unwrap().kind
}

fn resume_step<'a>(session: &'a Session<'a>) -> ResumeStep<'a> {
    let seen = session.survey().pauses.clone();
    ResumeStep::new(session, web(), Ending { seen }, ResumeOptions::default())
}
