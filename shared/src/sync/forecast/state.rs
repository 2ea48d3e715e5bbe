//! Every app with its objects, at one revision or in the cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use crate::argocd::{AppKind, AppName, AppSpec, IN_CLUSTER, Owner, cascades};
use crate::object::{Object, ObjectId};
use crate::sync::Data;
use crate::{Error, ErrorKind, Place};

/// An object, and where it is written.
pub trait Declaration: Send + Sync {
    fn object(&self) -> &Value;

    /// With true values where `object` has placeholders.
    fn as_rendered(&self) -> &Value {
        self.object()
    }

    fn place(&self) -> Option<Place> {
        None
    }

    fn place_of(&self, _pointer: &str) -> Option<Place> {
        None
    }

    fn is_same_as(&self, other: &dyn Declaration) -> bool {
        std::ptr::eq(self.object(), other.object()) || self.object() == other.object()
    }
}

impl Declaration for Value {
    fn object(&self) -> &Value {
        self
    }
}

/// An object of which only the name is known.
pub fn stand_in(api_version: &str, id: &ObjectId) -> Value {
    json!({"apiVersion": api_version, "kind": id.kind, "metadata": {"namespace": id.namespace, "name": id.name}})
}

pub type Objects = BTreeMap<ObjectId, Arc<dyn Declaration>>;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AppKey {
    /// Which Argo CD it runs in, where a repository serves several.
    pub installation: usize,
    pub id: Owner,
}

#[derive(Default)]
pub struct Apps {
    pub by_key: BTreeMap<AppKey, AppState>,
    /// Apps that no parent updates any more, here with the spec that they have.
    pub left_alone: BTreeSet<AppKey>,
}

/// An Application or an ApplicationSet.
pub struct AppState {
    pub key: AppKey,
    pub label: String,
    pub manifest: Arc<dyn Declaration>,
    /// None for a set.
    pub spec: Option<AppSpec>,
    pub place: Option<Place>,
    /// The cluster that it deploys to.
    pub cluster: String,
    /// Whether deleting it deletes what it deployed.
    pub cascades: bool,
    /// For a set, whether Argo CD itself listed the clusters that its generators read.
    pub has_all_clusters: bool,
    /// Its set starts its syncs, in a RollingSync, whatever its own policy says.
    pub is_rolled_out: bool,
    /// Without hooks, which are neither compared nor pruned.
    pub objects: Objects,
    pub hooks: Vec<Arc<dyn Declaration>>,
    /// What the cluster lists for it; none where that is not known.
    pub listed: Option<Objects>,
    /// What has left git already, and waits in the cluster to be pruned.
    pub unpruned: Objects,
    /// What the cluster lists as OutOfSync, apart from that.
    pub drifted: BTreeSet<ObjectId>,
    /// It is OutOfSync, with no error, and with no sync that is under way or has failed.
    pub stays_out_of_sync: bool,
    /// It follows the branch that the change is merged into, and looks at each commit.
    pub gets_the_commit: bool,
    /// Why `objects` may be incomplete.
    pub problem: Option<Error>,
}

impl AppState {
    /// One with no object yet.
    pub fn new(key: AppKey, label: String, manifest: Arc<dyn Declaration>, spec: Option<AppSpec>) -> Self {
        Self {
            key,
            label,
            cluster: spec.as_ref().map_or("in-cluster", |spec| spec.destination.cluster()).to_owned(),
            cascades: cascades(manifest.object().texts("/metadata/finalizers")),
            manifest,
            spec,
            place: None,
            objects: Objects::new(),
            hooks: Vec::new(),
            has_all_clusters: false,
            is_rolled_out: false,
            listed: None,
            unpruned: Objects::new(),
            drifted: BTreeSet::new(),
            stays_out_of_sync: false,
            gets_the_commit: false,
            problem: None,
        }
    }

    pub fn is_set(&self) -> bool {
        self.spec.is_none()
    }

    pub(super) fn server(&self) -> &str {
        self.spec.as_ref().map_or(IN_CLUSTER, |spec| spec.destination.known_server())
    }

    /// Whether two apps deploy to one cluster for one Argo CD.
    pub fn is_beside(&self, other: &Self) -> bool {
        self.cluster == other.cluster && self.key.installation == other.key.installation
    }

    /// Argo CD cannot render it either, as opposed to our not being able to.
    pub fn is_broken(&self) -> bool {
        self.problem.as_ref().is_some_and(|problem| problem.kind == ErrorKind::Failed)
    }

    /// Whether it was rendered but for what is encrypted.
    pub fn has_encrypted_parts(&self) -> bool {
        self.problem.as_ref().is_some_and(Error::is_about_encryption)
    }

    /// The key of an object of its own that is an app or a set.
    pub fn child(&self, id: &ObjectId) -> Option<AppKey> {
        let id = Owner { kind: AppKind::named(&id.group, &id.kind)?, name: AppName::new(&id.namespace, &id.name) };
        Some(AppKey { installation: self.key.installation, id })
    }

    pub fn children(&self) -> impl Iterator<Item = AppKey> {
        self.objects.keys().filter_map(|id| self.child(id))
    }

    /// Whether the cluster shows an object that could not be rendered.
    pub(super) fn has_unrendered(&self, id: &ObjectId) -> bool {
        self.problem.is_some() && self.listed.as_ref().is_some_and(|listed| listed.contains_key(id))
    }

    /// An automated sync does not prune an app's every object unless `allowEmpty` is set.
    pub fn refuses_to_empty(&self) -> bool {
        let automation = self.spec.as_ref().and_then(AppSpec::automation);
        automation.is_some_and(|automated| automated.prune && !automated.allow_empty) && !self.is_rolled_out
    }

    pub fn id_of_hook(&self, hook: &Value) -> ObjectId {
        let mut id = hook.id();
        if let Some(spec) = &self.spec
            && id.namespace.is_empty()
            && !id.is("", "Namespace")
        {
            id.namespace.clone_from(&spec.destination.namespace);
        }
        id
    }

    /// All that goes with it in a cascade. A hook that holds data outlives its sync.
    pub(super) fn everything(&self) -> Objects {
        let mut all = self.listed.clone().unwrap_or_default();
        for hook in &self.hooks {
            if matches!(Data::of(hook.object()), Some(Data::Volume | Data::Database | Data::Namespace)) {
                all.insert(self.id_of_hook(hook.object()), hook.clone());
            }
        }
        all.extend(self.objects.clone());
        all
    }
}
