//! The step after the push.

use std::collections::BTreeSet;
use std::time::Duration;

use gitops_shared::argocd::{AppName, Application, LiveApps, Owner};
use gitops_shared::deadline::{Poll, TIMED_OUT, rest};
use gitops_shared::migration::{Migration, Stage};
use gitops_shared::object::ObjectId;
use gitops_shared::procedure::{Applying, Plan, Planning, State, Step};
use gitops_shared::sync::Readiness;
use gitops_shared::{Error, FIELD_MANAGER, Finding, Reading, Result, Status, words};
use serde_json::{Value, json};

use crate::catch_up::{catch_up, read_apps};
use crate::guards::{self, Guarded};
use crate::landing::{Landing, Next};
use crate::recreate::{Examined, Recreation};
use crate::saved::save;
use crate::session::Session;
use crate::{describe, pauses, records, runbook};

pub const FINISH: &str = "finish";
/// Each look has Argo CD ask the remote.
pub const LOOK_INTERVAL: Duration = Duration::from_secs(1);

pub struct FinishStep<'a> {
    pub session: &'a Session<'a>,
    pub migration: &'a Migration,
    /// Also for what only a person can do.
    pub waits: bool,
}

/// Whether any part of the change has been pushed, as far as Argo CD has noticed.
pub fn is_pushed(session: &Session, migration: &Migration) -> Result<bool> {
    let (work, argocd) = (&migration.work, &session.argocd);
    if migration.stage == Stage::Finishing
        || (Landing { work, live: &read_apps(argocd)?, settings: &argocd.settings }).has_begun()
    {
        return Ok(true);
    }
    for recreation in Recreation::all(session, migration)? {
        if recreation.is_due(&recreation.examine()?) {
            return Ok(true);
        }
    }
    work.by_hand.as_ref().map_or(Ok(false), |by_hand| runbook::is_pushed(session, by_hand))
}

impl FinishStep<'_> {
    /// Returns the apps as they then are.
    fn await_landing(&self, context: &mut Applying) -> Result<LiveApps> {
        let Self { session, migration, .. } = *self;
        let (work, argocd) = (&migration.work, &session.argocd);
        let (progress, deadline) = (context.progress, context.deadline);
        let mut done = Vec::new();
        progress.wait(deadline, || {
            let live = catch_up(argocd, work, progress, deadline)?;
            let next = Landing { work, live: &live, settings: &argocd.settings }.next();
            let waiting = match &next {
                Next::HandOver => return Ok(Poll::Ready(live)),
                Next::Wait(what) => what.clone(),
                Next::AskForSync { parent, child, prunes } => self.ask_for_sync(parent, child, *prunes)?,
                // What comes back, git still declares.
                Next::Delete(Owner { name, .. }) | Next::Disown(name) if done.contains(&next) => {
                    format!("the parent of {} to drop it", name.name)
                }
                Next::Sync { parent, child } if done.contains(&next) => {
                    format!("{} to create {}", parent.name, child.name.name)
                }
                Next::Sync { .. } | Next::Delete(_) | Next::Disown(_) => {
                    self.act(&next, context.findings)?;
                    done.push(next);
                    return Ok(Poll::Waiting("Argo CD".into()));
                }
            };
            rest(LOOK_INTERVAL)?;
            Ok(Poll::Waiting(waiting))
        })
    }

    fn ask_for_sync(&self, parent: &AppName, child: &Owner, prunes: bool) -> Result<String> {
        let resource = format!("argoproj.io:{}:{}", child.kind.name(), child.name);
        let label = self.session.label(parent);
        let pruning = if prunes { " --prune" } else { "" };
        let arguments =
            format!("app sync {} --resource {}{pruning}", words::shell_word(&label), words::shell_word(&resource));
        let command = self.session.flags.cluster.argocd(&arguments);
        if self.waits {
            return Ok(format!("someone to run: {command}"));
        }
        let verb = if prunes { "prune" } else { "create" };
        Err(Error::failed(format!("{label} does not {verb} {} by itself", child.name.name))
            .hint(format!("{command}\n{}", self.session.suggest_for("apply", self.migration))))
    }

    fn act(&self, next: &Next, findings: &mut Vec<Finding>) -> Result<()> {
        let argocd = &self.session.argocd;
        match next {
            Next::Sync { parent, child } => argocd.start_sync(parent, &sync_of(&[child.object_id()])).map(drop),
            Next::Disown(app) => argocd
                .cluster
                .update(&argocd.address(app), |_| Ok(Some(json!({"metadata": {"ownerReferences": null}}))))
                .map(drop),
            Next::Delete(owner) => {
                let address = self.session.address_of(owner);
                let Some(object) = argocd.cluster.get::<Value>(&address)? else { return Ok(()) };
                findings.push(save(self.session, &object)?);
                // With a finalizer, it would delete what the change drops without a word.
                argocd.cluster.update(&address, |_| Ok(Some(json!({"metadata": {"finalizers": null}}))))?;
                argocd.cluster.delete_orphaning(&address, &object)
            }
            Next::HandOver | Next::Wait(_) | Next::AskForSync { .. } => Ok(()),
        }
    }

    /// Returns a finding unless the app ends up synced.
    fn await_sync(&self, name: &AppName, context: &Applying) -> Result<Option<Finding>> {
        let session = self.session;
        let mut has_tried_again = false;
        let synced = context.progress.wait(context.deadline, || {
            let app: Application = session.argocd.app(name)?;
            if app.is_synced() || app.spec.automation().is_none() || app.awaits_only_pruning() {
                return Ok(Poll::Ready(app));
            }
            if app.operation.is_none() && app.last_sync_failed() {
                if has_tried_again {
                    return Ok(Poll::Ready(app));
                }
                // It may have failed because its objects were another app's.
                has_tried_again = session.argocd.start_sync(name, &sync_of(&[]))?;
            }
            Ok(Poll::Waiting(format!("{} to sync", name.name)))
        });
        let label = session.label(name);
        let finding = match synced {
            Ok(app) if app.is_synced() => return Ok(None),
            Ok(app) => match Readiness::of_app(&app, Reading::Read(None)) {
                Readiness::Failing(complaint) => Finding::new(Status::Fail, "not-synced", &label, complaint),
                readiness => {
                    Finding::new(Status::Warn, "not-synced", &label, format!("it has its objects, and is {readiness}"))
                }
            },
            Err(error) if error.id == Some(TIMED_OUT) => Finding::from_error("not-synced", &label, &error),
            Err(error) => return Err(error),
        };
        Ok(Some(finding.hint(session.flags.cluster.suggest_why(&label))))
    }
}

/// With no object, of the whole app.
fn sync_of(objects: &[ObjectId]) -> Value {
    json!({"initiatedBy": {"username": FIELD_MANAGER}, "sync": {"resources": objects}})
}

fn kept(session: &Session, objects: &[Guarded]) -> Vec<Finding> {
    let left = objects.iter().filter(|object| object.transfer.to.is_none() && object.loss().is_none());
    let finding = |object: &Guarded| {
        let message = format!("it stays, and {} no longer tracks it", session.label(&object.transfer.from));
        Finding::new(Status::Changed, "kept", object.item.id(), message)
    };
    left.map(finding).collect()
}

impl<'a> Step for FinishStep<'a> {
    type Change = Vec<(Recreation<'a>, Examined)>;
    type Receipt = Vec<Finding>;

    fn name(&self) -> &str {
        FINISH
    }

    fn subject(&self) -> String {
        self.migration.work.summary(&self.session.argocd.namespace)
    }

    fn plan(&self, _context: &Planning) -> Result<Plan<Self::Change>> {
        let Self { session, migration, .. } = *self;
        let mut details = describe::after_the_push(session, migration);
        let mut missing = Vec::new();
        let mut findings = Vec::new();
        let mut recreations = Vec::new();
        // What was pushed may not be what was planned, so it is judged again.
        for recreation in Recreation::all(session, migration)? {
            let examined = recreation.examine()?;
            missing.extend((!recreation.is_due(&examined)).then(|| recreation.workload.object.id().to_string()));
            details.extend(examined.replacement.describe());
            findings.extend(examined.replacement.findings.iter().cloned());
            recreations.push((recreation, examined));
        }
        if let Some(by_hand) = &migration.work.by_hand
            && !runbook::is_pushed(session, by_hand)?
        {
            missing.extend(by_hand.files.iter().cloned());
        }
        if !missing.is_empty() {
            let summary = format!("a part of the change is pushed, but not that to {}", words::some(missing, 3));
            let hint = format!("push the rest; or give up with:\n{}", session.suggest_for("abandon", migration));
            return Ok(Plan { hint: Some(hint), ..Plan::new(State::Unfinished, summary) });
        }
        Ok(Plan { details, findings, ..Plan::new(State::Todo(recreations), "the change is pushed") })
    }

    fn apply(&self, recreations: Self::Change, context: &mut Applying) -> Result<Vec<Finding>> {
        let Self { session, migration, .. } = *self;
        let (work, argocd) = (&migration.work, &session.argocd);
        records::advance(argocd, migration, Stage::Finishing)?;
        if let Some(by_hand) = &work.by_hand {
            runbook::apply(session, by_hand, context.findings)?;
        }
        for (recreation, examined) in &recreations {
            if examined.is_deleted || examined.replacement.is_needed() {
                // Someone may have resumed it in the days since.
                let snapshot = session.snapshot.afresh()?;
                let unheld =
                    pauses::unheld(migration, [&recreation.workload.app].into_iter(), snapshot.pauses().known()?);
                pauses::hold(session, migration, &unheld, context.findings)?;
            }
            recreation.replace(examined, context)?;
        }

        let landed = self.await_landing(context).map_err(|error| match error.id {
            Some(TIMED_OUT) => error.context("nothing is lost, and the guards stay on").hint(format!(
                "run this again to go on waiting; if another change was pushed, run:\n{}",
                session.suggest_for("abandon", migration)
            )),
            _ => error,
        })?;
        let mut objects = guards::read(argocd, migration)?;
        guards::hand_over(&session.snapshot.controller().known()?, migration, &mut objects)?;
        context.findings.extend(kept(session, &objects));
        // Resuming goes by what the old app last listed, and a new app may differ from git only by its marker.
        let takers: BTreeSet<&AppName> = work.transfers.iter().filter_map(|transfer| transfer.to.as_ref()).collect();
        let mut givers = work.transfers.iter().map(|transfer| &transfer.from).chain(&work.paused);
        let is_synced = |app: &&AppName| landed.app(app).is_some_and(Application::is_synced);
        if givers.any(|app| landed.app(app).is_some()) || !takers.iter().all(is_synced) {
            catch_up(argocd, work, context.progress, context.deadline)?;
        }
        pauses::release(session, migration, context.findings)?;
        records::end(argocd, migration)?;

        let mut findings: Vec<Finding> = objects.iter().filter_map(Guarded::loss).collect();
        for app in takers {
            findings.extend(self.await_sync(app, context)?);
        }
        Ok(findings)
    }

    /// Applying has compared each object with the record, which is gone now.
    fn confirm(&self, findings: Vec<Finding>, _context: &Planning) -> Result<Plan<Self::Change>> {
        if findings.iter().any(|finding| finding.status.is_refusal()) {
            return Ok(Plan {
                findings,
                ..Plan::new(State::Unfinished, "the migration has ended, but not all is well")
            });
        }
        let work = &self.migration.work;
        let kept = work.transfers.iter().flat_map(|transfer| &transfer.objects).filter(|item| !item.hook).count();
        let mut said = vec!["done".to_owned()];
        said.extend((kept > 0).then(|| format!("{} kept, as the UIDs show", words::count(kept, "object"))));
        said.extend(work.recreations.iter().map(|workload| format!("{} has adopted its pods", workload.object.name)));
        Ok(Plan { findings, ..Plan::new(State::Done, said.join("; ")) })
    }
}
