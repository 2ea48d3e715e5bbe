//! `kubectl gitops onboard-node`: an omission is not drift, so everything stays green. This finds it.

mod checklist;
mod findings;
mod names;
mod traces;

use std::collections::BTreeMap;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use gitops_shared::cli::{self, ClusterFlags, OutputFlags, Plugin, RepoFlags};
use gitops_shared::cluster::{ArgoCd, Connector, Query, Resource};
use gitops_shared::object::Object;
use gitops_shared::report::{Finding, Report, Status};
use gitops_shared::ui::Ui;
use gitops_shared::{Error, Result, Workspace, words};
use serde_json::{Value, json};

use self::checklist::{Fleet, Member};
use self::names::Names;

/// Find nodes that the repository forgot
#[derive(Parser)]
#[command(version)]
struct OnboardNode {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    repo: RepoFlags,
    #[command(flatten)]
    output: OutputFlags,
}

#[derive(Subcommand)]
enum Command {
    /// Compare nodes with their siblings: files, list entries and Applications
    Check {
        /// The nodes to check [default: all]
        #[arg(value_name = "NODE", value_parser = clap::builder::NonEmptyStringValueParser::new())]
        nodes: Vec<String>,
        /// Compare with this node, and require all that it has
        #[arg(long, value_name = "NODE")]
        like: Option<String>,
        /// Exit 1 on a warning too
        #[arg(long)]
        strict: bool,
    },
}

impl Plugin for OnboardNode {
    const NAME: &'static str = "onboard-node";

    fn output(&self) -> &OutputFlags {
        &self.output
    }

    fn run(&self, ui: Ui, report: &mut Report) -> Result<()> {
        let Command::Check { nodes: named, like, strict } = &self.command;
        report.strict = *strict;
        let workspace = Workspace::open(&self.repo, false, self.cluster.timeout)?;
        let connector = Connector::new(&self.cluster)?;
        let (argocd, cluster) = (ArgoCd::find(&connector)?, connector.workloads()?);
        let tree = workspace.require_checkout()?.tree()?;
        report.context = Some(cluster.context.to_string());

        let _progress = ui.progress("reading nodes, apps and the checkout");
        // A Node's status lists every image on it, which is most of its size.
        let narrow = |node: Value| {
            let kept = json!({"metadata": {"labels": node.at("/metadata/labels")}, "spec": node["spec"], "status": {"conditions": node.at("/status/conditions")}});
            Some((node.name().to_owned(), Some(kept)))
        };
        let mut nodes: BTreeMap<String, Option<Value>> =
            cluster.list_map(&Resource::NODES, &Query::default().cached(), narrow)?.into_iter().collect();
        if let Some(like) = like.as_ref().filter(|like| !nodes.contains_key(*like)) {
            let near = words::nearest(like, nodes.keys().map(String::as_str));
            return Err(Error::usage(format!("--like {like}: there is no such node"))
                .hint(near.map_or("kubectl get nodes".to_owned(), |near| format!("did you mean {near}?"))));
        }
        for name in named {
            nodes.entry(name.clone()).or_default();
        }
        let names = Names::new(nodes.keys().cloned().collect())?;
        let survey = traces::survey(&names, &tree, argocd.app_names()?.iter().map(|app| app.name.as_str()));
        report.results.extend(
            survey
                .unreadable
                .iter()
                .map(|error| Finding::from_error("repo-entry", "", error).with_status(Status::Unknown)),
        );

        let members: Vec<Member> = nodes
            .iter()
            .zip(&survey.by_node)
            .map(|((name, node), traces)| Member { name, roles: roles(node.as_ref()), traces })
            .collect();
        let (fleet, like) = (Fleet::new(&members), members.iter().find(|member| Some(member.name) == like.as_deref()));
        let mut complete = Vec::new();
        for member in members.iter().filter(|member| named.is_empty() || named.iter().any(|name| name == member.name)) {
            let mut found = vec![findings::readiness(member.name, nodes[member.name].as_ref())];
            match fleet.checklist(member, like) {
                Some(checklist) => {
                    found.extend(findings::compare(member, &checklist));
                    match found[1..].iter().all(|finding| finding.status == Status::Pass) {
                        true => complete.push(member.name),
                        false => findings::draw(&mut report.page, member, &checklist, &found[1..]),
                    }
                }
                // Many clusters declare nothing per node, which is no gap unless someone asks.
                None if named.is_empty() => found.push(
                    Finding::new(
                        Status::Skip,
                        "repo-file",
                        member.name,
                        "no sibling has anything per node to compare with",
                    )
                    .shown(),
                ),
                None => found.push(
                    Finding::new(
                        Status::Unknown,
                        "repo-file",
                        member.name,
                        "there is no onboarded sibling to learn from",
                    )
                    .hint("name one with --like NODE"),
                ),
            }
            report.results.extend(
                found.into_iter().map(|finding| if finding.status == Status::Pass { finding.shown() } else { finding }),
            );
        }
        if !complete.is_empty() {
            report.page.gap().say(format!("Nothing is missing for {}.", words::some(complete, 8)));
        } else if report.page.is_empty() && named.is_empty() {
            report.page.say(format!(
                "The repository declares nothing that the cluster's {} share.",
                words::count(nodes.len(), "node")
            ));
        }
        Ok(())
    }
}

fn roles(node: Option<&Value>) -> Vec<&str> {
    let labels = node.into_iter().flat_map(|node| node.entries("/metadata/labels"));
    labels.filter_map(|(key, _)| key.strip_prefix("node-role.kubernetes.io/")).collect()
}

fn main() -> ExitCode {
    cli::main::<OnboardNode>()
}
