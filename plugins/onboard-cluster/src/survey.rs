//! Gathering, and holding each cluster against its siblings and its sets.

use std::collections::BTreeMap;
use std::sync::Arc;

use gitops_shared::argocd::{LiveApps, RegisteredCluster};
use gitops_shared::cluster::ArgoCd;
use gitops_shared::onboard::{Fleet, Live, Member, Noun, Pushed, Roll, Row, Sheet};
use gitops_shared::report::Status;
use gitops_shared::ui::Ui;
use gitops_shared::words::{self, shell_word};
use gitops_shared::{Error, Result, Workspace};

use crate::OnboardCluster;
use crate::labels::relabelled;
use crate::preview::{Preview, Sets};

pub struct Survey<'a> {
    flags: &'a OnboardCluster,
    argocd: Option<&'a ArgoCd>,
    pub roll: Roll<'a>,
    pushed: Result<Pushed>,
    clusters: Arc<[RegisteredCluster]>,
    pub live: Option<LiveApps>,
    sets: Sets,
}

impl<'a> Survey<'a> {
    pub fn gather(
        flags: &'a OnboardCluster,
        ui: Ui,
        workspace: &'a Workspace,
        argocd: Option<&'a ArgoCd>,
        named: &[String],
    ) -> Result<Self> {
        let _progress = ui.progress("reading the clusters, the sets and the checkout");
        let clusters = argocd.map(ArgoCd::clusters).transpose().map_err(Error::into_usage)?.unwrap_or_default();
        let describe = |cluster: &RegisteredCluster| {
            let labels = if named.contains(&cluster.name) {
                relabelled(&cluster.labels, &flags.label)
            } else {
                cluster.labels.clone()
            };
            let facts = labels
                .iter()
                .map(|(key, value)| (format!("label {key}"), value.clone()))
                .chain([("server".to_owned(), cluster.server.clone())])
                .collect();
            (cluster.name.clone(), Live { labels, facts })
        };
        let mut roll = Roll::gather(
            Noun::Cluster,
            workspace,
            clusters.iter().map(describe).collect(),
            named,
            flags.like.as_ref(),
        )?;
        let live = argocd.map(ArgoCd::live_tree).transpose().map_err(Error::into_usage)?;
        live.iter().for_each(|live| roll.note_applications(live));
        Ok(Self {
            flags,
            argocd,
            pushed: Pushed::gather(workspace, &roll),
            sets: Sets::gather(workspace, argocd, live.as_ref(), &clusters)?,
            roll,
            clusters,
            live,
        })
    }

    pub fn registered(&self, name: &str) -> Option<&RegisteredCluster> {
        self.clusters.iter().find(|cluster| cluster.name == name)
    }

    pub fn preview(&self, name: &str) -> Preview {
        self.sets.preview(&self.clusters, name, &self.flags.label)
    }

    pub fn sheets<'s>(&'s self, fleet: &Fleet<'s>, named: &[String]) -> Vec<Sheet<'s>> {
        let like = self.flags.like.as_ref().and_then(|like| self.roll.member(like));
        let sheet = |member: &'s Member| {
            let (mut sheet, preview) = (Sheet::new(member, fleet.checklist(member, like)), self.preview(&member.name));
            // The sets say which apps it gets. A sibling's may follow from other labels.
            sheet.checklist.items.retain(|item| {
                item.trace.layer() != "application" || !preview.names(&item.trace.spelled(&member.name))
            });
            let is_by_labels = |item: &&mut gitops_shared::onboard::Item| {
                item.trace.layer() == "application" && self.sets.go_by_labels()
            };
            sheet.checklist.items.iter_mut().filter(is_by_labels).for_each(|item| item.is_required = false);
            self.check_registration(&mut sheet);
            self.check_labels(&mut sheet, like);
            sheet.check_extras("labels");
            sheet.check_repository(&self.roll, &self.pushed, !named.is_empty() && preview.is_empty());
            self.sets.check(&preview, &self.clusters, self.live.as_ref(), &mut sheet);
            if let Some(live) = &self.live {
                sheet.check_applications(|name| live.apps.iter().find(|app| app.metadata.name == name));
            }
            sheet.finish(&self.roll);
            sheet
        };
        self.roll.chosen(named, self.argocd.is_some()).into_iter().map(sheet).collect()
    }

    fn check_registration(&self, sheet: &mut Sheet) {
        let name = &sheet.member.name;
        let finding = match (self.argocd, self.registered(name)) {
            (None, _) => sheet.finding(Status::Skip, "registered", "the cluster was not looked at"),
            (_, Some(cluster)) => {
                sheet.finding(Status::Pass, "registered", format!("Argo CD has it at {}", cluster.server))
            }
            (Some(argocd), None) => {
                let labels: String = relabelled(&BTreeMap::new(), &self.flags.label)
                    .iter()
                    .map(|(key, value)| format!(" --label {key}={value}"))
                    .collect();
                let (context, flag) = match &self.flags.cluster.destination_context {
                    _ if name == "in-cluster" => (&*argocd.cluster.context, " --in-cluster"),
                    context => (context.as_deref().unwrap_or(name), ""),
                };
                let near = words::nearest(name, self.clusters.iter().map(|cluster| cluster.name.as_str()))
                    .map(|near| format!(" (it has {near})"))
                    .unwrap_or_default();
                sheet
                    .finding(Status::Fail, "registered", format!("Argo CD has no cluster Secret of that name{near}"))
                    .hint(format!(
                        "argocd cluster add {}{flag} --name {}{labels}",
                        shell_word(context),
                        shell_word(name)
                    ))
            }
        };
        sheet.rows.push(Row {
            finding,
            what: "a cluster Secret".into(),
            theirs: sheet.sibling().filter(|_| self.argocd.is_some()).map(|sibling| sibling.live.is_some()),
        });
    }

    /// The labels that every sibling has and it lacks.
    fn check_labels(&self, sheet: &mut Sheet, like: Option<&Member>) {
        let name = &sheet.member.name;
        let mut siblings: Vec<&RegisteredCluster> = like
            .into_iter()
            .chain(sheet.checklist.siblings.iter().copied().filter(|_| like.is_none()))
            .filter_map(|sibling| self.registered(&sibling.name))
            .collect();
        if siblings.is_empty() {
            siblings = self
                .clusters
                .iter()
                .filter(|other| {
                    other.name != *name && other.labels.len() > 1 && other.server != gitops_shared::argocd::IN_CLUSTER
                })
                .collect();
        }
        let own = sheet
            .member
            .live
            .as_ref()
            .map_or_else(|| relabelled(&BTreeMap::new(), &self.flags.label), |live| live.labels.clone());
        let Some(first) = siblings.first() else { return };
        for key in first.labels.keys().filter(|key| {
            !key.starts_with("argocd.argoproj.io/")
                && !key.starts_with("app.kubernetes.io/")
                && siblings.iter().all(|sibling| sibling.labels.contains_key(*key))
        }) {
            let values: std::collections::BTreeSet<&String> =
                siblings.iter().filter_map(|sibling| sibling.labels.get(key)).collect();
            let finding = match (own.get(key), self.sets.reading(key)) {
                (Some(value), _) => sheet.finding(Status::Pass, "labels", format!("has {key}={value}")),
                (None, reader) => {
                    let is_sure = reader.is_some() && (siblings.len() > 1 || like.is_some());
                    let reads = reader.map(|set| format!(", and ApplicationSet {set} reads it")).unwrap_or_default();
                    let message = format!(
                        "lacks the label {key}, which is set on {} ({}){reads}",
                        words::some(siblings.iter().map(|sibling| &sibling.name), 3),
                        words::some(values, 4)
                    );
                    sheet
                        .finding(if is_sure { Status::Fail } else { Status::Warn }, "labels", message)
                        .hint(Noun::Cluster.command(&format!("add {} --label {key}=VALUE", shell_word(name))))
                }
            };
            sheet.rows.push(Row { finding, what: key.clone(), theirs: Some(true) });
        }
    }
}
