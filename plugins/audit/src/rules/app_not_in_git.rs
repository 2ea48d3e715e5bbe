use std::collections::HashSet;

use gitops_shared::Result;
use gitops_shared::argocd::{AppKind, Owner};
use gitops_shared::object::Object;
use gitops_shared::report::Finding;

use super::{Check, Level, Rule};
use crate::facts::Live;

pub const RULE: Rule = Rule {
    id: "app-not-in-git",
    level: Level::Warn,
    check: Check::Cluster(check),
    summary: "The cluster has an app that git does not declare",
    reason: "It was made by hand, or its parent dropped it and does not prune. It goes on deploying, and a rebuild \
        goes without it.",
    fix: "declare it in git, or delete it; for a root in another repository, add --checkout DIR",
    bad: "\
# in the cluster
kind: Application
metadata: {name: experiment}
spec:
  source: {path: web}
",
    good: "\
# experiment.yaml
kind: Application
metadata: {name: experiment}
spec:
  source: {path: web}
",
};

fn check(live: &Live) -> Result<Vec<Finding>> {
    let apps = live.apps();
    let known: Option<HashSet<(&str, &str)>> = live.declared.map(|declared| {
        let in_files = declared
            .inventory
            .nodes
            .iter()
            .filter(|node| node.parent.is_some() || node.manifest.origin.is_some())
            .map(|node| &node.manifest);
        in_files.chain(&declared.unreached).map(|manifest| (manifest.object.kind(), manifest.object.name())).collect()
    });
    let finding = |id: Owner| {
        let message = match apps.parent(&id) {
            Some(parent) if parent != id && parent.kind == AppKind::Application => {
                apps.app(&parent.name)?.resource(&id.object_id()).filter(|listed| listed.requires_pruning)?;
                format!("{} no longer declares it, and has not pruned it", live.label(&parent.name))
            }
            None if !known.as_ref()?.contains(&(id.kind.name(), &id.name.name)) => {
                "no app manages it, and no checkout declares it".to_owned()
            }
            _ => return None,
        };
        Some(RULE.finding(live.label(&id.name), message))
    };
    Ok(apps.ids().filter_map(finding).collect())
}
