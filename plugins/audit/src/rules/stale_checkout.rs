use gitops_shared::report::{Finding, Status};
use gitops_shared::{Result, Workspace, words};

use super::{Check, Level, Rule};

pub const RULE: Rule = Rule {
    id: "stale-checkout",
    level: Level::Warn,
    check: Check::Remote(check),
    summary: "The checkout is behind the branch that Argo CD reads",
    reason: "What you read and what this audit checks are then not what is deployed. The remote itself is asked, \
        since `git status` knows only the last fetch.",
    fix: "git pull",
    bad: "\
# pushed by a colleague: apps/shop.yaml
kind: Application
metadata: {name: shop}
spec:
  source: {path: web}
",
    good: "\
# after git pull
",
};

fn check(workspace: &Workspace) -> Result<Vec<Finding>> {
    let finding = |checkout: &std::sync::Arc<gitops_shared::repo::Checkout>| {
        let subject = checkout.root.file_name().unwrap_or_default().to_string_lossy();
        match workspace.repositories.standing(checkout) {
            Ok(standing) => (standing.behind > 0).then(|| {
                RULE.finding(
                    subject,
                    format!(
                        "it is {} behind the remote's {}",
                        words::count(standing.behind, "commit"),
                        standing.branch
                    ),
                )
            }),
            Err(error) => Some(Finding::from_error(RULE.id, subject, &error).with_status(Status::Unknown)),
        }
    };
    Ok(workspace.repositories.checkouts.iter().filter_map(finding).collect())
}
