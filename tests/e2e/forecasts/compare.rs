//! What happened to each object, told by its UID, beside what was forecast.

use std::collections::{BTreeMap, BTreeSet};

use gitops_shared::argocd::is_hook;
use gitops_shared::object::{Object, ObjectId};
use jiff::Timestamp;
use serde_json::Value;

use super::observe::{Objects, content};

/// The ids of the results that say that an app will not sync.
const REFUSALS: [&str; 3] = ["sync-refused", "immutable-field", "project-denies-app"];

pub struct Seen<'a> {
    pub before: &'a Objects,
    pub after: &'a Objects,
    /// The apps that waited for a person to confirm a deletion, which the trial then did.
    pub confirmed: &'a BTreeSet<String>,
    pub commit: &'a str,
    /// The JSON of `audit impact`.
    pub forecast: &'a Value,
}

pub struct Verdict {
    /// Such as `deleted PersistentVolumeClaim data`, with the case's name as `ID`.
    pub happened: Vec<String>,
    pub outcomes: BTreeSet<&'static str>,
    pub mismatches: Vec<String>,
}

pub fn is_of(case: &str, name: &str) -> bool {
    name.split(['-', '.', '/']).any(|word| word == case)
}

fn id_of(change: &Value) -> ObjectId {
    let [group, kind, namespace, name] =
        ["/group", "/kind", "/namespace", "/name"].map(|field| change.text(field).to_owned());
    ObjectId { group, kind, namespace, name }
}

impl Seen<'_> {
    pub fn verdict_on(&self, case: &str) -> Verdict {
        let is_own = |id: &ObjectId| is_of(case, &id.namespace) || is_of(case, &id.name);
        let ids: BTreeSet<&ObjectId> = self.before.keys().chain(self.after.keys()).filter(|id| is_own(id)).collect();
        let happened: BTreeMap<&ObjectId, &str> = ids.iter().filter_map(|id| Some((*id, self.fate_of(id)?))).collect();
        let changes = self.forecast.list("/data/changes").iter().map(|change| (id_of(change), change));
        let foreseen: BTreeMap<ObjectId, &Value> = changes.filter(|(id, _)| is_own(id) && !self.is_hook(id)).collect();
        let results = || {
            self.forecast
                .list("/results")
                .iter()
                .filter(|result| result["subject"] == "argocd-cm" || is_of(case, result.text("/subject")))
        };

        let refused: BTreeMap<&str, &str> =
            ids.iter().filter_map(|id| Some((id.name.as_str(), self.refusal_of(id)?))).collect();
        // It is a warning for an app that any other commit would sync too.
        let is_refusal = |result: &&Value| {
            ["fail", "warn"].contains(&result.text("/status")) && REFUSALS.contains(&result.text("/id"))
        };
        let refusals_foreseen: BTreeMap<&str, &str> =
            results().filter(is_refusal).map(|result| (result.text("/subject"), result.text("/message"))).collect();

        let mut mismatches = Vec::new();
        for result in results().filter(|result| result["status"] == "unknown") {
            mismatches.push(format!("unknown: {}: {}", result.text("/subject"), result.text("/message")));
        }
        let is_any_raced = foreseen.values().copied().any(is_raced);
        let may_stumble = foreseen.values().copied().any(may_trip_a_sync);
        for (app, why) in refused.iter().filter(|(app, _)| !refusals_foreseen.contains_key(*app) && !may_stumble) {
            mismatches.push(format!("{app} was refused, which was not foreseen: {why}"));
        }
        for (app, why) in refusals_foreseen
            .iter()
            .filter(|(app, _)| !refused.contains_key(*app) && self.could_show_a_refusal(app) && !is_any_raced)
        {
            mismatches.push(format!("{app} was not refused, as was foreseen: {why}"));
        }
        let mut outcomes: BTreeSet<&str> = happened.values().copied().collect();
        for id in ids.iter().copied().chain(foreseen.keys()).collect::<BTreeSet<_>>() {
            let change = foreseen.get(id).copied();
            let (actual, expected) = (happened.get(id).copied(), change.and_then(expected_of));
            // A sync that is refused may stop anywhere.
            let is_stuck =
                |app: &str| refused.contains_key(app) || refusals_foreseen.contains_key(app) && self.was_broken(app);
            let is_left_undone = actual.is_none() && change.is_some_and(|change| is_stuck(change.text("/app")));
            let is_stuck_namespace = |(other, deletion): (&ObjectId, &&Value)| {
                other.kind == "Namespace"
                    && other.name == id.namespace
                    && deletion["action"] == "deleted"
                    && !happened.contains_key(other)
                    && is_stuck(deletion.text("/app"))
            };
            let keeps_its_namespace = expected == Some("deleted") && foreseen.iter().any(is_stuck_namespace);
            let is_cut_short = is_left_undone || keeps_its_namespace;
            let is_raced = change.is_some_and(is_raced);
            // Its marker changes, which is not looked at.
            let is_moved =
                actual.is_none() && change.is_some_and(|change| change.text("/reason").contains("moves here"));
            let is_half_forced = actual == Some("deleted") && change.is_some_and(is_forced_claim);
            outcomes.extend(is_raced.then_some("raced"));
            if actual != expected && !is_cut_short && !is_raced && !is_moved && !is_half_forced {
                let reason = change.map_or("", |change| change.text("/reason"));
                mismatches.push(format!("{id}: foreseen {expected:?} ({reason}), happened {actual:?}"));
            }
            if let Some(change) = change.filter(|change| awaits_confirmation(change) && actual.is_some() && !is_raced) {
                outcomes.insert("confirmed");
                // What goes with its namespace waits for whichever app deletes that.
                let namespace = foreseen.get(&ObjectId::new("", "Namespace", "", &id.namespace));
                let mut deleters = [&change].into_iter().chain(namespace).map(|change| change.text("/app"));
                if !deleters.any(|app| self.confirmed.contains(app)) {
                    mismatches.push(format!("{id} was deleted without the confirmation that was foreseen"));
                }
            }
            let is_orphaned = change.is_some_and(|change| change["action"] == "orphaned");
            outcomes.extend((is_orphaned && actual.is_none()).then_some("orphaned"));
        }
        outcomes.extend((!refused.is_empty()).then_some("refused"));
        if ids.iter().any(|id| self.overtook_its_parent(id, case)) {
            outcomes.insert("overtaken");
            mismatches.retain(|mismatch| mismatch.starts_with("unknown"));
        }
        outcomes.extend(outcomes.is_empty().then_some("nothing"));

        let objects = happened.iter().map(|(id, fate)| format!("{fate} {} {}", id.kind, id.name));
        let happened = objects.chain(refused.keys().map(|app| format!("refused {app}")));
        Verdict { happened: happened.map(|line| line.replace(case, "ID")).collect(), outcomes, mismatches }
    }

    /// Whether an app synced the commit under its old spec. Parents are refreshed first, but on a busy machine an
    /// app's own resync may come sooner.
    fn overtook_its_parent(&self, id: &ObjectId, case: &str) -> bool {
        let Some((old, new)) = self.before.get(id).zip(self.after.get(id)) else { return false };
        let start_of_sync = |app: &Value| {
            let entry = app.list("/status/history").iter().find(|entry| entry["revision"] == self.commit)?;
            entry.text("/deployStartedAt").parse::<Timestamp>().ok()
        };
        let is_under_old_source =
            |entry: &Value| entry["revision"] == self.commit && entry["source"] != new["spec"]["source"];
        if old["spec"]["source"] != new["spec"]["source"] && new.list("/status/history").iter().any(is_under_old_source)
        {
            return true;
        }
        let Some(own_start) = start_of_sync(new).filter(|_| old["spec"] != new["spec"]) else { return false };
        let root = self.after.get(&ObjectId { name: case.to_owned(), ..id.clone() });
        let is_manual = new.at("/spec/syncPolicy/automated").is_null();
        is_manual || root.and_then(start_of_sync).is_some_and(|start| own_start < start)
    }

    /// Every sync makes its hooks anew, and they are forecast apart.
    fn is_hook(&self, id: &ObjectId) -> bool {
        id.kind == "ConfigMap" && self.before.get(id).or(self.after.get(id)).is_some_and(is_hook)
    }

    fn fate_of(&self, id: &ObjectId) -> Option<&'static str> {
        let (old, new) = (self.before.get(id), self.after.get(id));
        if self.is_hook(id) {
            return None;
        }
        match (old, new) {
            (None, _) => Some("created"),
            (_, None) => Some("deleted"),
            (Some(old), Some(new)) if old.at("/metadata/uid") != new.at("/metadata/uid") => Some("replaced"),
            // `managedNamespaceMetadata` sets what it names, which is not forecast.
            (Some(_), Some(new)) if id.kind == "Namespace" && new.label("managed").is_some() => None,
            (Some(old), Some(new)) => (content(old) != content(new)).then_some("changed"),
        }
    }

    /// Why an app or a set that worked before the change does not work now.
    fn refusal_of(&self, id: &ObjectId) -> Option<&str> {
        if !id.kind.starts_with("Application") || self.before.get(id).is_some_and(|app| complaint(app, "").is_some()) {
            return None;
        }
        complaint(self.after.get(id)?, self.commit)
    }

    fn was_broken(&self, name: &str) -> bool {
        let mut apps = self.before.iter().filter(|(id, _)| id.name == name && id.kind.starts_with("Application"));
        apps.any(|(_, app)| complaint(app, "").is_some())
    }

    /// It must sync by itself, and have worked before.
    fn could_show_a_refusal(&self, name: &str) -> bool {
        let mut apps = self.after.iter().filter(|(id, _)| id.name == name && id.kind.starts_with("Application"));
        !self.was_broken(name)
            && apps.any(|(id, app)| id.kind == "ApplicationSet" || !app.at("/spec/syncPolicy/automated").is_null())
    }
}

/// The forecast says that it is deleted unless another app, or a change to Argo CD, comes first.
fn is_raced(change: &Value) -> bool {
    change.text("/reason").ends_with(" first")
}

/// `Force=true` does not wait for a claim's finalizer. Only a retry would create it again, and the cases have none.
fn is_forced_claim(change: &Value) -> bool {
    change["kind"] == "PersistentVolumeClaim" && change.text("/reason").starts_with("Force=true")
}

/// Whether a sync may meet an object just as another app writes it, or as it or its namespace is being deleted.
fn may_trip_a_sync(change: &Value) -> bool {
    let is_shared = change.text("/reason").contains("still declares it");
    is_shared
        || is_raced(change)
        || is_forced_claim(change)
        || change["kind"] == "Namespace" && change["action"] == "deleted"
}

fn awaits_confirmation(change: &Value) -> bool {
    change.text("/when").starts_with("once a person confirms")
}

fn expected_of(change: &Value) -> Option<&'static str> {
    match change.text("/action") {
        _ if !change["when"].is_null() && !awaits_confirmation(change) => None,
        "deleted" if change["recreated"] == true => Some("replaced"),
        action => ["created", "changed", "deleted"].into_iter().find(|known| *known == action),
    }
}

fn complaint<'a>(app: &'a Value, commit: &str) -> Option<&'a str> {
    let is_error = |condition: &&Value| {
        condition.text("/type").ends_with("Error")
            || condition["type"] == "ErrorOccurred" && condition["status"] == "True"
    };
    let operation = app.at("/status/operationState");
    let has_failed = ["Failed", "Error"].contains(&operation.text("/phase"))
        && !has_lost_a_race(operation)
        && operation.text("/operation/sync/revision").starts_with(commit);
    app.list("/status/conditions")
        .iter()
        .find(is_error)
        .or(has_failed.then_some(operation))
        .map(|holder| holder.text("/message"))
}

/// Argo CD may repeat a step of a sync, and then fails on what it has just pruned. A replace fails if a status is
/// written at that moment. A retry would get over both, and the cases have none.
fn has_lost_a_race(operation: &Value) -> bool {
    let results = operation.list("/syncResult/resources").iter();
    let failures: Vec<&Value> = results.filter(|result| result["status"] == "SyncFailed").collect();
    let is_gone = |result: &&Value| result.text("/message").ends_with(&format!("{} not found", result["name"]));
    let is_modified = |result: &&Value| result.text("/message").contains("the object has been modified");
    !failures.is_empty() && failures.iter().all(|result| is_gone(result) || is_modified(result))
}
