use gitops_shared::Result;
use gitops_shared::argocd::{Application, Owner, cascades};
use gitops_shared::report::Finding;
use serde_json::json;

use super::{Check, Level, Rule};
use crate::deletion::{Protection, Removal};
use crate::facts::{Declared, Live};

pub const RULE: Rule = Rule {
    id: "root-prunes-itself",
    level: Level::Fail,
    check: Check::Cluster(check),
    summary: "An app manages its own Application, and git no longer declares it",
    reason: "The next sync with prune deletes the app and, if it has the finalizer, every app under it. Nothing is \
        then left to apply the revert. It happens when the file of a root that manages itself is moved.",
    fix: "put the file back, or annotate the live app with argocd.argoproj.io/sync-options: Prune=false",
    bad: "\
# in the cluster
kind: Application
metadata: {name: root}
status:
  resources:
    - {group: argoproj.io, kind: Application, namespace: argocd, name: root, requiresPruning: true}
",
    good: "\
# in the cluster
kind: Application
metadata:
  name: root
  annotations: {argocd.argoproj.io/sync-options: Prune=false}
",
};

fn check(live: &Live) -> Result<Vec<Finding>> {
    let finding = |app: &Application| {
        let id = Owner::app(app.name());
        let listed = app.resource(&id.object_id()).filter(|_| live.argocd.is_home(&app.spec.destination))?;
        let is_dropped = |facts: &Declared| {
            facts.inventory.distinct().any(|node| {
                node.id == id && node.rendered.is_complete() && facts.children(node).all(|child| child.id != id)
            })
        };
        let source = if listed.requires_pruning {
            "git"
        } else {
            live.declared.filter(|declared| is_dropped(declared)).map(|_| "your checkout")?
        };
        let sync = if app.spec.prunes() { "its next sync" } else { "a sync with prune" };
        let along = if cascades(app.metadata.finalizers.iter().map(String::as_str)) {
            ", and all that it deployed"
        } else {
            ""
        };
        let is_protected = Removal::Prune
            .protection(&json!({"metadata": {"annotations": app.metadata.annotations}}), &app.spec)
            != Protection::None;
        (!is_protected).then(|| {
            RULE.finding(
                live.label(&id.name),
                format!("it manages itself, and {source} no longer declares it: {sync} deletes it{along}"),
            )
            .at(live.place(&id.name))
        })
    };
    Ok(live.apps().apps.iter().filter_map(finding).collect())
}
