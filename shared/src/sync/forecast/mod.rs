//! Following a change down the tree of apps, as Argo CD's controllers would.

mod apply;
mod bounds;
mod delete;
mod encrypted;
mod holds;
mod outcome;
mod recreate;
mod refusals;
mod scope;
mod stand_ins;
mod state;
mod stranded;
#[cfg(test)]
mod tests;
mod tracking;
mod undone;
mod unmodelled;

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use self::bounds::{Clusters, Projects, Sides};
pub use self::outcome::{Action, Forecast, ObjectChange, Rescue};
pub use self::state::{AppKey, AppState, Apps, Declaration, Objects, stand_in};
pub use self::unmodelled::is_unmodelled;
use super::Controller;
use crate::argocd::{AppSpec, Project, RegisteredCluster, SetPolicy, is_never_applied};
use crate::object::ObjectId;
use crate::{Error, ErrorKind, Finding, Result, Status, drift};

pub const SYNC_REFUSED: &str = "sync-refused";
pub const DATA_STRANDED: &str = "data-stranded";
pub const IMMUTABLE_FIELD: &str = "immutable-field";
/// The id of an app, or a part of one, that could not be read.
pub const NOT_EVALUATED: &str = "not-evaluated";

const AT_THE_NEXT_SYNC: &str = "at the next sync, since Argo CD ignores this difference";

/// What a forecast asks of the cluster. An error is never taken for "nothing there".
pub trait LiveCluster {
    /// None if it does not exist.
    fn object(&self, app: &AppState, id: &ObjectId, api_version: &str) -> Result<Option<Value>>;

    /// A namespace's claims, among them those that StatefulSets and operators made.
    fn claims_in(&self, app: &AppState, namespace: &str) -> Result<Vec<ObjectId>>;

    /// The objects of any kind on an app's cluster that have a marker and no owner, each with only its metadata.
    /// The error tells of a kind that could not be listed.
    fn marked(&self, app: &AppState, marker: &Marker) -> (Vec<Value>, Option<Error>);

    fn dry_run(&self, app: &AppState, id: &ObjectId, manifest: &Value) -> Result<DryRun>;

    fn knows_destination(&self, app: &AppState) -> Result<bool>;

    fn is_paused(&self, app: &AppState) -> Result<bool>;

    fn skips_reconcile(&self, app: &AppState) -> bool;

    /// As they are written, without what they inherit.
    fn projects(&self) -> Result<Vec<Project>>;

    fn clusters(&self) -> Result<Arc<[RegisteredCluster]>>;

    fn now(&self) -> Timestamp;
}

/// What makes an object some app's.
pub enum Marker {
    /// With its key.
    Label(String),
    Annotation,
}

pub enum DryRun {
    NotMade,
    KindNotServed,
    NamespaceMissing,
    Made(Objections),
}

/// Why the API server would not take an object, and what it was asked to change.
#[derive(Default)]
pub struct Objections {
    /// What writing it would do to the live object.
    pub changes: Vec<drift::Change>,
    pub immutable: Vec<drift::Change>,
    pub other: Option<String>,
}

pub struct Forecaster<'a> {
    before: &'a Apps,
    after: &'a Apps,
    controller: &'a Controller,
    /// None where no cluster is read, and git stands for it.
    cluster: Option<&'a dyn LiveCluster>,
    projects: Sides<Projects>,
    /// Those that git declares.
    clusters: Sides<Clusters>,
    synced: HashSet<AppKey>,
    deleted: HashSet<AppKey>,
    forecast: Forecast,
}

impl<'a> Forecaster<'a> {
    pub fn new(
        before: &'a Apps,
        after: &'a Apps,
        controller: &'a Controller,
        cluster: Option<&'a dyn LiveCluster>,
    ) -> Self {
        let apps = Sides { before, after };
        let mut forecaster = Self {
            before,
            after,
            controller,
            cluster,
            projects: Sides::default(),
            clusters: Clusters::in_git(&apps),
            synced: HashSet::new(),
            deleted: HashSet::new(),
            forecast: Forecast::default(),
        };
        let live = cluster.map_or(Ok(Vec::new()), LiveCluster::projects).unwrap_or_else(|error| {
            forecaster.report_unread_projects(error);
            Vec::new()
        });
        forecaster.projects = Projects::around(&apps, live, controller);
        forecaster
    }

    pub fn finish(mut self) -> Forecast {
        self.follow_new_tracking();
        self.prune_what_comes_into_sight();
        self.forecast.changes_a_scope = self.clusters.differ_in_scope();
        self.report_unmodelled_settings();
        let stranded = stranded::findings(&self.forecast);
        self.forecast.findings.extend(stranded);
        self.tell_shared_from_new();
        self.forecast.left_alone.retain(|key| !self.deleted.contains(key) && !self.synced.contains(key));
        self.forecast
    }

    /// What an app declares anew is not created if another app has it, and keeps it.
    fn tell_shared_from_new(&mut self) {
        for change in self.forecast.changes_mut().filter(|change| change.action == Action::Created) {
            let mut others = self.before.by_key.values().filter(|old| change.is_beside(old) && old.label != change.app);
            if let Some(other) = others.find(|old| old.objects.contains_key(&change.id)) {
                change.action = Action::Changed;
                change.reason = format!("it moves here from {}, which still declares it", other.label);
            }
        }
    }

    pub fn sync_root(&mut self, key: &AppKey) {
        self.sync(key, None);
    }

    /// `when` is what must happen before this app has its new spec.
    fn sync(&mut self, key: &AppKey, when: Option<&str>) {
        let Some(new) = self.after.by_key.get(key) else { return };
        if !self.synced.insert(key.clone()) {
            return;
        }
        let old = self.before.by_key.get(key);
        self.report_unmodelled_fields(old, new);
        if self.is_stuck(old, new) || self.leaves_its_scope(old, new) {
            for child in old.iter().flat_map(|old| old.children()) {
                self.leave_alone(&child);
            }
            return;
        }
        if let Some(old) = old {
            self.report_other_stand_ins(old, new);
        }
        let own_condition = self.condition_for(new);
        let when = when.or(own_condition.as_deref());
        let here = old.filter(|old| old.cluster == new.cluster);
        let is_unstable = here.is_some_and(|old| self.follow_unstable_values(old, new));
        let is_out_of_sync = is_unstable || here.is_none_or(|old| self.differs(old, new));
        let Some(old) = old else { return self.apply_all(None, new, when, when) };

        let is_unread = old.problem.is_some() && !new.has_encrypted_parts();
        let has_leftovers = self.has_leftovers(old, new);
        // What only waits to be pruned starts no sync unless the app prunes. A person's sync applies everything.
        let prunes = new.spec.as_ref().is_some_and(|spec| spec.prunes() || spec.automation().is_none());
        let is_restless = own_condition.is_none() && here.is_some_and(|old| old.syncs_at_any_commit(new));
        let starts_a_sync = is_out_of_sync || is_unread || has_leftovers && prunes || is_restless;
        let is_touched = is_out_of_sync || is_unread || has_leftovers || old.spec != new.spec;
        let has_edits = has_edited_manifests(old, new);

        let when_applied = when.or((!starts_a_sync).then_some(AT_THE_NEXT_SYNC));
        self.apply_all(here, new, when_applied, when);
        let first_own_finding = self.forecast.findings.len();
        // Self-heal has pruned all that it may.
        let prunes_late = is_restless && !old.spec.as_ref().is_some_and(AppSpec::self_heals);
        if is_touched || prunes_late || old.is_set() {
            self.prune(old, new, when);
        }
        if starts_a_sync && here.is_some() {
            self.undo_live_edits(old, new, when);
        }
        if starts_a_sync || has_edits {
            self.recreate(old, new, when_applied);
        }
        if is_restless {
            self.forecast.restless.insert((new.key.installation, new.label.clone()));
            if !is_touched && !has_edits {
                self.excuse_findings(new, first_own_finding);
            }
        }
    }

    /// Whether the change leaves an app with objects that it could prune.
    fn has_leftovers(&self, old: &AppState, new: &AppState) -> bool {
        let has_removals = old.objects.keys().any(|id| !new.objects.contains_key(id));
        has_removals || self.is_released(old, new) || old.spec != new.spec && !old.unpruned.is_empty()
    }

    /// Whether an app declares anything anew or otherwise, in a way that Argo CD notices.
    fn differs(&self, old: &AppState, new: &AppState) -> bool {
        let mut applied = new.objects.iter().filter(|(_, manifest)| !is_never_applied(manifest.object()));
        applied.any(|(id, manifest)| match old.objects.get(id) {
            Some(_) if self.marks_anew(old, manifest.object()) => true,
            Some(_) if undone::begins_to_differ_for_ever(old, new, id) => true,
            Some(previous) => !previous.is_same_as(&**manifest) && self.is_noticed(new, id, &**previous, &**manifest),
            None => true,
        })
    }

    /// Creates and changes what an app declares, and syncs its children. `when` holds for its objects, and
    /// `for_children` for what a child's new spec brings about.
    fn apply_all(&mut self, old: Option<&AppState>, new: &AppState, when: Option<&str>, for_children: Option<&str>) {
        let updates = !new.is_set() || self.policy_of(new).updates;
        for (id, manifest) in new.objects.iter().filter(|(_, manifest)| !is_never_applied(manifest.object())) {
            let previous =
                old.and_then(|old| old.objects.get(id)).filter(|previous| !is_never_applied(previous.object()));
            if previous.is_none() && old.is_some_and(|old| stand_ins::is_mere_guess(&**manifest, old, new)) {
                continue;
            }
            let is_same = previous.is_some_and(|previous| previous.is_same_as(&**manifest));
            let child = new.child(id);
            if !is_same {
                match previous {
                    Some(previous) if updates => self.change(new, id, &**previous, &**manifest, when),
                    Some(_) => {
                        child.iter().for_each(|child| self.leave_alone(child));
                        continue;
                    }
                    None if old.is_some_and(|old| old.has_unrendered(id)) => {}
                    None => self.create(new, id, &**manifest, when),
                }
            }
            if let Some(child) = child {
                self.sync(&child, if is_same { None } else { for_children });
            }
        }
    }

    /// Whether the app would sync nothing. That is reported if the change is the cause.
    fn is_stuck(&mut self, old: Option<&AppState>, new: &AppState) -> bool {
        let refusal = |why: String| Finding::new(Status::Fail, SYNC_REFUSED, &new.label, why);
        let is_moved = old.is_none_or(|old| old.cluster != new.cluster);
        let finding = if is_moved && self.lacks_destination(new) {
            refusal(format!("Argo CD knows no cluster {}", new.cluster))
                .hint("register it first; `onboard-cluster check` says how")
        } else if new.has_encrypted_parts() {
            return false;
        } else if let Some(problem) = &new.problem {
            if !new.is_broken() || old.is_some_and(AppState::is_broken) {
                return true;
            }
            let finding = refusal(format!("it would stop syncing: {}", problem.message));
            Finding { hint: problem.hint.clone(), ..finding }.at(problem.place.clone())
        } else if new.refuses_to_empty()
            && new.objects.is_empty()
            && old.is_some_and(|old| self.has_watched_objects(old))
        {
            refusal("it would have no object left, and an automated sync refuses to prune them all".into())
                .hint("remove the app itself, or set allowEmpty; then run this again, since either may delete its data")
        } else {
            return false;
        };
        self.forecast.findings.push(finding.at(new.place.clone()));
        true
    }

    fn has_watched_objects(&self, app: &AppState) -> bool {
        let is_excluded = self.controller.settings.exclusions();
        app.objects.keys().any(|id| !is_excluded(id, app.server()))
    }

    fn lacks_destination(&mut self, app: &AppState) -> bool {
        let Some(cluster) = self.cluster else { return false };
        match cluster.knows_destination(app) {
            Ok(is_known) => !is_known && !self.is_registered_by_change(app),
            Err(error) => {
                self.report_unread(app, error.context("whether Argo CD knows its cluster was not checked"));
                false
            }
        }
    }

    fn is_registered_by_change(&self, app: &AppState) -> bool {
        let manifests = self.after.by_key.values().flat_map(|other| other.objects.values());
        let mut clusters = manifests.flat_map(|manifest| RegisteredCluster::declared_by(manifest.object()));
        clusters.any(|cluster| cluster.is_called(&app.cluster))
    }

    /// The app stays, with the spec that it has, and goes on reading git.
    fn leave_alone(&mut self, key: &AppKey) {
        if self.after.left_alone.contains(key) {
            self.sync(key, None);
        } else {
            self.forecast.left_alone.push(key.clone());
        }
    }

    fn policy_of(&self, set: &AppState) -> SetPolicy {
        SetPolicy::of(set.manifest.object(), &self.controller.settings)
    }

    /// Says once for an app that git had to stand in for the cluster.
    fn report_unread(&mut self, app: &AppState, error: Error) {
        self.report_unread_subject(&app.label, error);
    }

    fn report_unread_subject(&mut self, subject: &str, error: Error) {
        // A hub's operator seldom has a context for every destination. That is a limit, not a failure.
        let status = if error.id == Some(Error::NO_DESTINATION) { Status::Warn } else { Status::Unknown };
        let is_said = |said: &Finding| said.id == NOT_EVALUATED && said.subject == subject && said.status == status;
        if error.kind != ErrorKind::Skipped && !self.forecast.findings.iter().any(is_said) {
            self.forecast.findings.push(Finding::from_error(NOT_EVALUATED, subject, &error).with_status(status));
        }
    }
}

/// Argo CD need not notice such an edit.
fn has_edited_manifests(old: &AppState, new: &AppState) -> bool {
    let mut manifests = new.objects.iter();
    manifests.any(|(id, manifest)| old.objects.get(id).is_some_and(|previous| !previous.is_same_as(&**manifest)))
}
