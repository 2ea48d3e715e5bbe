//! `audit check`: gathers each cluster, and runs the rules.

use std::collections::HashSet;

use gitops_shared::cli::ClusterFlags;
use gitops_shared::cluster::ArgoCd;
use gitops_shared::inventory::RootSource;
use gitops_shared::render::Renderer;
use gitops_shared::repo::View;
use gitops_shared::report::{Finding, Report, Status};
use gitops_shared::ui::{Progress, Ui};
use gitops_shared::{Error, ErrorKind, Result, Workspace, threads, words};

use crate::facts::{self, CLUSTER, Declared, Installation, Live, NOT_EVALUATED};
use crate::rules::{self, Check, Level, Rule};
use crate::{Audit, present, silence};

const UNREADABLE_FILE: &str = "unreadable-file";

/// Which rules to check. It may stand before `check` and after it.
#[derive(clap::Args, Default)]
pub struct Choice {
    /// Check only this rule, and list all of its findings; repeatable
    #[arg(long, value_name = "ID", value_delimiter = ',', hide_possible_values = true, value_parser = rules::parser())]
    pub rule: Vec<String>,
    /// Check the rules that are only advice too
    #[arg(long)]
    pub advice: bool,
}

impl Choice {
    pub fn joined(&self, other: &Self) -> Self {
        Self { rule: [&self.rule[..], &other.rule].concat(), advice: self.advice || other.advice }
    }
}

struct Run<'a> {
    audit: &'a Audit,
    workspace: &'a Workspace,
    rules: Vec<&'static Rule>,
    progress: Progress,
    findings: Vec<Finding>,
    /// The rules that were checked in at least one place.
    checked: HashSet<&'static str>,
    installations: Vec<Installation>,
    /// A sentence on what was read, for each cluster.
    scopes: Vec<String>,
}

/// What `--allow` and `gitops.yaml` may name.
pub fn ids() -> Vec<&'static str> {
    rules::ALL.iter().map(|rule| rule.id).chain([NOT_EVALUATED, CLUSTER, UNREADABLE_FILE]).collect()
}

pub fn run(audit: &Audit, choice: &Choice, ui: Ui, report: &mut Report) -> Result<()> {
    audit.waivers.check_ids(&ids())?;
    let workspace = audit.workspace()?;
    silence::validate(&workspace.config)?;
    let is_chosen = |rule: &&Rule| {
        if choice.rule.is_empty() {
            choice.advice || rule.level != Level::Advice
        } else {
            choice.rule.iter().any(|id| id == rule.id)
        }
    };
    let mut run = Run {
        audit,
        workspace: &workspace,
        rules: rules::ALL.iter().copied().filter(is_chosen).collect(),
        progress: ui.progress("reading"),
        findings: Vec::new(),
        checked: HashSet::new(),
        installations: Vec::new(),
        scopes: Vec::new(),
    };
    match audit.cluster.context.as_slice() {
        _ if !audit.reach.uses_cluster() => run.visit(None)?,
        [] | [_] => {
            let argocd = audit.argocd(&audit.cluster, &workspace)?;
            report.context = Some(argocd.cluster.context.to_string());
            run.visit(Some(&argocd))?;
        }
        several => run.visit_each(several)?,
    }
    run.compare_installations();
    let unchecked = run.account_for_each_rule();
    let Run { mut findings, rules, installations, scopes, progress, .. } = run;
    drop(progress);

    findings.sort_by_key(|finding| (finding.status, rules.iter().position(|rule| rule.id == finding.id)));
    let silenced = silence::apply(&workspace, &mut findings);
    audit.waivers.accept_unknowns(&mut findings);
    report.results = findings.into_iter().map(|finding| audit.waivers.waive(finding)).collect();
    report.rules = rules.iter().map(|rule| rule.description()).collect();
    scopes.iter().fold(&mut report.page, |page, scope| page.say(scope));
    present::installations(&installations, report);
    present::snippets(&workspace, &mut report.results);
    present::groups(report, !choice.rule.is_empty(), |id| {
        rules::find(id).map_or("-o json".to_owned(), |_| format!("--rule {id}"))
    });
    present::fold_skips(report);
    report.page.gap();
    for note in
        unchecked.into_iter().chain((silenced > 0).then(|| format!("{} silenced.", words::count(silenced, "finding"))))
    {
        report.page.say(note);
    }
    report.markdown = Some(present::markdown("audit", &scopes.join(" "), "", report));
    Ok(())
}

impl Run<'_> {
    /// One unreachable cluster does not stop the others.
    fn visit_each(&mut self, contexts: &[String]) -> Result<()> {
        let mut seen = HashSet::new();
        let contexts: Vec<&String> = contexts.iter().filter(|context| seen.insert(*context)).collect();
        let (audit, workspace) = (self.audit, self.workspace);
        let found = threads::each(&contexts, |context| {
            audit.argocd(&ClusterFlags { context: vec![(*context).clone()], ..audit.cluster.clone() }, workspace)
        });
        for (context, argocd) in contexts.into_iter().zip(found) {
            let start = self.findings.len();
            if let Err(error) = argocd.and_then(|argocd| self.visit(Some(&argocd))) {
                self.findings.push(Finding::from_error(CLUSTER, context, &error).with_status(Status::Unknown));
            }
            self.findings[start..]
                .iter_mut()
                .for_each(|finding| _ = finding.context.get_or_insert_with(|| context.clone()));
        }
        if self.installations.is_empty() && audit.has_repository(workspace) {
            self.visit(None)?;
        }
        // A fault of the repository is the same whichever cluster reads it.
        let mut said = HashSet::new();
        let is_of_a_cluster = |finding: &Finding| {
            finding.id == CLUSTER
                || rules::find(&finding.id).is_some_and(|rule| matches!(rule.check, Check::Cluster(_)))
        };
        self.findings.retain(|finding| {
            is_of_a_cluster(finding)
                || said.insert((
                    finding.id.clone(),
                    finding.subject.clone(),
                    finding.message.clone(),
                    finding.place.clone(),
                ))
        });
        Ok(())
    }

    fn visit(&mut self, argocd: Option<&ArgoCd>) -> Result<()> {
        let (audit, workspace) = (self.audit, self.workspace);
        self.progress.update("reading the cluster");
        let (survey, projects) =
            argocd.map(|argocd| Ok(facts::survey(argocd, argocd.live_apps()?))).transpose()?.unzip();
        self.findings.extend(survey.iter().filter_map(|survey| facts::unlisted(&survey.live)));
        self.progress.update("rendering the checkout");
        let renderer = Renderer::new(&workspace.repositories, argocd, audit.cluster.namespace.as_deref());
        let declared = audit
            .has_repository(workspace)
            .then(|| Declared::gather(workspace, renderer, &audit.root, survey.as_ref(), View::WorkTree))
            .transpose()?;
        let is_one_of_several = audit.cluster.context.len() > 1;
        let live = argocd.zip(survey.as_ref()).zip(projects).map(|((argocd, survey), projects)| {
            Live::new(workspace, argocd, survey, projects, declared.as_ref(), is_one_of_several)
        });

        self.progress.update("checking the rules");
        let outcomes = threads::each(&self.rules, |rule| match rule.check {
            Check::Repository(check) => declared.as_ref().map(check),
            Check::Remote(check) => (!audit.reach.offline && workspace.checkout().is_some()).then(|| check(workspace)),
            Check::Cluster(check) => live.as_ref().map(check),
            Check::Fleet(_) => None,
        });
        gitops_shared::interrupt::check()?;
        for (rule, outcome) in self.rules.iter().zip(outcomes) {
            match outcome {
                None | Some(Err(Error { kind: ErrorKind::Skipped, .. })) => continue,
                Some(Ok(findings)) => self.findings.extend(findings),
                Some(Err(error)) => {
                    self.findings.push(Finding::from_error(rule.id, "", &error).with_status(Status::Unknown))
                }
            }
            self.checked.insert(rule.id);
        }
        self.report_blind_spots(declared.as_ref(), live.as_ref());
        self.scopes.push(scope(declared.as_ref(), live.as_ref()));
        self.installations.extend(live.as_ref().map(Live::installation));
        Ok(())
    }

    /// What no rule could look into.
    fn report_blind_spots(&mut self, declared: Option<&Declared>, live: Option<&Live>) {
        let Some(declared) = declared else { return };
        for node in declared.inventory.distinct() {
            let unread = node.rendered.problems.iter().filter(|problem| problem.kind != ErrorKind::Failed);
            self.findings.extend(unread.map(|problem| {
                Finding::from_error(NOT_EVALUATED, declared.label(node), problem).at(declared.inventory.place(node))
            }));
        }
        for (node, problem) in live.map(Live::unread_on_remote).unwrap_or_default() {
            self.findings.push(Finding::from_error(
                NOT_EVALUATED,
                declared.label(node),
                &problem.clone().context("on the remote branch"),
            ));
        }
        // No root reads such a file, so it breaks nothing; but it may have been meant as a root.
        let read: HashSet<_> = declared
            .inventory
            .nodes
            .iter()
            .flat_map(|node| &node.rendered.problems)
            .map(|problem| &problem.place)
            .collect();
        let unread = declared.broken_files.iter().filter(|problem| !read.contains(&problem.place));
        self.findings
            .extend(unread.map(|problem| Finding::from_error(UNREADABLE_FILE, "", problem).with_status(Status::Warn)));
        if declared.inventory.nodes.is_empty() && live.is_none() {
            let nothing = Finding::new(
                Status::Unknown,
                NOT_EVALUATED,
                "",
                "the checkout declares no Application or ApplicationSet, so nothing was checked",
            );
            self.findings
                .push(nothing.hint("run this in your GitOps repository, or name the root app's file with --root FILE"));
        }
    }

    fn compare_installations(&mut self) {
        for rule in self.rules.iter().filter(|_| !self.installations.is_empty()) {
            if let Check::Fleet(check) = rule.check {
                self.findings.extend(check(&self.installations));
                self.checked.insert(rule.id);
            }
        }
    }

    /// Gives each rule without a finding its `pass` or `skip`, and says how many were skipped.
    fn account_for_each_rule(&mut self) -> Option<String> {
        let lack = match self.audit.reach {
            reach if reach.offline => "the cluster or the network",
            reach if reach.no_cluster || self.installations.is_empty() => "the cluster",
            _ => "a checkout",
        };
        let silent: Vec<&Rule> = self
            .rules
            .iter()
            .copied()
            .filter(|rule| self.findings.iter().all(|finding| finding.id != rule.id))
            .collect();
        for rule in silent {
            let finding = match self.checked.contains(rule.id) {
                true => Finding::new(Status::Pass, rule.id, "", "nothing found"),
                false => Finding::new(Status::Skip, rule.id, "", format!("it needs {lack}")),
            };
            self.findings.push(finding.shown());
        }
        let unchecked = self.rules.len() - self.checked.len();
        (unchecked > 0).then(|| format!("Not checked without {lack}: {}.", words::count(unchecked, "rule")))
    }
}

fn scope(declared: Option<&Declared>, live: Option<&Live>) -> String {
    let in_git = declared.map(|declared| {
        let (inventory, how) =
            (&declared.inventory, if declared.root_source == RootSource::Inferred { "inferred root" } else { "root" });
        let apps =
            inventory.distinct().filter(|node| node.id.kind == gitops_shared::argocd::AppKind::Application).count();
        let roots = words::some(inventory.roots().map(|root| declared.label(root)), 3);
        format!("{} under {} ({roots})", words::count(apps, "app"), words::count(inventory.roots().count(), how))
            .replace(" ()", "")
    });
    let in_cluster = live.map(|live| {
        format!("{} in context {}", words::count(live.apps().apps.len(), "live app"), live.argocd.cluster.context)
    });
    format!("Read {}.", words::some(in_git.into_iter().chain(in_cluster), 2))
}
