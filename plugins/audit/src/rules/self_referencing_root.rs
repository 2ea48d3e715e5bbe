use gitops_shared::Result;
use gitops_shared::argocd::{AppKind, cascades};
use gitops_shared::inventory::Node;
use gitops_shared::object::Object;
use gitops_shared::report::Finding;

use super::{Check, Level, Rule};
use crate::deletion::{Protection, Removal};
use crate::facts::Declared;

pub const RULE: Rule = Rule {
    id: "self-referencing-root",
    level: Level::Warn,
    check: Check::Repository(check),
    summary: "An app's own file is among what it applies",
    reason: "A bad commit to that file can cut the app off from the commit that mends it. With prune and a \
        finalizer, moving or deleting the file deletes every app under it.",
    fix: "move the file out, or annotate it with argocd.argoproj.io/sync-options: Prune=false",
    bad: "\
# root.yaml
kind: Application
metadata:
  name: root
  finalizers: [resources-finalizer.argocd.argoproj.io]
spec:
  source:
    path: .
    directory: {recurse: true, include: '{root.yaml,apps/*}'}
  syncPolicy: {automated: {prune: true}}
",
    good: "\
# root.yaml
kind: Application
metadata: {name: root}
spec:
  source: {path: apps}
",
};

fn check(facts: &Declared) -> Result<Vec<Finding>> {
    let finding = |node: &Node| {
        let (parent, own) =
            facts.parent(node).zip(facts.inventory.ancestors(node).find(|ancestor| ancestor.id == node.id))?;
        let (object, spec) = (&node.manifest.object, parent.spec.as_ref()?);
        let how = if std::ptr::eq(parent, own) {
            "its file is inside what it applies".to_owned()
        } else {
            format!("it applies {}, which applies it in turn", facts.label(parent))
        };
        let danger = match spec.prunes()
            && (cascades(object.texts("/metadata/finalizers")) || node.id.kind == AppKind::ApplicationSet)
        {
            true => "with prune and a finalizer, moving or deleting that file deletes all that it deployed",
            false => "a bad commit to that file can cut it off from the fix",
        };
        (Removal::Prune.protection(object, spec) == Protection::None).then(|| {
            RULE.finding(facts.label(node), format!("{how}; {danger}")).at(facts.place(node, "/metadata/name"))
        })
    };
    Ok(facts.inventory.nodes.iter().filter(|node| node.repeats.is_some()).filter_map(finding).collect())
}
