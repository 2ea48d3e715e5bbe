use gitops_shared::argocd::{SetPolicy, cascades};
use gitops_shared::inventory::Node;
use gitops_shared::object::Object;
use gitops_shared::report::Finding;
use gitops_shared::{Result, words};

use super::{Check, Level, Rule};
use crate::deletion::{Data, Protection, Removal};
use crate::facts::Declared;

pub const RULE: Rule = Rule {
    id: "cascading-delete",
    level: Level::Warn,
    check: Check::Repository(check),
    summary: "Removing an app from git would delete data",
    reason: "An Application with the resources finalizer takes what it deployed along, and a set adds that \
        finalizer by default. The app's own `prune: false` does not help. A renamed file or a dropped list \
        element is enough.",
    fix: "annotate them with argocd.argoproj.io/sync-options: Prune=false,Delete=false",
    bad: "\
# apps/web.yaml
kind: Application
metadata:
  name: web
  finalizers: [resources-finalizer.argocd.argoproj.io]
spec:
  source: {path: web}
# web/uploads.yaml
kind: PersistentVolumeClaim
metadata: {name: uploads}
",
    good: "\
# web/uploads.yaml
kind: PersistentVolumeClaim
metadata:
  name: uploads
  annotations: {argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
",
};

fn check(facts: &Declared) -> Result<Vec<Finding>> {
    let finding = |node: &Node| {
        let (spec, parent, object) = (node.spec.as_ref()?, facts.parent(node)?, &node.manifest.object);
        let is_removable = match &parent.spec {
            Some(of_parent) => Removal::Prune.protection(object, of_parent) == Protection::None,
            None => SetPolicy::of(&parent.manifest.object, &facts.configuration.settings).deletes,
        };
        if !is_removable || !cascades(object.texts("/metadata/finalizers")) {
            return None;
        }
        let unprotected = node.rendered.manifests.iter().filter_map(|manifest| {
            Some((Data::of(&manifest.object).filter(|data| *data != Data::Definition)?, manifest))
        });
        let mut lost: Vec<_> = unprotected
            .filter(|(_, manifest)| Removal::Delete.protection(&manifest.object, spec) == Protection::None)
            .collect();
        lost.sort_by_key(|(data, _)| *data);
        let &(data, first) = lost.first()?;
        let message = format!(
            "removing it from {} would delete {}",
            facts.label(parent),
            words::some(lost.iter().map(|(_, manifest)| facts.id_of((node, manifest))), 3)
        );
        Some((data, RULE.finding(facts.label(node), message).at(facts.place_in((node, first), "/metadata/name"))))
    };
    let mut findings: Vec<_> = facts.inventory.distinct().filter_map(finding).collect();
    findings.sort_by_key(|(data, _)| *data);
    Ok(findings.into_iter().map(|(_, finding)| finding).collect())
}
