//! `remove`: what Argo CD has on the cluster, and what is left for the operator to run.

use gitops_shared::argocd::RegisteredCluster;
use gitops_shared::gather::Snapshot;
use gitops_shared::onboard::Selection;
use gitops_shared::onboarding::{self, Losses, RemoveOptions, RemoveStep, stranded};
use gitops_shared::procedure::Mode;
use gitops_shared::report::Report;
use gitops_shared::sync::forecast::AppState;
use gitops_shared::sync::{Data, has_claims};
use gitops_shared::ui::Ui;
use gitops_shared::words::{self, shell_word};
use gitops_shared::{Finding, Result, Status};

use crate::OnboardCluster;
use crate::layers::live_members;

pub fn run(
    flags: &OnboardCluster,
    snapshot: &Snapshot,
    mut selection: Selection,
    options: &RemoveOptions,
    ui: Ui,
    report: &mut Report,
) -> Result<()> {
    let live = live_members(snapshot, &selection, &[]);
    if !selection.is_by_name() {
        selection.names = vec![onboarding::pick_to_remove(snapshot, &selection, live.clone(), ui)?];
    }
    let name = selection.names.concat();
    // Where they cannot be read, the step says so.
    let clusters = snapshot.registered_clusters().known().unwrap_or_default();
    let registered = clusters.iter().find(|cluster| cluster.name == name);
    let deletion = |cluster: &RegisteredCluster| {
        let kubectl = flags.cluster.kubectl(flags.cluster.context.first().map(String::as_str));
        let (namespace, secret) = (shell_word(snapshot.namespace()), shell_word(&cluster.secret));
        format!("once git and Argo CD are without it:\n{kubectl} delete secret {secret} --namespace {namespace}")
    };
    let step = RemoveStep {
        snapshot,
        selection: &selection,
        live,
        options,
        flags: flags.write,
        left_on_it: &|losses| still_there(&name, registered, losses),
        afterwards: registered.filter(|cluster| !cluster.secret.is_empty()).map(deletion),
    };
    flags.runner(snapshot, ui).run(Mode::Apply, &[step], report).map(drop)
}

/// The apps that outlast the removal: those that name the cluster, and those that its Secret generates.
fn still_there(name: &str, registered: Option<&RegisteredCluster>, losses: &Losses) -> Vec<Finding> {
    // `app.cluster` says in-cluster also for a registered cluster that has the URL of the current context.
    let is_on_it = |app: &&AppState| {
        let written = app.spec.as_ref().map_or("", |spec| spec.destination.cluster());
        app.cluster == name || written == name || registered.is_some_and(|cluster| cluster.is_called(written))
    };
    let apps = losses.apps.by_key.values().filter(|app| !app.is_set()).filter(is_on_it);
    let staying: Vec<&AppState> = apps.filter(|app| !losses.is_deleted(&app.key.id.object_id())).collect();
    let mut findings = Vec::new();
    for app in &staying {
        for (id, manifest) in &app.objects {
            let object = manifest.object();
            if has_claims(object) || matches!(Data::of(object), Some(Data::Volume | Data::Database)) {
                findings.push(stranded(id, format!("is on this cluster, in app {}", app.label)));
            }
        }
    }
    let labels = words::some(staying.iter().map(|app| &app.label), 8);
    let message = format!("once its Secret is deleted, these are deleted by their sets or cannot sync: {labels}");
    findings.extend((!staying.is_empty()).then(|| Finding::new(Status::Warn, "apps-left", name, message)));
    findings
}
