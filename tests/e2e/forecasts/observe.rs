//! What a lab holds, and bringing its Argo CD to rest.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use gitops_shared::cluster::{Patch, Query, Resource, Write};
use gitops_shared::object::{Object, ObjectId};
use gitops_tests::lab::Lab;
use gitops_tests::wait_until;
use serde_json::{Value, json};

pub const CLAIMS: Resource = Resource::known("v1", "PersistentVolumeClaim", "persistentvolumeclaims", true);
const SERVICES: Resource = Resource::known("v1", "Service", "services", true);
const REFRESH: &str = "argocd.argoproj.io/refresh";
const REFRESH_SET: &str = "argocd.argoproj.io/application-set-refresh";
const APPROVAL: &str = "argocd.argoproj.io/deletion-approved";

pub type Objects = BTreeMap<ObjectId, Value>;

/// A lab at rest.
pub struct Rest {
    pub objects: Objects,
    /// The apps that waited for a person to confirm a deletion, on the way there.
    pub confirmed: BTreeSet<String>,
}

pub fn objects(lab: &Lab) -> Objects {
    let kinds = [
        Resource::APPLICATIONS,
        Resource::APPLICATION_SETS,
        Resource::PROJECTS,
        Resource::CONFIG_MAPS,
        Resource::NAMESPACES,
        Resource::CRDS,
        Resource::DEPLOYMENTS,
        Resource::STATEFUL_SETS,
        SERVICES,
        CLAIMS,
    ];
    let of_kind = |kind: &Resource| {
        let id = |object: &Value| ObjectId { group: kind.group().into(), kind: kind.kind.to_string(), ..object.id() };
        lab.list(kind, "").into_iter().map(|object| (id(&object), object)).collect::<Vec<_>>()
    };
    kinds.iter().flat_map(of_kind).collect()
}

/// What a manifest can set, without Argo CD's own markers.
pub fn content(object: &Value) -> Value {
    let annotations = ["argocd.argoproj.io/sync-options", "argocd.argoproj.io/hook", "helm.sh/resource-policy"];
    let finalizers: Vec<&str> =
        object.texts("/metadata/finalizers").filter(|name| name.starts_with("resources-")).collect();
    let mut spec = object["spec"].clone();
    // Argo CD before 3.4 drops what is false.
    if let Some(Value::Object(automated)) = spec.pointer_mut("/syncPolicy/automated") {
        automated.retain(|_, value| *value != false);
    }
    json!([spec, object["data"], object.label("tier"), annotations.map(|key| object.annotation(key)), finalizers])
}

/// Lets Argo CD see the commit, parents first, until a round changes nothing. `is_edited` tells the apps that must
/// look again although they have seen it.
pub fn settle(lab: &Lab, commit: &str, is_edited: &dyn Fn(&str) -> bool) -> Rest {
    let mut confirmed = BTreeSet::new();
    let is_behind = |app: &Value| app.text("/status/sync/revision") != commit;
    refresh(lab, &mut confirmed, &|app| !app.name().contains('-') && is_behind(app));
    let essence = |object: &Value| json!([object.at("/metadata/uid"), content(object)]);
    let mut last = objects(lab);
    refresh(lab, &mut confirmed, &|app| is_behind(app) || is_edited(app.name()));
    for _ in 0..10 {
        let now = objects(lab);
        let is_new = |app: &Value| last.get(&app.id()).map(essence) != Some(essence(app));
        refresh(lab, &mut confirmed, &|app| {
            is_new(app) || is_behind(app) || app.text("/status/sync/status") != "Synced"
        });
        last = objects(lab);
        if last.values().map(essence).eq(now.values().map(essence)) {
            return Rest { objects: last, confirmed };
        }
    }
    panic!("Argo CD did not come to rest");
}

fn refresh(lab: &Lab, confirmed: &mut BTreeSet<String>, is_wanted: &dyn Fn(&Value) -> bool) {
    let ask = |resource: &Resource, app: &Value, key: &str| {
        let patch = json!({"metadata": {"annotations": {key: gitops_tests::unique("now")}}});
        // It may have gone since it was listed.
        lab.cluster.patch::<Value>(&resource.named("argocd", app.name()), Patch::Merge(&patch), Write::REAL).ok();
    };
    for (resource, key) in [(Resource::APPLICATION_SETS, REFRESH_SET), (Resource::APPLICATIONS, REFRESH)] {
        lab.list(&resource, "argocd").iter().filter(|app| is_wanted(app)).for_each(|app| ask(&resource, app, key));
    }
    // How long all of them take depends on their number, so only each step of progress is waited for.
    let mut busy = busy_ones(lab, confirmed);
    while !busy.is_empty() {
        let names = |busy: &[Value]| busy.iter().map(|object| object.name().to_owned()).collect::<Vec<_>>();
        let before = names(&busy);
        let message = busy[0].text("/status/operationState/message").to_owned();
        let mut asked = Instant::now();
        let mut looked = Instant::now();
        wait_until(&format!("Argo CD gets on with {before:?}: {message}"), || {
            // Looking costs more than what is looked at, and the more so the more there is to do.
            if looked.elapsed() < Duration::from_secs(if busy.len() > 20 { 3 } else { 1 }) {
                return false;
            }
            busy = busy_ones(lab, confirmed);
            looked = Instant::now();
            // The controller may overlook a request, until the annotation changes.
            if asked.elapsed() > Duration::from_secs(10) {
                asked = Instant::now();
                busy.iter().for_each(|app| ask(&Resource::APPLICATIONS, app, REFRESH));
            }
            names(&busy) != before
        });
    }
}

/// The apps, sets and namespaces with work under way. It does the other controllers' part in that work, and a person's.
fn busy_ones(lab: &Lab, confirmed: &mut BTreeSet<String>) -> Vec<Value> {
    play_the_storage_controllers(lab);
    lab.finish_rollouts();
    let kinds = [Resource::APPLICATIONS, Resource::APPLICATION_SETS, Resource::NAMESPACES];
    let list = |query: Query| -> Vec<Value> {
        kinds.iter().flat_map(|kind| lab.cluster.list(kind, &query).unwrap()).filter(is_busy).collect()
    };
    // The server's cache is much cheaper to read, but may be behind, so it cannot tell that all is done.
    let mut busy = list(Query::default().cached());
    if busy.is_empty() {
        busy = list(Query::default());
    }
    for app in busy.iter().filter(|app| awaits_confirmation(app)) {
        // An approval counts only if it is later than what it approves.
        let patch = json!({"metadata": {"annotations": {APPROVAL: "2999-01-01T00:00:00Z", REFRESH: "normal"}}});
        let address = Resource::APPLICATIONS.named("argocd", app.name());
        // It may have gone since it was listed.
        lab.cluster.patch::<Value>(&address, Patch::Merge(&patch), Write::REAL).ok();
        confirmed.insert(app.name().to_owned());
    }
    busy
}

fn awaits_confirmation(app: &Value) -> bool {
    let asks = |listed: &Value| listed["requiresDeletionConfirmation"] == true;
    let awaits_deleting = is_terminating(app) && app.list("/status/resources").iter().any(asks);
    let awaits_pruning = app.text("/status/operationState/message").contains("pruning confirmation");
    app.annotation(APPROVAL).is_none() && (awaits_deleting || awaits_pruning)
}

fn is_terminating(object: &Value) -> bool {
    !object.at("/metadata/deletionTimestamp").is_null()
}

fn is_busy(app: &Value) -> bool {
    if app.annotation("argocd.argoproj.io/skip-reconcile") == Some("true") {
        return false;
    }
    // A set that cannot generate keeps its annotation.
    let has_failed =
        app.list("/status/conditions").iter().any(|is| is["type"] == "ErrorOccurred" && is["status"] == "True");
    app.annotation(REFRESH).is_some()
        || app.annotation(REFRESH_SET).is_some() && !has_failed
        || is_terminating(app)
        || app.at("/spec/destination").is_object() && app["status"].is_null()
        || !app["operation"].is_null()
}

/// Claims are bound, and let go when they are deleted.
fn play_the_storage_controllers(lab: &Lab) {
    for claim in lab.list(&CLAIMS, "") {
        let address = CLAIMS.named(claim.namespace(), claim.name());
        let (address, patch) = if is_terminating(&claim) {
            let others: Vec<&str> =
                claim.texts("/metadata/finalizers").filter(|name| !name.contains("pvc-protection")).collect();
            (address, json!({"metadata": {"finalizers": others, "uid": claim.at("/metadata/uid")}}))
        } else if claim.text("/status/phase") != "Bound" {
            (address.subresource("status"), json!({"status": {"phase": "Bound"}}))
        } else {
            continue;
        };
        // It may have gone since it was listed.
        lab.cluster.patch::<Value>(&address, Patch::Merge(&patch), Write::REAL).ok();
    }
}
