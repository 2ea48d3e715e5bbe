//! What a live object will be after Argo CD has synced it.
//!
//! A plain server-side dry run misleads twice: it keeps a field that left git, which a client-side
//! sync removes, and it drops the tracking marker, which Argo CD adds. So the dry run is made the
//! way that the app syncs.

use serde_json::Value;

use super::{Change, Segment, changes, declared_changes, is_immutable, merge_patch, with_string_data_encoded};
use crate::Result;
use crate::argocd::{AppSpec, TRACKING_ANNOTATION, Tracking};
use crate::cluster::{Address, Cluster, Patch, Write};
use crate::object::{LAST_APPLIED, Object, set, without_bookkeeping, without_nulls};

const AS_ARGO_CD: Write = Write { manager: "argocd-controller", ..Write::DRY_RUN };

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SyncStyle {
    ClientSide,
    ServerSide,
    Replace,
}

impl SyncStyle {
    pub fn of(spec: &AppSpec, object: &Value) -> Self {
        if spec.has_option_for(object, "Replace=true") {
            Self::Replace
        } else if spec.has_option_for(object, "ServerSideApply=true") {
            Self::ServerSide
        } else {
            Self::ClientSide
        }
    }
}

pub struct Prediction {
    /// The manifest, with the markers that Argo CD adds to it.
    pub declared: Value,
    pub after: Value,
    /// From the live object to `after`.
    pub changes: Vec<Change>,
    /// The changes that the API server refuses because the field is immutable.
    pub conflicts: Vec<Change>,
    /// Why else the API server would refuse the sync.
    pub refusal: Option<String>,
    /// The user may not make dry runs, so only the immutable fields of built-in kinds are known.
    pub is_local: bool,
}

impl Prediction {
    /// Without the API server: no default is filled in, and no webhook has its say.
    pub fn local(live: &Value, manifest: &Value, style: SyncStyle, tracking: &Tracking) -> Self {
        let declared = as_argo_cd_applies(manifest, live, tracking);
        let mut after = without_bookkeeping(live);
        let gone = if style == SyncStyle::ServerSide { Vec::new() } else { removals(live, &declared) };
        for change in gone.into_iter().chain(declared_changes(live, &declared)) {
            change.path.put(&mut after, change.after);
        }
        let changes = changes(&without_bookkeeping(live), &after);
        let conflicts = changes.iter().filter(|change| is_immutable(live, change)).cloned().collect();
        Self { declared, after, changes, conflicts, refusal: None, is_local: true }
    }

    /// `is_suspect` asks for a dry run even where the declared fields all agree.
    pub fn checked(
        self,
        cluster: &Cluster,
        address: &Address,
        live: &Value,
        style: SyncStyle,
        is_suspect: bool,
    ) -> Result<Self> {
        if self.changes.is_empty() && !is_suspect {
            return Ok(Self { is_local: false, ..self });
        }
        match dry_run(cluster, address, live, &self.declared, style) {
            Ok(after) => {
                let after = without_bookkeeping(&after);
                let changes = changes(&without_bookkeeping(live), &after);
                Ok(Self { after, changes, conflicts: Vec::new(), is_local: false, ..self })
            }
            Err(error) if error.is_forbidden() && error.message.contains(" may not ") => Ok(self),
            Err(error)
                if error.is_rejected() || error.is_forbidden() || error.message.contains("failed to create typed") =>
            {
                let is_refused_alone = |change: &&Change| {
                    let mut probe = live.clone();
                    change.path.put(&mut probe, change.after.clone());
                    let outcome = cluster.patch::<Value>(address, Patch::Merge(&merge_patch(live, &probe)), AS_ARGO_CD);
                    outcome.is_err_and(|refusal| speaks_of_immutability(&refusal.message))
                };
                // The server's message often names no field, so each change is tried alone.
                let conflicts = match self.conflicts.as_slice() {
                    [] if speaks_of_immutability(&error.message) => {
                        self.changes.iter().take(40).filter(is_refused_alone).cloned().collect()
                    }
                    _ => self.conflicts,
                };
                Ok(Self { refusal: conflicts.is_empty().then_some(error.message), conflicts, is_local: false, ..self })
            }
            Err(error) => Err(error),
        }
    }
}

fn speaks_of_immutability(message: &str) -> bool {
    let message = message.to_lowercase();
    ["immutable", "forbidden", "may not change", "cannot change", "cannot be changed", "can not be less", "oldself"]
        .iter()
        .any(|words| message.contains(words))
}

fn as_argo_cd_applies(manifest: &Value, live: &Value, tracking: &Tracking) -> Value {
    let mut declared = without_bookkeeping(&with_string_data_encoded(without_nulls(manifest)));
    crate::object::remove(&mut declared, &["metadata", "namespace"]);
    if !live.namespace().is_empty() {
        set(&mut declared, &["metadata", "namespace"], live.namespace());
    }
    let markers = [
        ("annotations", TRACKING_ANNOTATION),
        ("annotations", "argocd.argoproj.io/installation-id"),
        ("labels", &tracking.label_key),
    ];
    for (map, key) in markers {
        if let Some(value) = live["metadata"][map][key].as_str() {
            set(&mut declared, &["metadata", map, key], value);
        }
    }
    declared
}

/// What the last client-side apply set and the manifest no longer has, each at its top.
pub fn removals(live: &Value, declared: &Value) -> Vec<Change> {
    let applied = live.annotation(LAST_APPLIED);
    let applied: Value = applied.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_else(|| declared.clone());
    let mut gone = changes(&without_bookkeeping(&with_string_data_encoded(applied)), declared);
    gone.retain(|change| change.after.is_none() && !change.path.starts_with(&["metadata", "namespace"]));
    // Labels and annotations go one by one: others keep theirs in the same map.
    for change in gone.iter_mut().filter(|change| !change.path.0.contains(&Segment::Field("metadata".into()))) {
        change.path = change.path.first_absent_in(declared);
    }
    gone
}

fn dry_run(cluster: &Cluster, address: &Address, live: &Value, declared: &Value, style: SyncStyle) -> Result<Value> {
    match style {
        SyncStyle::ServerSide => cluster.patch(address, Patch::Apply(declared), AS_ARGO_CD),
        SyncStyle::Replace => {
            let mut whole = declared.clone();
            let current: Value = cluster.get(address)?.unwrap_or_default();
            set(&mut whole, &["metadata", "resourceVersion"], current.text("/metadata/resourceVersion"));
            cluster.replace(address, &whole, AS_ARGO_CD)
        }
        SyncStyle::ClientSide => {
            let (items, fields): (Vec<Change>, Vec<Change>) =
                removals(live, declared).into_iter().partition(|gone| gone.path.ends_in_item());
            let mut patch = declared.clone();
            fields.iter().for_each(|gone| gone.path.put(&mut patch, Some(Value::Null)));
            let mut after: Value = match cluster.patch(address, Patch::Strategic(&patch), AS_ARGO_CD) {
                // Custom resources know no strategic merge.
                Err(error) if error.kind == crate::ErrorKind::Api(415) => {
                    cluster.patch(address, Patch::Merge(&patch), AS_ARGO_CD)
                }
                other => other,
            }?;
            items.iter().for_each(|gone| gone.path.put(&mut after, None));
            Ok(after)
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_left_git_goes_and_what_others_added_stays() {
        let applied = json!({"metadata": {"annotations": {TRACKING_ANNOTATION: "app", "old": "1"}}, "env": [{"name": "OLD"}], "probe": {"path": "/"}, "replicas": 1});
        let live = json!({
            "metadata": {"annotations": {LAST_APPLIED: applied.to_string(), TRACKING_ANNOTATION: "app", "old": "1", "added": "1"}},
            "env": [{"name": "OLD"}, {"name": "ADDED"}], "probe": {"path": "/", "defaulted": 3}, "replicas": 5,
        });
        let manifest = json!({"env": [], "replicas": 1});
        let predicted =
            Prediction::local(&live, &manifest, SyncStyle::ClientSide, &Tracking::new("argocd", "", "", ""));
        assert_eq!(
            predicted.after,
            json!({"metadata": {"annotations": {TRACKING_ANNOTATION: "app", "added": "1"}}, "env": [{"name": "ADDED"}], "replicas": 1})
        );
    }
}
