//! Findings for people: with their snippets, and with repeats grouped.

use std::collections::BTreeSet;
use std::fmt::Write;

use gitops_shared::Workspace;
use gitops_shared::report::{Finding, Place, Report, Status, Tone, escape_markdown};
use gitops_shared::words;
use serde_json::json;

use crate::facts::{Installation, release_of};
use crate::rules;

const INDENT: &str = "        ";
/// GitHub refuses a comment of over 65,536 characters.
const MOST_MARKDOWN: usize = 30_000;

/// The file of a place, if a checkout has it.
pub fn text_of(workspace: &Workspace, place: &Place) -> Option<String> {
    workspace.repositories.checkouts.iter().find_map(|checkout| checkout.tree().ok()?.read(&place.file).ok())
}

pub fn snippets(workspace: &Workspace, findings: &mut [Finding]) {
    for finding in findings.iter_mut().filter(|finding| finding.status <= Status::Warn) {
        finding.snippet = finding.place.as_ref().and_then(|place| snippet(&text_of(workspace, place)?, place.line?));
    }
}

/// None where the line may hold a secret value, or only begins an object.
fn snippet(text: &str, line: u32) -> Option<String> {
    let line = text.lines().nth(usize::try_from(line).ok()?.checked_sub(1)?)?.trim();
    let is_secrets_kind = |line: &str| {
        line.split_once("kind")
            .is_some_and(|(_, rest)| rest.trim_start_matches(['"', '\'', ':', ' ']).starts_with("Secret"))
    };
    let is_harmless = text.contains("apiVersion") && !text.lines().any(is_secrets_kind);

    (is_harmless && !words::is_sensitive(line) && !line.is_empty() && !line.starts_with("apiVersion:"))
        .then(|| words::brief(&words::without_credentials(line), 110))
}

/// Consecutive findings of one rule and status.
fn runs(findings: &[Finding]) -> impl Iterator<Item = Vec<&Finding>> {
    let groups =
        findings.chunk_by(|a, b| (&a.id, a.status) == (&b.id, b.status) || b.status > Status::Warn && a.id == b.id);
    groups
        .map(|group| group.iter().filter(|finding| finding.status <= Status::Warn).collect::<Vec<_>>())
        .filter(|group| !group.is_empty())
}

/// Each rule's first finding whole, and the next few in brief. `more` says how to see the rest.
pub fn groups(report: &mut Report, shows_all: bool, more: impl Fn(&str) -> String) {
    let has_several_contexts = report
        .results
        .iter()
        .filter_map(|finding| finding.context.as_ref())
        .chain(&report.context)
        .collect::<BTreeSet<_>>()
        .len()
        > 1;
    let subject = |finding: &Finding| match finding
        .context
        .as_ref()
        .filter(|context| has_several_contexts && **context != finding.subject)
    {
        Some(context) => format!("{} (in {context})", finding.subject).trim_start().to_owned(),
        None => finding.subject.clone(),
    };
    for group in runs(&report.results) {
        // Apps that fail alike are named together.
        let mut alike: Vec<(&Finding, Vec<String>)> = Vec::new();
        for finding in &group {
            match alike.iter_mut().take(50).find(|(first, _)| !shows_all && first.message == finding.message) {
                Some((_, subjects)) => subjects.push(subject(finding)),
                None => alike.push((finding, vec![subject(finding)])),
            }
        }
        let most = if group[0].status == Status::Fail { 6 } else { 3 };
        let page = report.page.gap();
        for (position, (finding, subjects)) in alike.iter().enumerate().take(if shows_all { usize::MAX } else { most })
        {
            let mut seen = BTreeSet::new();
            let named = subjects.iter().filter(|subject| !subject.is_empty() && seen.insert(*subject));
            let subject = words::some(named, 4)
                + &if seen.len() == 1 && subjects.len() > 1 {
                    format!(" (in {} places)", subjects.len())
                } else {
                    String::new()
                };
            if position == 0 || shows_all {
                page.finding(&Finding { subject, ..(*finding).clone() });
            } else {
                let place = finding
                    .place
                    .as_ref()
                    .filter(|place| *place.file != *subject)
                    .map(|place| format!(" ({place})"))
                    .unwrap_or_default();
                page.item(
                    Tone::Dim.of("  also  "),
                    format!("{subject}: {}{place}", words::brief(&finding.message, 240)).trim_start_matches(": "),
                );
            }
        }
        let rest: usize = alike.iter().skip(most).map(|(_, subjects)| subjects.len()).sum();
        if !shows_all && rest > 0 {
            page.item(
                INDENT,
                Tone::Dim.of(format!("and {rest} more; {} lists all {}", more(&group[0].id), group.len())),
            );
        }
    }
    report.results.iter_mut().filter(|finding| finding.status <= Status::Warn).for_each(|finding| finding.shown = true);
    report.page.gap();
}

/// `lead` is plain text, and `body` Markdown.
pub fn markdown(command: &str, lead: &str, body: &str, report: &Report) -> String {
    let mut tables = String::new();
    for group in runs(&report.results) {
        let title = rules::find(&group[0].id).map(|rule| format!("{}.\n\n", rule.summary)).unwrap_or_default();
        write!(
            tables,
            "\n### {}: `{}`\n\n{title}| Subject | Where | What | Fix |\n|---|---|---|---|\n",
            group[0].status.label(),
            group[0].id
        )
        .ok();
        let mut last_hint = None;
        let listed = if tables.len() > MOST_MARKDOWN { 1 } else { 10 };
        for finding in group.iter().take(listed) {
            let what = std::iter::once(words::brief(&finding.message, 400))
                .chain(finding.details.iter().take(4).cloned())
                .map(|line| escape_markdown(&line))
                .collect::<Vec<_>>()
                .join("<br>");
            let fix =
                finding.hint.as_deref().filter(|hint| last_hint.replace(*hint) != Some(*hint)).unwrap_or_default();
            let fix = fix.lines().map(escape_markdown).collect::<Vec<_>>().join("<br>");
            let [subject, place] =
                [finding.subject.as_str(), &finding.place.as_ref().map(Place::to_string).unwrap_or_default()]
                    .map(escape_markdown);
            writeln!(tables, "| {subject} | {place} | {what} | {fix} |").ok();
        }
        tables.extend((group.len() > listed).then(|| format!("| and {} more | | | |\n", group.len() - listed)));
    }
    let totals = Some(report.summary())
        .filter(|totals| !totals.is_empty())
        .map(|totals| format!(" Results: {totals}."))
        .unwrap_or_default();
    format!("## kubectl gitops {command}\n\n{}{totals}\n{body}{tables}", escape_markdown(lead))
}

/// Several clusters' Argo CDs side by side.
pub fn installations(installations: &[Installation], report: &mut Report) {
    let (mut rows, mut data) = (Vec::new(), Vec::new());
    for installation in installations {
        let components = installation.components.as_deref().unwrap_or_default();
        let (registry, version) = components.iter().find_map(release_of).unzip();
        let version = version.flatten().map(|version| version.to_string());
        let is_redundant = (!components.is_empty()).then(|| rules::single_points(components).is_empty());
        let cells = [
            Some(installation.context.as_str()),
            version.as_deref(),
            registry,
            is_redundant.map(|is| if is { "yes" } else { "no" }),
        ];
        rows.push(
            cells
                .into_iter()
                .map(|cell| cell.unwrap_or("?").into())
                .chain([installation.apps.to_string().into()])
                .collect(),
        );
        data.push(json!({"context": installation.context, "version": version, "registry": registry, "highlyAvailable": is_redundant, "apps": installation.apps}));
    }
    if rows.len() > 1 {
        report.page.gap().table(&["CONTEXT", "ARGO CD", "REGISTRY", "HIGHLY AVAILABLE", "APPS"], rows);
    }
    report.set_data("installations", data);
}

/// Offline, most apps of a real repository are skipped alike; one paragraph says so.
pub fn fold_skips(report: &mut Report) {
    let skipped: Vec<_> = report
        .results
        .iter_mut()
        .filter(|finding| finding.status == Status::Skip && finding.message.ends_with("needs the network"))
        .collect();
    if skipped.len() > 3 {
        let subjects: std::collections::BTreeSet<&String> = skipped.iter().map(|finding| &finding.subject).collect();
        report.page.say(format!(
            "Not evaluated without the network (-o json says why for each): {}.",
            words::some(subjects, 10)
        ));
        skipped.into_iter().for_each(|finding| finding.shown = true);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_may_hold_a_secret_is_not_quoted() {
        assert_eq!(snippet("apiVersion: v1\nkind: Service\nspec:\n  port: 1\n", 4).unwrap(), "port: 1");
        for (text, line) in [
            ("apiVersion: v1\nkind: Secret\ndata:\n  a: [b\n", 4),
            ("db:\n  pin: [1234\n", 2),
            ("apiVersion: v1\npassword: a\n", 2),
            ("{\"apiVersion\": \"v1\", \"kind\": \"Secret\"}", 1),
        ] {
            assert_eq!(snippet(text, line), None, "{text}");
        }
    }
}
