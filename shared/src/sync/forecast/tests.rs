//! Forecasts over apps that are built in memory.

use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::argocd::{AppKind, AppName, CASCADE_FINALIZER, Owner, SYNC_OPTIONS_ANNOTATION};
use crate::object::{Object, set, typed};

fn app(name: &str) -> Value {
    json!({
        "apiVersion": "argoproj.io/v1alpha1", "kind": "Application",
        "metadata": {"namespace": "argocd", "name": name, "finalizers": [CASCADE_FINALIZER]},
        "spec": {"destination": {"name": "in-cluster"}, "syncPolicy": {"automated": {"prune": true, "allowEmpty": true}}},
    })
}

fn object(kind: &str, name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"namespace": "db", "name": name}})
}

fn with_option(mut object: Value, option: &str) -> Value {
    set(&mut object, &["metadata", "annotations", SYNC_OPTIONS_ANNOTATION], option);
    object
}

fn key(name: &str) -> AppKey {
    AppKey { installation: 0, id: Owner { kind: AppKind::Application, name: AppName::new("argocd", name) } }
}

/// Each app's manifest, with its objects.
fn apps(tree: &[(&Value, &[&Value])]) -> Apps {
    let mut apps = Apps::default();
    for (manifest, objects) in tree {
        let spec = typed(&manifest["spec"]).unwrap();
        let mut state =
            AppState::new(key(manifest.name()), manifest.name().into(), Arc::new(Value::clone(manifest)), Some(spec));
        for object in *objects {
            state.objects.insert(object.id(), Arc::new(Value::clone(object)));
        }
        apps.by_key.insert(state.key.clone(), state);
    }
    apps
}

fn forecast(before: &Apps, after: &Apps, cluster: Option<&dyn LiveCluster>) -> String {
    let controller = Controller::new("argocd", Arc::default(), None, None);
    let mut forecaster = Forecaster::new(before, after, &controller, cluster);
    forecaster.sync_root(&key("root"));
    let forecast = forecaster.finish();
    let changes =
        forecast.changes().into_iter().map(|change| format!("{} {}: {}\n", change.action, change.id, change.reason));
    let findings = forecast.findings.iter().map(|finding| format!("{} {}\n", finding.status.label(), finding.message));
    changes.chain(findings).collect()
}

/// The root drops its one child, which has a claim.
fn dropping(child: &Value, claim: &Value, cluster: Option<&dyn LiveCluster>) -> String {
    let root = app("root");
    forecast(&apps(&[(&root, &[child]), (child, &[claim])]), &apps(&[(&root, &[])]), cluster)
}

#[test]
fn a_pruned_child_takes_its_objects_along() {
    insta::assert_snapshot!(dropping(&app("db"), &object("PersistentVolumeClaim", "data"), None), @r"
    deleted PersistentVolumeClaim db/data: its app is deleted, and cascades
    deleted Application argocd/db: it left git, and is pruned
    ");
}

#[test]
fn each_protection_stops_the_deletion_at_its_own_level() {
    let claim = object("PersistentVolumeClaim", "data");
    insta::assert_snapshot!(dropping(&with_option(app("db"), "Prune=false"), &claim, None), @"orphaned Application argocd/db: it has Prune=false");
    insta::assert_snapshot!(dropping(&app("db"), &with_option(claim.clone(), "Delete=false"), None), @r"
    deleted Application argocd/db: it left git, and is pruned
    orphaned PersistentVolumeClaim db/data: it has Delete=false
    ");
    let mut without_finalizer = app("db");
    without_finalizer["metadata"]["finalizers"] = json!([]);
    insta::assert_snapshot!(dropping(&without_finalizer, &claim, None), @r"
    deleted Application argocd/db: it left git, and is pruned
    orphaned PersistentVolumeClaim db/data: its app is deleted, and has no finalizer
    ");
}

#[test]
fn no_marker_protects_an_object_from_its_namespace() {
    let root = app("root");
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "db"}});
    let claim = with_option(object("PersistentVolumeClaim", "data"), "Prune=false,Delete=false");
    insta::assert_snapshot!(forecast(&apps(&[(&root, &[&namespace, &claim])]), &apps(&[(&root, &[&claim])]), None), @r"
    deleted PersistentVolumeClaim db/data: namespace db is deleted
    deleted Namespace db: it left git, and is pruned
    ");
}

#[test]
fn of_two_deletions_the_one_that_waits_for_nothing_is_told() {
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "db"}});
    let claim = object("PersistentVolumeClaim", "data");
    let (root, mut by_hand, prompt) = (app("root"), app("by-hand"), app("prompt"));
    by_hand["spec"]["syncPolicy"]["syncOptions"] = json!(["Prune=confirm"]);
    let children = [&by_hand, &prompt];
    let before = apps(&[(&root, &children), (&by_hand, &[&namespace]), (&prompt, &[&claim])]);
    let after = apps(&[(&root, &children), (&by_hand, &[]), (&prompt, &[])]);
    let controller = Controller::new("argocd", Arc::default(), None, None);
    let mut forecaster = Forecaster::new(&before, &after, &controller, None);
    forecaster.sync_root(&key("root"));
    let forecast = forecaster.finish();
    let waits: Vec<_> = forecast.changes().into_iter().map(|it| (it.id.kind.as_str(), it.when.is_some())).collect();
    assert_eq!(waits, [("PersistentVolumeClaim", false), ("Namespace", true)]);
}

#[test]
fn what_one_app_deletes_for_good_is_not_said_to_be_created_again_by_another() {
    let claim = with_option(object("PersistentVolumeClaim", "data"), "Replace=true,Force=true");
    let (root, old, new) = (app("root"), app("old"), app("new"));
    let before = apps(&[(&root, &[&old]), (&old, &[&claim])]);
    let after = apps(&[(&root, &[&new]), (&new, &[&claim])]);
    insta::assert_snapshot!(forecast(&before, &after, None), @r"
    deleted PersistentVolumeClaim db/data: its app is deleted, and cascades; new may delete it and create it again first
    deleted Application argocd/old: it left git, and is pruned
    created Application argocd/new:
    ");
}

/// Its claims carry no annotation, or cannot be read.
struct Cluster {
    shows_claims: bool,
}

impl LiveCluster for Cluster {
    fn object(&self, _: &AppState, id: &ObjectId, api_version: &str) -> Result<Option<Value>> {
        if id.kind == "PersistentVolumeClaim" && !self.shows_claims {
            return Err(Error::new(ErrorKind::Api(403), "you may not get claims"));
        }
        Ok(Some(stand_in(api_version, id)))
    }

    fn claims_in(&self, _: &AppState, _: &str) -> Result<Vec<ObjectId>> {
        Ok(Vec::new())
    }

    fn marked(&self, _: &AppState, _: &Marker) -> (Vec<Value>, Option<Error>) {
        (Vec::new(), None)
    }

    fn dry_run(&self, _: &AppState, _: &ObjectId, _: &Value) -> Result<DryRun> {
        Ok(DryRun::NotMade)
    }

    fn knows_destination(&self, _: &AppState) -> Result<bool> {
        Ok(true)
    }

    fn is_paused(&self, _: &AppState) -> Result<bool> {
        Ok(false)
    }

    fn skips_reconcile(&self, _: &AppState) -> bool {
        false
    }

    fn projects(&self) -> Result<Vec<Project>> {
        Ok(Vec::new())
    }

    fn clusters(&self) -> Result<Arc<[RegisteredCluster]>> {
        Ok(Arc::default())
    }

    fn now(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH
    }
}

#[test]
fn the_live_object_decides_and_an_unread_one_is_unknown() {
    let protected_in_git = with_option(object("PersistentVolumeClaim", "data"), "Delete=false");
    insta::assert_snapshot!(dropping(&app("db"), &protected_in_git, Some(&Cluster { shows_claims: true })), @r"
    deleted PersistentVolumeClaim db/data: its app is deleted, and cascades
    deleted Application argocd/db: it left git, and is pruned
    ");
    insta::assert_snapshot!(dropping(&app("db"), &protected_in_git, Some(&Cluster { shows_claims: false })), @r"
    deleted Application argocd/db: it left git, and is pruned
    orphaned PersistentVolumeClaim db/data: it has Delete=false
    unknown protections are taken from git, not from the live objects: you may not get claims
    ");
}
