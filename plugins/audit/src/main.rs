//! `kubectl gitops audit`: what git declares beside what the cluster holds.

mod apps;
mod check;
mod deletion;
mod explain;
mod facts;
mod impact;
mod present;
mod rules;
mod silence;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgAction, Parser, Subcommand};
use gitops_shared::cli::{self, ClusterFlags, OutputFlags, Plugin, Reach, RepoFlags, Waivers};
use gitops_shared::cluster::{ArgoCd, Connector};
use gitops_shared::report::{Format, Report};
use gitops_shared::ui::Ui;
use gitops_shared::{Error, Result, Workspace};

/// Find what is broken or will break, and what a change would delete; changes nothing
#[derive(Parser)]
#[command(
    version,
    mut_arg("output", |output| output.value_parser(cli::formats(&["text", "json", "markdown", "sarif"]))),
    mut_arg("context", |context| context.action(ArgAction::Append).help("The kubeconfig context of the cluster that Argo CD runs in; repeatable for check")),
    after_help = "Examples:
  kubectl gitops audit
  kubectl gitops audit --no-cluster -o sarif
  kubectl gitops audit impact -o markdown
  kubectl gitops audit impact --if-deleted postgres"
)]
struct Audit {
    #[command(subcommand)]
    command: Option<Command>,
    /// The file of a root app; repeatable [default: gitops.yaml's, the cluster's, or inferred]
    #[arg(long, global = true, value_name = "FILE")]
    root: Vec<PathBuf>,
    #[command(flatten)]
    choice: check::Choice,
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
    /// Check the repository, the remote and the cluster against the rules (the default)
    Check(check::Choice),
    /// Draw the tree of apps under each root
    Apps {
        /// Add each app's declared spec, and the objects that it deploys, to the JSON
        #[arg(long)]
        detail: bool,
    },
    /// Show what merging the work tree would create, change, orphan and delete
    Impact(impact::Question),
    /// Say what a rule finds, why it matters and how to mend it
    Explain {
        /// [default: list the rules]
        #[arg(value_name = "RULE", hide_possible_values = true, value_parser = explain::parser())]
        id: Option<String>,
    },
}

impl Plugin for Audit {
    const NAME: &'static str = "audit";
    const DEFAULT_SUBCOMMAND: Option<&'static str> = Some("check");

    fn output(&self) -> &OutputFlags {
        &self.output
    }

    fn run(&self, ui: Ui, report: &mut Report) -> Result<()> {
        report.strict = self.strict;
        let by_default = Command::Check(check::Choice::default());
        let command = self.command.as_ref().unwrap_or(&by_default);
        let misfit = match command {
            Command::Check(_) => None,
            _ if self.cluster.context.len() > 1 => Some("more than one --context"),
            _ if !self.choice.rule.is_empty() || self.choice.advice => Some("--rule and --advice"),
            Command::Apps { .. } | Command::Explain { .. } if self.output.output == Format::Sarif => Some("-o sarif"),
            Command::Apps { .. } if self.output.output == Format::Markdown => Some("-o markdown"),
            _ => None,
        };
        if let Some(flags) = misfit {
            return Err(Error::usage(format!("this command does not take {flags}"))
                .hint(format!("{} audit check", cli::suite())));
        }
        match command {
            Command::Check(choice) => check::run(self, &choice.joined(&self.choice), ui, report),
            Command::Apps { detail } => apps::run(self, *detail, ui, report),
            Command::Impact(question) => impact::run(self, question, ui, report),
            Command::Explain { id } => {
                explain::run(id.as_deref(), report);
                Ok(())
            }
        }
    }
}

impl Audit {
    /// Fails where there is neither a repository nor a cluster to read.
    fn workspace(&self) -> Result<Workspace> {
        let workspace = Workspace::open(&self.repo, self.reach.offline, self.cluster.timeout)?;
        if !self.reach.uses_cluster() && !self.has_repository(&workspace) {
            workspace.require_checkout()?;
        }
        Ok(workspace)
    }

    fn has_repository(&self, workspace: &Workspace) -> bool {
        workspace.checkout().is_some() || !self.root.is_empty()
    }

    fn argocd(&self, flags: &ClusterFlags, workspace: &Workspace) -> Result<ArgoCd> {
        let connector = Connector::new(flags)?;
        connector.home().map_err(|error| match self.has_repository(workspace) {
            true => {
                let own = error.hint.clone().unwrap_or_else(|| "check --context".into());
                error.hint(format!("{own}\nto read only the repository, add --no-cluster"))
            }
            false => error,
        })?;
        ArgoCd::find(&connector)
    }
}

fn main() -> ExitCode {
    cli::main::<Audit>()
}
