//! Following a change down the tree, as Argo CD's controllers would.

mod delete;
mod outcome;

use std::collections::HashSet;

use gitops_shared::argocd::Settings;
use gitops_shared::drift::{self, Prediction, SyncStyle};
use gitops_shared::object::{Object, ObjectId};
use gitops_shared::render::Manifest;
use gitops_shared::report::{Finding, Status};
use gitops_shared::{ErrorKind, Result, words, yaml};
use serde_json::Value;

pub use self::outcome::{Action, Change, Outcome};
use super::actual::Actual;
use super::state::{App, Key, State};
use super::{IMMUTABLE_FIELD, SYNC_REFUSED};
use crate::deletion::SetPolicy;
use crate::facts::NOT_EVALUATED;

pub struct Walk<'a> {
    before: &'a State,
    after: &'a State,
    actual: Option<&'a Actual<'a>>,
    settings: &'a Settings,
    argocd_namespace: &'a str,
    synced: HashSet<Key>,
    deleted: HashSet<Key>,
    outcome: Outcome,
}

impl<'a> Walk<'a> {
    pub fn new(
        before: &'a State,
        after: &'a State,
        actual: Option<&'a Actual<'a>>,
        settings: &'a Settings,
        argocd_namespace: &'a str,
    ) -> Self {
        Self {
            before,
            after,
            actual,
            settings,
            argocd_namespace,
            synced: HashSet::new(),
            deleted: HashSet::new(),
            outcome: Outcome::default(),
        }
    }

    pub fn finish(mut self) -> Outcome {
        self.outcome.left_alone.retain(|key| !self.deleted.contains(key) && !self.synced.contains(key));
        self.outcome
    }

    /// `waits` is what must happen before this app has its new spec.
    pub fn sync(&mut self, key: &Key, waits: Option<&str>) {
        let (old, Some(new)) = (self.before.apps.get(key), self.after.apps.get(key)) else { return };
        if !self.synced.insert(key.clone()) {
            return;
        }
        if self.is_stuck(old, new) {
            return old
                .into_iter()
                .flat_map(|old| old.objects.keys().filter_map(|id| old.child(id)))
                .for_each(|child| self.leave_alone(&child));
        }
        let own_wait = self.wait_of(new);
        let waits = waits.or(own_wait.as_deref());
        let updates = new.spec.is_some() || SetPolicy::of(&new.manifest.object, self.settings).updates;
        let here = old.filter(|old| old.cluster == new.cluster);
        for (id, manifest) in &new.objects {
            let (previous, child) = (here.and_then(|old| old.objects.get(id)), new.child(id));
            let is_same = previous.is_some_and(|previous| {
                std::sync::Arc::ptr_eq(previous, manifest) || previous.object == manifest.object
            });
            match previous {
                Some(_) if is_same => {}
                Some(_) if !updates => {
                    child.iter().for_each(|child| self.leave_alone(child));
                    continue;
                }
                Some(previous) => self.change(new, id, previous, manifest, waits),
                None if here.and_then(|old| old.listed.as_ref()).is_some_and(|listed| listed.contains_key(id))
                    && here.is_some_and(|old| old.problem.is_some()) => {}
                None => _ = self.outcome.record(Change::new(Action::Created, new, id, manifest, "", waits)),
            }
            child.iter().for_each(|child| self.sync(child, waits.filter(|_| !is_same)));
        }
        old.into_iter().for_each(|old| self.prune(old, new, waits));
    }

    /// Whether the app would sync nothing. That is reported if the change is the cause.
    fn is_stuck(&mut self, old: Option<&App>, new: &App) -> bool {
        let refusal = |why: String| Finding::new(Status::Fail, SYNC_REFUSED, &new.label, why);
        match &new.problem {
            Some(problem)
                if problem.kind == ErrorKind::Failed
                    && old.and_then(|old| old.problem.as_ref()).is_none_or(|known| known.kind != ErrorKind::Failed) =>
            {
                let finding = refusal(format!("it would stop syncing: {}", problem.message))
                    .at(problem.place.clone())
                    .at(new.place.clone());
                self.outcome.findings.push(Finding { hint: problem.hint.clone(), ..finding });
            }
            Some(_) => {}
            None => {
                let would_wipe = new
                    .spec
                    .as_ref()
                    .and_then(|spec| spec.automation())
                    .is_some_and(|automated| automated.prune && !automated.allow_empty);
                if !would_wipe || !new.objects.is_empty() || old.is_none_or(|old| old.objects.is_empty()) {
                    return false;
                }
                let finding =
                    refusal("it would have no object left, and an automated sync refuses to prune them all".into());
                self.outcome
                    .findings
                    .push(finding.hint("remove the app itself, or set allowEmpty").at(new.place.clone()));
            }
        }
        true
    }

    fn wait_of(&self, app: &App) -> Option<String> {
        let is_paused = self.actual.is_some_and(|actual| actual.survey.holder_of(&app.id.name).is_some());
        let is_manual = app.spec.as_ref()?.automation().is_none();
        (is_paused || is_manual)
            .then(|| format!("once {} is {}", app.label, if is_paused { "resumed" } else { "synced" }))
    }

    /// The app stays, with the spec that it has, and goes on reading git.
    fn leave_alone(&mut self, key: &Key) {
        if self.after.left_alone.contains(key) {
            self.sync(key, None)
        } else {
            self.outcome.left_alone.push(key.clone())
        }
    }

    fn change(&mut self, app: &App, id: &ObjectId, previous: &Manifest, manifest: &Manifest, waits: Option<&str>) {
        let (object, is_secret) = (&manifest.object, manifest.object.is_secret());
        let stored = |object: &Value| drift::with_string_data_encoded(object.clone());
        let mut changes = drift::changes(&stored(&previous.object), &stored(object));
        // Both have the same id, so this is only another spelling.
        changes.retain(|change| !change.path.starts_with(&["metadata", "namespace"]));
        if changes.is_empty() {
            return;
        }
        let fields = changes
            .iter()
            .take(20)
            .map(|change| words::without_credentials(&change.describe(is_secret)).into_owned())
            .collect();
        self.outcome.record(Change { fields, ..Change::new(Action::Changed, app, id, manifest, "", waits) });
        let Some(spec) = app.spec.as_ref().filter(|_| app.child(id).is_none()) else { return };
        let by_git = || {
            changes
                .iter()
                .filter(|change| drift::is_immutable(&previous.object, change) && !is_default(change))
                .cloned()
                .collect()
        };
        let (conflicts, refusal): (Vec<drift::Change>, _) =
            match self.actual.map(|actual| self.dry_run(actual, app, id, manifest)) {
                Some(Ok(answer)) => answer,
                Some(Err(error)) => {
                    self.outcome.findings.push(
                        Finding::from_error(
                            NOT_EVALUATED,
                            &app.label,
                            &error.context("its changes were not tried on the cluster"),
                        )
                        .with_status(Status::Warn),
                    );
                    (by_git(), None)
                }
                None => (by_git(), None),
            };
        let is_forced = spec.has_option_for(object, "Force=true");
        if is_forced && (!conflicts.is_empty() || SyncStyle::of(spec, object) == SyncStyle::Replace) {
            return self.delete(app, id, previous, "Force=true deletes it and creates it again", waits);
        }
        let place = manifest
            .place_of(
                &conflicts.first().map(|first| yaml::pointer_of(&first.path.steps_in(object))).unwrap_or_default(),
            )
            .or(app.place.clone());
        if !conflicts.is_empty() {
            let finding = Finding::new(
                Status::Fail,
                IMMUTABLE_FIELD,
                &app.label,
                format!("its sync would be refused: {id} cannot be changed so (old -> new)"),
            );
            let finding = finding.details(conflicts.iter().take(6).map(|change| change.describe(is_secret)));
            self.outcome
                .findings
                .push(finding.hint("keep the old value, or give the object a new name").at(place.clone()));
        }
        self.outcome.findings.extend(
            refusal.map(|why| Finding::new(Status::Fail, SYNC_REFUSED, &app.label, words::brief(&why, 400)).at(place)),
        );
    }

    /// The immutable fields that the server would refuse, and any other refusal.
    fn dry_run(
        &self,
        actual: &Actual,
        app: &App,
        id: &ObjectId,
        manifest: &Manifest,
    ) -> Result<(Vec<drift::Change>, Option<String>)> {
        let (Some((address, live)), Some(spec)) = (actual.look(app, id, manifest)?, &app.spec) else {
            return Ok((Vec::new(), None));
        };
        let style = SyncStyle::of(spec, &manifest.object);
        let prediction = Prediction::local(&live, &manifest.object, style, &actual.survey.live.tracking).checked(
            &actual.cluster_of(app)?,
            &address,
            &live,
            style,
            false,
        )?;
        // A custom resource may be valid under the CRD that comes with the same change.
        let is_built_in = !id.group.contains('.') || id.group.ends_with(".k8s.io") && !id.group.starts_with("gateway");
        Ok((prediction.conflicts, prediction.refusal.filter(|_| is_built_in)))
    }
}

/// Writing out, or leaving out, what the server fills in changes nothing.
fn is_default(change: &drift::Change) -> bool {
    const DEFAULTS: [&str; 8] = [
        "Opaque",
        "OrderedReady",
        "Filesystem",
        "v1",
        "PersistentVolumeClaim",
        "NonIndexed",
        "rbac.authorization.k8s.io",
        "Immediate",
    ];
    match (&change.before, &change.after) {
        (Some(only), None) | (None, Some(only)) => {
            DEFAULTS.iter().any(|default| only == default)
                || gitops_shared::object::is_empty(only)
                || change.path.ends_with("reclaimPolicy") && only == "Delete"
        }
        _ => false,
    }
}
