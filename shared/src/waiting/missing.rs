//! A need that is not met, and who was to meet it.

use serde_json::Value;

use super::chain::{Cause, Chain, Kind, Link, Quote, Spot};
use super::deadlock::cure_of_deadlock;
use super::needs::{Need, SECRET_MAKERS, needs_of, provides};
use super::owners::maker_of_secret;
use super::tracer::{Tracer, created, mentions_any};
use crate::argocd::{Application, OperationState, Owner, Phase};
use crate::object::{Object, ObjectId};
use crate::sync::{Stage, SyncPhase};
use crate::{Result, words};

impl Tracer<'_> {
    /// The first thing that an object needs and lacks; its chain begins with a link for the object. `said` is what
    /// Kubernetes has said of it, which points at the need, and stands in where that may not be read.
    pub fn unmet_need(&self, object: &Value, said: &str) -> Result<Option<Chain>> {
        let is_named = |need: &Need| {
            names(said, need.name) && need.key.is_none_or(|key| !said.contains(" key") || names(said, key))
        };
        let mut needs = needs_of(object);
        // A Pod that exists has passed admission.
        needs.retain(|need| object.kind() != "Pod" || need.kind != "PriorityClass");
        needs.sort_by_key(|need| !is_named(need));
        let mut unread = None;
        let mut whole: Vec<ObjectId> = Vec::new();
        for need in &needs {
            let id = need.id_in(object.namespace());
            if need.key.is_none() && whole.contains(&id) {
                continue;
            }
            let chain = match self.objects.get(&id) {
                Ok(None) => Some(self.missing(&id)),
                Ok(Some(found)) => self.unfit(&found, need),
                Err(_) if is_named(need) && said.contains("not found") => Some(self.missing(&id)),
                Err(_) if is_named(need) && mentions_any(said, &["find key", "non-existent"]) => {
                    Some(lacks_key(&id, need, None))
                }
                Err(error) => {
                    unread.get_or_insert(error);
                    None
                }
            };
            if let Some(mut chain) = chain {
                if chain.links.is_empty()
                    && chain.cause.object == id
                    && !matches!(chain.cause.spot, Spot::Whole | Spot::Field(_))
                {
                    chain.cause.spot = Spot::Need(id.clone(), need.key.map(str::to_owned));
                }
                let by = match object.kind() {
                    "Pod" if object.text("/spec/nodeName").is_empty() => "the scheduler",
                    "Pod" => Quote::KUBELET,
                    _ => Quote::KUBERNETES,
                };
                let link = Link::new(object.id(), format!("needs {id}")).since(created(object));
                return Ok(Some(link.quoting(by, if is_named(need) { said } else { "" }).before(chain)));
            }
            whole.push(id);
        }
        // Words that name another fault are answer enough.
        unread.filter(|_| said.is_empty()).map_or(Ok(None), Err)
    }

    /// Why an object that exists does not meet a need.
    fn unfit(&self, found: &Value, need: &Need) -> Option<Chain> {
        match need.key {
            Some(key) if found["data"][key].is_null() && found["binaryData"][key].is_null() => {
                Some(lacks_key(&found.id(), need, Some(found)))
            }
            Some(_) => None,
            None if found.kind() == "PersistentVolumeClaim" || !found.list("/status/conditions").is_empty() => {
                self.explain(found)
            }
            None => None,
        }
    }

    /// For an object that something needs, and that does not exist.
    pub fn missing(&self, id: &ObjectId) -> Chain {
        let absent = |fault: &str| Cause::new(Kind::MissingObject, id.clone(), fault).at(Spot::Need(id.clone(), None));
        let fix = match id.kind.as_str() {
            "Secret" => "create it, or declare a SealedSecret or an ExternalSecret for it; or correct the name",
            _ => "declare it in git, or correct the name",
        };
        let risk = "none to what runs; what is made by hand is lost in a rebuild";
        let fault = match (self.provider_of(id), self.world.are_apps_few()) {
            (Ok(Some(chain)), _) => return chain,
            (Ok(None), Ok(true)) => "does not exist, and no app declares it".to_owned(),
            (Ok(None), Ok(false)) => "does not exist; of so many apps, the others were not searched for it".to_owned(),
            (Err(error), _) | (_, Err(error)) => {
                format!("does not exist; who was to make it is not known ({})", words::brief(&error.message, 160))
            }
        };
        absent(&fault).fix(fix, risk).into()
    }

    fn provider_of(&self, id: &ObjectId) -> Result<Option<Chain>> {
        if let Some(own) = self.app.and_then(|app| self.declared_by_own_app(app, id)) {
            return Ok(Some(own));
        }
        if id.is("", "Secret")
            && let Some(maker) = maker_of_secret(&*self.objects, id)?
        {
            let link = Link::new(id.clone(), format!("does not exist; {} is to make it", maker.id()));
            let idle = || self.no_answer(maker.id(), "has not made its Secret", created(&maker));
            return Ok(Some(link.before(self.explain(&maker).unwrap_or_else(idle))));
        }
        let is_here = |other: &&Application| {
            self.app.is_none_or(|app| {
                app.name() != other.name() && app.spec.destination.cluster() == other.spec.destination.cluster()
            })
        };
        let others = if self.world.are_apps_few()? { self.world.apps_declaring(id)? } else { Vec::new() };
        let Some(other) = others.iter().find(is_here) else { return Ok(None) };
        let link = Link::new(id.clone(), format!("does not exist; app {} is to create it", self.label(other)));
        Ok(self.explain_member(&Owner::app(other.name())).map(|chain| link.before(chain)))
    }

    /// Where the app that waits is itself to apply it, or what makes it, and has not.
    fn declared_by_own_app(&self, app: &Application, id: &ObjectId) -> Option<Chain> {
        let (provider, stage) = self.own_provider(app, id)?;
        let state = app.status.operation_state.as_deref();
        let is_unfinished = state.is_some_and(|state| state.is_in_progress()) || app.last_sync_failed();
        let is_applied = state.is_some_and(|state| {
            state.results().iter().any(|result| result.kind == provider.kind && result.name == provider.name)
        });
        if provider != *id && (is_applied || !matches!(self.objects.get(&provider), Ok(None))) {
            return None;
        }
        // Argo CD moves a Namespace or a CRD ahead of the first object that needs it.
        let is_moved_ahead = id.is("", "Namespace") || id.kind == "CustomResourceDefinition";
        let reached = state.filter(|_| is_unfinished && !is_applied).and_then(|state| self.stage_reached(state));
        let Some(waiter) = reached.filter(|reached| *reached < stage && !is_moved_ahead) else {
            return Some(self.not_applied(app, provider).into());
        };
        let fault = format!("comes only in {stage}, which this sync never reaches while it waits");
        let (fix, risk) = cure_of_deadlock(waiter.phase, stage.phase);
        let chain = Cause::new(Kind::Deadlock, provider.clone(), fault).at(Spot::Whole).fix(fix, risk).into();
        if provider == *id {
            return Some(chain);
        }
        Some(Link::new(id.clone(), format!("does not exist; {provider} is to make it")).before(chain))
    }

    /// That of what the sync waits for, or failed on.
    fn stage_reached(&self, state: &OperationState) -> Option<Stage> {
        let open = state.results().iter().find(|result| result.hook_phase == Phase::Running || result.has_failed())?;
        // A result has no wave. What was refused, or cannot be read, is taken to be in the usual one.
        let live = self.objects.get(&open.id()).unwrap_or_default();
        let wave = live.as_ref().and_then(Stage::of).map_or(0, |stage| stage.wave);
        let phase = match open.sync_phase.as_str() {
            "Sync" => SyncPhase::Sync,
            "PostSync" => SyncPhase::PostSync,
            _ => SyncPhase::PreSync,
        };
        Some(Stage { phase, wave })
    }

    fn not_applied(&self, app: &Application, declared: ObjectId) -> Cause {
        let Some(running) = app.sync_in_progress() else {
            return Cause::new(Kind::MissingObject, declared, "is declared in git, but does not exist")
                .at(Spot::Whole)
                .fix("sync the app", "that applies all that differs, and runs its hooks")
                .by_running(self.argocd("sync", app));
        };
        let cause = if running.revisions() == app.status.sync.revisions() {
            Cause::new(Kind::MissingObject, declared, "is declared in git, but does not exist").at(Spot::Whole)
        } else {
            Cause::new(Kind::OldCommit, app.id(), format!("still syncs an older commit, and {declared} is yet to come"))
        };
        cause
            .fix("end that sync, so that the next one applies it", "it stops halfway, and a hook that runs is deleted")
            .by_terminating(self.termination(app))
    }

    /// The manifests tell of hooks and of Secrets under another name. Without them, the app's own list tells the rest.
    fn own_provider(&self, app: &Application, id: &ObjectId) -> Option<(ObjectId, Stage)> {
        let makes_it = |listed: &ObjectId| {
            let is_maker = id.is("", "Secret") && SECRET_MAKERS.contains(&(&listed.group, &listed.kind));
            listed == id || is_maker && listed.name == id.name && listed.namespace == id.namespace
        };
        let listed = app
            .status
            .resources
            .iter()
            .find(|listed| !listed.requires_pruning && !listed.hook && makes_it(&listed.id()));
        if let Some(listed) = listed {
            return Some((listed.id(), Stage { phase: SyncPhase::Sync, wave: listed.sync_wave.into() }));
        }
        // Where they cannot be rendered, it is as without a checkout.
        let manifests = self.world.manifests(app, app.status.sync.revisions()).ok()??;
        let manifest = manifests.iter().find(|manifest| provides(manifest, &app.spec.destination.namespace, id))?;
        Some((ObjectId { namespace: id.namespace.clone(), ..manifest.id() }, Stage::of(manifest)?))
    }
}

fn lacks_key(id: &ObjectId, need: &Need, found: Option<&Value>) -> Chain {
    let key = need.key.unwrap_or_default();
    let keys: Vec<&String> = found.iter().flat_map(|found| found.entries("/data")).map(|(key, _)| key).collect();
    let has = if keys.is_empty() { String::new() } else { format!("; it has {}", words::some(keys, 5)) };
    let cause = Cause::new(Kind::MissingKey, id.clone(), format!("lacks the key {key}{has}"));
    cause.fix("add the key, or correct its name", "none to what runs").into()
}

/// Whether a text has the name as a word of its own.
fn names(text: &str, name: &str) -> bool {
    text.split(|c: char| !c.is_alphanumeric() && !"-._".contains(c)).any(|word| word.trim_end_matches('.') == name)
}
