//! What the cluster adds to git in a forecast: finalizers and protections as they really are, and
//! objects that git does not show.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::claims_in;
use super::{Detail, Snapshot};
use crate::argocd::{
    AppKind, AppSpec, Application, LiveApps, Owner, Project, RegisteredCluster, ResourceStatus, SyncOption, cascades,
    same_server,
};
use crate::cluster::{ArgoCd, Cluster, Patch, Reader, Resource, Write};
use crate::drift::{Prediction, SyncStyle};
use crate::object::{ObjectId, set, without_nulls};
use crate::pause::{Restraint, without_guards_of_pauses};
use crate::sync::forecast::{
    AppKey, AppState, Declaration, DryRun, LiveCluster, Marker, Objections, Objects, stand_in,
};
use crate::{Error, Reading, Result};

/// Whether the API server is asked if it would take each change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DryRuns {
    Made,
    NotMade,
}

/// Merge patches that live objects are taken to have had, by cluster and object.
pub type Assumptions = BTreeMap<(String, ObjectId), Value>;

pub(super) struct Live<'a> {
    pub assumptions: Assumptions,
    snapshot: &'a Snapshot,
    argocd: &'a ArgoCd,
    apps: Arc<LiveApps>,
    dry_runs: DryRuns,
    reader: Reader,
}

impl<'a> Live<'a> {
    pub fn of(snapshot: &'a Snapshot, dry_runs: DryRuns) -> Reading<Self> {
        snapshot.argocd().and_then(|argocd| {
            let apps = match snapshot.scope.detail {
                Detail::AllResources => snapshot.live().known()?.clone(),
                Detail::Tree => snapshot.all_resources.get_or_init(|| argocd.live_apps().map(Arc::new)).clone()?,
            };
            Ok(Self { assumptions: Assumptions::new(), snapshot, argocd, apps, dry_runs, reader: Reader::default() })
        })
    }

    pub fn apps(&self) -> Vec<AppState> {
        let children = self.apps.children();
        self.apps.ids().filter_map(|id| self.state_of(id, &children)).collect()
    }

    pub fn app_spec(&self, id: &Owner) -> Option<&AppSpec> {
        self.apps.app(&id.name).filter(|_| id.kind == AppKind::Application).map(|app| &app.spec)
    }

    /// Whether a name and a server, in either order, mean one cluster.
    pub fn is_one_cluster(&self, spellings: [&str; 2]) -> Result<bool> {
        Ok(self.argocd.clusters()?.iter().any(|cluster| spellings.iter().all(|text| cluster.is_called(text))))
    }

    pub fn spec_of(&self, id: &Owner) -> Option<Value> {
        match id.kind {
            AppKind::Application => self.apps.app(&id.name).map(|app| json!(app.spec)),
            AppKind::ApplicationSet => self.apps.listed_set(&id.name).map(|set| set.spec.clone()),
        }
    }

    fn state_of(&self, id: Owner, children: &HashMap<Owner, Vec<Owner>>) -> Option<AppState> {
        let mut manifest = stand_in(&Resource::APPLICATIONS.api_version, &id.object_id());
        manifest["spec"] = self.spec_of(&id)?;
        let label = id.name.short(&self.argocd.namespace);
        let app = if id.kind == AppKind::Application { self.apps.app(&id.name) } else { None };
        let key = AppKey { installation: 0, id: id.clone() };
        let mut state = AppState::new(key, label, Arc::new(manifest), app.map(|app| app.spec.clone()));
        state.cascades = cascades(self.apps.metadata(&id)?.finalizers.iter().map(String::as_str));
        match app {
            Some(app) => self.add_status(&mut state, app),
            None => {
                let generated = children.get(&id).into_iter().flatten().map(Owner::object_id);
                state.objects = generated.map(|id| entry(&Resource::APPLICATIONS.api_version, id)).collect();
            }
        }
        state.listed = Some(state.objects.clone());
        Some(state)
    }

    fn add_status(&self, state: &mut AppState, app: &Application) {
        let objects = |is_wanted: fn(&&ResourceStatus) -> bool| -> Objects {
            app.status
                .resources
                .iter()
                .filter(is_wanted)
                .map(|listed| entry(&listed.api_version(), listed.id()))
                .collect()
        };
        state.objects = objects(|_| true);
        state.unpruned = objects(|listed| listed.requires_pruning && !listed.hook);
        let drifted = objects(|listed| listed.is_out_of_sync() && !listed.requires_pruning && !listed.hook);
        state.drifted = drifted.into_keys().collect();
        let is_at_rest = app.operation.is_none() && !app.last_sync_failed() && app.errors().next().is_none();
        state.stays_out_of_sync = is_at_rest && !app.is_synced();
        if self.argocd.is_home(&app.spec.destination) {
            state.cluster = "in-cluster".to_owned();
        }
        // Argo CD lists nothing for an app that it has never been able to compare.
        if app.status.resources.is_empty() && !app.is_synced() {
            state.problem = Some(Error::unknown("Argo CD lists none of its objects"));
        }
    }

    fn cluster_of(&self, app: &AppState) -> Result<Cluster> {
        match &app.spec {
            Some(spec) => self.argocd.destination(&spec.destination),
            None => Ok(self.argocd.cluster.clone()),
        }
    }

    fn objections(&self, cluster: &Cluster, spec: &AppSpec, id: &ObjectId, manifest: &Value) -> Result<DryRun> {
        let Some(address) = cluster.address_of(manifest, &id.namespace)? else { return Ok(DryRun::KindNotServed) };
        let mut objections = Objections::default();
        if let Some(live) = self.reader.get(cluster, &address)? {
            let style = SyncStyle::of(spec, manifest);
            let prediction = Prediction::local(&live, manifest, style, &self.apps.tracking)
                .checked(cluster, &address, &live, style, false)?;
            objections =
                Objections { changes: prediction.changes, immutable: prediction.conflicts, other: prediction.refusal };
        } else {
            let mut new = without_nulls(manifest);
            set(&mut new, &["metadata", "namespace"], address.namespace.as_str());
            // Unlike an apply, a create lets unknown fields pass, as a client-side sync does.
            let tried = if spec.has_option_for(manifest, SyncOption::ServerSideApply) {
                cluster.patch(&address, Patch::Apply(&new), Write::DRY_RUN)
            } else {
                cluster.create(&address.resource.all_in(&address.namespace), &new, Write::DRY_RUN)
            };
            match tried {
                Ok(_) => {}
                Err(error) if error.is_rejected() => objections.other = Some(error.message),
                Err(error) if error.is_not_found() && !address.namespace.is_empty() => {
                    return Ok(DryRun::NamespaceMissing);
                }
                // A reader has no right to a dry run.
                Err(error) if error.is_not_found() || error.is_forbidden() => {}
                Err(error) => return Err(error),
            }
        }
        // A custom resource may be valid under the CRD that comes with the same change.
        if !crate::object::is_built_in_group(&id.group) {
            objections.other = None;
        }
        Ok(DryRun::Made(objections))
    }
}

fn entry(api_version: &str, id: ObjectId) -> (ObjectId, Arc<dyn Declaration>) {
    let object = stand_in(api_version, &id);
    (id, Arc::new(object))
}

impl LiveCluster for Live<'_> {
    fn object(&self, app: &AppState, id: &ObjectId, api_version: &str) -> Result<Option<Value>> {
        let cluster = self.cluster_of(app)?;
        let Some(resource) = cluster.resource(api_version, &id.kind)? else { return Ok(None) };
        // A pause only puts a deletion off.
        let mut object =
            self.reader.get(&cluster, &resource.named(&id.namespace, &id.name))?.map(without_guards_of_pauses);
        if let Some((object, patch)) = object.as_mut().zip(self.assumptions.get(&(app.cluster.clone(), id.clone()))) {
            json_patch::merge(object, patch);
        }
        Ok(object)
    }

    fn claims_in(&self, app: &AppState, namespace: &str) -> Result<Vec<ObjectId>> {
        claims_in(&self.cluster_of(app)?, namespace)
    }

    fn marked(&self, app: &AppState, marker: &Marker) -> (Vec<Value>, Option<Error>) {
        match self.cluster_of(app) {
            Ok(cluster) => super::marked::without_owners(&cluster, marker),
            Err(error) => (Vec::new(), Some(error)),
        }
    }

    fn dry_run(&self, app: &AppState, id: &ObjectId, manifest: &Value) -> Result<DryRun> {
        match &app.spec {
            Some(spec) if self.dry_runs == DryRuns::Made => self.objections(&self.cluster_of(app)?, spec, id, manifest),
            Some(_) | None => Ok(DryRun::NotMade),
        }
    }

    fn knows_destination(&self, app: &AppState) -> Result<bool> {
        let Some(destination) = app.spec.as_ref().map(|spec| &spec.destination) else { return Ok(true) };
        if destination.is_in_cluster() || self.dry_runs == DryRuns::NotMade {
            return Ok(true);
        }
        let clusters = self.argocd.clusters()?;
        Ok(clusters
            .iter()
            .any(|cluster| cluster.name == destination.name || same_server(&cluster.server, &destination.server)))
    }

    fn is_paused(&self, app: &AppState) -> Result<bool> {
        let Some(live) = self.apps.app(&app.key.id.name) else { return Ok(false) };
        let restraint = self.snapshot.pauses().known()?.restraint(live).known()?;
        Ok(matches!(restraint, Some(Restraint::Ours(_))))
    }

    fn skips_reconcile(&self, app: &AppState) -> bool {
        !app.is_set() && self.apps.app(&app.key.id.name).is_some_and(Application::skips_reconcile)
    }

    fn projects(&self) -> Result<Vec<Project>> {
        Ok(self.snapshot.pauses().known()?.projects.values().map(|known| known.project.clone()).collect())
    }

    /// They tell whether a sync would be refused, which is asked only together with the dry runs.
    fn clusters(&self) -> Result<Arc<[RegisteredCluster]>> {
        if self.dry_runs == DryRuns::Made { self.argocd.clusters() } else { Ok(Arc::default()) }
    }

    fn now(&self) -> Timestamp {
        self.argocd.cluster.now()
    }
}
