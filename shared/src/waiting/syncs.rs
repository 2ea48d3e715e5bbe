//! A sync that does not end, and one that has failed.

use serde_json::Value;

use super::chain::{Cause, Chain, Kind, Link, Quote, READS_ONLY, Spot};
use super::needs::may_make;
use super::tracer::{Tracer, is_being_deleted};
use crate::argocd::{Application, OperationState, Phase, ResourceResult, ResultCode};
use crate::object::{Object, ObjectId};
use crate::sync::{Stage, SyncPhase};
use crate::{Result, threads, words};

/// Of a wave's objects, or a sync's failures, so many are followed.
const MOST_FOLLOWED: usize = 8;

impl Tracer<'_> {
    pub fn running_sync(&self, app: &Application) -> Result<Vec<Chain>> {
        let Some(state) = app.sync_in_progress() else {
            return Ok(vec![self.idle_controller(
                app,
                "has a sync that Argo CD has not begun",
                self.just_synced(app),
            )?]);
        };
        if state.message.contains("blocked by sync window")
            && let Some(hold) = self.hold(app)?
        {
            let link = Link::new(app.id(), "has a sync that is frozen").quoting(Quote::ARGO_CD, &state.message);
            return Ok(vec![link.since(state.started_at).before(hold)]);
        }
        if state.phase == Phase::Terminating {
            return Ok(vec![self.idle_controller(app, "has a sync that is being terminated", state.started_at)?]);
        }
        let is_retrying = state.retry_count > 0;
        let is_between_tries = is_retrying && state.results().iter().any(ResourceResult::has_failed)
            || state.message.contains("Retrying attempt");
        let chains = if is_between_tries { self.failures(app, state) } else { self.waits(app, state)? };
        if let Some(old) = self.old_commit(app, state, &chains) {
            return Ok(vec![old]);
        }
        if chains.is_empty() {
            if !is_between_tries {
                return Ok(vec![self.idle_controller(app, "is syncing", state.started_at)?]);
            }
            let mended = "has a sync that will be tried again, and what failed it is gone";
            let cause = self.no_answer(app.id(), mended, state.finished_at.or(state.started_at)).cause;
            return Ok(vec![cause.quoting(Quote::ARGO_CD, &state.message).into()]);
        }
        let ends_by_itself = is_between_tries && !state.operation.retries_for_ever();
        let with_advice = |chain: Chain| {
            if ends_by_itself || chain.cause.is_harmless || chain.cause.kind == Kind::OldCommit {
                chain
            } else {
                chain.then_terminate(self.termination(app))
            }
        };
        Ok(chains.into_iter().map(with_advice).collect())
    }

    fn waits(&self, app: &Application, state: &OperationState) -> Result<Vec<Chain>> {
        let link = |what: String| {
            Link::new(app.id(), format!("is syncing, and waits for {what}"))
                .quoting(Quote::ARGO_CD, &state.message)
                .since(state.started_at)
        };
        let there = self.in_destination(app)?;
        if let Some(named) = named_in(app, state, "pruning confirmation of ") {
            return Ok(vec![link("a confirmation".into()).before(self.needs_confirmation(app, named))]);
        }
        if let Some(named) = named_in(app, state, "deletion of hook ").or_else(|| named_in(app, state, "deletion of "))
        {
            let held = there.objects.get(&named)?.filter(is_being_deleted).and_then(|object| there.explain(&object));
            return Ok(held.map(|chain| link(format!("{named} to be deleted")).before(chain)).into_iter().collect());
        }
        // All of a wave count as running until the controller next looks, so those that cannot be waited for go last.
        let mut running: Vec<&ResourceResult> =
            state.results().iter().filter(|result| result.hook_phase == Phase::Running).collect();
        running.retain(|result| super::objects::may_have_health(&result.id()));
        running.sort_by_key(|result| !state.message.contains(&format!("/{}/{}", result.kind, result.name)));
        running.truncate(MOST_FOLLOWED);
        let follow = |result: &&ResourceResult| {
            let what = match result.hook_type.as_str() {
                "" => format!("{} to be healthy", result.id()),
                hook => format!("its {hook} hook to finish"),
            };
            let chain = there.awaited(&result.id())?;
            Some(link(what).before(if result.sync_phase == "PostSync" {
                chain
            } else {
                self.with_later_job(app, state, chain)
            }))
        };
        Ok(threads::each(&running, follow).into_iter().flatten().collect())
    }

    /// Many charts set their Pods up in a `post-install` hook. Helm runs that at once, and Argo CD only once they are healthy.
    fn with_later_job(&self, app: &Application, state: &OperationState, mut chain: Chain) -> Chain {
        let cause = &chain.cause;
        if !matches!(cause.kind, Kind::MissingObject | Kind::StillRunning | Kind::NotReady | Kind::Crash)
            || chain.app.is_some()
        {
            return chain;
        }
        // Without them, the cause stands as it is.
        let manifests = self.world.manifests(app, state.revisions()).unwrap_or_default().unwrap_or_default();
        let is_later = |job: &&Value| {
            job.is("batch", "Job") && Stage::of(job).is_some_and(|stage| stage.phase == SyncPhase::PostSync)
        };
        let mut later = manifests.iter().filter(is_later);
        let maker = later.clone().find(|job| cause.kind == Kind::MissingObject && may_make(job, &cause.object.name));
        if let Some(job) = maker {
            let id = ObjectId::new("batch", "Job", &cause.object.namespace, job.name());
            chain.links.push(Link::new(cause.object.clone(), format!("does not exist; the command of {id} names it")));
            chain.cause = Cause::new(
                Kind::Deadlock,
                id,
                "is to make it, but is a PostSync hook, which runs only once the Pods that need it are healthy",
            )
            .likely()
            .at(Spot::Whole)
            .fix("make it a Sync hook; many charts have a value for that", "it runs beside the Pods, on each sync");
        } else if let Some(job) = later.next() {
            chain.cause.fix += &format!(
                ". If it waits for the PostSync hook {}, that runs only afterwards: make it a Sync hook",
                job.name()
            );
        }
        chain
    }

    /// For an object that Argo CD holds to be unhealthy.
    pub fn awaited(&self, id: &ObjectId) -> Option<Chain> {
        let object = match self.objects.get(id) {
            Ok(object) => object?,
            Err(error) => return Some(Cause::unread(id.clone(), &error).into()),
        };

        let unattended = || self.unattended(&object).unwrap_or_else(|error| Cause::unread(id.clone(), &error).into());
        self.explain(&object).or_else(|| (is_custom(id) && object["status"].is_null()).then(unattended))
    }

    /// What failed the last try, as far as that is still so.
    fn failures(&self, app: &Application, state: &OperationState) -> Vec<Chain> {
        let tries = match state.retry_count {
            0 => String::new(),
            retries => format!(" ({} so far)", words::count(retries.unsigned_abs() as usize + 1, "attempt")),
        };
        let waits_for = if state.is_in_progress() {
            format!("has a sync that fails and is retried{tries}")
        } else {
            "failed its last sync".to_owned()
        };
        let link = || {
            Link::new(app.id(), &waits_for).since(if state.is_in_progress() {
                state.started_at
            } else {
                state.finished_at
            })
        };
        let failed: Vec<&ResourceResult> =
            state.results().iter().filter(|result| result.has_failed()).take(MOST_FOLLOWED).collect();
        if failed.is_empty() {
            let is_refusal = !state.message.contains("terminated") && !state.message.contains("ComparisonError");
            let cause = self.plain_refusal(app, &app.id(), &state.message);
            return Vec::from_iter(
                is_refusal.then(|| Cause { fault: "cannot be synced".into(), ..cause }.since(state.started_at).into()),
            );
        }
        let follow = |result: &&ResourceResult| Some(link().before(self.failure(app, result)?));
        threads::each(&failed, follow).into_iter().flatten().collect()
    }

    fn failure(&self, app: &Application, result: &ResourceResult) -> Option<Chain> {
        let id = listed_id(app, result);
        let there = self.in_destination(app);
        if result.status == ResultCode::SyncFailed {
            // Without the cluster, Argo CD's words still name the refusal.
            let by_words = |_| {
                let mut cause = self.plain_refusal(app, &id, &result.message);
                // It would be for the wrong cluster.
                cause.command.take_if(|command| {
                    command.starts_with(&self.kubectl_in(&id.namespace)) && !command.starts_with(&words::suite())
                });
                Some(cause.into())
            };
            return there.and_then(|there| there.refusal(app, &id, &result.message)).unwrap_or_else(by_words);
        }
        if result.message.contains("terminated") || result.message == "Deleted" {
            return None;
        }
        match there.and_then(|there| Ok((there.objects.get(&id)?, there))) {
            Ok((Some(object), there)) => there.explain(&object).or_else(|| {
                // Its health check is not run here, so only its own word shows that it has recovered.
                let has_failed_still = is_custom(&id) && !object.has_condition("Ready");
                let cause = Cause::new(Kind::NotReady, id.clone(), "failed its health check during the sync")
                    .quoting(Quote::ARGO_CD, &result.message)
                    .at(Spot::Whole)
                    .fix("mend what its controller reports, if it still does; this shows more", READS_ONLY)
                    .by_running(there.kubectl("describe", &id));
                has_failed_still.then(|| cause.into())
            }),
            Ok((None, _)) if result.hook_type.is_empty() => None,
            Ok((None, _)) => {
                let cause = Cause::new(Kind::Crash, id, "failed as a hook, and is gone with its log")
                    .quoting(Quote::ARGO_CD, &result.message)
                    .at(Spot::Whole)
                    .fix(
                        "sync again, and read its log; it stays only until the next try, and not at all with HookFailed",
                        "the hook runs again",
                    );
                Some(cause.into())
            }
            Err(error) => Some(Cause::unread(id, &error).quoting(Quote::ARGO_CD, &result.message).into()),
        }
    }

    /// Where the sync is held up on a commit that a newer one has replaced.
    fn old_commit(&self, app: &Application, state: &OperationState, chains: &[Chain]) -> Option<Chain> {
        let old = state.revisions();
        let new = app.status.sync.revisions();
        let is_retrying = state.retry_count > 0;
        let is_held_up = chains.iter().any(|chain| chain.has_answer() && !chain.cause.is_harmless);
        if old.is_empty()
            || new.is_empty()
            || old == new
            || !is_retrying && !is_held_up
            || is_retrying && state.operation.retries_newest_commit()
        {
            return None;
        }
        // In a repository of many apps, most commits are about another.
        let changes_app = match (self.world.manifests(app, old), self.world.manifests(app, new)) {
            (Ok(Some(old)), Ok(Some(new))) => Some(old != new),
            _ => None,
        };
        if changes_app == Some(false) || changes_app.is_none() && !is_retrying {
            return None;
        }
        let short = |revisions: &[String]| words::some(revisions.iter().map(|revision| format!("{revision:.7}")), 3);
        let reason = chains
            .iter()
            .find(|chain| chain.has_answer())
            .map(|chain| format!("; in the old one, {}", chain.cause.summary()));
        let doing = if is_retrying { "retries" } else { "still syncs" };
        let cause = Cause::new(
            Kind::OldCommit,
            app.id(),
            format!(
                "{doing} the old commit {}, and takes up {} only once that sync ends{}",
                short(old),
                short(new),
                reason.unwrap_or_default()
            ),
        )
        .quoting(Quote::ARGO_CD, &state.message)
        .since(state.started_at)
        .fix(
            "end that sync; between two tries Argo CD can miss the request, so repeat it if the sync goes on",
            "it stops halfway, and a hook that runs is deleted; the newer commit is then synced whole",
        )
        .by_terminating(self.termination(app));
        let mut chain = Chain::from(if changes_app.is_none() { cause.likely() } else { cause });
        if app.spec.automation().is_none() {
            chain = chain.then(format!("it has no automated sync:\n{}", self.argocd("sync", app)));
        }
        Some(chain)
    }

    pub fn failed_sync(&self, app: &Application, state: &OperationState) -> Vec<Chain> {
        let sync = self.argocd("sync", app);
        let never_again = match app.spec.automation() {
            Some(_) => "auto-sync does not try a failed commit again",
            None => "it has no automated sync",
        };
        let chains = self.failures(app, state);
        if !chains.is_empty() {
            let afterwards = format!("{never_again}; unless the fix is a push that syncs it, run:\n{sync}");
            return chains.into_iter().map(|chain| chain.then(afterwards.clone())).collect();
        }
        let what = if state.message.contains("terminated") {
            "had its last sync terminated"
        } else {
            "failed its last sync for a reason that is gone"
        };
        let cause = Cause::new(Kind::NotRetried, app.id(), format!("{what}, and {never_again}"))
            .quoting(Quote::ARGO_CD, &state.message)
            .since(state.finished_at)
            .fix("sync it", "that applies all that differs, and runs its hooks")
            .by_running(sync);
        vec![cause.into()]
    }
}

fn is_custom(id: &ObjectId) -> bool {
    !crate::object::is_built_in_group(&id.group) && id.group != crate::argocd::GROUP
}

/// A result gives an object without a namespace the destination's, and the app's list does not.
fn listed_id(app: &Application, result: &ResourceResult) -> ObjectId {
    let without_namespace = ObjectId { namespace: String::new(), ..result.id() };
    if app.resource(&without_namespace).is_some() { without_namespace } else { result.id() }
}

/// Argo CD says "waiting for deletion of batch/Job/migrate and 1 more hooks", with no namespace.
fn named_in(app: &Application, state: &OperationState, phrase: &str) -> Option<ObjectId> {
    let named = state.message.split_once(&format!("waiting for {phrase}"))?.1.split(' ').next()?;
    let [group, kind, name] = named.splitn(3, '/').collect::<Vec<_>>()[..] else { return None };
    let known =
        app.status.resources.iter().map(|listed| listed.id()).chain(state.results().iter().map(ResourceResult::id));
    let mut alike = known.filter(|id| id.is(group, kind) && id.name == name);
    Some(alike.next().unwrap_or_else(|| ObjectId::new(group, kind, &app.spec.destination.namespace, name)))
}
