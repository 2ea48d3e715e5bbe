//! `audit apps`: gathers the three places, and reports what could not be read.

mod draw;
mod meaning;
mod rows;

use std::collections::HashSet;
use std::sync::Arc;

use gitops_shared::argocd::AppKind;
use gitops_shared::cluster::{ArgoCd, Connector};
use gitops_shared::inventory::{Inventory, Roots};
use gitops_shared::object::Object;
use gitops_shared::render::{Manifest, Renderer};
use gitops_shared::repo::{Checkout, Repositories, View};
use gitops_shared::report::{Finding, Report, Status};
use gitops_shared::ui::Ui;
use gitops_shared::{Error, ErrorKind, Result, Workspace, words};
use serde_json::json;

use self::rows::Places;
use crate::Audit;

const NOT_EVALUATED: &str = "not-evaluated";
const STALE_CHECKOUT: &str = "stale-checkout";
const CLUSTER: &str = "cluster";

pub fn run(audit: &Audit, has_detail: bool, ui: Ui, report: &mut Report) -> Result<()> {
    audit.waivers.check_ids(&[NOT_EVALUATED, STALE_CHECKOUT, CLUSTER])?;
    let workspace = Workspace::open(&audit.repo, audit.reach.offline, audit.cluster.timeout)?;
    let has_repository = workspace.checkout().is_some() || !audit.root.is_empty();
    let argocd = if audit.reach.uses_cluster() {
        let without = |error: Error| {
            if has_repository && error.id != Some(ArgoCd::NOT_INSTALLED) {
                error.hint("check --context, or add --no-cluster to read only the repository")
            } else {
                error
            }
        };
        Some(
            Connector::new(&audit.cluster)
                .and_then(|connector| connector.home().map_err(without).and_then(|_| ArgoCd::find(&connector)))?,
        )
    } else {
        if !has_repository {
            workspace.require_checkout()?;
        }
        None
    };
    report.context = argocd.as_ref().map(|argocd| argocd.cluster.context.to_string());

    let progress = ui.progress("reading the cluster");
    let live = argocd.as_ref().map(ArgoCd::live_tree).transpose()?;
    if let Some(live) = live.as_ref().filter(|live| !live.is_complete || !live.has_sets) {
        let missing =
            if live.has_sets { "applications.argoproj.io in all namespaces" } else { "applicationsets.argoproj.io" };
        report.push(Finding::new(
            Status::Unknown,
            CLUSTER,
            "",
            format!("some apps may be missing: you may not list {missing}"),
        ));
    }

    let renderer = Renderer::new(&workspace.repositories, argocd.as_ref(), audit.cluster.namespace.as_deref());
    let (mut local, mut remote, mut unreached) = (None, None, Vec::new());
    if has_repository {
        progress.update("asking the remote");
        let standings: Vec<_> = workspace
            .repositories
            .checkouts
            .iter()
            .map(|checkout| standing(&workspace.repositories, checkout, report))
            .collect();
        report.set_data("checkouts", standings);
        progress.update("rendering the checkout");
        let mut roots = Roots::find(&workspace, &renderer, &audit.root, live.as_ref())?;
        let inventory = local.insert(roots.expand(&renderer, &View::WorkTree)?);
        unreached = roots.unreached(inventory);
        report.set_data("rootsFrom", roots.source);
        if !audit.reach.offline {
            progress.update("rendering the remote branch");
            let pushed: Vec<_> = roots.manifests.iter().map(|root| as_pushed(&renderer, root)).collect();
            let manifests: Vec<_> = pushed.iter().map(|(manifest, _)| manifest.clone()).collect();
            remote = Some((
                Inventory::expand(&renderer, &manifests, &View::Remote)?,
                pushed.into_iter().map(|(_, is_there)| is_there).collect::<Vec<_>>(),
            ));
        }
        report_problems(inventory, remote.as_ref().map(|(remote, _)| remote), &roots, &renderer, report);
    }
    drop(progress);

    let places = Places {
        local: local.as_ref(),
        remote: remote.as_ref().map(|(inventory, _)| inventory),
        roots_on_remote: remote.as_ref().map_or(&[], |(_, roots)| roots),
        live: live.as_ref(),
        shows_all_live_roots: audit.root.is_empty(),
        has_detail,
        renderer: &renderer,
    };
    let rows = places.rows();
    let now = argocd.as_ref().map_or_else(jiff::Timestamp::now, |argocd| argocd.cluster.now());
    draw::trees(&mut report.page, &rows, &places, now);
    draw::unreached(&mut report.page, &unreached);
    for (key, kind) in [("applications", AppKind::Application), ("applicationSets", AppKind::ApplicationSet)] {
        report.set_data(key, rows.iter().filter(|row| row.kind == kind).collect::<Vec<_>>());
    }
    let declaration = |manifest: &Arc<Manifest>| {
        let place = manifest.place();
        json!({"kind": manifest.object.kind(), "name": manifest.object.name(), "file": place.as_ref().map(|place| &place.file), "line": place.as_ref().and_then(|place| place.line)})
    };
    report.set_data("unreached", unreached.iter().map(declaration).collect::<Vec<_>>());
    audit.waivers.accept_unknowns(&mut report.results);
    draw::fold_skips(report);
    Ok(())
}

/// Leads the report with how far a checkout is behind, ahead or dirty.
fn standing(repositories: &Repositories, checkout: &Checkout, report: &mut Report) -> serde_json::Value {
    let subject = checkout.root.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let dirty = checkout.changes().map(|changes| changes.len());
    let standing = if repositories.is_offline {
        Err(Error::skipped("the remote was not asked (--offline)"))
    } else {
        repositories.standing(checkout)
    };
    let edits = match &dirty {
        Ok(0) => String::new(),
        Ok(files) => format!("; {} not committed", words::count(*files, "changed file")),
        Err(error) => format!("; {error}"),
    };
    let finding = match &standing {
        Ok(standing) => {
            let counts = [(standing.behind, "behind"), (standing.ahead, "ahead of")]
                .into_iter()
                .filter(|(commits, _)| *commits > 0);
            let distance = counts
                .map(|(commits, way)| format!("{} {way}", words::count(commits, "commit")))
                .collect::<Vec<_>>()
                .join(" and ");
            let status = if distance.is_empty() && edits.is_empty() { Status::Pass } else { Status::Warn };
            let distance = if distance.is_empty() { "level with" } else { &distance };
            let finding = Finding::new(
                status,
                STALE_CHECKOUT,
                &subject,
                format!("{distance} the remote's {}{edits}", standing.branch),
            );
            if standing.behind > 0 { finding.hint("git pull") } else { finding }
        }
        Err(error) => Finding::from_error(
            STALE_CHECKOUT,
            &subject,
            &Error { message: format!("{}{edits}", error.message), ..error.clone() },
        ),
    };
    report
        .page
        .item(format!("Checkout {subject}: "), finding.status.tone().of(&finding.message))
        .hint("  ", finding.hint.as_deref());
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

/// A root as the remote branch has it, and whether it does. Failing that, the root as it is here.
fn as_pushed(renderer: &Renderer, root: &Arc<Manifest>) -> (Arc<Manifest>, Option<bool>) {
    let pushed = || {
        let origin = root.origin.as_ref()?;
        let checkout = renderer.repositories.checkouts.iter().find(|checkout| checkout.root == origin.tree.root)?;
        let tree = renderer.repositories.tree(checkout.url()?, checkout.default_branch()?, &View::Remote).ok()?;
        Some(
            renderer
                .read_file(&tree, &origin.file)
                .manifests
                .iter()
                .find(|manifest| manifest.object.id() == root.object.id())
                .cloned(),
        )
    };
    let pushed = pushed();
    let is_there = pushed.as_ref().map(Option::is_some);
    (pushed.flatten().unwrap_or_else(|| root.clone()), is_there)
}

/// What is broken or could not be evaluated, each for its own app alone.
fn report_problems(
    local: &Inventory,
    remote: Option<&Inventory>,
    roots: &Roots,
    renderer: &Renderer,
    report: &mut Report,
) {
    let finding = |subject: &str, problem: &Error| {
        let id = if problem.kind == ErrorKind::Failed { problem.id.unwrap_or("render-failed") } else { NOT_EVALUATED };
        Finding::from_error(id, subject, problem)
    };
    let mut troubled = HashSet::new();
    for node in local.distinct() {
        for problem in &node.rendered.problems {
            troubled.insert(&node.id);
            report.push(finding(&node.id.name.short(&renderer.namespace), problem).at(local.place(node)));
        }
    }
    let is_remote_unread =
        report.results.iter().any(|finding| finding.id == STALE_CHECKOUT && finding.status == Status::Unknown);
    for node in remote.iter().flat_map(|remote| remote.distinct()).filter(|node| !troubled.contains(&node.id)) {
        for problem in
            node.rendered.problems.iter().filter(|problem| !is_remote_unread || problem.kind == ErrorKind::Failed)
        {
            report.push(finding(
                &node.id.name.short(&renderer.namespace),
                &problem.clone().context("on the remote branch"),
            ));
        }
    }
    // No root reads such a file, so it breaks nothing; but it may have been meant as a root.
    let named: HashSet<_> = report.results.iter().filter_map(|finding| finding.place.clone()).collect();
    for problem in
        roots.broken_files().filter(|problem| !problem.place.as_ref().is_some_and(|place| named.contains(place)))
    {
        let status = if roots.source == gitops_shared::inventory::RootSource::Inferred && local.nodes.is_empty() {
            Status::Unknown
        } else {
            Status::Warn
        };
        report.push(Finding::from_error("unreadable-file", "", problem).with_status(status));
    }
}
