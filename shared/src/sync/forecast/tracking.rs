//! A change to how Argo CD marks its objects changes which objects are whose.

use std::collections::BTreeMap;

use serde_json::Value;

use super::delete::Cause;
use super::outcome::UNLESS_RECONFIGURED;
use super::{AppState, Forecaster, Marker, NOT_EVALUATED};
use crate::object::Object;
use crate::sync::release::ARGOCD_CHANGED;
use crate::sync::{Controller, Removal};
use crate::{Finding, Status};

const SUBJECT: &str = "argocd-cm";

/// What Argo CD writes on each object, and which of that it goes by.
#[derive(PartialEq)]
struct Marking {
    /// None where that is left to a version that is not known.
    is_by_label: Option<bool>,
    /// The label that it writes, or may.
    label_key: Option<String>,
    installation_id: String,
}

impl Marking {
    fn of(controller: &Controller) -> Self {
        let settings = &controller.settings;
        let is_by_label = controller.tracks_by_label();
        let has_label =
            is_by_label != Some(false) || settings.get("application.resourceTrackingMethod").ends_with("label");
        let installation_id = if is_by_label == Some(true) { "" } else { settings.get("installationID") };
        Self {
            is_by_label,
            label_key: has_label.then(|| controller.label_key()),
            installation_id: installation_id.into(),
        }
    }

    /// Whether it writes nothing that the other does not.
    fn is_part_of(&self, other: &Self) -> bool {
        let has_no_new_label = self.label_key.is_none() || self.label_key == other.label_key;
        let has_no_new_annotation = self.is_by_label == Some(true) || self.installation_id == other.installation_id;
        other.is_by_label == Some(false) && has_no_new_label && has_no_new_annotation
    }
}

impl Forecaster<'_> {
    /// How it marks before the change and after it, if the two differ.
    fn markings(&self) -> Option<[Marking; 2]> {
        let markings = [self.controller.earlier.as_deref()?, self.controller].map(Marking::of);
        (markings[0] != markings[1]).then_some(markings)
    }

    /// Whether an object is OutOfSync for its marker. Argo CD overlooks only that one with the label lacks the
    /// annotation, unless it is a CRD.
    pub(super) fn marks_anew(&self, app: &AppState, object: &Value) -> bool {
        let Some([old, new]) = self.markings() else { return false };
        // With no record of what was applied, a marker that only the live object has is no difference.
        if new.is_part_of(&old) && self.was_replaced(app, object) {
            return false;
        }
        let is_marked_crd =
            object.is_crd() && !object.namespace().is_empty() && self.controller.marks_crds_with_a_namespace();
        old.is_by_label != Some(true) || new.is_by_label == Some(true) || is_marked_crd
    }

    pub(super) fn follow_new_tracking(&mut self) {
        let Some([old, new]) = self.markings() else { return };
        // What left git has only the old marker.
        for change in self.forecast.changes_mut().filter(|change| change.is_pruned) {
            change.reason = format!("{}, {UNLESS_RECONFIGURED}", change.reason);
        }
        let unknown = |message: &str| Finding::new(Status::Unknown, NOT_EVALUATED, SUBJECT, message);
        if old.is_by_label != Some(false) && new.is_by_label == Some(false) {
            let message = "Argo CD now goes by an annotation that an object gets only when its app syncs; \
                until then it is neither pruned nor deleted with its app";
            let hint = "after the merge, sync every app in full before you remove anything from git";
            self.forecast.findings.push(Finding::new(Status::Warn, ARGOCD_CHANGED, SUBJECT, message).hint(hint));
        } else if new.is_by_label != Some(true) && old.installation_id != new.installation_id {
            let message =
                "with another installationID, apps prune what has that id and their name, even another Argo CD's";
            self.forecast.findings.push(unknown(message));
        }
        let is_same_label = old.is_by_label == new.is_by_label && old.label_key == new.label_key;
        let Some(key) = new.label_key.filter(|_| new.is_by_label != Some(false) && !is_same_label) else { return };
        if self.cluster.is_some() {
            return self.prune_what_has_the_label(&key);
        }
        let message =
            format!("every app then syncs, and prunes whatever has its name in the label {key} and is not in git");
        self.forecast.findings.push(unknown(&message).hint("with the cluster, this lists those objects"));
    }

    fn prune_what_has_the_label(&mut self, key: &str) {
        let Some(cluster) = self.cluster else { return };
        let is_excluded = self.controller.settings.exclusions();
        let mut by_cluster: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
        let is_known = |app: &&AppState| !app.is_set() && !self.deleted.contains(&app.key);
        let unrendered = self.before.by_key.values().filter(|app| !self.after.by_key.contains_key(&app.key));
        let apps: Vec<&AppState> = self.after.by_key.values().chain(unrendered).filter(is_known).collect();
        for app in apps {
            let Some(spec) = &app.spec else { continue };
            let labelled = by_cluster.entry(&app.cluster).or_insert_with(|| {
                let (objects, error) = cluster.marked(app, &Marker::Label(key.to_owned()));
                let error = error.map(|error| error.context("not all that has the new tracking label was read"));
                self.forecast.findings.extend(error.map(|error| Finding::unknown(NOT_EVALUATED, SUBJECT, &error)));
                objects
            });
            let name = &app.key.id.name;
            let had = self.before.by_key.get(&app.key).map(AppState::everything).unwrap_or_default();
            let is_stranger = |object: &&Value| {
                let id = object.id();
                let is_hook = crate::argocd::is_hook(object);
                !is_hook && !app.objects.contains_key(&id) && !had.contains_key(&id) && !is_excluded(&id, app.server())
            };
            let adopted = labelled.iter().filter(|object| self.controller.is_marked(name, object)).filter(is_stranger);
            let adopted: Vec<&Value> = adopted.collect();
            for object in adopted {
                if self.controller.fate(Removal::Prune, name, spec, object).is_deleted() {
                    self.delete(app, &object.id(), object, &Cause::Adopted, None);
                }
            }
        }
    }
}
