//! What a sync does to objects that were edited in the cluster, and which apps sync at any commit.

use serde_json::Value;

use super::delete::Cause;
use super::encrypted::is_made_up;
use super::{Action, AppState, Declaration, DryRun, Forecaster, ObjectChange, SYNC_REFUSED, stand_in};
use crate::argocd::{AppSpec, SyncOption, is_never_applied};
use crate::checks::data_subject;
use crate::drift;
use crate::object::{Object, ObjectId};
use crate::sync::{claims_lost_by_scaling, has_claims};
use crate::{Finding, Result, Status, words};

const DIFFERS: &str = "the sync undoes what was edited in the cluster";
const IS_MISSING: &str = "it is missing from the cluster";
const IS_IGNORED: &str = "the sync overwrites an ignored difference, for want of RespectIgnoreDifferences=true";

impl AppState {
    /// An automated app that is OutOfSync tries once for each commit of its branch, whichever files that changes.
    pub fn syncs_at_any_commit(&self, new: &Self) -> bool {
        let Some(automated) = new.spec.as_ref().and_then(AppSpec::automation) else { return false };
        let still_differs = |id: &ObjectId| new.objects.contains_key(id) || !self.objects.contains_key(id);
        let awaits_pruning = automated.prune && !self.unpruned.is_empty();
        new.gets_the_commit && self.stays_out_of_sync && (self.drifted.iter().any(still_differs) || awaits_pruning)
    }
}

/// Under `ServerSideApply`, Argo CD sees for ever a difference in claim templates that the API server has completed.
pub(super) fn begins_to_differ_for_ever(old: &AppState, new: &AppState, id: &ObjectId) -> bool {
    let is_server_side = |app: &AppState| {
        let applied = app.spec.as_ref().zip(app.objects.get(id));
        applied.is_some_and(|(spec, manifest)| spec.has_option_for(manifest.object(), SyncOption::ServerSideApply))
    };
    let is_incomplete = |set: &Value| set.list("/spec/volumeClaimTemplates").iter().any(|it| it.kind().is_empty());
    let set = new.objects.get(id).map(|manifest| manifest.object()).filter(|object| has_claims(object));
    set.is_some_and(is_incomplete) && is_server_side(new) && !is_server_side(old)
}

/// One object of an app that syncs.
struct Applied<'a> {
    app: &'a AppState,
    id: &'a ObjectId,
    previous: &'a dyn Declaration,
    manifest: &'a dyn Declaration,
    when: Option<&'a str>,
}

impl Applied<'_> {
    fn change(&self, action: Action, reason: &str) -> ObjectChange {
        let change = ObjectChange::new(action, self.app, self.id, self.manifest, self.when);
        ObjectChange { reason: reason.to_owned(), ..change }
    }

    /// No Secret is read, and a stand-in for an encrypted value differs from whatever is live.
    fn is_comparable(&self) -> bool {
        !self.id.is("", "Secret") && !is_made_up(self.manifest.object(), self.app)
    }
}

impl Forecaster<'_> {
    pub(super) fn undo_live_edits(&mut self, old: &AppState, new: &AppState, when: Option<&str>) {
        let Some(spec) = new.spec.as_ref().filter(|_| self.cluster.is_some()) else { return };
        // Self-heal undoes an edit with or without this change.
        let heals = old.spec.as_ref().is_some_and(AppSpec::self_heals);
        for (id, manifest) in new.objects.iter().filter(|(_, manifest)| !is_never_applied(manifest.object())) {
            let Some(previous) = old.objects.get(id) else { continue };
            let applied = Applied { app: new, id, previous: &**previous, manifest: &**manifest, when };
            let may_hide_an_edit = spec.ignore_differences.iter().any(|rule| rule.covers(id))
                && self.respected(new, id).is_none()
                && self.is_applied(old, spec, id, &**manifest);
            if !heals && old.drifted.contains(id) {
                self.undo_drift(&applied, old.stays_out_of_sync);
            } else if may_hide_an_edit && applied.is_comparable() {
                self.overwrite_ignored(&applied);
            }
        }
    }

    /// `would_create` is false after a failed sync, when a missing object is one that it could not create.
    fn undo_drift(&mut self, applied: &Applied, would_create: bool) {
        let Applied { app, id, previous, manifest, when } = *applied;
        let Some(cluster) = self.cluster else { return };
        let api_version = manifest.object().api_version();
        let tried = applied.is_comparable().then(|| -> Result<_> {
            let Some(live) = cluster.object(app, id, api_version)? else { return Ok(None) };
            Ok(Some((live, cluster.dry_run(app, id, manifest.as_rendered())?)))
        });
        let (live, mut objections) = match tried {
            Some(Ok(Some((live, DryRun::Made(objections))))) => (live, objections),
            Some(Ok(None)) => {
                if would_create {
                    self.forecast.record(applied.change(Action::Created, IS_MISSING));
                }
                return;
            }
            // Argo CD's word stands for what cannot be compared.
            untried => {
                if let Some(Err(error)) = untried {
                    // An app's findings may be excused, and what may hide lost data must not be.
                    let has_data = has_claims(manifest.object()) || id.is("", "PersistentVolumeClaim");
                    let subject = if has_data { data_subject(id) } else { app.label.clone() };
                    self.report_unread_subject(&subject, error.context(format!("how {id} was edited is not known")));
                }
                self.forecast.record(applied.change(Action::Changed, DIFFERS));
                return;
            }
        };
        if let Some(respected) = self.respected(app, id) {
            let is_applied = |change: &drift::Change| !respected.covers(&change.path, &live, manifest.object());
            objections.changes.retain(is_applied);
            objections.immutable.retain(is_applied);
        }
        self.record_undone(applied, &live, objections.changes, DIFFERS);

        // A manifest that the change alters has been tried already.
        let Some(conflict) = objections.immutable.first().filter(|_| previous.is_same_as(manifest)) else { return };
        if self.is_forced(app, id, previous, manifest.object()) {
            return self.delete(app, id, previous, &Cause::Forced, when);
        }
        let message = format!("its sync would be refused: {} of {id} was edited, and cannot go back", conflict.path);
        let refusal = Finding::new(Status::Fail, SYNC_REFUSED, &app.label, message);
        self.forecast.findings.push(refusal.hint("write the live value into git").at(manifest.place()));
    }

    fn overwrite_ignored(&mut self, applied: &Applied) {
        let Applied { app, id, manifest, .. } = *applied;
        let Some((ignored, live)) = self.ignored(app, id).zip(self.as_it_is(app, id, manifest)) else { return };
        let mut changes = drift::declared_changes(&live.object, manifest.object());
        changes.retain(|change| ignored.covers(&change.path, &live.object, manifest.object()));
        self.record_undone(applied, &live.object, changes, IS_IGNORED);
    }

    /// No live value is shown: it may be a password that git never had, and this goes into pull requests.
    fn record_undone(&mut self, applied: &Applied, live: &Value, mut changes: Vec<drift::Change>, reason: &str) {
        let Applied { app, id, previous, manifest, when } = *applied;
        let mut after = live.clone();
        changes.iter().for_each(|change| change.path.put(&mut after, change.after.clone()));
        for claim in claims_lost_by_scaling(id, live, &after) {
            self.delete(app, &claim, &stand_in("v1", &claim), &Cause::ScaledDown, when);
        }
        let in_git = drift::changes(previous.object(), manifest.object());
        changes.retain(|change| in_git.iter().all(|other| other.path != change.path));
        if !changes.is_empty() {
            let paths = words::some(changes.iter().map(|change| &change.path), 5);
            self.forecast.record_also(applied.change(Action::Changed, &format!("{reason}: {paths}")));
        }
    }

    /// Of the findings from `first` on, about an app that any other commit would sync too.
    pub(super) fn excuse_findings(&mut self, app: &AppState, first: usize) {
        let own = self.forecast.findings.iter_mut().skip(first).filter(|finding| finding.subject == app.label);
        for finding in own.filter(|finding| finding.status.is_refusal()) {
            finding.status = Status::Warn;
        }
    }
}
