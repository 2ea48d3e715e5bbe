use std::collections::HashSet;

use gitops_shared::argocd::AppSpec;
use gitops_shared::config::StepKind;
use gitops_shared::inventory::Node;
use gitops_shared::object::Object;
use gitops_shared::report::Finding;
use gitops_shared::{Result, crd, threads, words};

use super::{Check, Level, Rule};
use crate::facts::Declared;

pub const RULE: Rule = Rule {
    id: "crds-unmanaged",
    level: Level::Warn,
    check: Check::Repository(check),
    summary: "A chart has `skipCrds`, and nothing else installs its CRDs",
    reason: "They are then applied by hand or not at all. The next chart bump leaves them behind, and a rebuild \
        goes without them.",
    fix: "add the step `crds: {app: NAME}` to gitops.yaml, or ship them in an app with ServerSideApply=true",
    bad: "\
# apps/web.yaml
kind: Application
metadata: {name: web}
spec:
  source: {path: web, helm: {skipCrds: true}}
# web/Chart.yaml
{apiVersion: v2, name: web, version: 1.0.0}
# web/crds/pages.yaml
kind: CustomResourceDefinition
metadata: {name: pages.example.com}
",
    good: "\
# gitops.yaml
version: 1
bootstrap:
  - name: web-crds
    crds: {app: web}
",
};

fn check(facts: &Declared) -> Result<Vec<Finding>> {
    let has_step = |node: &Node| {
        facts.workspace.config.step_kinds().any(|kind| matches!(kind, StepKind::Crds(step) if step.app.as_ref().is_some_and(|app| *app == node.id.name.name || *app == node.id.name.to_string())))
    };
    let skipping: Vec<(&Node, &AppSpec)> = facts
        .inventory
        .distinct()
        .filter_map(|node| Some((node, node.spec.as_ref()?)))
        .filter(|(node, spec)| spec.skips_crds() && !has_step(node))
        .collect();
    let finding = |(node, spec): &(&Node, &AppSpec)| {
        let neighbours =
            || facts.inventory.distinct().filter(|other| facts.site(other) == facts.site(node) && other.id != node.id);
        let provided: HashSet<&str> = neighbours()
            .flat_map(|other| &other.rendered.manifests)
            .chain(facts.by_hand())
            .filter(|manifest| manifest.object.is_crd())
            .map(|manifest| manifest.object.name())
            .collect();
        // What could not be read and is named for CRDs likely brings them.
        let is_in_doubt = neighbours().any(|other| !other.rendered.is_complete() && other.id.name.name.contains("crd"));
        let what = match crd::skipped_by(&facts.renderer, &node.id.name, spec, &facts.view) {
            Ok(shipped) => {
                words::some(shipped.iter().map(|shipped| shipped.crd.name()).filter(|name| !provided.contains(name)), 3)
            }
            Err(_)
                if neighbours().any(|other| other.id.name.name.contains("crd"))
                    || facts
                        .workspace
                        .config
                        .step_kinds()
                        .any(|kind| matches!(kind, StepKind::Crds(step) if step.path.is_some())) =>
            {
                return None;
            }
            Err(_) => "its CRDs".to_owned(),
        };
        let source =
            spec.sources().iter().position(|source| source.helm.as_ref().is_some_and(|helm| helm.skip_crds))?;
        let pointer = if spec.has_multiple_sources() {
            format!("/spec/sources/{source}/helm/skipCrds")
        } else {
            "/spec/source/helm/skipCrds".to_owned()
        };
        let finding =
            RULE.finding(facts.label(node), format!("it has skipCrds, and no app or runbook step applies {what}"));
        (!what.is_empty() && !is_in_doubt)
            .then(|| finding.hint(RULE.fix.replace("NAME", &facts.label(node))).at(facts.place(node, &pointer)))
    };
    Ok(threads::each(&skipping, finding).into_iter().flatten().collect())
}
