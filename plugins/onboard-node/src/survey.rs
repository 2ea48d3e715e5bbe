//! Gathering every layer, once for all nodes, and holding each node against it.

use std::collections::HashMap;

use gitops_shared::argocd::{Application, LiveApps};
use gitops_shared::cluster::{ArgoCd, Cluster, Connector};
use gitops_shared::onboard::{Fleet, Noun, Pushed, Roll, Sheet};
use gitops_shared::report::{Finding, Status};
use gitops_shared::ui::Ui;
use gitops_shared::{Error, Result, Workspace};

use crate::OnboardNode;
use crate::daemons::Daemons;
use crate::extras::Extras;
use crate::metrics::Metrics;
use crate::monitors::Monitors;
use crate::nodes::{self, Nodes};
use crate::prometheus::Prometheus;

pub struct Session<'a> {
    pub flags: &'a OnboardNode,
    pub ui: Ui,
    /// Argo CD, and the cluster that has the nodes.
    pub clusters: Option<(ArgoCd, Cluster)>,
}

impl<'a> Session<'a> {
    pub fn open(flags: &'a OnboardNode, ui: Ui) -> Result<Self> {
        let connect = || {
            Connector::new(&flags.cluster).and_then(|connector| Ok((ArgoCd::find(&connector)?, connector.workloads()?)))
        };
        Ok(Self { flags, ui, clusters: flags.reach.uses_cluster().then(connect).transpose()? })
    }

    pub fn workspace(&self) -> Result<Workspace> {
        Workspace::open(&self.flags.repo, self.flags.reach.offline, self.flags.cluster.timeout)
    }
}

pub struct Survey<'a> {
    session: &'a Session<'a>,
    pub roll: Roll<'a>,
    pushed: Result<Pushed>,
    pub live: Option<InCluster>,
}

/// A layer that cannot be read is `unknown`, and stops no other.
pub struct InCluster {
    nodes: Nodes,
    pub apps: Result<LiveApps>,
    daemons: Result<Daemons>,
    monitors: Result<Monitors>,
    metrics: Result<Metrics>,
    extras: Extras,
}

impl<'a> Survey<'a> {
    pub fn gather(session: &'a Session<'a>, workspace: &'a Workspace, named: &[String]) -> Result<Self> {
        let progress = session.ui.progress("reading the nodes and the checkout");
        workspace.require_checkout()?;
        let nodes = session
            .clusters
            .as_ref()
            .map(|(_, cluster)| nodes::gather(cluster))
            .transpose()
            .map_err(Error::into_usage)?;
        let known = nodes.iter().flatten().map(|(name, node)| (name.clone(), nodes::describe(node))).collect();
        let mut roll = Roll::gather(Noun::Node, workspace, known, named, session.flags.like.as_ref())?;
        progress.update("asking the remote");
        let pushed = Pushed::gather(workspace, &roll);
        progress.update("reading apps, pods and monitors");
        let in_cluster = |((argocd, cluster), nodes): (&(ArgoCd, Cluster), Nodes)| {
            let apps = argocd.live_tree().inspect(|apps| roll.note_applications(apps));
            let monitors = Monitors::gather(cluster, &mut roll);
            let prometheus =
                Prometheus::find(&session.flags.prometheus, cluster, session.flags.cluster.request_timeout);
            let metrics =
                prometheus.as_ref().map_err(Clone::clone).and_then(|prometheus| Metrics::gather(prometheus, &mut roll));
            InCluster {
                daemons: Daemons::gather(cluster),
                extras: Extras::new(cluster, prometheus),
                nodes,
                apps,
                monitors,
                metrics,
            }
        };
        let live = session.clusters.as_ref().zip(nodes).map(in_cluster);
        gitops_shared::interrupt::check()?;
        match live.as_ref().map(|live| &live.metrics) {
            Some(Err(error)) if error.kind == gitops_shared::ErrorKind::Usage => Err(error.clone()),
            _ => Ok(Self { session, roll, pushed, live }),
        }
    }

    pub fn sheets<'s>(&'s self, fleet: &Fleet<'s>, named: &[String]) -> Vec<Sheet<'s>> {
        let like = self.session.flags.like.as_ref().and_then(|like| self.roll.member(like));
        let apps: HashMap<&str, &Application> = self
            .live
            .iter()
            .flat_map(|live| &live.apps)
            .flat_map(|apps| &apps.apps)
            .map(|app| (app.metadata.name.as_str(), app))
            .collect();
        let sheet = |member| {
            let mut sheet = Sheet::new(member, fleet.checklist(member, like));
            // Where nothing is declared per node, a node's health is not this command's business.
            let is_of_interest =
                !named.is_empty() || !sheet.checklist.items.is_empty() || !sheet.checklist.extras.is_empty();
            sheet.check_repository(&self.roll, &self.pushed, !named.is_empty());
            sheet.check_extras("labels");
            match &self.live {
                Some(live) if is_of_interest => live.check(&mut sheet, &apps),
                Some(_) => {}
                None => sheet.add(
                    "the cluster",
                    sheet.finding(Status::Skip, "application", "the layers in the cluster were not looked at"),
                ),
            }
            sheet.finish(&self.roll);
            sheet
        };
        self.roll.chosen(named, self.live.is_some()).into_iter().map(sheet).collect()
    }

    /// What concerns no one node that was checked.
    pub fn remarks(&self, named: &[String]) -> Vec<Finding> {
        let mut remarks: Vec<Finding> = self.roll.unread().collect();
        match (named, &self.live) {
            ([], Some(_)) => remarks.extend(self.roll.leftovers()),
            ([], None) if self.roll.chosen(named, false).is_empty() => remarks.push(
                Finding::new(
                    Status::Unknown,
                    "repo-file",
                    "",
                    "without a cluster, no node could be told from the repository",
                )
                .hint(format!("name the nodes, or once run {}", Noun::Node.command("init"))),
            ),
            _ => {}
        }
        remarks
    }
}

impl InCluster {
    fn check(&self, sheet: &mut Sheet, apps: &HashMap<&str, &Application>) {
        fn layer<T>(sheet: &mut Sheet, layer: &str, gathered: &Result<T>, check: impl FnOnce(&T, &mut Sheet)) {
            match gathered {
                Ok(gathered) => check(gathered, sheet),
                Err(error) => sheet.add("not looked at", Finding::from_error(layer, &sheet.member.name, error)),
            }
        }
        nodes::check(&self.nodes, sheet);
        layer(sheet, "daemon-pods", &self.daemons, |daemons, sheet| daemons.check(&self.nodes, sheet));
        layer(sheet, "application", &self.apps, |_, sheet| sheet.check_applications(|name| apps.get(name).copied()));
        layer(sheet, "monitor", &self.monitors, Monitors::check);
        layer(sheet, "metrics", &self.metrics, Metrics::check);
        self.extras.check(sheet);
    }
}
