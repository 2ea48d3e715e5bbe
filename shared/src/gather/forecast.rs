//! Giving a forecast what it needs: the apps before and after, from git and from the cluster.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::Value;

use super::live_cluster::{Assumptions, DryRuns, Live};
use super::reconfiguration::Reconfiguration;
use super::{CLUSTER, Declared, Snapshot};
use crate::argocd::{AppSpec, Settings, Source, is_hook, rolls_out};
use crate::inventory::{KnownClusters, Node};
use crate::object::{Object, ObjectId, set};
use crate::render::Manifest;
use crate::repo::View;
use crate::sync::forecast::{AppKey, AppState, Apps, Declaration, Forecast, Forecaster, LiveCluster, NOT_EVALUATED};
use crate::sync::{Child, Controller, Data, has_claims, lasting_source_edits, with_live_policy};
use crate::{Error, Finding, Place, Reading, Result, Status, words};

impl Declaration for Manifest {
    fn object(&self) -> &Value {
        &self.object
    }

    fn place(&self) -> Option<Place> {
        Manifest::place(self)
    }

    fn place_of(&self, pointer: &str) -> Option<Place> {
        Manifest::place_of(self, pointer)
    }
}

/// A manifest without what differs in each render, which would show as a change.
struct Steadied {
    object: Value,
    manifest: Arc<Manifest>,
}

impl Declaration for Steadied {
    fn object(&self) -> &Value {
        &self.object
    }

    fn as_rendered(&self) -> &Value {
        &self.manifest.object
    }

    fn place(&self) -> Option<Place> {
        self.manifest.place()
    }

    fn place_of(&self, pointer: &str) -> Option<Place> {
        self.manifest.place_of(pointer)
    }
}

fn steadied(manifest: &Arc<Manifest>) -> Arc<dyn Declaration> {
    if manifest.unstable.is_empty() {
        return manifest.clone();
    }
    let mut object = manifest.steady_object();
    // What holds data is lost with its name, so that must show.
    if Data::of(&object).is_some() || has_claims(&object) {
        set(&mut object, &["metadata", "name"], manifest.object.name());
    }
    Arc::new(Steadied { object, manifest: manifest.clone() })
}

/// One installation, ready to be asked what it would do.
pub struct Forecasting<'a> {
    controller: Controller,
    live: Option<Live<'a>>,
    /// What of the installation could not be read. Every forecast repeats it.
    gaps: Vec<Finding>,
}

/// What syncing the roots would do, and the trees afterwards.
pub struct Synced {
    pub forecast: Forecast,
    pub declared: Declared,
    pub apps: Apps,
    /// The change is one to Argo CD itself, and so may reach apps that read no changed file.
    pub reaches_every_app: bool,
}

impl Snapshot {
    /// What Argo CD would do, down the tree, if an Application or ApplicationSet that is `before`
    /// became `after`. Nothing is tried on the API server.
    pub fn forecast_change(&self, before: &Value, after: &Value, view: View) -> Result<Forecast> {
        let declared = self.trees_of([before], view.clone())?;
        let forecasting = Forecasting::new(self, &declared.configuration.settings, DryRuns::NotMade);
        let mut old = forecasting.apps_of(&declared);
        // `before` may be older than what Argo CD compares with, as after a rollback. Pruning takes all that it tracks.
        for root in declared.inventory.roots() {
            if let Some(app) = old.by_key.get_mut(&forecasting.key_of(root)).filter(|app| !app.is_set()) {
                app.unpruned.extend(app.listed.clone().unwrap_or_default());
            }
        }
        let root = Arc::new(Manifest::new(after.clone(), None));
        let Synced { mut forecast, apps, .. } = forecasting.sync(&declared, &old, &[root], &view)?;
        for (key, app) in &apps.by_key {
            let is_changed =
                old.by_key.get(key).is_some_and(|old| old.manifest.object()["spec"] != app.manifest.object()["spec"]);
            if is_changed
                && !app.is_broken()
                && let Some(problem) = &app.problem
            {
                let error = problem.clone().context("what the change would prune cannot be told");
                forecast.findings.push(Finding::from_error(NOT_EVALUATED, &app.label, &error));
            }
        }
        Ok(forecast)
    }

    /// What deleting an Application or ApplicationSet would take along.
    pub fn forecast_deletion(&self, object: &Value, view: View) -> Result<Forecast> {
        let declared = self.trees_of([object], view)?;
        let forecasting = Forecasting::new(self, &declared.configuration.settings, DryRuns::NotMade);
        let apps = forecasting.apps_of(&declared);
        let mut forecast = Forecast::default();
        for root in declared.inventory.roots() {
            forecast.absorb(forecasting.delete(&apps, &forecasting.key_of(root), false));
        }
        Ok(forecast)
    }
}

impl<'a> Forecasting<'a> {
    /// `assumed` are the settings where the cluster's are not read.
    pub fn new(snapshot: &'a Snapshot, assumed: &Arc<Settings>, dry_runs: DryRuns) -> Self {
        let mut gaps = Vec::new();
        let live = Live::of(snapshot, dry_runs).unless_skipped().unwrap_or_else(|error| {
            gaps.push(Finding::from_error(CLUSTER, "", &error.context("the live apps were not read")));
            None
        });
        let offline = || Controller::new(snapshot.namespace(), assumed.clone(), None, None);
        let controller = match snapshot.controller() {
            Reading::Read(controller) => controller,
            Reading::Unread(error) => {
                if live.is_some() {
                    gaps.push(Finding::from_error(CLUSTER, "", &error.context("the newest Argo CD is assumed")));
                }
                offline()
            }
        };
        gaps.extend(snapshot.gaps());
        gaps.retain(|gap| gap.status == Status::Unknown);
        gaps.dedup();
        Self { controller, live, gaps }
    }

    pub(super) fn assume(&mut self, patches: Assumptions) {
        if let Some(live) = &mut self.live {
            live.assumptions = patches;
        }
    }

    pub fn has_cluster(&self) -> bool {
        self.live.is_some()
    }

    /// A cluster holds each name once.
    pub fn key_of(&self, node: &Node) -> AppKey {
        AppKey { installation: if self.has_cluster() { 0 } else { node.installation }, id: node.id.clone() }
    }

    /// Every live app, with the objects that it lists.
    pub fn live_apps(&self) -> Apps {
        let apps = self.live.iter().flat_map(Live::apps);
        Apps { by_key: apps.map(|app| (app.key.clone(), app)).collect(), left_alone: BTreeSet::new() }
    }

    /// The declared apps, with what the cluster knows better, and the apps that only it knows.
    pub fn apps_of(&self, declared: &Declared) -> Apps {
        let mut apps = declared_apps(declared, |node| self.key_of(node), usize::MAX);
        for (key, live) in self.live_apps().by_key {
            match apps.by_key.get_mut(&key) {
                Some(app) => {
                    app.cascades = live.cascades;
                    app.unpruned = live.unpruned;
                    app.drifted = live.drifted;
                    app.stays_out_of_sync = live.stays_out_of_sync;
                    app.listed = if live.problem.is_none() { live.listed } else { None };
                }
                None => drop(apps.by_key.insert(key, live)),
            }
        }
        for (key, spec) in self.live_policies(&apps, &apps) {
            apps.by_key.entry(key).and_modify(|app| app.spec = Some(spec));
        }
        apps
    }

    /// The specs of the children whose live sync policy differs from git's, and will go on differing.
    fn live_policies(&self, apps: &Apps, old: &Apps) -> Vec<(AppKey, AppSpec)> {
        let Some(live) = &self.live else { return Vec::new() };
        let of_child = |parent: &AppState, id: &ObjectId| {
            let app = apps.by_key.get(&parent.child(id)?)?;
            let spec = app.spec.as_ref()?;
            let live = live.app_spec(&app.key.id).filter(|live| live.sync_policy != spec.sync_policy)?;
            let before = old.by_key.get(&app.key)?.manifest.object();
            let child = Child { id, before, after: app.manifest.object(), live };
            Some((app.key.clone(), with_live_policy(spec, &child, parent.manifest.object(), &self.controller.settings)))
        };
        let children = apps.by_key.values().flat_map(|parent| parent.objects.keys().map(move |id| (parent, id)));
        children.filter_map(|(parent, id)| of_child(parent, id)).collect()
    }

    /// An `unknown` for each child that a merge reaches, and that was rendered from other sources than it really has.
    fn edited_sources(&self, declared: &Declared, apps: &Apps, old: &Apps, forecast: &Forecast) -> Vec<Finding> {
        let Some((live, focus)) = self.live.as_ref().zip(declared.renderer.focus.as_ref()) else { return Vec::new() };
        let is_reached = forecast.reaches();
        let of_child = |parent: &AppState, id: &ObjectId| {
            let app = apps.by_key.get(&parent.child(id)?)?;
            let was = old.by_key.get(&app.key)?;
            let spec = was.spec.as_ref()?;
            let live = live.app_spec(&app.key.id).filter(|live| live.sources() != spec.sources())?;
            let child = Child { id, before: was.manifest.object(), after: app.manifest.object(), live };
            let fields = lasting_source_edits(spec, &child, parent.manifest.object(), &self.controller.settings);
            let reads_a_change = || !focus.files_read_by(&declared.renderer, &app.key.id.name, live).is_empty();
            if fields.is_empty() || !is_reached(&app) && !reads_a_change() {
                return None;
            }
            let fields = words::some(fields, 3);
            let message = format!("it is forecast as git has it, but {fields} was edited in the cluster and stays so");
            let finding = Finding::new(Status::Unknown, NOT_EVALUATED, &app.label, message);
            Some(finding.hint("commit that edit, or undo it").at(app.place.clone()))
        };
        // The live spec of a root is the one that is rendered.
        let is_root = |id: &ObjectId| declared.inventory.roots().any(|root| root.id.object_id() == *id);
        let children = apps.by_key.values().flat_map(|parent| parent.objects.keys().map(move |id| (parent, id)));
        let children = children.filter(|(parent, id)| parent.child(id).is_some() && !is_root(id));
        children.filter_map(|(parent, id)| of_child(parent, id)).collect()
    }

    /// No merge changes a root that was applied by hand, so its live spec is the one that counts.
    pub fn with_live_spec(&self, root: &Node) -> Arc<Manifest> {
        let Some(spec) = self.live.as_ref().and_then(|live| live.spec_of(&root.id)) else {
            return root.manifest.clone();
        };
        let mut manifest = Manifest::clone(&root.manifest);
        manifest.object["spec"] = spec;
        Arc::new(manifest)
    }

    pub fn delete(&self, apps: &Apps, key: &AppKey, is_cascade_forced: bool) -> Forecast {
        let mut forecaster = self.forecaster(&self.controller, apps, apps);
        forecaster.delete_by_hand(key, is_cascade_forced);
        self.finish(forecaster)
    }

    /// `roots` take the places of those of `before`, and read `view`.
    pub fn sync(&self, before: &Declared, old: &Apps, roots: &[Arc<Manifest>], view: &View) -> Result<Synced> {
        let mut as_installed = self.sync_by(&self.controller, before, old, roots, view)?;
        let mut gaps = Vec::new();
        let change = Reconfiguration::between(before, &as_installed.declared, &self.controller, &mut gaps);
        // The settings that are assumed for want of a cluster matter only to a change that does something.
        if !self.has_cluster() && !as_installed.forecast.changes().is_empty() {
            let mut standing = before.configuration.gaps.clone();
            standing.retain(|gap| !gaps.iter().any(|said| said.subject == gap.subject));
            gaps.extend(standing);
        }
        let Some(change) = change else {
            as_installed.forecast.findings.extend(gaps);
            return Ok(as_installed);
        };
        let controller = &change.controller;
        let mut synced = self.sync_by(controller, &before.under(&controller.settings), old, roots, view)?;
        synced.forecast.add_deletions_of(as_installed.forecast);
        synced.forecast.findings.extend(gaps);
        change.report(&synced.declared, &mut synced.forecast.findings);
        Ok(Synced { reaches_every_app: true, ..synced })
    }

    fn sync_by(
        &self,
        controller: &Controller,
        before: &Declared,
        old: &Apps,
        roots: &[Arc<Manifest>],
        view: &View,
    ) -> Result<Synced> {
        let mut keys: Vec<AppKey> = before.inventory.roots().map(|root| self.key_of(root)).collect();
        let mut manifests = roots.to_vec();
        loop {
            let declared = before.expanded(&manifests, view.clone())?;
            let key_of = |node: &Node| AppKey {
                installation: keys.get(node.root).map_or(0, |root| root.installation),
                id: node.id.clone(),
            };
            let mut apps = declared_apps(&declared, key_of, roots.len());
            for (key, spec) in self.live_policies(&apps, old) {
                apps.by_key.entry(key).and_modify(|app| app.spec = Some(spec));
            }
            let doubts = self.follow_respelled_clusters(&mut apps, old);
            let mut forecaster = self.forecaster(controller, old, &apps);
            for root in declared.inventory.roots().take(roots.len()) {
                forecaster.sync_root(&key_of(root));
            }
            if declared.renderer.focus.is_some() {
                forecaster.report_required_signatures();
            }
            let mut forecast = self.finish(forecaster);
            forecast.findings.extend(doubts);
            forecast.findings.extend(self.edited_sources(&declared, &apps, old, &forecast));

            // An app that its parent no longer updates goes on reading git with the spec that it
            // has, so it is rendered as one more root, and the forecast is made again.
            let known = keys.len();
            for app in forecast.left_alone.iter().filter_map(|key| old.by_key.get(key)) {
                if !keys[roots.len().min(known)..].contains(&app.key) {
                    keys.push(app.key.clone());
                    manifests.push(self.as_root(app, before));
                }
            }
            if keys.len() == known {
                return Ok(Synced { forecast, declared, apps, reaches_every_app: false });
            }
        }
    }

    /// An app that goes from its cluster's server to its name, or back, does not move. Returns an `unknown` for
    /// each of which that cannot be told.
    fn follow_respelled_clusters(&self, apps: &mut Apps, old: &Apps) -> Vec<Finding> {
        let is_server = |cluster: &str| cluster.contains("://");
        let mut doubts = Vec::new();
        for app in apps.by_key.values_mut() {
            let Some(was) = old.by_key.get(&app.key).map(|old| &old.cluster) else { continue };
            if is_server(was) == is_server(&app.cluster) || [was, &app.cluster].iter().any(|each| *each == "in-cluster")
            {
                continue;
            }
            let live = self.live.as_ref().ok_or_else(|| Error::unknown("only the cluster tells"));
            match live.and_then(|live| live.is_one_cluster([was, &app.cluster])) {
                Ok(true) => app.cluster.clone_from(was),
                Ok(false) => {}
                Err(error) => {
                    let error = error.context(format!("it is taken to move, though {was} may be {}", app.cluster));
                    doubts.push(Finding::unknown(NOT_EVALUATED, &app.label, &error).at(app.place.clone()));
                }
            }
        }
        doubts
    }

    fn as_root(&self, app: &AppState, declared: &Declared) -> Arc<Manifest> {
        let node = declared.inventory.distinct().find(|node| self.key_of(node) == app.key);
        let mut object = app.manifest.object().clone();
        set(&mut object, &["metadata", "namespace"], app.key.id.name.namespace.as_str());
        Arc::new(Manifest::new(object, node.and_then(|node| node.manifest.origin.clone())))
    }

    fn forecaster<'f>(&'f self, controller: &'f Controller, before: &'f Apps, after: &'f Apps) -> Forecaster<'f> {
        Forecaster::new(before, after, controller, self.live.as_ref().map(|live| live as &dyn LiveCluster))
    }

    fn finish(&self, forecaster: Forecaster) -> Forecast {
        let mut forecast = forecaster.finish();
        forecast.findings.extend(self.gaps.iter().cloned());
        forecast
    }
}

/// The roots from `true_roots` on are apps that are left alone. They count before their parents' copies.
fn declared_apps(declared: &Declared, key_of: impl Fn(&Node) -> AppKey, true_roots: usize) -> Apps {
    let mut nodes: Vec<&Node> = declared.inventory.distinct().collect();
    nodes.sort_by_key(|node| (node.parent.is_some(), std::cmp::Reverse(node.root.max(true_roots.saturating_sub(1)))));
    let settings = &declared.configuration.settings;
    let is_excluded = settings.exclusions();
    let mut excluded_kinds = HashMap::new();
    let mut by_key = BTreeMap::new();
    let mut left_alone = BTreeSet::new();
    for node in nodes {
        let key = key_of(node);
        if node.parent.is_none() && node.root >= true_roots {
            left_alone.insert(key.clone());
        }
        if by_key.contains_key(&key) {
            continue;
        }
        let mut app = AppState::new(key.clone(), declared.label(node), node.manifest.clone(), node.spec.clone());
        app.place = declared.inventory.place(node);
        app.cluster = declared.site(node).cluster.to_owned();
        app.problem = node.rendered.gravest_problem().cloned();
        app.has_all_clusters = node.clusters.as_ref().is_some_and(KnownClusters::is_whole);
        app.is_rolled_out = declared.parent(node).is_some_and(|set| rolls_out(&set.manifest.object, settings));
        app.gets_the_commit = gets_the_commit(declared, node);
        let server = node.spec.as_ref().map_or("", |spec| spec.destination.known_server());
        for manifest in &node.rendered.manifests {
            let object = &manifest.object;
            let is_excluded = || is_excluded(&object.id(), server);
            if is_hook(object) {
                app.hooks.push(steadied(manifest));
            } else if !*excluded_kinds.entry((object.group(), object.kind(), server)).or_insert_with(is_excluded) {
                let declaration = steadied(manifest);
                let id = ObjectId { name: declaration.object().name().to_owned(), ..declared.id_of(node, manifest) };
                app.objects.insert(id, declaration);
            }
        }
        by_key.insert(key, app);
    }
    Apps { by_key, left_alone }
}

/// With `manifest-generate-paths`, Argo CD passes over a commit that changes none of those paths.
fn gets_the_commit(declared: &Declared, node: &Node) -> bool {
    let renderer = &declared.renderer;
    let is_merge = renderer.focus.as_ref().is_some_and(|focus| !focus.changed.is_empty());
    let is_choosy = node.manifest.object.annotation("argocd.argoproj.io/manifest-generate-paths").is_some();
    let follows_the_branch = |source: &Source| {
        let checkout = renderer.repositories.work_tree_of(&source.repo_url, &source.target_revision);
        checkout.zip(renderer.repositories.checkouts.first()).is_some_and(|(one, first)| Arc::ptr_eq(one, first))
    };
    is_merge && !is_choosy && node.spec.as_ref().is_some_and(|spec| spec.sources().iter().any(follows_the_branch))
}
