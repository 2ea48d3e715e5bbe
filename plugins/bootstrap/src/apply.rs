//! Server-side apply of one manifest, and the preview of it.

use gitops_shared::cluster::{Address, Cluster, Patch, Write};
use gitops_shared::drift::{self, Change};
use gitops_shared::object::{Object, is_empty, set, without_bookkeeping};
use gitops_shared::render::Manifest;
use gitops_shared::{Error, ErrorKind, Result};
use serde_json::Value;

pub struct Apply {
    address: Address,
    object: Value,
    /// None if the object does not exist yet.
    changes: Option<Vec<Change>>,
}

impl Apply {
    pub fn preview(cluster: &Cluster, manifest: &Manifest, default_namespace: &str) -> Result<Self> {
        let mut object = without_bookkeeping(&manifest.object);
        let refused = |error: Error| error.into_kind(ErrorKind::Failed).at(manifest.place());
        if object.name().is_empty() {
            return Err(refused(Error::failed(format!("the {} has no metadata.name", object.kind()))));
        }
        let unserved = || {
            refused(
                Error::failed(format!("the cluster does not serve {} {}", object.api_version(), object.kind()))
                    .hint("install its CRD first"),
            )
        };
        let address = cluster.address_of(&object, default_namespace)?.ok_or_else(unserved)?;
        if address.resource.namespaced {
            set(&mut object, &["metadata", "namespace"], address.namespace.as_str());
        }
        let live = cluster.get::<Value>(&address)?;
        let applied = match cluster.patch::<Value>(&address, Patch::Apply(&object), Write::DRY_RUN) {
            Ok(applied) => Some(applied),
            // A user who may only read gets a local comparison. A namespace may be yet to come.
            Err(error) if error.is_forbidden() || error.is_not_found() => None,
            Err(error) if error.is_rejected() || error.message.contains("failed to create typed") => {
                return Err(refused(error));
            }
            Err(error) => return Err(error),
        };
        let changes = live.map(|live| match applied {
            Some(applied) => effective_changes(&live, &applied),
            None => drift::declared_changes(&live, &drift::with_string_data_encoded(object.clone())),
        });
        Ok(Self { address, object, changes })
    }

    pub fn is_needed(&self) -> bool {
        self.changes.as_ref().is_none_or(|changes| !changes.is_empty())
    }

    pub fn describe(&self) -> Vec<String> {
        let id = self.object.id();
        match &self.changes {
            None => vec![format!("+ create {id}")],
            Some(changes) if changes.is_empty() => Vec::new(),
            Some(changes) => {
                let fields = changes.iter().map(|change| format!("  {}", change.describe(self.object.is_secret())));
                std::iter::once(format!("~ change {id} (live -> file)")).chain(fields).collect()
            }
        }
    }

    pub fn run(&self, cluster: &Cluster) -> Result<()> {
        cluster.patch::<Value>(&self.address, Patch::Apply(&self.object), Write::REAL).map(drop)
    }
}

/// Argo CD's controller drops zero values such as `prune: false` from an Application, so putting
/// one back would be a change on every run.
fn effective_changes(live: &Value, applied: &Value) -> Vec<Change> {
    let mut changes = drift::changes(&without_bookkeeping(live), &without_bookkeeping(applied));
    let is_dropped_zero = |change: &Change| {
        change.before.is_none() && change.after.as_ref().is_some_and(is_empty) && !switches_automation_on(change, live)
    };
    changes.retain(|change| live.group() != "argoproj.io" || !is_dropped_zero(change));
    changes
}

fn switches_automation_on(change: &Change, live: &Value) -> bool {
    change.path.ends_with("enabled")
        || change.path.starts_with(&["spec", "syncPolicy", "automated"])
            && live.at("/spec/syncPolicy/automated").is_null()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_zero_value_that_the_controller_dropped_is_no_change() {
        let app = |policy: Value| json!({"apiVersion": "argoproj.io/v1alpha1", "spec": {"syncPolicy": policy}});
        let declared = app(json!({"automated": {"prune": false}}));
        assert_eq!(effective_changes(&app(json!({"automated": {}})), &declared), []);
        assert_eq!(effective_changes(&app(json!({})), &declared).len(), 1);
        assert_eq!(effective_changes(&app(json!({"automated": {"prune": true}})), &declared).len(), 1);
    }
}
