//! `audit impact`: what Argo CD would do if the work tree were merged, or an app deleted.

mod actual;
mod risks;
mod show;
mod state;
mod walk;

use std::collections::BTreeSet;
use std::sync::Arc;

use clap::Args;
use gitops_shared::argocd::{AppKind, AppName};
use gitops_shared::cli::Waivers;
use gitops_shared::inventory::Node;
use gitops_shared::render::{Manifest, Renderer};
use gitops_shared::repo::View;
use gitops_shared::report::{Finding, Report, Status};
use gitops_shared::ui::Ui;
use gitops_shared::{Error, Result, Workspace, words};
use serde_json::json;

use self::actual::Actual;
use self::state::{Key, State};
use self::walk::{Outcome, Walk};
use crate::facts::{self, CLUSTER, Declared, NOT_EVALUATED};
use crate::{Audit, present};

pub const DATA_DELETED: &str = "data-deleted";
pub const SYNC_REFUSED: &str = "sync-refused";
pub const IMMUTABLE_FIELD: &str = "immutable-field";
const BASE: &str = "base";

#[derive(Args)]
pub struct Question {
    /// Compare with this revision [default: where the checkout left the remote branch]
    #[arg(long, value_name = "REV")]
    base: Option<String>,
    /// Show instead what deleting this Application or ApplicationSet would take along
    #[arg(long, value_name = "APP", conflicts_with = "base")]
    if_deleted: Option<String>,
    /// As `argocd app delete` does it: with what it deployed, even if it has no finalizer
    #[arg(long, requires = "if_deleted")]
    cascade: bool,
}

pub fn run(audit: &Audit, question: &Question, ui: Ui, report: &mut Report) -> Result<()> {
    audit.waivers.check_ids(
        &[&[DATA_DELETED, SYNC_REFUSED, IMMUTABLE_FIELD, NOT_EVALUATED, CLUSTER][..], &risks::RULES].concat(),
    )?;
    let workspace = audit.workspace()?;
    let argocd = audit.reach.uses_cluster().then(|| audit.argocd(&audit.cluster, &workspace)).transpose()?;
    report.context = argocd.as_ref().map(|argocd| argocd.cluster.context.to_string());
    let progress = ui.progress("reading the cluster");
    let survey = argocd.as_ref().map(|argocd| Ok(facts::survey(argocd, argocd.live_apps()?).0)).transpose()?;
    report.results.extend(survey.iter().filter_map(|survey| facts::unlisted(&survey.live)));
    let actual = argocd.as_ref().zip(survey.as_ref()).map(|(argocd, survey)| Actual::new(argocd, survey));
    let gather = |view| {
        let renderer = Renderer::new(&workspace.repositories, argocd.as_ref(), audit.cluster.namespace.as_deref());
        Declared::gather(&workspace, renderer, &audit.root, survey.as_ref(), view)
    };
    progress.update("rendering");
    let (lead, outcome) = match &question.if_deleted {
        Some(typed) => {
            // The cluster lists what each app has, so git is not needed.
            let declared = actual.is_none().then(|| gather(View::WorkTree)).transpose()?;
            let namespace = argocd
                .as_ref()
                .map(|argocd| &argocd.namespace)
                .or(declared.as_ref().map(|declared| &declared.renderer.namespace));
            if_deleted(
                typed,
                question.cascade,
                namespace.map_or("argocd", String::as_str),
                declared.as_ref(),
                actual.as_ref(),
            )?
        }
        None => {
            let (commit, name) = base(&workspace, question, report)?;
            report.set_data("base", &commit);
            let before = gather(View::Revision(commit.clone()))?;
            if before.inventory.nodes.is_empty() {
                report.push(
                    Finding::new(
                        Status::Unknown,
                        NOT_EVALUATED,
                        "",
                        "the base declares no Application or ApplicationSet",
                    )
                    .hint("name the root app's file with --root FILE"),
                );
            }
            (
                format!("If the work tree were merged into {name} ({commit:.7}):"),
                if_merged(&before, &commit, actual.as_ref())?,
            )
        }
    };
    drop(progress);
    conclude(&lead, outcome, &workspace, &audit.waivers, report);
    Ok(())
}

/// The commit to compare with, and its name. Commits that the branch gained after the checkout left it
/// would otherwise show as undone.
fn base(workspace: &Workspace, question: &Question, report: &mut Report) -> Result<(String, String)> {
    let checkout = workspace.require_checkout()?;
    let ((tip, fork), name) = match &question.base {
        Some(revision) => {
            let tip = checkout.commit_of(revision).map_err(Error::into_usage)?;
            (checkout.fork_point(&tip).map(|fork| (tip, fork))?, revision.as_str())
        }
        None => {
            let unfound = |error: Error| {
                error.context("cannot find the remote branch").into_usage().hint("name a revision with --base REV")
            };
            (
                workspace.repositories.tip_and_fork(checkout).map_err(unfound)?,
                checkout.default_branch().unwrap_or("HEAD"),
            )
        }
    };
    let warn = |message: String| Finding::new(Status::Warn, BASE, "", message);
    Ok(match fork {
        Some(fork) if fork == tip => (tip, name.to_owned()),
        Some(fork) if question.base.is_none() => {
            report.push(
                warn(format!("{name} has moved on since this work began, and its newer commits are left out"))
                    .hint(format!("git pull origin {name}")),
            );
            (fork, name.to_owned())
        }
        _ => {
            report.push(
                warn(format!("the work tree may lack commits of {name}; what they added shows as deleted"))
                    .hint(format!("merge {name} first; in a shallow clone, fetch the history")),
            );
            (tip, name.to_owned())
        }
    })
}

fn if_deleted(
    typed: &str,
    cascades: bool,
    namespace: &str,
    declared: Option<&Declared>,
    actual: Option<&Actual>,
) -> Result<(String, Outcome)> {
    let mut state =
        declared.map(|declared| State::of(declared, &|node| node.installation, usize::MAX)).unwrap_or_default();
    state.apps.extend(actual.iter().flat_map(|actual| actual.apps()));
    let name = AppName::resolve(typed, state.apps.keys().map(|(_, id)| &id.name), namespace)?;
    let keys: Vec<&Key> = state.apps.keys().filter(|(_, id)| id.name == name).collect();
    let key = match keys.as_slice() {
        [first, .., last] if first.0 != last.0 => {
            return Err(
                Error::usage(format!("several roots have an app named {typed}")).hint("choose one with --root FILE")
            );
        }
        // Where an app and a set share a name, the app is meant.
        _ => keys.first().copied().ok_or_else(|| Error::usage(format!("there is no Application named {typed}")))?,
    };
    let settings = declared
        .map(|declared| declared.configuration.settings.clone())
        .or(actual.map(|actual| actual.argocd.settings.clone()))
        .unwrap_or_default();
    let mut walk = Walk::new(&state, &state, actual, &settings, namespace);
    walk.delete_by_hand(key, cascades);
    let mut outcome = walk.finish();
    let app = &state.apps[key];
    let parent =
        state.apps.values().find(|parent| parent.id != app.id && parent.objects.contains_key(&app.id.object_id()));
    outcome.findings.extend(parent.filter(|parent| parent.spec.as_ref().is_none_or(|spec| spec.self_heals())).map(
        |parent| {
            Finding::new(
                Status::Warn,
                "recreated",
                &app.label,
                format!("{} would create it again at once, but not its data", parent.label),
            )
            .hint("to be rid of it, remove it from git")
        },
    ));
    if key.1.kind == AppKind::Application && !cascades && !app.cascades {
        let finding = Finding::new(
            Status::Warn,
            "cascade",
            &app.label,
            "it has no finalizer, so kubectl leaves its objects; `argocd app delete` and the web UI delete them",
        );
        outcome.findings.push(finding.hint("add --cascade to see that"));
    }
    Ok((format!("If {} {} were deleted:", key.1.kind.name(), app.label), outcome))
}

fn if_merged(at_base: &Declared, commit: &str, actual: Option<&Actual>) -> Result<Outcome> {
    // No merge changes a root that was applied by hand, so its live spec is the one that counts.
    let roots: Vec<Arc<Manifest>> = at_base
        .inventory
        .roots()
        .map(|root| actual.and_then(|actual| actual.with_live_spec(root)).unwrap_or_else(|| root.manifest.clone()))
        .collect();
    let before = at_base.expanded(&roots, at_base.view.clone())?;
    let mut old = State::of(&before, &|node| if actual.is_some() { 0 } else { node.installation }, usize::MAX);
    actual.iter().for_each(|actual| actual.complete(&mut old));
    let touched = at_base.workspace.require_checkout()?.changes_since(commit)?;

    let (mut outcome, after, new) = sync(&before, &old, &roots, actual)?;
    // A root that applies itself syncs once as it was, and then as its own file says.
    let own_copy =
        |root: &Node| after.children(root).find(|child| child.id == root.id).map(|child| child.manifest.clone());
    let updated: Vec<_> =
        after.inventory.roots().zip(&roots).map(|(root, old)| own_copy(root).unwrap_or_else(|| old.clone())).collect();
    if updated.iter().zip(&roots).any(|(new, old)| new.object["spec"] != old.object["spec"]) {
        outcome.absorb(sync(&before, &old, &updated, actual)?.0);
    }
    let risks =
        risks::Risks { at_base, before: &before, after: &after, old: &old, new: &new, touched: &touched, actual };
    let found = risks.all(&outcome)?;
    outcome.findings.extend(found);
    Ok(outcome)
}

/// Syncs every root in thought. An app that its parent no longer updates goes on reading git with
/// the spec that it has, so it is rendered as one more root, and the walk is made again.
fn sync<'a>(
    before: &Declared<'a>,
    old: &State,
    roots: &[Arc<Manifest>],
    actual: Option<&Actual>,
) -> Result<(Outcome, Declared<'a>, State)> {
    let installation_of = |root: &Node| if actual.is_some() { 0 } else { root.installation };
    let mut tops: Vec<(Key, Arc<Manifest>)> = before
        .inventory
        .roots()
        .zip(roots)
        .map(|(root, manifest)| ((installation_of(root), root.id.clone()), manifest.clone()))
        .collect();
    let mut left_alone: BTreeSet<Key> = BTreeSet::new();
    loop {
        let after =
            before.expanded(&tops.iter().map(|(_, manifest)| manifest.clone()).collect::<Vec<_>>(), View::WorkTree)?;
        let new = State::of(
            &after,
            &|node| tops.get(node.root).map_or(0, |((installation, _), _)| *installation),
            roots.len(),
        );
        let mut walk = Walk::new(old, &new, actual, &before.configuration.settings, &before.renderer.namespace);
        tops.iter().take(roots.len()).for_each(|(key, _)| walk.sync(key, None));
        let outcome = walk.finish();
        let known = tops.len();
        for key in outcome.left_alone.iter().filter(|key| left_alone.insert((*key).clone())) {
            tops.extend(old.apps.get(key).map(|app| (key.clone(), app.as_root())));
        }
        if tops.len() == known {
            return Ok((outcome, after, new));
        }
    }
}

fn conclude(lead: &str, outcome: Outcome, workspace: &Workspace, waivers: &Waivers, report: &mut Report) {
    let (changes, findings) = outcome.into_parts();
    report.results.extend(risks::of_deletions(&changes).into_iter().chain(findings));
    waivers.accept_unknowns(&mut report.results);
    report.results = std::mem::take(&mut report.results).into_iter().map(|finding| waivers.waive(finding)).collect();
    report
        .results
        .sort_by(|a, b| (a.status, a.id != DATA_DELETED, &a.id).cmp(&(b.status, b.id != DATA_DELETED, &b.id)));
    report.results.dedup();
    let count = |action| changes.iter().filter(|change| change.action == action).count();
    let totals: Vec<String> = walk::Action::ALL
        .into_iter()
        .filter(|action| count(*action) > 0)
        .map(|action| format!("{} {}", count(action), action.word()))
        .collect();
    let has_gaps = report.results.iter().any(|finding| finding.id == NOT_EVALUATED);
    let totals = match (totals.is_empty(), has_gaps) {
        (true, false) => "no object would change".to_owned(),
        (true, true) => "no object would change in the apps that could be read".to_owned(),
        _ => words::some(totals, 4),
    };
    let lead = format!("{lead} {totals}.");
    report.set_data("changes", json!(changes));
    report.page.say(&lead);
    show::tables(&changes, &mut report.page);
    present::snippets(workspace, &mut report.results);
    present::groups(report, false, |_| "-o json".to_owned());
    present::fold_skips(report);
    report.markdown = Some(present::markdown("audit impact", &lead, &show::markdown(&changes), report));
}
