//! What one installation of Argo CD holds, and the clusters that it deploys to.

use std::collections::{BTreeMap, HashSet};
use std::sync::OnceLock;

use gitops_shared::argocd::{AppName, Application, LiveApps};
use gitops_shared::cluster::{ArgoCd, Cluster, Component, Query, Resource, ServiceName};
use gitops_shared::inventory::Node;
use gitops_shared::memo::Memo;
use gitops_shared::pause::Survey;
use gitops_shared::repo::View;
use gitops_shared::report::{Finding, Place};
use gitops_shared::versions::{self, Version};
use gitops_shared::{Error, Result, Workspace, threads};
use serde_json::Value;

use super::Declared;

pub struct Live<'a> {
    pub workspace: &'a Workspace,
    pub argocd: &'a ArgoCd,
    pub survey: &'a Survey,
    /// Whether the survey has the projects.
    pub projects: Result<()>,
    pub declared: Option<&'a Declared<'a>>,
    pub components: Result<Vec<Component>>,
    /// Other clusters are audited too, and a root may be theirs.
    pub is_one_of_several: bool,
    pushed: OnceLock<Result<Declared<'a>>>,
    served: Memo<String, Result<std::sync::Arc<HashSet<ServiceName>>>>,
}

/// One cluster's Argo CD, for comparing it with others.
pub struct Installation {
    pub context: String,
    pub apps: usize,
    pub components: Result<Vec<Component>>,
}

impl<'a> Live<'a> {
    pub fn new(
        workspace: &'a Workspace,
        argocd: &'a ArgoCd,
        survey: &'a Survey,
        projects: Result<()>,
        declared: Option<&'a Declared<'a>>,
        is_one_of_several: bool,
    ) -> Self {
        Self {
            workspace,
            argocd,
            survey,
            projects,
            declared,
            is_one_of_several,
            components: argocd.components(),
            pushed: OnceLock::new(),
            served: Memo::default(),
        }
    }

    pub fn apps(&self) -> &'a LiveApps {
        &self.survey.live
    }

    pub fn label(&self, app: &AppName) -> String {
        app.short(&self.argocd.namespace)
    }

    /// Where the checkout declares an app.
    pub fn place(&self, app: &AppName) -> Option<Place> {
        let inventory = &self.declared?.inventory;
        inventory.place(inventory.nodes.iter().find(|node| node.id.name == *app)?)
    }

    /// The trees as the remote has them, which is what Argo CD reads.
    pub fn pushed(&self) -> Result<&Declared<'a>> {
        let expand = || {
            let declared = self.declared.ok_or_else(|| Error::skipped("it needs a checkout"))?;
            let roots: Vec<_> =
                declared.inventory.roots().map(|root| super::as_pushed(&declared.renderer, &root.manifest).0).collect();
            declared.expanded(&roots, View::Remote)
        };
        self.pushed.get_or_init(expand).as_ref().map_err(Clone::clone)
    }

    /// The apps whose pushed state could not be read though the checkout's could.
    pub fn unread_on_remote(&self) -> Vec<(&Node, &Error)> {
        let (Some(Ok(pushed)), Some(declared)) = (self.pushed.get(), self.declared) else { return Vec::new() };
        let troubled: HashSet<_> =
            declared.inventory.distinct().filter(|node| !node.rendered.is_complete()).map(|node| &node.id).collect();
        let problems = pushed
            .inventory
            .distinct()
            .filter(|node| !troubled.contains(&node.id))
            .filter_map(|node| Some((node, node.rendered.problems.first()?)));
        problems.filter(|(_, problem)| problem.kind != gitops_shared::ErrorKind::Failed).collect()
    }

    /// Whether Argo CD has compared an app with the commits that the remote has now.
    pub fn has_seen_the_remote(&self, app: &Application) -> bool {
        let sources = app.spec.sources();
        let mut compared = sources.iter().zip(app.status.sync.revisions()).filter(|(source, _)| !source.is_packaged());
        compared.all(|(source, seen)| {
            self.workspace
                .repositories
                .remote_commit(&source.repo_url, source.revision())
                .ok()
                .is_none_or(|commit| commit == *seen)
        })
    }

    /// Runs a rule's check in Argo CD's own cluster and in each that its apps deploy to. One that
    /// cannot be reached is `unknown`.
    pub fn in_each_cluster(
        &self,
        rule: &str,
        check: impl Fn(&Cluster, &[&Application]) -> Result<Vec<Finding>> + Sync,
    ) -> Vec<Finding> {
        let mut apps: BTreeMap<&str, Vec<&Application>> = BTreeMap::from([("in-cluster", Vec::new())]);
        for app in &self.apps().apps {
            let destination = &app.spec.destination;
            apps.entry(if self.argocd.is_home(destination) { "in-cluster" } else { destination.cluster() })
                .or_default()
                .push(app);
        }
        let found = threads::each(&apps.into_iter().collect::<Vec<_>>(), |(name, apps)| {
            let cluster = apps
                .first()
                .map_or_else(|| Ok(self.argocd.cluster.clone()), |app| self.argocd.destination(&app.spec.destination));
            let in_it = |cluster: Cluster| {
                Ok(check(&cluster, apps)?
                    .into_iter()
                    .map(|finding| Finding { context: Some(cluster.context.to_string()), ..finding })
                    .collect())
            };
            cluster.and_then(in_it).unwrap_or_else(|error| {
                vec![Finding::from_error(rule, name, &error.into_kind(gitops_shared::ErrorKind::Unknown))]
            })
        });
        found.concat()
    }

    /// The Services that have a ready endpoint.
    pub fn served(&self, cluster: &Cluster) -> Result<std::sync::Arc<HashSet<ServiceName>>> {
        self.served.get(cluster.server.to_string(), || {
            let backed = cluster.list_map(&Resource::ENDPOINT_SLICES, &Query::default().cached(), |slice: Value| {
                ServiceName::backed_by(&slice)
            })?;
            Ok(backed.into_iter().collect::<HashSet<_>>().into())
        })
    }

    pub fn installation(&self) -> Installation {
        Installation {
            context: self.argocd.cluster.context.to_string(),
            apps: self.apps().apps.len(),
            components: self.components.clone(),
        }
    }
}

/// The registry and the version in the image of one of Argo CD's own programs.
pub fn release_of(component: &Component) -> Option<(&str, Option<Version>)> {
    let image = component.image.split('@').next().filter(|_| component.role != gitops_shared::cluster::Role::Redis)?;
    let registry =
        image.split_once('/').map(|(host, _)| host).filter(|host| host.contains(['.', ':'])).unwrap_or("docker.io");
    let tag =
        image.rsplit('/').next()?.split_once(':').and_then(|(_, tag)| versions::parse(tag.split(['-', '_']).next()?));
    Some((registry, tag))
}
