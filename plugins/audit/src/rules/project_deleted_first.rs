use gitops_shared::argocd::cascades;
use gitops_shared::inventory::Node;
use gitops_shared::object::Object;
use gitops_shared::report::Finding;
use gitops_shared::{Result, words};

use super::{Check, Level, Rule};
use crate::deletion::{Protection, Removal};
use crate::facts::{Declared, wave_of};

pub const RULE: Rule = Rule {
    id: "project-deleted-first",
    level: Level::Warn,
    check: Check::Repository(check),
    summary: "An AppProject can be deleted before the apps that use it",
    reason: "An app whose project is gone cannot run its finalizer, so its deletion hangs, and so does its \
        parent's. Argo CD deletes the highest wave first.",
    fix: "give the AppProject the finalizer resources-finalizer.argocd.argoproj.io, or an earlier wave than its \
        apps",
    bad: "\
# apps/project.yaml
kind: AppProject
metadata: {name: shop}
# apps/web.yaml
kind: Application
metadata:
  name: web
  finalizers: [resources-finalizer.argocd.argoproj.io]
spec:
  project: shop
  source: {path: web}
",
    good: "\
# apps/project.yaml
kind: AppProject
metadata:
  name: shop
  finalizers: [resources-finalizer.argocd.argoproj.io]
",
};

fn check(facts: &Declared) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for project @ (owner, manifest) in
        facts.inventory.manifests().filter(|(_, manifest)| manifest.object.is("argoproj.io", "AppProject"))
    {
        let (object, Some(spec)) = (&manifest.object, &owner.spec) else { continue };
        let is_pruned = spec.prunes() && Removal::Prune.protection(object, spec) == Protection::None;
        let is_cascaded = cascades(owner.manifest.object.texts("/metadata/finalizers"))
            && Removal::Delete.protection(object, spec) == Protection::None;
        if cascades(object.texts("/metadata/finalizers")) || !is_pruned && !is_cascaded {
            continue;
        }
        let outlives_it = |app: &&Node| {
            let fork = facts.parent(app).and_then(|parent| facts.fork(project, (parent, &app.manifest)));
            // In an app of its own, the project goes only with that app.
            fork.is_some_and(|(common, to_project, to_app)| {
                (is_cascaded || std::ptr::eq(common, owner)) && wave_of(to_project) >= wave_of(to_app)
            })
        };
        let users = facts.inventory.distinct().filter(|app| {
            app.spec.as_ref().is_some_and(|spec| spec.project() == object.name())
                && cascades(app.manifest.object.texts("/metadata/finalizers"))
        });
        let hanging = words::some(users.filter(outlives_it).map(|app| facts.label(app)), 3);
        findings.extend((!hanging.is_empty()).then(|| {
            RULE.finding(object.name(), format!("it can be deleted before {hanging}, whose deletion would then hang"))
                .at(facts.place_in(project, "/metadata/name"))
        }));
    }
    Ok(findings)
}
