//! `audit apps`: gathers the three places, and reports what could not be read.

mod draw;
mod meaning;
mod rows;

use std::collections::HashSet;
use std::sync::Arc;

use gitops_shared::argocd::{AppKind, AppName};
use gitops_shared::gather::{CLUSTER, Coverage, Declared, Scope, Snapshot};
use gitops_shared::inventory::Node;
use gitops_shared::object::Object;
use gitops_shared::pause::Survey;
use gitops_shared::render::Manifest;
use gitops_shared::repo::{Checkout, Repositories, Standing};
use gitops_shared::report::Report;
use gitops_shared::sync::forecast::NOT_EVALUATED;
use gitops_shared::ui::Ui;
use gitops_shared::{Error, ErrorKind, Finding, Place, Reading, Result, Status, words};
use jiff::Timestamp;
use serde_json::{Value, json};

use self::rows::{Places, Row};
use crate::Audit;
use crate::rules::misspelled_kind;

const STALE_CHECKOUT: &str = "stale-checkout";

#[derive(clap::Args)]
pub struct View {
    /// Show only this app or set, and what is below it
    #[arg(value_name = "APP")]
    app: Option<String>,
    /// Show every app's sources, and add its declared spec and its objects to the JSON
    #[arg(long)]
    pub detail: bool,
}

pub fn waivable() -> Vec<&'static str> {
    vec![NOT_EVALUATED, STALE_CHECKOUT, CLUSTER]
}

pub fn run(audit: &Audit, scope: Scope, view: &View, ui: Ui, report: &mut Report) -> Result<()> {
    audit.waivers.check_ids(&waivable())?;
    let snapshot = crate::open(scope)?;
    report.context = crate::context_of(&snapshot)?;
    let progress = ui.progress("reading the cluster");
    // Without them the cluster's column is left out, and the gaps say why.
    let live = snapshot.live().known().ok();
    report.results.extend(snapshot.gaps());
    let pauses = if live.is_some() { pauses(&snapshot, report) } else { None };

    let mut local = None;
    let mut remote = None;
    if snapshot.has_repository() {
        progress.update("rendering the checkout");
        let repositories = &snapshot.workspace().repositories;
        let declared = local.insert(snapshot.declared()?);
        let coverage = Coverage { live: live.map(|live| live.apps.len()), ..declared.coverage() };
        report.page.say(coverage.headline());
        crate::present::coverage(&coverage, report);
        report.results.extend(coverage.blindness());
        progress.update("asking the remote");
        let standings: Vec<_> =
            repositories.checkouts.iter().map(|checkout| standing(repositories, checkout, report)).collect();
        report.set_data("checkouts", standings);
        report.set_data("rootsFrom", declared.root_source);
        if !audit.reach.offline {
            progress.update("rendering the remote branch");
            remote = Some(declared.as_pushed()?);
        }
        report_problems(declared, remote.as_ref(), report);
        // Such a file is in no tree, and would be missed without a word.
        report.results.extend(misspelled_kind::of_apps(declared).map(|finding| finding.with_status(Status::Warn)));
    }
    drop(progress);

    let now = snapshot.argocd().known().map_or_else(|_| Timestamp::now(), |argocd| argocd.cluster.now());
    let places = Places {
        snapshot: &snapshot,
        local,
        remote: remote.as_ref(),
        live: live.map(Arc::as_ref),
        pauses,
        has_detail: view.detail,
        now,
    };
    let mut rows = places.rows();
    if let Some(typed) = &view.app {
        rows = subtree(rows, typed, snapshot.namespace(), report)?;
    }
    let unreached = local.map_or(&[][..], |declared| &declared.unreached);
    draw::trees(&mut report.page, &rows, &places);

    for (key, kind) in [("applications", AppKind::Application), ("applicationSets", AppKind::ApplicationSet)] {
        report.set_data(key, rows.iter().filter(|row| row.kind == kind).collect::<Vec<_>>());
    }
    report.set_data("unreached", unreached.iter().map(|manifest| declaration(manifest)).collect::<Vec<_>>());
    audit.waivers.accept_unknowns(&mut report.results);
    crate::present::fold_skips(report);
    Ok(())
}

/// The rows of an app and of all below it, in each tree that has it. What was found of other apps goes too.
fn subtree(rows: Vec<Row>, typed: &str, argocd_namespace: &str, report: &mut Report) -> Result<Vec<Row>> {
    let names: Vec<AppName> = rows.iter().map(|row| AppName::new(&row.namespace, &row.name)).collect();
    let wanted = match AppName::resolve(typed, names.iter(), argocd_namespace) {
        Ok(wanted) => wanted,
        Err(error) if report.has(Status::Unknown) => {
            report.push(Finding::unknown(NOT_EVALUATED, typed, &error.context("not all could be read")));
            return Ok(Vec::new());
        }
        Err(error) => return Err(error),
    };
    let mut inside = Vec::new();
    let mut outside: HashSet<String> = names.iter().map(|name| name.short(argocd_namespace)).collect();
    let mut top_depth = None;
    for (row, name) in rows.into_iter().zip(&names) {
        top_depth = top_depth.filter(|top| row.depth > *top).or((*name == wanted).then_some(row.depth));
        if let Some(top) = top_depth {
            outside.remove(&name.short(argocd_namespace));
            inside.push(Row { depth: row.depth - top, ..row });
        }
    }
    report.results.retain(|finding| finding.id == STALE_CHECKOUT || !outside.contains(&finding.subject));
    Ok(inside)
}

fn pauses<'a>(snapshot: &'a Snapshot, report: &mut Report) -> Option<&'a Survey> {
    match snapshot.pauses() {
        Reading::Read(pauses) => {
            report.results.extend(pauses.gaps(CLUSTER));
            Some(pauses)
        }
        Reading::Unread(error) => {
            report.push(Finding::unknown(CLUSTER, "", &error.context("pauses are not shown")));
            None
        }
    }
}

fn declaration(manifest: &Manifest) -> Value {
    let place = manifest.place();
    let file = place.as_ref().map(|place| &place.file);
    let line = place.as_ref().and_then(|place| place.line);
    json!({"kind": manifest.object.kind(), "name": manifest.object.name(), "file": file, "line": line})
}

/// Leads the report with how far a checkout is behind, ahead or dirty.
fn standing(repositories: &Repositories, checkout: &Checkout, report: &mut Report) -> Value {
    let subject = checkout.root.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let dirty = checkout.changes().map(|changes| changes.len());
    let standing = if repositories.is_offline {
        Err(Error::skipped("the remote was not asked (--offline)"))
    } else {
        repositories.standing(checkout)
    };
    let mut finding = match &standing {
        Ok(standing) => distance(standing, &subject),
        Err(error) => Finding::from_error(STALE_CHECKOUT, &subject, error),
    };
    match &dirty {
        Ok(0) => {}
        Ok(files) => finding.message += &format!("; {} not committed", words::count(*files, "changed file")),
        Err(error) => finding.message += &format!("; {error}"),
    }
    if finding.status == Status::Pass && dirty != Ok(0) {
        finding.status = Status::Warn;
    }
    let page = report.page.item(format!("Checkout {subject}: "), finding.status.tone().of(&finding.message));
    page.hint("  ", finding.hint.as_deref());
    report.push(finding.shown());
    let standing = standing.ok();
    json!({
        "path": checkout.root.to_string_lossy(),
        "branch": checkout.branch,
        "remoteBranch": standing.as_ref().map(|standing| &standing.branch),
        "behind": standing.as_ref().map(|standing| standing.behind),
        "ahead": standing.as_ref().map(|standing| standing.ahead),
        "dirty": dirty.ok(),
    })
}

fn distance(standing: &Standing, subject: &str) -> Finding {
    let commits = |count| words::count(count, "commit");
    let (status, distance) = match (standing.behind, standing.ahead) {
        (0, 0) => (Status::Pass, "level with".to_owned()),
        (behind, 0) => (Status::Warn, format!("{} behind", commits(behind))),
        (0, ahead) => (Status::Warn, format!("{} ahead of", commits(ahead))),
        (behind, ahead) => (Status::Warn, format!("{} behind and {} ahead of", commits(behind), commits(ahead))),
    };
    let finding = Finding::new(status, STALE_CHECKOUT, subject, format!("{distance} the remote's {}", standing.branch));
    if standing.behind > 0 { finding.hint("git pull") } else { finding }
}

/// What is broken or could not be evaluated, each for its own app alone.
fn report_problems(local: &Declared, remote: Option<&Declared>, report: &mut Report) {
    let finding = |node: &Node, problem: &Error| {
        let id = if problem.kind == ErrorKind::Failed { problem.id.unwrap_or("render-failed") } else { NOT_EVALUATED };
        Finding::from_error(id, local.label(node), problem)
    };
    let mut reported = HashSet::new();
    for node in local.inventory.distinct() {
        for problem in &node.rendered.problems {
            reported.insert(&node.id);
            report.push(finding(node, problem).at(local.inventory.place(node)));
        }
    }
    let is_remote_unread =
        report.results.iter().any(|finding| finding.id == STALE_CHECKOUT && finding.status == Status::Unknown);
    for node in remote.iter().flat_map(|remote| remote.inventory.distinct()).filter(|node| !reported.contains(&node.id))
    {
        for problem in
            node.rendered.problems.iter().filter(|problem| !is_remote_unread || problem.kind == ErrorKind::Failed)
        {
            report.push(finding(node, &problem.clone().context("on the remote branch")));
        }
    }

    // No root reads such a file, so it breaks nothing; but it may have been meant as a root.
    let named: HashSet<Place> = report.results.iter().filter_map(|finding| finding.place.clone()).collect();

    for problem in
        local.broken_files.iter().filter(|problem| problem.place.as_ref().is_none_or(|place| !named.contains(place)))
    {
        report.push(Finding::from_error(crate::silence::UNREADABLE_FILE, "", problem).with_status(Status::Warn));
    }
}
