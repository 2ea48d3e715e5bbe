//! Every app with its objects, at one revision or in the cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gitops_shared::Error;
use gitops_shared::argocd::{AppKind, AppName, AppSpec, Owner, cascades, is_hook};
use gitops_shared::inventory::Node;
use gitops_shared::object::{Object, ObjectId, set};
use gitops_shared::render::Manifest;
use gitops_shared::report::Place;

use crate::deletion::Data;
use crate::facts::Declared;

/// An app, and the installation of Argo CD that it runs in.
pub type Key = (usize, Owner);
pub type Objects = BTreeMap<ObjectId, Arc<Manifest>>;

pub struct App {
    pub id: Owner,
    pub installation: usize,
    pub label: String,
    pub manifest: Arc<Manifest>,
    /// None for a set.
    pub spec: Option<AppSpec>,
    pub place: Option<Place>,
    /// The cluster that it deploys to.
    pub cluster: String,
    pub cascades: bool,
    /// Without hooks, which are neither compared nor pruned.
    pub objects: Objects,
    /// What the cluster lists for it besides; none where no cluster is read.
    pub listed: Option<Objects>,
    /// What has left git already, and waits in the cluster to be pruned.
    pub unpruned: Objects,
    pub hooks: Vec<Arc<Manifest>>,
    /// Why `objects` may be incomplete.
    pub problem: Option<Error>,
}

#[derive(Default)]
pub struct State {
    pub apps: BTreeMap<Key, App>,
    /// Apps that no parent updates any more, here with the spec that they have.
    pub left_alone: BTreeSet<Key>,
}

impl State {
    /// The roots from `true_roots` on are apps that are left alone. They count before their parents' copies.
    pub fn of(facts: &Declared, installation: &dyn Fn(&Node) -> usize, true_roots: usize) -> Self {
        let mut nodes: Vec<&Node> = facts.inventory.distinct().collect();
        nodes.sort_by_key(|node| {
            (node.parent.is_some(), std::cmp::Reverse(node.root.max(true_roots.saturating_sub(1))))
        });
        let mut state = Self::default();
        for node in nodes {
            let key = (installation(node), node.id.clone());
            state.left_alone.extend((node.parent.is_none() && node.root >= true_roots).then(|| key.clone()));
            state.apps.entry(key).or_insert_with(|| App::of(facts, node, installation(node)));
        }
        state
    }
}

impl App {
    fn of(facts: &Declared, node: &Node, installation: usize) -> Self {
        let (hooks, objects): (Vec<_>, Vec<_>) =
            node.rendered.manifests.iter().partition(|manifest| is_hook(&manifest.object));
        let (is_excluded, mut verdicts) = (facts.configuration.settings.exclusions(), BTreeMap::new());
        let objects = objects.into_iter().filter(|manifest| {
            !*verdicts
                .entry((manifest.object.group(), manifest.object.kind()))
                .or_insert_with(|| is_excluded(&manifest.object.id()))
        });
        Self {
            id: node.id.clone(),
            installation,
            label: facts.label(node),
            manifest: node.manifest.clone(),
            spec: node.spec.clone(),
            place: facts.inventory.place(node),
            cluster: facts.site(node).1.to_owned(),
            cascades: cascades(node.manifest.object.texts("/metadata/finalizers")),
            objects: objects.map(|manifest| (facts.id_of((node, manifest)), manifest.clone())).collect(),
            listed: None,
            unpruned: Objects::new(),
            hooks: hooks.into_iter().cloned().collect(),
            problem: node.rendered.problems.first().cloned(),
        }
    }

    /// The key of an object of its own that is an app or a set.
    pub fn child(&self, id: &ObjectId) -> Option<Key> {
        Some((
            self.installation,
            Owner { kind: AppKind::named(&id.group, &id.kind)?, name: AppName::new(&id.namespace, &id.name) },
        ))
    }

    /// All that goes with it in a cascade. A hook that holds data outlives its sync.
    pub fn everything(&self) -> Objects {
        let namespace = self.spec.as_ref().map_or("", |spec| &spec.destination.namespace);
        let hooks = self
            .hooks
            .iter()
            .filter(|hook| matches!(Data::of(&hook.object), Some(Data::Volume | Data::Database)))
            .map(|hook| (hook.id_in(namespace), hook.clone()));
        self.listed.clone().into_iter().flatten().chain(hooks).chain(self.objects.clone()).collect()
    }

    pub fn as_root(&self) -> Arc<Manifest> {
        let mut manifest = Manifest::clone(&self.manifest);
        set(&mut manifest.object, &["metadata", "namespace"], self.id.name.namespace.as_str());
        Arc::new(manifest)
    }
}
