//! `kubectl gitops audit`: what git declares beside what the cluster holds.

mod apps;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use gitops_shared::Result;
use gitops_shared::cli::{self, ClusterFlags, OutputFlags, Plugin, Reach, RepoFlags, Waivers};
use gitops_shared::report::Report;
use gitops_shared::ui::Ui;

/// Show checkout, remote and cluster side by side
#[derive(Parser)]
#[command(version)]
struct Audit {
    #[command(subcommand)]
    command: Command,
    /// The file of a root app; repeatable [default: gitops.yaml's, the cluster's, or inferred]
    #[arg(long, global = true, value_name = "FILE")]
    root: Vec<PathBuf>,
    /// Exit 1 on a warning too
    #[arg(long, global = true)]
    strict: bool,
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
    /// Draw the tree of apps under each root; changes nothing
    Apps {
        /// Add each app's declared spec, and the objects that it deploys, to the JSON
        #[arg(long)]
        detail: bool,
    },
}

impl Plugin for Audit {
    const NAME: &'static str = "audit";

    fn output(&self) -> &OutputFlags {
        &self.output
    }

    fn run(&self, ui: Ui, report: &mut Report) -> Result<()> {
        report.strict = self.strict;
        match self.command {
            Command::Apps { detail } => apps::run(self, detail, ui, report),
        }
    }
}

fn main() -> ExitCode {
    cli::main::<Audit>()
}
