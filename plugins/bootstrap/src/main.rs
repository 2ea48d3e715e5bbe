//! `kubectl gitops bootstrap`: the steps that come before GitOps can take over.

mod apply;
mod rollout;
mod root;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use gitops_shared::cli::{self, ClusterFlags, OutputFlags, Plugin, RepoFlags, Waivers, WriteFlags};
use gitops_shared::cluster::{ArgoCd, Connector};
use gitops_shared::inventory::read_root_file;
use gitops_shared::procedure::{Mode, Runner, Step};
use gitops_shared::report::Report;
use gitops_shared::ui::Ui;
use gitops_shared::{Error, Result, Workspace, words};

use self::root::RootStep;

/// Apply the root app and wait for its children
#[derive(Parser)]
#[command(version, after_help = "Example:\n  kubectl gitops bootstrap apply --root root-app.yaml")]
struct Bootstrap {
    #[command(subcommand)]
    command: Command,
    /// The file of a root app, in place of the steps in gitops.yaml; repeatable
    #[arg(long, global = true, value_name = "FILE")]
    root: Vec<PathBuf>,
    /// Run only this step; repeatable
    #[arg(long, global = true, value_name = "STEP")]
    only: Vec<String>,
    /// Leave this step out; repeatable
    #[arg(long, global = true, value_name = "STEP")]
    skip: Vec<String>,
    #[command(flatten)]
    write: WriteFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    repo: RepoFlags,
    #[command(flatten)]
    output: OutputFlags,
}

#[derive(Subcommand)]
enum Command {
    /// Show each step's state and diff; changes nothing
    Plan,
    /// Do what is not done, asking before each change
    Apply,
    /// Exit 1 if any step is not done; changes nothing
    Verify,
}

impl Plugin for Bootstrap {
    const NAME: &'static str = "bootstrap";

    fn output(&self) -> &OutputFlags {
        &self.output
    }

    fn run(&self, ui: Ui, report: &mut Report) -> Result<()> {
        let workspace = Workspace::open(&self.repo, false, self.cluster.timeout)?;
        let config = &workspace.config;
        let mut planned: Vec<(&str, Option<&str>, PathBuf)> = match self.root.as_slice() {
            [] => config
                .bootstrap
                .iter()
                .map(|step| (step.name.as_str(), step.why.as_deref(), config.file.resolve(&step.root.path)))
                .collect(),
            files => files.iter().map(|file| ("root", None, file.clone())).collect(),
        };
        if planned.is_empty() {
            return Err(Error::usage("there is nothing to bootstrap")
                .hint("name the root app's file with --root FILE, or add a `bootstrap` section to gitops.yaml"));
        }
        let names: Vec<&str> = planned.iter().map(|(name, ..)| *name).collect();
        if let Some(unknown) = self.only.iter().chain(&self.skip).find(|typed| !names.contains(&typed.as_str())) {
            return Err(Error::usage(format!("there is no step named {unknown}"))
                .hint(format!("the steps are {}", words::some(&names, 12))));
        }
        let is_listed = |list: &[String], name: &str| list.iter().any(|listed| listed == name);
        planned
            .retain(|(name, ..)| (self.only.is_empty() || is_listed(&self.only, name)) && !is_listed(&self.skip, name));
        // Every file is read before the first write.
        let files = planned.iter().map(|(_, _, file)| read_root_file(&workspace, file)).collect::<Result<Vec<_>>>()?;

        let argocd = ArgoCd::find(&Connector::new(&self.cluster)?)?;
        report.context = Some(argocd.cluster.context.to_string());
        let mut steps: Vec<RootStep> = planned
            .iter()
            .zip(files)
            .map(|((name, why, _), manifests)| RootStep::new(&argocd, name, *why, manifests))
            .collect();
        let mode = match self.command {
            Command::Plan => Mode::Plan,
            Command::Apply => Mode::Apply,
            Command::Verify => Mode::Verify,
        };
        let runner = Runner {
            ui,
            cluster: &argocd.cluster,
            home: &argocd.cluster,
            config,
            flags: self.write,
            waivers: &Waivers::default(),
            timeout: self.cluster.timeout,
            is_ordered: true,
        };
        runner.run(mode, &mut steps.iter_mut().map(|step| step as &mut dyn Step).collect::<Vec<_>>(), report).map(drop)
    }
}

fn main() -> ExitCode {
    cli::main::<Bootstrap>()
}
