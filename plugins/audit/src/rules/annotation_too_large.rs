use gitops_shared::inventory::Node;
use gitops_shared::object::Object;
use gitops_shared::report::Finding;
use gitops_shared::{Result, words};

use super::{Check, Level, Rule};
use crate::facts::Declared;

pub const RULE: Rule = Rule {
    id: "annotation-too-large",
    level: Level::Fail,
    check: Check::Repository(check),
    summary: "An object is too large for a client-side sync",
    reason: "A client-side sync keeps a copy of each object in an annotation, and Kubernetes limits annotations to \
        256 KiB. The sync stops halfway with `metadata.annotations: Too long`.",
    fix: "add ServerSideApply=true to the app's syncOptions",
    bad: "\
# web/dashboards.yaml
kind: ConfigMap
metadata: {name: dashboards}
data: {all.json: (300 KiB)}
",
    good: "\
# apps/web.yaml
kind: Application
metadata: {name: web}
spec:
  source: {path: web}
  syncPolicy:
    syncOptions: [ServerSideApply=true]
",
};

fn check(facts: &Declared) -> Result<Vec<Finding>> {
    let finding = |node: &Node| {
        let oversized: Vec<_> = node.oversized().collect();
        let objects = words::some(
            oversized.iter().map(|(manifest, size)| format!("{} ({} KiB)", manifest.object.id(), size >> 10)),
            3,
        );
        let (first, _) = oversized.first()?;
        Some(
            RULE.finding(facts.label(node), format!("too large for a client-side sync: {objects}"))
                .at(facts.place_in((node, first), "/metadata/name")),
        )
    };
    Ok(facts.inventory.distinct().filter_map(finding).collect())
}
