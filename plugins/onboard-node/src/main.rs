//! `kubectl gitops onboard-node`: an omission is not drift, so everything stays green. This finds it.

mod add;
mod daemons;
mod extras;
mod metrics;
mod monitors;
mod nodes;
mod prometheus;
mod survey;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use gitops_shared::Result;
use gitops_shared::cli::{self, ClusterFlags, OutputFlags, Plugin, Reach, RepoFlags, Waivers, WriteFlags};
use gitops_shared::onboard::{self, AddOptions, Fleet};
use gitops_shared::report::Report;
use gitops_shared::ui::Ui;

use self::prometheus::PrometheusFlags;
use self::survey::{Session, Survey};

/// Find nodes that the repository forgot, and add them
#[derive(Parser)]
#[command(
    version,
    after_help = "Examples:
  kubectl gitops onboard-node check
  kubectl gitops onboard-node add node-4 --like node-3 --wait"
)]
struct OnboardNode {
    #[command(subcommand)]
    command: Command,
    /// Learn from this node alone, and require all of its files and entries
    #[arg(long, global = true, value_name = "NODE")]
    like: Option<String>,
    /// Exit 1 on a warning too
    #[arg(long, global = true)]
    strict: bool,
    #[command(flatten)]
    prometheus: PrometheusFlags,
    #[command(flatten)]
    write: WriteFlags,
    #[command(flatten)]
    waivers: Waivers,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    repo: RepoFlags,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    output: OutputFlags,
}

#[derive(Subcommand)]
enum Command {
    /// Compare nodes with their siblings, layer by layer; changes nothing
    Check {
        /// The nodes to check [default: all]
        #[arg(value_name = "NODE")]
        nodes: Vec<String>,
    },
    /// Copy a sibling's files and list entries for a node; never pushes
    Add {
        /// It need not have joined yet
        #[arg(value_name = "NODE")]
        node: Option<String>,
        #[command(flatten)]
        options: AddOptions,
        /// Then follow the layers until all are green
        #[arg(long)]
        wait: bool,
    },
    /// Write what is learned to the `nodes` section of gitops.yaml
    Init,
}

const LAYERS: [&str; 10] = [
    "node-ready",
    "daemon-pods",
    "labels",
    "repo-file",
    "repo-entry",
    "pushed",
    "application",
    "resource",
    "monitor",
    "metrics",
];

impl Plugin for OnboardNode {
    const NAME: &'static str = "onboard-node";

    fn output(&self) -> &OutputFlags {
        &self.output
    }

    fn run(&self, ui: Ui, report: &mut Report) -> Result<()> {
        report.strict = self.strict;
        self.waivers.check_ids(&LAYERS)?;
        let session = Session::open(self, ui)?;
        report.context = session.clusters.as_ref().map(|(_, nodes)| nodes.context.to_string());
        let workspace = session.workspace()?;
        match &self.command {
            Command::Check { nodes } => {
                let survey = Survey::gather(&session, &workspace, nodes)?;
                let fleet = Fleet::new(&survey.roll.members, survey.roll.config);
                onboard::present(survey.sheets(&fleet, nodes), !nodes.is_empty(), report);
                report.results.extend(survey.remarks(nodes));
            }
            Command::Add { node, options, wait } => {
                add::run(&session, &workspace, node.as_ref(), options, *wait, report)?
            }
            Command::Init => {
                onboard::init(&Survey::gather(&session, &workspace, &[])?.roll, &workspace, self.write.dry_run, report)?
            }
        }
        self.waivers.accept_unknowns(&mut report.results);
        Ok(())
    }
}

fn main() -> ExitCode {
    cli::main::<OnboardNode>()
}
