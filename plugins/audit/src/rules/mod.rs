//! The rules, a file each: id, reason, examples and check. `explain`, the rule reference and the
//! tests of each rule's bad and good example all come from there.

mod annotation_too_large;
mod app_degraded;
mod app_not_in_cluster;
mod app_not_in_git;
mod app_not_reconciled;
mod app_spec_drift;
mod auto_sync_with_migration;
mod broad_ignore_differences;
mod broad_skip_dry_run;
mod cascading_delete;
mod control_plane_down;
mod crds_outdated;
mod crds_unmanaged;
mod default_project;
mod deletion_hung;
mod duplicate_application;
mod endless_healing;
mod excluded_resource;
mod first_sync_deadlock;
mod fleet_without_rolling_sync;
mod generator_matches_nothing;
mod generator_omits_file;
mod heal_fights_autoscaler;
mod immutable_field;
mod invalid_app_name;
mod invalid_manifest;
mod migration_unfinished;
mod misspelled_extension;
pub mod misspelled_kind;
mod not_highly_available;
mod not_onboarded;
mod pause_overdue;
mod project_deleted_first;
mod project_denies_app;
mod render_failed;
mod replace_on_stateful;
mod repo_trust_missing;
mod resource_before_crd;
mod root_prunes_itself;
mod secret_not_provided;
mod self_referencing_root;
mod service_without_endpoints;
mod shared_resource;
mod source_path_missing;
mod stale_checkout;
mod sync_failing;
mod sync_hung;
mod unmanaged_manifest;
mod unresolved_template;
pub mod unstable_render;
mod value_file_missing;
mod version_skew;
mod waves_do_not_wait;
mod web_terminal_open;
mod webhook_unavailable;

use clap::builder::PossibleValuesParser;
use gitops_shared::argocd::AppSpec;
use gitops_shared::gather::{Declared, Snapshot};
use gitops_shared::report::RuleDescription;
use gitops_shared::{ErrorKind, Finding, Result, Status, Workspace};

pub use self::not_highly_available::single_points;
use crate::live::{Installation, Live};

/// In the order in which they are shown.
pub const ALL: [&Rule; 55] = [
    &source_path_missing::RULE,
    &value_file_missing::RULE,
    &render_failed::RULE,
    &invalid_manifest::RULE,
    &misspelled_kind::RULE,
    &misspelled_extension::RULE,
    &invalid_app_name::RULE,
    &duplicate_application::RULE,
    &project_denies_app::RULE,
    &annotation_too_large::RULE,
    &replace_on_stateful::RULE,
    &unresolved_template::RULE,
    &self_referencing_root::RULE,
    &unmanaged_manifest::RULE,
    &generator_omits_file::RULE,
    &generator_matches_nothing::RULE,
    &waves_do_not_wait::RULE,
    &first_sync_deadlock::RULE,
    &resource_before_crd::RULE,
    &crds_unmanaged::RULE,
    &shared_resource::RULE,
    &cascading_delete::RULE,
    &project_deleted_first::RULE,
    &heal_fights_autoscaler::RULE,
    &unstable_render::RULE,
    &secret_not_provided::RULE,
    &excluded_resource::RULE,
    &default_project::RULE,
    &fleet_without_rolling_sync::RULE,
    &auto_sync_with_migration::RULE,
    &broad_ignore_differences::RULE,
    &broad_skip_dry_run::RULE,
    &app_not_in_cluster::RULE,
    &app_spec_drift::RULE,
    &immutable_field::RULE,
    &app_degraded::RULE,
    &sync_failing::RULE,
    &sync_hung::RULE,
    &deletion_hung::RULE,
    &endless_healing::RULE,
    &app_not_reconciled::RULE,
    &control_plane_down::RULE,
    &webhook_unavailable::RULE,
    &crds_outdated::RULE,
    &root_prunes_itself::RULE,
    &stale_checkout::RULE,
    &app_not_in_git::RULE,
    &service_without_endpoints::RULE,
    &not_onboarded::RULE,
    &pause_overdue::RULE,
    &migration_unfinished::RULE,
    &repo_trust_missing::RULE,
    &web_terminal_open::RULE,
    &version_skew::RULE,
    &not_highly_available::RULE,
];

pub struct Rule {
    /// Scripts and `gitops.yaml` name it, so it never changes.
    pub id: &'static str,
    pub level: Level,
    pub check: Check,
    /// What it finds.
    pub summary: &'static str,
    /// Why that matters.
    pub reason: &'static str,
    pub fix: &'static str,
    /// Files, each under a comment with its path, and objects under `# in the cluster`.
    pub bad: &'static str,
    /// What differs from the bad example.
    pub good: &'static str,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Level {
    /// Something is broken, or will break.
    Fail,
    /// A real risk.
    Warn,
    /// A warning, but checked only on request.
    Advice,
}

/// A check, by what it needs. An error makes the rule `unknown`.
#[derive(Clone, Copy)]
pub enum Check {
    /// The checkout's files, beside the trees of all its clusters at once.
    Files(fn(&Declared) -> Result<Vec<Finding>>),
    /// The trees of one cluster.
    Repository(fn(&Declared) -> Result<Vec<Finding>>),
    /// It needs only the repository, and takes the cluster into account where one is read.
    RepositoryInContext(fn(&Declared, &Snapshot) -> Result<Vec<Finding>>),
    /// The trees of all clusters at once, on an API server that it starts.
    Sandbox(fn(&Declared) -> Result<Vec<Finding>>),
    Remote(fn(&Workspace) -> Result<Vec<Finding>>),
    Cluster(fn(&Live) -> Result<Vec<Finding>>),
    /// All the clusters that were read, at once.
    Fleet(fn(&[Installation]) -> Vec<Finding>),
}

pub fn find(id: &str) -> Option<&'static Rule> {
    ALL.into_iter().find(|rule| rule.id == id)
}

pub fn parser() -> PossibleValuesParser {
    PossibleValuesParser::new(ALL.map(|rule| rule.id))
}

impl Level {
    pub fn word(self) -> &'static str {
        match self {
            Self::Fail => "fail",
            Self::Warn => "warn",
            Self::Advice => "advice",
        }
    }
}

impl Check {
    /// None for a check that needs more than the repository.
    pub fn on_repository(self, declared: &Declared, snapshot: &Snapshot) -> Option<Result<Vec<Finding>>> {
        match self {
            Self::Files(check) | Self::Repository(check) | Self::Sandbox(check) => Some(check(declared)),
            Self::RepositoryInContext(check) => Some(check(declared, snapshot)),
            Self::Remote(_) | Self::Cluster(_) | Self::Fleet(_) => None,
        }
    }

    pub fn needs(self) -> &'static str {
        match self {
            Self::Files(_) | Self::Repository(_) | Self::RepositoryInContext(_) => "repository",
            Self::Sandbox(_) => "repository and sandbox",
            Self::Remote(_) => "remote",
            Self::Cluster(_) | Self::Fleet(_) => "cluster",
        }
    }
}

impl Rule {
    fn finding(&self, subject: impl std::fmt::Display, message: impl Into<String>) -> Finding {
        Finding::new(if self.level == Level::Fail { Status::Fail } else { Status::Warn }, self.id, subject, message)
            .hint(self.fix)
    }

    /// A finding for each fault that rendering met, chosen by the fault's id.
    fn of_render_faults(&self, facts: &Declared, is_ours: fn(Option<&str>) -> bool) -> Vec<Finding> {
        let mut findings = Vec::new();
        for node in facts.inventory.distinct() {
            for fault in
                node.rendered.problems.iter().filter(|fault| fault.kind == ErrorKind::Failed && is_ours(fault.id))
            {
                // A path with a placeholder in it is unresolved-template's.
                if fault.id.is_some()
                    && node.parent.is_some()
                    && ["{{", "<no value>"].iter().any(|mark| fault.message.contains(mark))
                {
                    continue;
                }
                let finding = Finding::from_error(self.id, facts.label(node), fault);
                let pointer =
                    node.spec.as_ref().map_or("/spec".to_owned(), |spec| field_named_in(spec, &fault.message));
                findings.push(
                    Finding { hint: finding.hint.clone().or(Some(self.fix.to_owned())), ..finding }
                        .at(facts.place(node, &pointer)),
                );
            }
        }
        findings
    }

    pub fn markdown(&self) -> String {
        format!(
            "{}. {}\n\nFix: {}.\n\nBad:\n\n```yaml\n{}```\n\nGood:\n\n```yaml\n{}```\n",
            self.summary, self.reason, self.fix, self.bad, self.good
        )
    }

    pub fn description(&self) -> RuleDescription {
        RuleDescription { id: self.id, summary: self.summary, help: self.markdown() }
    }
}

/// The JSON pointer of the value file, path or revision that a message names.
fn field_named_in(spec: &AppSpec, message: &str) -> String {
    let is_named = |text: &str| !text.is_empty() && message.contains(&format!(" {text} "));
    let named = spec.sources().iter().enumerate().find_map(|(index, source)| {
        let file = source
            .helm
            .iter()
            .flat_map(|helm| &helm.value_files)
            .position(|file| is_named(file))
            .map(|file| format!("/helm/valueFiles/{file}"));
        let field = [("/path", &source.path), ("/targetRevision", &source.target_revision)]
            .into_iter()
            .find(|(_, text)| is_named(text));
        Some((index, file.or(field.map(|(pointer, _)| pointer.to_owned()))?))
    });
    let (index, field) = named.unwrap_or_default();
    if spec.has_multiple_sources() { format!("/spec/sources/{index}{field}") } else { format!("/spec/source{field}") }
}
