use gitops_shared::Result;
use gitops_shared::object::Object;
use gitops_shared::report::Finding;

use super::{Check, Level, Rule};
use crate::deletion::is_migration;
use crate::facts::{Applied, Declared};

pub const RULE: Rule = Rule {
    id: "auto-sync-with-migration",
    level: Level::Advice,
    check: Check::Repository(check),
    summary: "An automated app runs a database migration as a hook",
    reason: "Every merge then migrates the database with nobody watching, and `git revert` does not take the \
        migration back.",
    fix: "sync this app by hand, or move the migration to an app that is",
    bad: "\
# web/migrate.yaml
kind: Job
metadata:
  name: migrate
  annotations: {argocd.argoproj.io/hook: PreSync}
",
    good: "\
# apps/web.yaml
kind: Application
metadata: {name: web}
spec:
  source: {path: web}
  syncPolicy: {}
",
};

fn check(facts: &Declared) -> Result<Vec<Finding>> {
    let unattended = facts.inventory.manifests().filter(|(node, manifest)| {
        is_migration(&manifest.object) && node.spec.as_ref().is_some_and(|spec| spec.automation().is_some())
    });
    let finding = |applied @ (node, manifest): Applied| {
        RULE.finding(facts.label(node), format!("each automated sync runs the hook {}", manifest.object.id()))
            .at(facts.place_in(applied, "/metadata/annotations"))
    };
    Ok(unattended.map(finding).collect())
}
