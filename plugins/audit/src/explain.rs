//! `audit explain`: a rule in full, or all of them in brief. Its Markdown is the rule reference.

use std::fmt::Write;

use gitops_shared::report::{Report, Tone};
use serde_json::json;

use crate::rules::{self, Rule};

const CONVENTIONS: &str = "Examples show only the fields that matter. Unless they say otherwise, the app root applies apps/, and the app web applies web/; both prune and heal. A good example shows only what differs from the bad one.";

/// The results that are no rule's.
const OTHERS: [(&str, &str); 6] = [
    (
        "data-deleted",
        "`audit impact`: a claim, a namespace, a CRD or a database would be deleted. Protect it in an earlier commit, or say that it is meant with --allow data-deleted:NAMESPACE/NAME.",
    ),
    (
        "sync-refused",
        "`audit impact`: an app would stop syncing, since it no longer renders, has no object left, or has one that the API server refuses.",
    ),
    ("crds-first", "`audit impact`: an app with skipCrds gets other CRDs. Run upgrade-crds before the merge."),
    ("not-revertible", "`audit impact`: git revert will not undo this part of the change."),
    ("by-hand", "`audit impact`: a root's file or the runbook changes, and no merge applies that. Run bootstrap."),
    (
        "not-evaluated",
        "An app could not be read, so nothing is known of its objects. If that is expected, silence it under audit.ignore in gitops.yaml.",
    ),
];

pub fn parser() -> clap::builder::PossibleValuesParser {
    rules::ALL.iter().map(|rule| rule.id).chain(OTHERS.map(|(id, _)| id)).collect::<Vec<_>>().into()
}

pub fn run(id: Option<&str>, report: &mut Report) {
    if let Some((id, meaning)) = OTHERS.into_iter().find(|(other, _)| id == Some(other)) {
        report.page.item(Tone::Strong.of(format!("{id}: ")), meaning);
        report.markdown = Some(format!("## {id}\n\n{meaning}\n"));
        return report.set_data("meaning", meaning);
    }
    let chosen: Vec<&Rule> = rules::ALL.iter().copied().filter(|rule| id.is_none_or(|id| id == rule.id)).collect();
    let data = |rule: &&Rule| json!({"id": rule.id, "level": rule.level.word(), "needs": rule.check.needs(), "summary": rule.summary, "reason": rule.reason, "fix": rule.fix, "bad": rule.bad, "good": rule.good});
    report.set_data("rules", chosen.iter().map(data).collect::<Vec<_>>());
    let sections: String = chosen.iter().map(|rule| format!("\n## {}\n\n{}", rule.id, rule.markdown())).collect();
    let [rule] = chosen[..] else {
        report.page.table(
            &["RULE", "LEVEL", "FINDS"],
            chosen.iter().map(|rule| vec![rule.id.into(), rule.level.word().into(), rule.summary.into()]),
        );
        let mut page = format!(
            "# Audit rules\n\nThis page is the output of `kubectl gitops audit explain -o markdown`. [audit](audit.md) says how to run and\nsilence the rules.\n\n{CONVENTIONS}\n\n| Rule | Level | Needs | Finds |\n|---|---|---|---|\n"
        );
        for rule in &chosen {
            writeln!(
                page,
                "| [{0}](#{0}) | {1} | {2} | {3} |",
                rule.id,
                rule.level.word(),
                rule.check.needs(),
                rule.summary
            )
            .ok();
        }
        report.markdown = Some(page + &sections);
        return;
    };
    let page = &mut report.page;
    page.say(Tone::Strong.of(format!("{} ({}; needs the {})", rule.id, rule.level.word(), rule.check.needs())));
    page.gap().say(format!("{}. {}", rule.summary, rule.reason)).gap().item(Tone::Strong.of("Fix: "), rule.fix);
    page.gap().say(Tone::Bad.of("Bad:")).verbatim(rule.bad).gap().say(Tone::Good.of("Good:")).verbatim(rule.good);
    page.gap().say(Tone::Dim.of(CONVENTIONS));
    report.markdown = Some(sections.trim_start().to_owned());
}
