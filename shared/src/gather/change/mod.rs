//! The trees before and after a change, rendered as far as the change reaches.

mod base;
mod reverts;
mod roots;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::{Assumptions, Declared, DryRuns, Forecasting, Snapshot, Synced};
use crate::Result;
use crate::argocd::{AppKind, SyncOption};
use crate::inventory::Node;
use crate::object::{Object, ObjectId};
use crate::render::{Focus, Manifest};
use crate::repo::View;
use crate::sync::Data;
use crate::sync::forecast::{Action, AppKey, Apps, Forecast};

pub use self::base::{BASE, Base};
use self::roots::RootPairs;
pub use self::roots::{ChangedRoot, RootFiles};

pub struct Side {
    pub declared: Declared,
    pub apps: Apps,
}

pub struct Comparison<'a> {
    pub snapshot: &'a Snapshot,
    pub forecasting: Forecasting<'a>,
    pub focus: Arc<Focus>,
    /// With the roots as their files had them.
    pub at_base: Declared,
    pub roots: RootPairs,
    pub before: Side,
    pub after: Side,
    /// A root that applies itself syncs once as it was, and then as its own file says.
    pub settled: Option<Side>,
    pub forecast: Forecast,
}

/// What one forecast was made of, and came to.
struct Round {
    before: Side,
    after: Side,
    settled: Option<Side>,
    forecast: Forecast,
    reaches_every_app: bool,
}

impl<'a> Comparison<'a> {
    pub fn with_base(snapshot: &'a Snapshot, commit: &str, root_files: RootFiles) -> Result<Self> {
        let workspace = snapshot.workspace();
        let changed = workspace.repositories.changes_since(workspace.require_checkout()?, commit)?;
        let view = View::Revision(commit.to_owned());
        let focus = Arc::new(Focus::new(view.clone(), changed));
        let at_base = snapshot.declared_around(&focus, view)?;
        let forecasting = Forecasting::new(snapshot, &at_base.configuration.settings, DryRuns::Made);
        let mut roots = RootPairs::find(snapshot, &forecasting, &focus, &at_base)?;
        if root_files == RootFiles::Applied {
            roots.apply_files(&at_base, &focus)?;
        }

        // A forecast may show that it rests on apps which were passed over. It is then made again.
        let mut round = loop {
            let declared = at_base.expanded(&roots.before, at_base.view.clone())?;
            let round = Round::of(&forecasting, Side { apps: forecasting.apps_of(&declared), declared }, &roots.after)?;
            if !round.widen(&focus, &forecasting) {
                break round;
            }
        };
        if !forecasting.has_cluster() {
            let Round { before, after, forecast, .. } = &mut round;
            let notes = reverts::rewind(&forecasting, &focus, commit, before, after, forecast)?;
            if !notes.is_empty() {
                round = Round::of(&forecasting, round.before, &roots.after)?;
                round.forecast.findings.extend(notes);
            }
        }
        let Round { before, after, settled, mut forecast, .. } = round;
        roots.excuse_those_gone(&at_base, &mut forecast);
        Ok(Self { snapshot, forecasting, focus, at_base, roots, before, after, settled, forecast })
    }

    /// The same change, in a cluster whose objects have been patched.
    pub fn assuming(mut self, patches: Assumptions) -> Result<Self> {
        self.forecasting.assume(patches);
        let Round { before, after, settled, forecast, .. } =
            Round::of(&self.forecasting, self.before, &self.roots.after)?;
        Ok(Self { before, after, settled, forecast, ..self })
    }

    /// The roots whose own file changes.
    pub fn changed_roots(&self) -> Result<Vec<ChangedRoot<'_>>> {
        ChangedRoot::all(&self.at_base, &self.focus)
    }

    /// The trees once every sync has ended.
    pub fn last(&self) -> &Side {
        self.settled.as_ref().unwrap_or(&self.after)
    }

    pub fn changed(&self) -> &BTreeSet<String> {
        &self.focus.changed
    }

    pub fn sides_after(&self) -> impl Iterator<Item = &Side> {
        self.settled.iter().chain([&self.after])
    }

    /// A node of either side under the key that the forecast knows it by.
    pub fn key_of(&self, side: &Side, node: &Node) -> AppKey {
        key_of(&self.forecasting, &self.before, side, node)
    }

    /// With its tree, where the repository serves several installations.
    pub fn cluster_label(&self, installation: usize, cluster: &str) -> String {
        let declared = &self.before.declared;
        let root = declared.inventory.roots().find(|root| root.installation == installation);
        match root.and_then(|root| declared.tree_of(root)).filter(|_| !self.forecasting.has_cluster()) {
            Some(tree) if cluster == "in-cluster" => tree.to_owned(),
            Some(tree) => format!("{cluster} (from {tree})"),
            None => cluster.to_owned(),
        }
    }
}

/// The roots that come after the true ones are apps that no parent updates, each in its old installation.
fn key_of(forecasting: &Forecasting, before: &Side, side: &Side, node: &Node) -> AppKey {
    let root = &side.declared.inventory.nodes[node.root];
    let is_it = |old: &&Node| old.id == root.id && old.manifest.place() == root.manifest.place();
    let old = &before.declared.inventory;
    let counterpart = old.roots().nth(node.root).or_else(|| old.distinct().find(is_it));
    AppKey { installation: counterpart.map_or(0, |old| forecasting.key_of(old).installation), id: node.id.clone() }
}

impl Round {
    fn of(forecasting: &Forecasting, before: Side, roots: &[Arc<Manifest>]) -> Result<Self> {
        let sync = |roots| forecasting.sync(&before.declared, &before.apps, roots, &View::WorkTree);
        let Synced { mut forecast, declared, apps, reaches_every_app } = sync(roots)?;
        let own_copy =
            |root: &Node| declared.children(root).find(|child| child.id == root.id).map(|child| child.manifest.clone());
        let pairs = declared.inventory.roots().zip(roots);
        let updated: Vec<_> = pairs.map(|(root, old)| own_copy(root).unwrap_or_else(|| old.clone())).collect();
        let mut settled = None;
        if updated.iter().zip(roots).any(|(new, old)| new.object["spec"] != old.object["spec"]) {
            let second = sync(&updated)?;
            forecast.absorb(second.forecast);
            settled = Some(Side { declared: second.declared, apps: second.apps });
        }
        Ok(Self { before, after: Side { declared, apps }, settled, forecast, reaches_every_app })
    }

    fn sides(&self) -> impl Iterator<Item = &Side> {
        [&self.before, &self.after].into_iter().chain(&self.settled)
    }

    /// Asks for the apps that were passed over and that matter after all. Returns whether there were any.
    fn widen(&self, focus: &Focus, forecasting: &Forecasting) -> bool {
        if self.reaches_every_app {
            return focus.want_everything();
        }
        let changes = self.forecast.changes();
        let changed_apps: BTreeSet<&ObjectId> = changes.iter().map(|change| &change.id).collect();
        let is_changed = |node: &Node| changed_apps.contains(&node.id.object_id());
        let mut specs: HashMap<AppKey, Vec<&Node>> = HashMap::new();
        let mut is_wider = false;
        let mut has_passed_over = false;
        for side in self.sides() {
            for node in side.declared.inventory.distinct() {
                specs.entry(key_of(forecasting, &self.before, side, node)).or_default().push(node);
                // The diff of a set may show what any of its apps puts in a Secret.
                let set = side.declared.parent(node).filter(|parent| parent.id.kind == AppKind::ApplicationSet);
                has_passed_over |= node.rendered.is_passed_over();
                if node.rendered.is_passed_over() && (is_changed(node) || set.is_some_and(is_changed)) {
                    is_wider |= focus.want(&node.id.name);
                }
            }
        }
        for (key, nodes) in specs.iter().filter(|(_, nodes)| nodes.iter().any(|node| node.rendered.is_passed_over())) {
            let is_on_all_sides = self.sides().all(|side| side.apps.by_key.contains_key(key));
            let states = self.before.apps.by_key.get(key).zip(self.after.apps.by_key.get(key));
            let is_restless = states.is_some_and(|(old, new)| old.syncs_at_any_commit(new));
            if !is_on_all_sides || is_restless || nodes.iter().any(|node| node.spec != nodes[0].spec) {
                is_wider |= focus.want(&key.id.name);
            }
        }
        // Until those are rendered, what the forecast says of them is void.
        if is_wider || !has_passed_over {
            return is_wider;
        }
        // These take other apps' objects along, or may forbid them.
        let reaches_other_apps = changes.iter().any(|change| {
            change.action == Action::Deleted && matches!(change.data, Some(Data::Namespace | Data::Definition))
                || change.id.is("argoproj.io", "AppProject")
        });
        let minds_other_apps = self.after.apps.by_key.values().any(|app| {
            let creates = || changes.iter().any(|change| change.action == Action::Created && change.app == app.label);
            app.spec.as_ref().is_some_and(|spec| spec.has_option(SyncOption::FailOnSharedResource)) && creates()
        });
        if reaches_other_apps || self.forecast.changes_a_scope || minds_other_apps {
            return focus.want_everything();
        }
        self.lacks_a_crd() && focus.want_crds()
    }

    /// Whether an object comes or goes whose CRD, which says if it has a namespace, may be another app's.
    fn lacks_a_crd(&self) -> bool {
        let differs_from = |side: &Side, other: &Side| {
            side.apps.by_key.values().any(|app| {
                let counterpart = other.apps.by_key.get(&app.key);
                app.objects.iter().any(|(id, manifest)| {
                    let object = manifest.object();
                    let is_on_both_sides = counterpart.is_some_and(|app| app.objects.contains_key(id));
                    !is_on_both_sides && object.group().contains('.') && side.declared.is_namespaced(object).is_none()
                })
            })
        };
        differs_from(&self.before, &self.after) || differs_from(&self.after, &self.before)
    }
}
