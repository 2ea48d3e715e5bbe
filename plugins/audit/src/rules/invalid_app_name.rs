use gitops_shared::argocd::why_name_is_invalid;
use gitops_shared::gather::Declared;
use gitops_shared::inventory::Node;
use gitops_shared::{Finding, Result};

use super::{Check, Level, Rule};

pub const RULE: Rule = Rule {
    id: "invalid-app-name",
    level: Level::Fail,
    check: Check::Repository(check),
    summary: "An app or a set has a name that Kubernetes refuses",
    reason: "The app is never created, and its parent or its set reports an error. A set often takes the name from a \
        folder, which may have capitals or underscores.",
    fix: "rename it or its folder, or use path.basenameNormalized in the set's template",
    bad: "\
# apps/sites.yaml
kind: ApplicationSet
metadata: {name: sites}
spec:
  generators: [{list: {elements: [{site: new_york}]}}]
  template:
    metadata: {name: 'web-{{site}}'}
    spec: {source: {path: web}, destination: {namespace: sites}}
",
    good: "\
# apps/sites.yaml
kind: ApplicationSet
metadata: {name: sites}
spec:
  generators: [{list: {elements: [{site: new-york}]}}]
  template:
    metadata: {name: 'web-{{site}}'}
    spec: {source: {path: web}, destination: {namespace: sites}}
",
};

fn check(facts: &Declared) -> Result<Vec<Finding>> {
    let finding = |node: &Node| {
        let why = why_name_is_invalid(&node.manifest.object)?;
        Some(RULE.finding(facts.label(node), why).at(facts.place(node, "/metadata/name")))
    };
    // A root's file may be a template that is filled in as it is applied, and a placeholder has a rule of its own.
    let is_judged = |node: &&Node| node.parent.is_some() && !node.id.name.name.contains("<no value>");
    Ok(facts.inventory.distinct().filter(is_judged).filter_map(finding).collect())
}
