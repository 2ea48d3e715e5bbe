//! One step on the way from an app to a cause.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::chain::{Cause, Chain, Kind, READS_ONLY, Termination};
use super::{Objects, World};
use crate::Result;
use crate::argocd::Application;
use crate::object::{Object, ObjectId};
use crate::words::shell_word;

/// What has taken less than this, and shows no fault, is taken to be on its way.
const USUAL_TIME: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone)]
pub(super) struct Tracer<'a> {
    pub world: &'a dyn World,
    /// The cluster in which objects are looked for.
    pub objects: Arc<dyn Objects>,
    /// The app that waits, if any does.
    pub app: Option<&'a Application>,
    /// What waits for the object at hand, the outermost first.
    pub trail: Vec<ObjectId>,
}

pub(super) struct Event {
    pub reason: String,
    pub message: String,
    pub first_seen: Option<Timestamp>,
}

impl<'a> Tracer<'a> {
    pub fn new(world: &'a dyn World, objects: Arc<dyn Objects>) -> Self {
        Self { world, objects, app: None, trail: Vec::new() }
    }

    pub fn behind(&self, waiter: ObjectId) -> Self {
        let mut next = self.clone();
        next.trail.push(waiter);
        next
    }

    pub fn is_recent(&self, time: Option<Timestamp>) -> bool {
        time.is_some_and(|time| self.world.now().duration_since(time) < USUAL_TIME)
    }

    /// The newest event of an object that has one of these reasons or, with none given, that warns.
    pub fn event(&self, object: &Value, reasons: &[&str]) -> Result<Option<Event>> {
        let uid = object.text("/metadata/uid");
        let is_wanted = |event: &&Value| match reasons {
            [] => event["type"] == "Warning",
            _ => reasons.contains(&event.text("/reason")),
        };
        let is_of_this_one = |event: &&Value| ["", uid].contains(&event.text("/involvedObject/uid"));
        let events = self.objects.events(&object.id())?;
        let newest = events.iter().filter(is_of_this_one).filter(is_wanted).max_by_key(|event| last_seen(event));
        Ok(newest.map(|event| Event {
            reason: event.text("/reason").to_owned(),
            message: event.text("/message").to_owned(),
            first_seen: event.time("/firstTimestamp").or(event.time("/eventTime")),
        }))
    }

    /// `kubectl VERB KIND NAME`, for this cluster.
    pub fn kubectl(&self, verb: &str, id: &ObjectId) -> String {
        let kind = format!("{}.{}", id.kind.to_lowercase(), id.group);
        let kind = shell_word(kind.trim_end_matches('.'));
        format!("{} {verb} {kind} {}", self.kubectl_in(&id.namespace), shell_word(&id.name))
    }

    pub fn kubectl_in(&self, namespace: &str) -> String {
        match namespace {
            "" => self.objects.kubectl(),
            namespace => format!("{} -n {}", self.objects.kubectl(), shell_word(namespace)),
        }
    }

    /// `argocd app VERB NAME`.
    pub fn argocd(&self, verb: &str, app: &Application) -> String {
        self.world.argocd(&format!("app {verb} {}", self.label(app)))
    }

    /// The patch is what Argo CD's server writes. It fails once this sync has ended, and so cannot end a later one.
    pub fn termination(&self, app: &Application) -> Termination {
        let phase = "/status/operationState/phase";
        let started = app.status.operation_state.as_ref().and_then(|state| state.started_at);
        let patch = json!([
            {"op": "test", "path": "/status/operationState/startedAt", "value": started},
            {"op": "test", "path": phase, "value": "Running"},
            {"op": "replace", "path": phase, "value": "Terminating"},
        ]);
        let home = Self::new(self.world, self.world.home());
        let kubectl = format!("{} --type=json -p {}", home.kubectl("patch", &app.id()), shell_word(&patch.to_string()));
        Termination { argocd: self.argocd("terminate-op", app), kubectl }
    }

    /// For what only Argo CD moves on. `reconciledAt` is no use here, since each comparison renews it.
    pub fn just_synced(&self, app: &Application) -> Option<Timestamp> {
        let ended = app.status.operation_state.as_ref().and_then(|state| state.finished_at);
        ended.or(app.metadata.creation_timestamp).filter(|time| self.is_recent(Some(*time)))
    }

    /// As users type it.
    pub fn label(&self, app: &Application) -> String {
        shell_word(&app.name().short(self.world.namespace()))
    }

    /// For an object that is not ready and shows no fault.
    pub fn no_answer(&self, id: ObjectId, state: &str, since: Option<Timestamp>) -> Chain {
        let describe = self.kubectl("describe", &id);
        let cause = if self.is_recent(since) {
            Cause::new(Kind::UnderWay, id, format!("{state}, and shows no fault so far"))
                .fix("wait, or look closer", READS_ONLY)
        } else {
            Cause::new(Kind::CannotTell, id, format!("{state}, and nothing says why")).fix("look closer", READS_ONLY)
        };
        cause.since(since).by_running(describe).into()
    }
}

pub(super) fn last_seen(event: &Value) -> Option<Timestamp> {
    ["/series/lastObservedTime", "/lastTimestamp", "/eventTime"].iter().find_map(|field| event.time(field))
}

pub(super) fn created(object: &Value) -> Option<Timestamp> {
    object.time("/metadata/creationTimestamp")
}

pub(super) fn is_being_deleted(object: &Value) -> bool {
    !object.at("/metadata/deletionTimestamp").is_null()
}

/// The text between a phrase and the next closing mark.
pub(super) fn between<'t>(text: &'t str, opening: &str, closing: &str) -> Option<&'t str> {
    Some(text.split_once(opening)?.1.split_once(closing)?.0)
}

pub(super) fn mentions_any(text: &str, phrases: &[&str]) -> bool {
    let text = text.to_lowercase();
    phrases.iter().any(|phrase| text.contains(phrase))
}
