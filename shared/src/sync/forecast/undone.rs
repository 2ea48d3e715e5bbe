//! What a sync does to objects that were edited in the cluster, and which apps sync at any commit.

use super::{Action, AppState, Declaration, Forecaster, ObjectChange};
use crate::argocd::{AppSpec, is_never_applied};
use crate::drift;
use crate::object::ObjectId;

const DIFFERS: &str = "it differs from git in the cluster, and the sync undoes that";
const IS_MISSING: &str = "it is missing from the cluster";
const IS_IGNORED: &str = "a sync overwrites even an ignored difference, without RespectIgnoreDifferences=true";

impl AppState {
    /// An automated app that is OutOfSync tries once for each commit of its branch, whichever files that changes.
    pub fn syncs_at_any_commit(&self, new: &Self) -> bool {
        let Some(automated) = new.spec.as_ref().and_then(AppSpec::automation) else { return false };
        let still_differs = |id: &ObjectId| new.objects.contains_key(id) || !self.objects.contains_key(id);
        let awaits_pruning = automated.prune && !self.unpruned.is_empty();
        new.gets_the_commit && self.is_at_rest && (self.drifted.iter().any(still_differs) || awaits_pruning)
    }
}

impl Forecaster<'_> {
    pub(super) fn undo_live_edits(&mut self, old: &AppState, new: &AppState, when: Option<&str>) {
        let Some(spec) = new.spec.as_ref().filter(|_| self.cluster.is_some()) else { return };
        // Self-heal undoes an edit with or without this change.
        let heals = old.spec.as_ref().is_some_and(AppSpec::self_heals);
        for (id, manifest) in new.objects.iter().filter(|(_, manifest)| !is_never_applied(manifest.object())) {
            let has_drifted = !heals && old.is_at_rest && old.drifted.contains(id);
            let may_hide_an_edit = spec.ignore_differences.iter().any(|rule| rule.covers(id))
                && self.respected(new, id).is_none()
                && self.is_applied(old, spec, id, &**manifest);
            if has_drifted {
                self.undo_drift(new, id, &**manifest, when);
            } else if may_hide_an_edit && old.objects.contains_key(id) {
                self.overwrite_ignored(new, id, &**manifest, when);
            }
        }
    }

    fn undo_drift(&mut self, app: &AppState, id: &ObjectId, manifest: &dyn Declaration, when: Option<&str>) {
        let change = |action, reason: &str| ObjectChange {
            reason: reason.to_owned(),
            ..ObjectChange::new(action, app, id, manifest, when)
        };
        // A Secret is not read, so Argo CD's word stands for it.
        if id.is("", "Secret") {
            self.forecast.record(change(Action::Changed, DIFFERS));
            return;
        }
        let Some(live) = self.as_it_is(app, id, manifest) else {
            self.forecast.record(change(Action::Created, IS_MISSING));
            return;
        };
        let mut changes = drift::declared_changes(&live.object, manifest.object());
        if let Some(respected) = self.respected(app, id) {
            changes.retain(|change| !respected.covers(&change.path, &live.object, manifest.object()));
        }
        if !changes.is_empty() {
            let fields = self.described(app, id, manifest, &changes);
            self.forecast.record(ObjectChange { fields, ..change(Action::Changed, DIFFERS) });
        }
    }

    fn overwrite_ignored(&mut self, app: &AppState, id: &ObjectId, manifest: &dyn Declaration, when: Option<&str>) {
        let Some(ignored) = self.ignored(app, id).filter(|_| !id.is("", "Secret")) else { return };
        let Some(live) = self.as_it_is(app, id, manifest) else { return };
        let mut changes = drift::declared_changes(&live.object, manifest.object());
        changes.retain(|change| ignored.covers(&change.path, &live.object, manifest.object()));
        if !changes.is_empty() {
            let fields = self.described(app, id, manifest, &changes);
            let change = ObjectChange::new(Action::Changed, app, id, manifest, when);
            self.forecast.record(ObjectChange { reason: IS_IGNORED.to_owned(), fields, ..change });
        }
    }
}
