//! The changes as tables, a cluster at a time.

use std::fmt::Write;

use gitops_shared::report::{Page, Tone, escape_markdown};
use gitops_shared::words;

use super::walk::{Action, Change};

/// Of each action in each cluster. Every deletion is listed.
const MOST_ROWS: usize = 15;

fn clusters(changes: &[Change]) -> impl Iterator<Item = &[Change]> {
    changes.chunk_by(|a, b| (a.installation, &a.cluster) == (b.installation, &b.cluster))
}

/// The rows of one action to list, and how many are left out.
fn actions(changes: &[Change]) -> impl Iterator<Item = (&[Change], usize)> {
    changes.chunk_by(|a, b| a.action == b.action).map(|alike| {
        let listed = if alike[0].action == Action::Deleted { alike.len() } else { MOST_ROWS.min(alike.len()) };
        (&alike[..listed], alike.len() - listed)
    })
}

fn loses_data(change: &Change) -> bool {
    change.action == Action::Deleted && change.data.is_some()
}

fn why(change: &Change) -> String {
    let parts = [change.reason.as_str(), change.when.as_deref().unwrap_or_default()];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ")
}

pub fn tables(changes: &[Change], page: &mut Page) {
    for cluster in clusters(changes) {
        page.gap().say(Tone::Strong.of(format!("Cluster {}", cluster[0].cluster)));
        for (listed, rest) in actions(cluster) {
            for change in listed {
                let tone = match change.action {
                    Action::Deleted => Tone::Bad,
                    Action::Orphaned | Action::Changed => Tone::Warn,
                    Action::Created => Tone::Good,
                };
                let why =
                    Some(why(change)).filter(|why| !why.is_empty()).map(|why| format!(": {why}")).unwrap_or_default();
                page.item(
                    tone.of(format!("  {:<10}", change.action.word())),
                    format!("{}{} ({}{why})", if loses_data(change) { "DATA " } else { "" }, change.id, change.app),
                );
                let more = change.fields.len().checked_sub(4).map(|_| "and more".to_owned());
                page.details(
                    "            ",
                    &change.fields.iter().take(3).map(|field| words::brief(field, 160)).chain(more).collect::<Vec<_>>(),
                );
            }
            if rest > 0 {
                page.item("            ", Tone::Dim.of(format!("and {rest} more; -o json lists them")));
            }
        }
    }
}

pub fn markdown(changes: &[Change]) -> String {
    /// With the findings, the whole must fit a pull-request comment.
    const MOST_BYTES: usize = 25_000;
    let mut text = String::new();
    for cluster in clusters(changes) {
        if text.len() > MOST_BYTES {
            return text + "\nMore clusters are affected; `-o json` lists everything.\n";
        }
        write!(
            text,
            "\n### Cluster {}\n\n| Action | Object | App | Why |\n|---|---|---|---|\n",
            escape_markdown(&cluster[0].cluster)
        )
        .ok();
        for (listed, rest) in actions(cluster) {
            for change in listed.iter().take(40) {
                let action = if loses_data(change) { "**deleted, with data**" } else { change.action.word() };
                let lines = std::iter::once(why(change))
                    .chain(change.fields.iter().take(3).map(|field| words::brief(field, 160)));
                let what: Vec<String> =
                    lines.filter(|line| !line.is_empty()).map(|line| escape_markdown(&line)).collect();
                writeln!(
                    text,
                    "| {action} | {} | {} | {} |",
                    escape_markdown(&change.id.to_string()),
                    escape_markdown(&change.app),
                    what.join("<br>")
                )
                .ok();
            }
            let rest = rest + listed.len().saturating_sub(40);
            text.extend((rest > 0).then(|| format!("| {} | and {rest} more | | |\n", listed[0].action.word())));
        }
    }
    text
}
