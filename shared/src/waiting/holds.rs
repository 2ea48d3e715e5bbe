//! What keeps an app from syncing on purpose.

use serde_json::Value;

use super::Unseen;
use super::chain::{Cause, Chain, Kind, Link, Spot};
use super::tracer::Tracer;
use crate::Result;
use crate::argocd::{
    AppName, Application, ApplicationSet, GROUP, Owner, SKIP_RECONCILE_ANNOTATION, StepStatus, SyncWindow, WindowKind,
    can_sync,
};
use crate::drift::FieldPath;
use crate::object::{Object, ObjectId, typed};
use crate::pause::{Holder, Survey};
use crate::selector::Selector;
use crate::words::{self, shell_word};

const APPLIES_ALL: &str = "that applies all that differs, and reverts live edits";

impl Tracer<'_> {
    /// A pause, a freeze or a window.
    pub fn hold(&self, app: &Application) -> Result<Option<Chain>> {
        let survey = self.world.survey(app)?;
        if let Some(holder) = survey.holder_of(&app.name()) {
            return Ok(Some(self.our_hold(app, holder).into()));
        }
        if app.skips_reconcile() {
            let cause = Cause::new(
                Kind::Paused,
                app.id(),
                "has the annotation skip-reconcile, so Argo CD leaves it alone and its status may be old",
            )
            .fix("remove the annotation", "it syncs, or is deleted, if that is due; live edits are reverted")
            .by_running(format!("{} {SKIP_RECONCILE_ANNOTATION}-", self.kubectl("annotate", &app.id())));
            return Ok(Some(cause.into()));
        }
        // This fails where a window may be hidden.
        survey.restraint(app).known()?;
        Ok(self.window(app, &survey))
    }

    /// For an app that is in sync, and that would not take the next commit.
    pub fn pause_of(&self, app: &Application) -> Result<Option<Chain>> {
        let survey = self.world.survey(app)?;
        Ok(survey.holder_of(&app.name()).map(|holder| self.our_hold(app, holder).into()))
    }

    fn our_hold(&self, app: &Application, holder: Holder) -> Cause {
        let (what, by, reason, since, command) = match holder {
            Holder::Pause(pause) => {
                let terms = &pause.terms;
                let label = terms.app.short(self.world.namespace());
                let what = if terms.app == app.name() {
                    "paused".to_owned()
                } else {
                    format!("held for the pause of {label}")
                };
                (what, &terms.by, &terms.reason, terms.since, format!("resume {}", shell_word(&label)))
            }
            Holder::Freeze(freeze) => {
                let terms = &freeze.terms;
                ("frozen".to_owned(), &terms.by, &terms.reason, terms.since, format!("thaw {}", shell_word(&terms.id)))
            }
        };
        let end =
            holder.until().map(|until| format!(", for another {}", words::age(until.duration_since(self.world.now()))));
        Cause::new(Kind::Paused, app.id(), format!("is {what} by {by}{}", end.unwrap_or_default()))
            .quoting(by, reason)
            .since(Some(since))
            .fix(
                format!("end it, once {by} is done"),
                "live edits are reverted; the command shows and saves them first",
            )
            .by_running(self.world.suite(&format!("pause-heal {command}")))
    }

    fn window(&self, app: &Application, survey: &Survey) -> Option<Chain> {
        let windows = survey.windows_covering(app);
        let is_manual =
            app.operation.as_ref().map_or(app.spec.automation().is_none() && app.generator().is_none(), |operation| {
                !operation.initiated_by.automated
            });
        if can_sync(&windows, is_manual, survey.now) {
            return None;
        }
        let spelled = |window: &SyncWindow| format!("({} for {})", window.schedule, window.duration);
        let with =
            |kind, state| windows.iter().find(|window| window.kind == kind && window.is_active(survey.now) == state);
        let broken = windows.iter().find(|window| window.is_active(survey.now).is_none());
        let fault = match (broken, with(WindowKind::Deny, Some(true))) {
            (Some(broken), _) => {
                format!("has a sync window that Argo CD cannot read {}, which blocks every sync", spelled(broken))
            }
            (None, Some(deny)) => format!("has a deny window that is open {}", spelled(deny)),
            (None, None) => format!(
                "allows syncs only in a window that is closed {}",
                spelled(with(WindowKind::Allow, Some(false))?)
            ),
        };
        let project = ObjectId::new(GROUP, "AppProject", self.world.namespace(), app.spec.project());
        let cause = Cause::new(Kind::SyncWindow, project, fault)
            .harmless_if(broken.is_none())
            .at(Spot::InApp(FieldPath::of(&["spec", "project"])));
        let risk = "someone meant no change to go out now";
        let cause = if app.operation.is_none() && can_sync(&windows, true, survey.now) {
            cause.fix("wait, or sync it by hand, which the window allows", risk).by_running(self.argocd("sync", app))
        } else {
            cause.fix("wait, or change the project's syncWindows", risk)
        };
        Some(Link::new(app.id(), "may not sync now").before(cause.into()))
    }

    pub fn manual_sync(&self, app: &Application) -> Chain {
        let differing = app.status.resources.iter().filter(|listed| listed.is_out_of_sync());
        let differing = words::some(differing.map(|listed| listed.id()), 2);
        let sync = self.argocd("sync", app);
        let cause = if app.awaits_only_pruning() {
            Cause::new(
                Kind::ManualSync,
                app.id(),
                format!("does not prune by itself, and git no longer has {differing}"),
            )
            .fix("sync it with pruning", "that deletes what git no longer has")
            .by_running(format!("{sync} --prune"))
        } else {
            Cause::new(
                Kind::ManualSync,
                app.id(),
                format!("has no automated sync, and differs from git in {differing}"),
            )
            .fix("sync it", APPLIES_ALL)
            .by_running(sync)
        };
        cause.at(Spot::InApp(FieldPath::of(&["spec", "syncPolicy"]))).into()
    }

    pub fn rolling_step(&self, app: &Application, set: &ApplicationSet) -> Result<Chain> {
        let sync = self.argocd("sync", app);
        let Some(step) = step_of(app, &set.spec)? else {
            let cause = Cause::new(
                Kind::RollingSync,
                set.id(),
                format!("has a RollingSync with no step for {}, which therefore never syncs", self.label(app)),
            )
            .harmless_if(false)
            .fix("add a step that matches its labels; until then, sync it by hand", APPLIES_ALL)
            .by_running(sync);
            return Ok(cause.into());
        };
        let states = &set.status.application_status;
        let own = states.iter().find(|state| state.application == app.metadata.name);
        let since = own.and_then(|state| state.last_transition_time);
        let link = Link::new(app.id(), format!("waits for step {step} of the RollingSync of {}", set.metadata.name))
            .since(since);
        let has_its_turn = |state: &StepStatus| ["Pending", "Progressing"].contains(&state.status.as_str());
        if own.is_some_and(has_its_turn) {
            return Ok(link.before(self.no_answer(set.id(), "has given it its turn, and is yet to sync it", since)));
        }
        let is_ahead = |state: &&StepStatus| match state.step.parse::<usize>() {
            Ok(other) if other < step => state.status != "Healthy",
            // maxUpdate limits how many of one step sync at once.
            Ok(other) if other == step => has_its_turn(state),
            _ => false,
        };
        let mut ahead: Vec<&StepStatus> =
            states.iter().filter(|state| state.application != app.metadata.name).filter(is_ahead).collect();
        ahead.sort_by_key(|state| (state.status == "Waiting", &state.step));
        let stuck = |state: &&StepStatus| {
            self.explain_member(&Owner::app(AppName::new(&set.metadata.namespace, &state.application)))
        };
        if let Some(chain) = ahead.iter().take(5).find_map(stuck) {
            return Ok(link.before(chain));
        }
        let cause = match ahead.first() {
            Some(other) => Cause::new(
                Kind::RollingSync,
                set.id(),
                format!("still has {} as {}, though that app is well", other.application, other.status),
            ),
            None if states.is_empty() && !self.is_recent(set.metadata.creation_timestamp) => Cause::new(
                Kind::RollingSync,
                set.id(),
                "has a RollingSync that its controller ignores: progressive syncs are switched off",
            )
            .likely()
            .harmless_if(false),
            None => Cause::new(Kind::RollingSync, set.id(), "has not begun this step"),
        };
        Ok(link.before(
            cause
                .since(since)
                .fix("wait for the set's controller, or sync the app by hand", "it goes out of turn")
                .by_running(sync)
                .into(),
        ))
    }

    /// A change that has not reached Argo CD.
    pub fn unseen(&self, app: &Application) -> Result<Option<Chain>> {
        let risk = format!("see first what it does: {}", self.world.suite("audit impact"));
        let in_checkout = |how: &str, files: &[String]| {
            Cause::new(
                Kind::NotPushed,
                app.id(),
                format!("has changes in your checkout that are not {how}: {}", words::some(files, 3)),
            )
        };
        let cause = match self.world.unseen(app)? {
            None => return Ok(None),
            Some(Unseen::Uncommitted(files)) => in_checkout("committed", &files).fix("commit and push them", risk),
            Some(Unseen::Unpushed { files, is_on_its_branch }) => {
                let cause = in_checkout("on the branch that it deploys", &files);
                if is_on_its_branch {
                    cause.fix("push them", risk).by_running("git push")
                } else {
                    cause.fix("merge them into that branch", risk)
                }
            }
            Some(Unseen::NotFetched(commit)) => Cause::new(
                Kind::NotRefreshed,
                app.id(),
                format!("has not seen the pushed commit {commit:.7} yet; Argo CD asks every few minutes"),
            )
            .fix("have it ask now", "an automated sync follows")
            .by_running(format!(
                "{} {}=normal",
                self.kubectl("annotate", &app.id()),
                crate::argocd::REFRESH_ANNOTATION
            )),
        };
        Ok(Some(cause.into()))
    }
}

/// Counted from 1. Before 3.0, a set's status gives an app that is in no step as in the first.
fn step_of(app: &Application, spec: &Value) -> Result<Option<usize>> {
    for (step, number) in spec.list("/strategy/rollingSync/steps").iter().zip(1..) {
        if typed::<Selector>(step)?.matches(&app.metadata.labels) {
            return Ok(Some(number));
        }
    }
    Ok(None)
}
