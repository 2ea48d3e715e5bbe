//! Seeing to it that an app heals once nothing holds it.

use std::time::{Duration, Instant};

use gitops_shared::argocd::{AppName, Application, ApplicationSet, HealthState, Owner, Phase, SyncState, can_sync};
use gitops_shared::cluster::Refreshes;
use gitops_shared::deadline::{Poll, TIMED_OUT};
use gitops_shared::gather::Inquiry;
use gitops_shared::procedure::Planning;
use gitops_shared::sync::{Readiness, Wait};
use gitops_shared::waiting::{Chain, Kind};
use gitops_shared::{Finding, Reading, Result, Status, secret};
use serde_json::{Value, json};

use crate::session::Session;
use crate::status;
use crate::syncs::was_terminated_by_us;

/// Self-heal backs off for up to five minutes, so after this long we start the same sync ourselves.
const BACKOFF_PATIENCE: Duration = Duration::from_secs(8);
/// A sync that waits on hooks or waves has restarted healing, however long it goes on.
const SYNC_PATIENCE: Duration = Duration::from_secs(20);

/// Most apps have healed by then, so only a slower one is asked why.
const USUAL_TIME: Duration = Duration::from_secs(4);

pub struct Verdict {
    pub status: Status,
    pub message: String,
    pub hint: Option<String>,
}

impl Verdict {
    fn new(status: Status, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), hint: None }
    }

    pub fn finding(self, app: &str) -> Finding {
        Finding { hint: self.hint, ..Finding::new(self.status, "healing", app, self.message) }
    }
}

/// What has happened since the app was released.
struct Watch {
    elapsed: Duration,
    /// We have started a sync.
    has_synced: bool,
    /// Argo CD or we have.
    has_run: bool,
}

enum Next {
    Wait,
    /// In place of a sync that failed or was terminated.
    SyncAgain,
    /// In place of a self-heal that is backing off.
    Heal,
    End(Verdict),
}

/// Argo CD never retries the commit of a sync that failed or was terminated, not even to heal.
pub fn needs_our_sync(app: &Application) -> bool {
    app.operation.is_none()
        && app.last_sync_failed()
        && (was_terminated_by_us(app) || app.status.sync.status == SyncState::OutOfSync)
}

fn has_tried_this_commit(app: &Application) -> bool {
    let result = app.status.operation_state.as_ref().and_then(|state| state.sync_result.as_ref());
    result.is_none_or(|result| result.revisions() == app.status.sync.revisions() || result.revisions().is_empty())
}

/// What self-heal would do: it applies only what differs, and prunes only if the app does.
fn operation(app: &Application, user: &str, runs_hooks: bool) -> Value {
    let would_empty = app.status.resources.iter().all(|resource| resource.requires_pruning);
    let prune =
        app.spec.automation().is_some_and(|automated| automated.prune && (automated.allow_empty || !would_empty));
    let mut sync = json!({
        "prune": prune,
        "syncOptions": ([app.spec.sync_policy.sync_options.as_slice(), &["ApplyOutOfSyncOnly=true".to_owned()]].concat()),
        "syncStrategy": {(if runs_hooks { "hook" } else { "apply" }): {}},
    });
    let revisions = app.status.sync.revisions();
    if app.spec.has_multiple_sources() {
        sync["revisions"] = json!(revisions);
    } else {
        sync["revision"] = json!(revisions.first());
    }
    // Marked as automated, it obeys a window that someone opens meanwhile.
    json!({"sync": sync, "initiatedBy": {"username": user, "automated": true}, "info": [{"name": "Reason", "value": "kubectl gitops pause-heal resume"}]})
}

/// Why the app is not expected to sync now, if it is not.
fn at_rest(session: &Session, app: &Application) -> Option<Verdict> {
    let survey = session.survey();
    if let Some(other) = survey.holder_of(&app.name()) {
        return Some(Verdict::new(Status::Pass, format!("it is still held by {}", status::holder(session, other))));
    }
    let is_automated = match survey.is_automated(app) {
        Reading::Read(is_automated) => is_automated,
        Reading::Unread(error) => {
            return Some(Verdict::new(Status::Unknown, format!("its set may sync it in a RollingSync: {error}")));
        }
    };
    // A window that could not be read shows too: the app is then never seen to heal.
    if is_automated && !app.skips_reconcile() && can_sync(&survey.windows_covering(app), false, survey.now) {
        return None;
    }
    Some(match survey.other_means(app) {
        Some(how) => Verdict::new(Status::Warn, format!("it does not heal yet: {how}")),
        None if is_automated => {
            Verdict::new(Status::Warn, "it does not heal yet: a sync window of its project forbids syncing now")
        }
        None => Verdict::new(Status::Pass, "it has no automated sync, so nothing changes until a person syncs it"),
    })
}

/// Healing is about the sync alone: an app that git itself leaves Degraded has healed.
fn sync_readiness(app: &Application, generator: Reading<Option<&ApplicationSet>>) -> Readiness {
    let mut app = app.clone();
    app.status.health.status = HealthState::Healthy;
    Readiness::of_app(&app, generator)
}

fn passes(session: &Session, app: &Application, watch: &Watch) -> bool {
    let readiness = sync_readiness(app, session.survey().live.generator_of(app));
    matches!(next(app, &readiness, watch), Next::End(verdict) if verdict.status == Status::Pass)
}

fn next(app: &Application, readiness: &Readiness, watch: &Watch) -> Next {
    let end = |status, message: &str| Next::End(Verdict::new(status, message));
    let failed = || {
        let complaint = secret::quoted(app.complaint().unwrap_or("its sync failed"), 400);
        end(Status::Fail, &format!("Argo CD cannot heal it: {complaint}"))
    };
    if let Some(state) = app.sync_in_progress().filter(|state| state.phase == Phase::Running) {
        if state.retry_count > 0 {
            return failed();
        }
        // Argo CD tells a frozen sync from a running one by its message alone.
        if watch.elapsed > SYNC_PATIENCE && !state.message.contains("blocked by sync window") {
            return end(Status::Pass, &format!("Argo CD is syncing it: {}", secret::quoted(&state.message, 200)));
        }
    }
    if app.operation.is_some() {
        return Next::Wait;
    }
    let has_failed_anew = watch.has_run && app.last_sync_failed() && !was_terminated_by_us(app);
    if has_failed_anew || app.status.sync.status == SyncState::Unknown {
        return failed();
    }
    // A newer commit is Argo CD's to deploy, hooks and all.
    let has_tried = has_tried_this_commit(app);
    let is_backing_off = app.spec.self_heals() && watch.elapsed > BACKOFF_PATIENCE;
    if !watch.has_synced && needs_our_sync(app) && (app.is_synced() || has_tried || is_backing_off) {
        return Next::SyncAgain;
    }
    if app.is_synced() {
        return end(Status::Pass, "it is synced");
    }
    if !app.spec.self_heals() && !watch.has_run && has_tried {
        return match readiness {
            Readiness::Waiting(step @ Wait::RollingSyncStep { .. }) => {
                end(Status::Warn, &format!("it does not heal yet: it is {step}"))
            }
            _ => end(Status::Warn, "it does not self-heal, so live edits stay until its next sync"),
        };
    }
    // It syncs by itself, so all that can be left to a person is pruning.
    if *readiness == Readiness::AwaitsManualSync {
        return end(Status::Pass, "it is synced, but for objects that it does not prune");
    }
    if watch.has_synced && watch.elapsed > BACKOFF_PATIENCE * 2 || watch.has_run && watch.elapsed > SYNC_PATIENCE {
        return end(Status::Warn, "Argo CD has synced it, yet it still differs from git");
    }
    if !watch.has_synced && is_backing_off && has_tried { Next::Heal } else { Next::Wait }
}

/// What holds up the app's sync, as `audit why` finds it. An edit that is about to be reverted is nothing to tell.
fn cause_of(session: &Session, name: &AppName) -> Option<Chain> {
    let cause = Inquiry::afresh(&session.snapshot, &session.argocd).cause_of(&Owner::app(name.clone()));
    cause.filter(|chain| chain.cause.kind != Kind::LiveEdit)
}

fn with_cause(session: &Session, name: &AppName, verdict: Verdict) -> Verdict {
    let Some(chain) = cause_of(session, name).filter(|chain| !chain.cause.is_harmless) else { return verdict };
    Verdict {
        // The pause has ended all the same, but a sync that cannot finish is no pass.
        status: verdict.status.min(Status::Warn),
        message: format!("{}. The cause: {}", verdict.message.trim_end_matches('.'), chain.cause.summary()),
        hint: Some(chain.advice_before(&session.flags.cluster.suggest_why(&session.label(name)))),
    }
}

pub fn confirm(session: &Session, name: &AppName, runs_hooks: bool, context: &Planning) -> Result<Verdict> {
    let names = std::slice::from_ref(name);
    let read = || session.survey().live.app(name).cloned();
    let gone = || Verdict::new(Status::Pass, "it no longer exists");
    let started_at = |app: &Application| app.status.operation_state.as_ref().and_then(|state| state.started_at);

    let Some(released) = read() else { return Ok(gone()) };
    if let Some(verdict) = at_rest(session, &released) {
        return Ok(verdict);
    }
    let began = Instant::now();
    let mut watch = Watch { elapsed: Duration::ZERO, has_synced: false, has_run: false };
    let mut is_first_look = true;
    let mut has_just_run = false;
    let waited = context.progress.wait(context.deadline, || {
        // Argo CD does not look again when a project changes, and it does by itself after a sync.
        let needs_refresh = is_first_look || !has_just_run && read().is_none_or(|app| app.operation.is_none());
        if needs_refresh
            && let Some(why) = session.refresh(names, Refreshes::One, context)?
            && read().is_some()
        {
            let message = format!("Argo CD did not confirm that it heals: {why}");
            return Ok(Poll::Ready(Verdict::new(Status::Unknown, message)));
        }
        // Someone may pause it meanwhile, which only its project shows. Once it has healed, the last writes show that.
        let is_seen_healed = needs_refresh && read().is_some_and(|app| passes(session, &app, &watch));
        let has_seen_project = !std::mem::take(&mut is_first_look) && !is_seen_healed;
        if has_seen_project {
            session.reread(names)?;
        }
        let Some(app) = read() else { return Ok(Poll::Ready(gone())) };
        if let Some(verdict) = at_rest(session, &app) {
            return Ok(Poll::Ready(verdict));
        }

        watch.elapsed = began.elapsed();
        let had_run = watch.has_run;
        watch.has_run = watch.has_synced || started_at(&app) != started_at(&released);
        has_just_run = watch.has_run && !had_run;
        let readiness = sync_readiness(&app, session.survey().live.generator_of(&app));
        let sync = |runs_hooks| session.argocd.start_sync(name, &operation(&app, &session.user()?, runs_hooks));
        match next(&app, &readiness, &watch) {
            Next::End(verdict) if has_seen_project || verdict.status == Status::Pass => {
                let has_healed = verdict.status == Status::Pass && app.operation.is_none();
                return Ok(Poll::Ready(if has_healed { verdict } else { with_cause(session, name, verdict) }));
            }
            Next::SyncAgain if has_seen_project => watch.has_synced = sync(runs_hooks)?,
            Next::Heal if has_seen_project => watch.has_synced = sync(false)?,
            Next::End(_) | Next::SyncAgain | Next::Heal | Next::Wait => {}
        }
        let cause = if watch.elapsed > USUAL_TIME { cause_of(session, name) } else { None };
        Ok(Poll::Waiting(format!(
            "{} to heal{}",
            name.name,
            cause.map(|chain| format!(": {}", chain.brief())).unwrap_or_default()
        )))
    });
    waited.map_err(|error| match error.id {
        Some(TIMED_OUT) => error.hint(session.suggest(&format!("resume {}", session.label(name)))),
        _ => error,
    })
}

#[cfg(test)]
mod tests {
    use gitops_shared::object::typed;

    use super::*;

    /// What follows some seconds after the release of an app that has tried its commit.
    fn after(seconds: u64, policy: Value, status: Value, set: Option<Value>) -> String {
        let app = typed(&json!({"spec": {"syncPolicy": policy}, "status": status})).unwrap();
        let set: Option<ApplicationSet> = set.map(|set| typed(&set).unwrap());
        let watch = Watch { elapsed: Duration::from_secs(seconds), has_synced: false, has_run: false };
        match next(&app, &sync_readiness(&app, Reading::Read(set.as_ref())), &watch) {
            Next::Wait => "wait".into(),
            Next::SyncAgain => "sync again".into(),
            Next::Heal => "heal".into(),
            Next::End(verdict) => format!("{}: {}", verdict.status.label(), verdict.message),
        }
    }

    #[test]
    fn healing_is_judged_by_the_sync_and_not_by_health() {
        let heals = || json!({"automated": {"selfHeal": true}});
        let status = |sync: &str, more: Value| {
            let mut status = json!({"sync": {"status": sync}, "health": {"status": "Degraded"}});
            json_patch::merge(&mut status, &more);
            status
        };
        let differs = || status("OutOfSync", json!({}));
        let left_git = json!({"resources": [{"status": "OutOfSync", "requiresPruning": true}]});
        let failed = json!({"operationState": {"phase": "Failed"}});
        let rolling = json!({"metadata": {"name": "fleet"}, "spec": {"strategy": {"type": "RollingSync", "rollingSync": {"steps": [{}]}}}});
        let outcomes = [
            after(1, heals(), status("Synced", json!({})), None),
            after(1, heals(), differs(), None),
            after(9, heals(), differs(), None),
            after(1, heals(), status("OutOfSync", failed), None),
            after(1, heals(), status("OutOfSync", left_git), None),
            after(1, json!({"automated": {}}), differs(), None),
            after(1, json!({}), differs(), Some(rolling)),
        ];
        insta::assert_snapshot!(outcomes.join("\n"), @r"
        pass: it is synced
        wait
        heal
        sync again
        pass: it is synced, but for objects that it does not prune
        warn: it does not self-heal, so live edits stay until its next sync
        warn: it does not heal yet: it is waiting for its step in the RollingSync of fleet
        ");
    }

    #[test]
    fn our_sync_prunes_only_as_the_app_does_and_runs_no_hooks_unasked() {
        let sync = |automated: Value, requires_pruning: bool, runs_hooks| {
            let app = json!({"spec": {"syncPolicy": {"automated": automated}}, "status": {"sync": {"revision": "abc"}, "resources": [{"requiresPruning": requires_pruning}]}});
            operation(&typed(&app).unwrap(), "me", runs_hooks)["sync"].clone()
        };
        assert_eq!(
            sync(json!({}), false, false),
            json!({"prune": false, "revision": "abc", "syncOptions": ["ApplyOutOfSyncOnly=true"], "syncStrategy": {"apply": {}}})
        );
        assert_eq!(sync(json!({"prune": true}), false, true)["prune"], true);
        assert_eq!(sync(json!({"prune": true}), true, true)["prune"], false);
        assert_eq!(sync(json!({}), false, true)["syncStrategy"], json!({"hook": {}}));
    }
}
