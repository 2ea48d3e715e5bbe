//! `save`: writing Argo CD's clusters to `gitops-clusters.yaml`, for the commands that run without it.

mod entry;

use std::collections::BTreeSet;

use gitops_shared::argocd::{Destination, IN_CLUSTER, Owner, same_server};
use gitops_shared::cluster::ArgoCd;
use gitops_shared::config::{ClusterConfig, Hub, SavedClusters};
use gitops_shared::gather::Snapshot;
use gitops_shared::procedure::{Applying, Plan, Planning, State, Step};
use gitops_shared::{Error, ErrorKind, Finding, Place, Result, Status, folders, threads, words, yaml};

use self::entry::Templates;

/// The id of the finding that a cluster's versions could not be read.
pub const API_VERSIONS: &str = "api-versions";

pub struct SaveStep<'a> {
    /// Each plan takes a new one like it.
    pub snapshot: &'a Snapshot,
}

pub struct Saving {
    /// The file as the plan read it; none if there was none.
    old: Option<String>,
    new: String,
}

impl Step for SaveStep<'_> {
    type Change = Saving;
    type Receipt = String;

    fn name(&self) -> &str {
        "save"
    }

    fn subject(&self) -> String {
        SavedClusters::name(&self.snapshot.workspace().config)
    }

    fn place(&self) -> Option<Place> {
        Some(Place::file(&self.subject()))
    }

    fn plan(&self, _context: &Planning) -> Result<Plan<Saving>> {
        let snapshot = self.snapshot.afresh()?;
        let old_text = self.read_file()?;
        let mut saved = self.parse(old_text.as_deref())?;
        let argocd = snapshot.argocd().known()?;
        let mut hub = read_hub(&snapshot, argocd)?;
        let position = hub.position_in(&saved.hubs);
        let old = position.map(|position| saved.hubs[position].clone()).unwrap_or_default();
        if position.is_some() {
            // `roots` in gitops.yaml may know it by this name.
            hub.context.clone_from(&old.context);
        }
        let findings = add_versions(argocd, &mut hub.clusters, &old.clusters)?;

        let clusters = words::count(hub.clusters.len(), "cluster");
        let what = format!("the {clusters} of context {}", hub.context);
        if position.is_some() && hub == old {
            return Ok(Plan { findings, ..Plan::new(State::Done, format!("has {what}")) });
        }
        let details = entry::describe_changes(&old, &hub);
        match position {
            Some(position) => saved.hubs[position] = hub,
            None => saved.hubs.push(hub),
        }
        let saving = Saving { old: old_text, new: saved.to_text() };
        Ok(Plan { details, findings, ..Plan::new(State::Todo(saving), format!("save {what}, without credentials")) })
    }

    fn apply(&self, saving: Saving, _context: &mut Applying) -> Result<String> {
        if self.read_file()? != saving.old {
            return Err(Error::overtaken(self.subject()));
        }
        let workspace = self.snapshot.workspace();
        let path = SavedClusters::path(&workspace.config);
        let checkout = workspace.require_checkout()?;
        match checkout.relative_even_if_gone(&path) {
            Some(inside) => checkout.write(&inside, saving.new.as_bytes())?,
            None => folders::replace_file(&path, saving.new.as_bytes())?,
        }
        Ok(saving.new)
    }

    fn confirm(&self, written: String, _context: &Planning) -> Result<Plan<Saving>> {
        let text = self.read_file()?;
        if text.as_ref() != Some(&written) {
            return Ok(Plan::new(State::Unfinished, "something else has written to it"));
        }
        let hubs = self.parse(text.as_deref())?.hubs;
        let clusters = words::count(hubs.iter().map(|hub| hub.clusters.len()).sum(), "cluster");
        let contexts = words::some(hubs.iter().map(|hub| &hub.context), 4);
        Ok(Plan::new(State::Done, format!("has the {clusters} of {contexts}; read it, and commit it")))
    }
}

impl SaveStep<'_> {
    fn read_file(&self) -> Result<Option<String>> {
        let path = SavedClusters::path(&self.snapshot.workspace().config);
        path.exists().then(|| yaml::read(&path)).transpose()
    }

    /// A file that cannot be read may hold other hubs, so it is never replaced.
    fn parse(&self, text: Option<&str>) -> Result<SavedClusters> {
        let Some(text) = text else { return Ok(SavedClusters::default()) };
        SavedClusters::parse(text, &self.snapshot.workspace().config)?.ok_or_else(|| {
            Error::failed(format!("{} is a manifest, and is never overwritten", self.subject())).hint("rename it")
        })
    }
}

fn read_hub(snapshot: &Snapshot, argocd: &ArgoCd) -> Result<Hub> {
    let unread = |what: &'static str| move |error: Error| error.context(what).into_kind(ErrorKind::Unknown);
    let live = snapshot.live().known().map_err(unread("the apps were not read"))?;
    let sets = live.sets().known().map_err(unread("the sets were not read"))?;
    let templates = Templates::of(sets, &*snapshot.workspace().require_checkout()?.tree()?);
    let registered = argocd.clusters_without_secrets().map_err(unread("the clusters were not read"))?;
    let mut clusters: Vec<ClusterConfig> = registered.iter().map(|cluster| entry::of(cluster, &templates)).collect();
    clusters.sort_by(|a, b| (&a.name, &a.secret).cmp(&(&b.name, &b.secret)));
    // The generator, too, takes one Secret for a name.
    clusters.dedup_by(|a, b| a.name == b.name);
    if !registered.iter().any(|cluster| same_server(&cluster.server, IN_CLUSTER) || cluster.name == "in-cluster") {
        let own = ClusterConfig { name: "in-cluster".into(), server: Some(IN_CLUSTER.into()), ..Default::default() };
        clusters.insert(0, own);
    }

    let children = live.children();
    let is_root = |id: &Owner| live.is_root(id) && children.get(id).is_some_and(|children| !children.is_empty());
    let roots = live.apps.iter().filter(|app| is_root(&Owner::app(app.name())));
    let roots: BTreeSet<String> = roots.flat_map(|app| app.spec.telling_paths()).collect();
    let server = gitops_shared::secret::without_credentials(&argocd.cluster.server).into_owned();
    Ok(Hub { context: argocd.cluster.context.to_string(), server, roots, clusters })
}

/// Asks each cluster what it serves. One that cannot be asked keeps what was saved before.
fn add_versions(argocd: &ArgoCd, clusters: &mut [ClusterConfig], old: &[ClusterConfig]) -> Result<Vec<Finding>> {
    let destination =
        |cluster: &ClusterConfig| Destination { server: cluster.registered().server, ..Destination::default() };
    if argocd.connector.flags.destination_context.is_some() {
        let flagged = argocd.connector.workloads()?;
        let remote: Vec<Destination> = clusters.iter().map(destination).filter(|to| !argocd.is_home(to)).collect();
        if remote.len() > 1 && !remote.iter().any(|to| same_server(&to.server, &flagged.server)) {
            return Err(Error::usage("--destination-context has no cluster's server, so it could mean any of them")
                .hint("leave it out, and write that cluster's versions under registeredClusters in gitops.yaml"));
        }
    }
    let answers = threads::each(clusters, |cluster| {
        let reached = argocd.destination(&destination(cluster))?;
        Ok::<_, Error>((reached.kube_version(), reached.api_versions()?))
    });
    gitops_shared::interrupt::check()?;

    let mut findings = Vec::new();
    for (cluster, answer) in clusters.iter_mut().zip(answers) {
        match answer {
            Ok((kube_version, api_versions)) => {
                cluster.kube_version = kube_version;
                cluster.api_versions = api_versions;
            }
            Err(error) => findings.push(keep_versions(cluster, old, &error)),
        }
    }
    Ok(findings)
}

fn keep_versions(cluster: &mut ClusterConfig, old: &[ClusterConfig], error: &Error) -> Finding {
    if let Some(old) = old.iter().find(|old| old.name == cluster.name && old.server == cluster.server) {
        cluster.kube_version.clone_from(&old.kube_version);
        cluster.api_versions.clone_from(&old.api_versions);
    }
    let outcome = if cluster.has_capabilities() { "it keeps the versions saved before" } else { "it gets no versions" };
    let message = format!("{outcome}: {}", error.message);
    // A hub's operator seldom has a context for every cluster. That is a limit, not a failure.
    if error.id == Some(Error::NO_DESTINATION) {
        let hint = "save again where a kubeconfig context reaches it";
        return Finding::new(Status::Warn, API_VERSIONS, &cluster.name, message).hint(hint);
    }
    let hint = format!("try again, or go on with --allow {API_VERSIONS}");
    Finding::new(Status::Unknown, API_VERSIONS, &cluster.name, message).hint(hint)
}
