//! Following a change down the tree, as Argo CD's controllers would.

mod apply;
mod delete;
mod outcome;

use std::collections::HashSet;

use gitops_shared::ErrorKind;
use gitops_shared::argocd::{SetPolicy, Settings};
use gitops_shared::report::{Finding, Status};

pub use self::outcome::{Action, Change, Outcome};
use super::SYNC_REFUSED;
use super::actual::Actual;
use super::state::{App, Key, State};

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
        let mut has_work =
            here.is_none_or(|old| old.spec != new.spec || old.objects.keys().any(|id| !new.objects.contains_key(id)));
        for (id, manifest) in &new.objects {
            let (previous, child) = (here.and_then(|old| old.objects.get(id)), new.child(id));
            let is_same = previous.is_some_and(|previous| {
                std::sync::Arc::ptr_eq(previous, manifest) || previous.object == manifest.object
            });
            has_work |= !is_same;
            match previous {
                Some(_) if is_same => {}
                Some(_) if !updates => {
                    child.iter().for_each(|child| self.leave_alone(child));
                    continue;
                }
                Some(previous) => self.change(new, id, previous, manifest, waits),
                None if here.and_then(|old| old.listed.as_ref()).is_some_and(|listed| listed.contains_key(id))
                    && here.is_some_and(|old| old.problem.is_some()) => {}
                None => self.create(new, id, manifest, waits),
            }
            child.iter().for_each(|child| self.sync(child, waits.filter(|_| !is_same)));
        }
        if let Some(old) = old.filter(|old| has_work || old.spec.is_none() || old.problem.is_some()) {
            self.prune(old, new, waits);
            self.recreate(old, new, waits);
        }
    }

    /// Whether the app would sync nothing. That is reported if the change is the cause.
    fn is_stuck(&mut self, old: Option<&App>, new: &App) -> bool {
        let refusal = |why: String| Finding::new(Status::Fail, SYNC_REFUSED, &new.label, why);
        let is_moved = old.is_none_or(|old| old.cluster != new.cluster);
        match &new.problem {
            _ if is_moved && self.actual.is_some_and(|actual| actual.lacks_destination(new)) => {
                self.outcome.findings.push(
                    refusal(format!("Argo CD knows no cluster {}", new.cluster))
                        .hint("register it first; `onboard-cluster check` says how")
                        .at(new.place.clone()),
                );
            }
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
}
