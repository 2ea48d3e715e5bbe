use gitops_shared::pause::State;
use gitops_shared::report::{Finding, Status};
use gitops_shared::{Result, cli, words};

use super::{Check, Level, Rule};
use crate::facts::Live;

pub const RULE: Rule = Rule {
    id: "pause-overdue",
    level: Level::Warn,
    check: Check::Cluster(check),
    summary: "A pause has been forgotten",
    reason: "A paused app neither heals nor deploys. Reported are pauses that have no end and are older than \
        `audit.longestPause` (a day by default), those that have expired or are broken, and apps that were \
        paused by other means than a window that closes by itself.",
    fix: "kubectl gitops pause-heal status",
    bad: "\
# in the cluster
kind: Application
metadata:
  name: web
  annotations: {argocd.argoproj.io/skip-reconcile: 'true'}
",
    good: "\
# in the cluster
kind: Application
metadata:
  name: web
  annotations: {argocd.argoproj.io/skip-reconcile: null}
",
};

fn check(live: &Live) -> Result<Vec<Finding>> {
    let (survey, longest) = (live.survey, live.workspace.config.audit.longest_pause());
    let mut findings: Vec<Finding> = survey
        .damaged
        .iter()
        .map(|(carrier, error)| Finding::from_error(RULE.id, carrier, error).with_status(Status::Unknown))
        .collect();
    live.projects.clone()?;
    if !survey.hidden_projects.is_empty() {
        findings.push(
            RULE.finding(
                "",
                format!(
                    "pauses may be missing: you may not get appprojects.argoproj.io {}",
                    words::some(&survey.hidden_projects, 4)
                ),
            )
            .with_status(Status::Unknown),
        );
    }
    for pause in &survey.pauses {
        let (terms, label) = (&pause.terms, live.label(&pause.terms.app));
        let age = survey.now.duration_since(terms.since);
        let state = match survey.state(pause) {
            State::Holding if terms.until.is_some() || age.unsigned_abs() <= longest => continue,
            State::Holding => "has no end".to_owned(),
            State::Expired => "has expired, and has not been cleared away".to_owned(),
            State::Broken(fault) => format!("does not hold: {fault}"),
        };
        let reason = if terms.reason.is_empty() { String::new() } else { format!(" ({})", terms.reason) };
        let finding = RULE
            .finding(&label, format!("{} paused it {} ago{reason}, and the pause {state}", terms.by, words::age(age)));
        findings.push(
            finding
                .hint(format!("{} pause-heal resume {}", cli::suite(), words::shell_word(&label)))
                .at(live.place(&terms.app)),
        );
    }
    for (app, how) in live
        .apps()
        .apps
        .iter()
        .filter_map(|app| Some((app, survey.other_means(app)?)))
        .filter(|(app, _)| !survey.is_in_scheduled_freeze(app))
    {
        findings.push(
            RULE.finding(live.label(&app.name()), format!("it is paused with no record of who or why: {how}"))
                .at(live.place(&app.name())),
        );
    }
    Ok(findings)
}
