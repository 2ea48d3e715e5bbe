//! Plain manifests, and what holds for every kind of source.

use std::cell::RefCell;
use std::time::Duration;

use gitops_shared::ErrorKind;
use gitops_shared::argocd::AppName;
use gitops_shared::cli::Reach;
use gitops_shared::object::ObjectId;
use gitops_shared::pause::{Kept, KeptEdit};
use gitops_shared::procedure::Planning;
use gitops_shared::repo::Repositories;
use gitops_shared::ui::Ui;
use insta::assert_snapshot;
use serde_json::json;

use super::{DEPLOYMENT, Site, report};
use crate::keep::step::{KeepStep, Occasion};
use crate::keep::{awaited, review};
use crate::session::Session;
use crate::tests::{failure, flags, plan};

fn shop() -> Site {
    Site::of_one_app(&[("web/shop.yaml", DEPLOYMENT)])
}

#[test]
fn edits_are_shown_and_then_written_beside_the_comments() {
    let mut site = shop();
    assert!(site.says("keep web --yes").contains("there is no live edit"));
    site.scale().edit("shop", "APP.env.[MODE].value", json!("on"));
    assert_eq!(report(&site.scene, "keep web").exit_code(), 2, "nobody was asked");
    let preview = site.outcome("keep web --dry-run");
    assert_eq!(site.changes(), "");
    let data = json!(report(&site.scene, "keep web --dry-run").data["edits"][0]);
    assert_snapshot!(format!("{preview}\n{data:#}\n\n{}", site.outcome("keep web --yes")));
    assert_eq!(site.scene.writes(), [""; 0]);
}

#[test]
fn an_addition_that_is_kept_and_not_pushed_keeps_the_app_paused() {
    let mut site = shop();
    site.edit("shop", "APP.env.[MODE].value", json!("on"));
    assert!(!site.says("resume web --dry-run").contains("not-pushed"));
    site.kept();
    let said = site.says("resume web --dry-run");
    assert!(said.contains("env[name=MODE]), but it is not pushed\n"), "{said}");
}

#[test]
fn an_uncommitted_third_value_is_not_overwritten() {
    let mut site = shop();
    site.scale().scene.file("web/shop.yaml", DEPLOYMENT.replace("1 # tuned", "37 # tuned"));
    assert_snapshot!(site.outcome("resume web --write-edits --yes"));
    assert_eq!(site.refusals("keep web --yes"), ["not-kept"]);
    assert!(site.changes().contains("replicas: 37"));

    // Uncommitted work elsewhere in the file stays, and is no obstacle.
    site.scene.file("web/shop.yaml", DEPLOYMENT.replace("shop:1", "shop:37"));
    site.kept();
    let expected = DEPLOYMENT.replace("shop:1", "shop:37").replace("1 # tuned", "5 # tuned");
    assert_eq!(site.scene.repository.read("web/shop.yaml"), expected);
}

#[test]
fn a_file_that_changed_since_the_plan_is_not_overwritten() {
    let mut site = shop();
    let scene = &site.scale().scene;
    let flags = flags("keep web");
    let session = Session::open(&flags, Ui::unattended(), scene.snapshot()).unwrap();
    let web = AppName::new("argocd", "web");
    let reviewer = Box::new(|context: &Planning| review(&session, &web, context));
    let step = KeepStep::new(&session, web.clone(), Occasion::Keep { commits: false }, reviewer);
    let stale = plan(&step);
    let theirs = format!("# A note.\n{DEPLOYMENT}");
    scene.file("web/shop.yaml", &theirs);
    assert_eq!(failure(&step, stale), ErrorKind::Overtaken);
    assert_eq!(scene.repository.read("web/shop.yaml"), theirs);
}

#[test]
fn of_an_edit_that_is_partly_in_git_a_resume_names_the_field_that_is_not() {
    let mut site = shop();
    let scene = &site.edit("shop", "APP.image", json!("shop:2")).scene;
    let flags = flags("resume web");
    let session = Session::open(&flags, Ui::unattended(), scene.snapshot()).unwrap();
    let web = AppName::new("argocd", "web");
    let container = "spec.template.spec.containers[name=app]";
    let noted = |path: &str| KeptEdit::new(ObjectId::new("apps", "Deployment", "web", "shop"), path.into(), false);
    let kept = Kept { by: "ada".into(), edits: vec![noted(container), noted("spec.replicas")] };
    let refusals = RefCell::new(Vec::new());
    let reviewer = Box::new(|context: &Planning| {
        let review = review(&session, &web, context)?;
        refusals.replace(awaited(&review, &kept, "web"));
        Ok(review)
    });
    plan(&KeepStep::new(&session, web.clone(), Occasion::Resume, reviewer));
    let messages: Vec<String> = refusals.take().into_iter().map(|refusal| refusal.message).collect();
    let expected = format!(
        "ada wanted to keep Deployment web/shop {container}.image; it was not written, and git still lacks the live value"
    );
    assert_eq!(messages, [expected]);
}

#[test]
fn an_edit_that_cannot_be_written_keeps_the_app_paused() {
    let anchored = DEPLOYMENT.replace("replicas: 1 # tuned", "replicas: &count 1\n  minReadySeconds: *count");
    let mut site = Site::of_one_app(&[("web/shop.yaml", &anchored)]);
    let anchor = site.scale().outcome("resume web --write-edits --yes");
    assert_eq!(site.refusals("resume web --write-edits --yes"), ["not-kept"]);

    let mut site = shop();
    site.scale().scene.file("web/shop.yaml", format!("{DEPLOYMENT}\tbroken: ["));
    let broken = site.says("resume web --write-edits --yes");
    assert_eq!(site.refusals("resume web --write-edits --yes"), ["not-kept"]);
    assert_snapshot!(format!("{anchor}\n{broken}"));

    let waived = report(&site.scene, "resume web --write-edits --dry-run --allow not-kept");
    assert_eq!(waived.exit_code(), 0);
    assert!(waived.results.iter().any(|finding| finding.id == "resume" && finding.message.contains("end the pause")));
}

#[test]
fn without_a_checkout_the_app_stays_paused() {
    let mut site = shop();
    let scene = &site.scale().scene;
    let mut scope = scene.scope(Reach::default());
    scope.workspace.repositories = Repositories::new(Vec::new(), false, Duration::from_secs(60)).into();
    let said =
        scene.transcript(|report| flags("resume web --write-edits --yes").run_in(scope, Ui::unattended(), report));
    assert_snapshot!(said);
    assert_eq!(scene.writes(), [""; 0]);
}

#[test]
fn no_secret_goes_into_git_and_the_other_edits_do() {
    let secret = "---\n{apiVersion: v1, kind: Secret, metadata: {name: login}, data: {key: b2xk}}";
    let mut site = Site::of_one_app(&[("web/shop.yaml", DEPLOYMENT), ("web/secret.yaml", secret)]);
    site.scale().edit("login", "data.key", json!("TUFSS0VSLWtleQ=="));
    site.edit("shop", "APP.env.[DB_PASSWORD].value", json!("MARKER-password"));
    site.edit("shop", "APP.env.[DATABASE].value", json!("postgres://shop:MARKER-url@db/shop"));
    site.edit("shop", "APP.env.[DB_PASS].value", json!("MARKER-pass"));
    site.edit("shop", "APP.env.[PAYMENTS].value", json!("sk_live_MARKER"));
    site.edit("shop", "APP.args", json!(["--password=MARKER-argument"]));
    site.edit("shop", "APP.env.[COPY].value", json!("MARKER-key"));
    let json = report(&site.scene, "keep web --dry-run").to_json("");
    let outcome = site.outcome("keep web --yes");
    for shown in [&json, &outcome] {
        assert!(!shown.contains("MARKER") && !shown.contains("TUFSS0VS"), "{shown}");
    }
    assert_snapshot!(outcome);
}

#[test]
fn a_folder_that_another_app_reads_too_is_written_only_when_allowed() {
    let mut site = Site::new(&[("web/shop.yaml", DEPLOYMENT)], &[("web", json!({})), ("staging", json!({}))]);
    assert_snapshot!(site.scale().outcome("keep web --yes"));
    assert_eq!(site.refusals("resume web --write-edits --yes"), ["shared-value"]);
    assert_eq!(site.changes(), "");
    assert_eq!(report(&site.scene, "keep web --yes --allow shared-value").exit_code(), 0);
    assert!(site.changes().contains("replicas: 5"));
}

#[test]
fn a_checkout_that_lacks_a_commit_to_the_file_is_not_written() {
    let mut site = shop();
    let colleague = site.scale().scene.repository.cloned();
    colleague.write("web/shop.yaml", format!("# Owned by the shop team.\n{DEPLOYMENT}"));
    colleague.push("name the owner");
    assert!(site.says("keep web --yes").contains("git pull"));
    assert_eq!(site.changes(), "");
    site.scene.repository.git(&["pull", "--quiet"]);
    assert!(site.kept().contains("replicas: 5"));
}

#[test]
fn a_source_that_cannot_be_read_is_not_taken_for_no_edit() {
    let mut site = shop();
    site.scale().scene.file("web/shop.yaml", format!("{DEPLOYMENT}\tbroken: ["));
    site.sync();
    let said = site.says("keep web --yes");
    assert!(said.contains("unknown unreadable web: its source cannot be read") && said.ends_with("[exit 3]"), "{said}");
}

#[test]
fn line_ends_stay_and_those_that_cannot_are_named() {
    let windows = format!("\u{feff}{}", DEPLOYMENT.replace('\n', "\r\n"));
    let mut site = Site::of_one_app(&[("web/shop.yaml", &windows)]);
    site.edit("shop", "APP.workingDir", json!("/srv")).kept();
    assert_eq!(site.scene.repository.read("web/shop.yaml"), format!("{windows}          workingDir: /srv\r\n"));

    let mut site = Site::of_one_app(&[("web/shop.yaml", &format!("# The shop.\n{DEPLOYMENT}").replace('\n', "\r"))]);
    assert!(site.scale().says("keep web --yes").contains("lines end in CR alone"));
}

#[test]
fn a_deleted_object_and_an_unread_one_are_not_taken_for_no_edit() {
    let site = shop();
    site.scene.file("web/map.yaml", "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: gone}}");
    site.sync();
    assert_eq!(site.refusals("keep web --yes"), ["not-kept"]);

    let mut site = shop();
    site.scale().scene.forbid("deployments");
    assert_eq!(report(&site.scene, "keep web --yes").exit_code(), 3);
}
