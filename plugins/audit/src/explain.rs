//! `audit explain`: a rule in full, or all of them in brief. Its Markdown is the rule reference.

use std::fmt::Write;

use gitops_shared::report::{Report, Tone};
use serde_json::json;

use crate::rules::{self, Rule};

const CONVENTIONS: &str = "Examples show only the fields that matter. Unless they say otherwise, the app root applies apps/, and the app web applies web/; both prune and heal. A good example shows only what differs from the bad one.";

pub fn run(id: Option<&str>, report: &mut Report) {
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
