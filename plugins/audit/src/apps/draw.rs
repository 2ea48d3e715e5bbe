//! The trees as text.

use std::collections::BTreeMap;

use gitops_shared::argocd::{AppKind, AppName, HealthState, SyncState};
use gitops_shared::secret::without_credentials;

use gitops_shared::report::{Page, Span, Tone};
use gitops_shared::words;
use jiff::Timestamp;

use super::rows::{Places, Row, SourceRow};

pub fn trees(page: &mut Page, rows: &[Row], places: &Places) {
    if rows.is_empty() {
        page.gap().say("No Application or ApplicationSet was found.");
        return;
    }
    let columns =
        [(places.local.is_some(), "LOCAL"), (places.remote.is_some(), "REMOTE"), (places.live.is_some(), "LIVE")];
    let mut header = vec!["APP", "WAVE"];
    header.extend(columns.iter().filter(|(is_shown, _)| *is_shown).map(|(_, title)| title));
    header.extend(places.live.iter().flat_map(|_| ["SYNC", "HEALTH", "AGES"]));
    header.extend(places.live.is_none().then_some("OBJECTS"));
    // The commonest repository is named once, and only the others beside each app.
    let mut uses: BTreeMap<String, usize> = BTreeMap::new();
    rows.iter()
        .flat_map(|row| &row.sources)
        .filter(|source| source.chart.is_empty())
        .for_each(|source| *uses.entry(origin(source)).or_default() += 1);
    let usual = uses.into_iter().max_by_key(|(_, count)| *count).map(|(origin, _)| origin).unwrap_or_default();

    let mut table = Vec::new();
    let mut has_notes = false;
    for (index, (row, (branch, below))) in rows.iter().zip(branches(rows)).enumerate() {
        if row.depth == 0 && index > 0 && rows[index - 1].depth > 0 {
            table.push(vec!["".into()]);
        }
        let name = AppName::new(&row.namespace, &row.name).short(places.snapshot.namespace());
        let label = format!("{branch}{name}{}", if row.kind == AppKind::ApplicationSet { " (set)" } else { "" });
        let label = if row.depth == 0 { Tone::Strong.of(label) } else { label.into() };
        let mut cells = vec![label, row.wave.to_string().into()];
        cells.extend(
            [row.local, row.remote, row.cluster]
                .into_iter()
                .zip(columns)
                .filter(|(_, (is_shown, _))| *is_shown)
                .map(|(is_there, _)| presence(is_there)),
        );
        if places.live.is_some() {
            let ago = |time: Option<Timestamp>| {
                time.map_or("-".to_owned(), |time| words::age(places.now.duration_since(time)))
            };
            cells.extend([
                row.sync.map_or(Tone::Dim.of("-"), sync_cell),
                row.health.map_or(Tone::Dim.of("-"), health_cell),
                format!("{}/{}", ago(row.reconciled_at), ago(row.synced_at)).into(),
            ]);
        } else {
            cells.push(row.resources.map_or(Tone::Dim.of("?"), |count| count.to_string().into()));
        }
        table.push(cells);
        let notes = notes(row, &name, &usual);
        if places.has_detail || notes.iter().any(|(tone, _)| *tone == Tone::Warn) || row.evaluated == Some(false) {
            has_notes = true;
            table.extend(notes.into_iter().map(|(tone, note)| vec![tone.of(format!("{below}{note}"))]));
        }
    }
    page.gap().table(&header, table).gap();

    let count = |kind| rows.iter().filter(|row| row.kind == kind).count();
    let roots = rows.iter().filter(|row| row.depth == 0).count();
    let evaluated = places.local.map(|_| {
        format!(
            "; {} of {} fully evaluated",
            rows.iter().filter(|row| row.evaluated == Some(true)).count(),
            rows.iter().filter(|row| row.evaluated.is_some()).count()
        )
    });
    page.say(format!(
        "{} and {} under {}{}.",
        words::count(count(AppKind::Application), "app"),
        words::count(count(AppKind::ApplicationSet), "set"),
        words::count(roots, "root"),
        evaluated.unwrap_or_default()
    ));
    if has_notes && !usual.is_empty() {
        page.say(Tone::Dim.of(format!(
            "The line under an app says where to revert it. Paths are in {usual}, unless it names a repository."
        )));
    }
    if !places.has_detail {
        page.say(Tone::Dim.of("--detail shows the sources of every app."));
    }
    if places.live.is_some() {
        page.say(Tone::Dim.of("SYNC: whether the cluster matches git. HEALTH: whether what runs is well. AGES: time since Argo CD last compared it, and last synced it. An old sync is normal; an old comparison is not."));
    }
    if let Some(row) = rows.iter().find(|row| row.meaning.is_some() && !row.is_well)
        && let Ok(connector) = places.snapshot.connector()
    {
        let name = AppName::new(&row.namespace, &row.name).short(places.snapshot.namespace());
        page.hint("", Some(&connector.flags.suggest_why(&name)));
    }
}

/// For each row, what is drawn before its name and before the lines under it.
fn branches(rows: &[Row]) -> Vec<(String, String)> {
    let mut has_later_sibling: Vec<bool> = Vec::new();
    let mut drawn = Vec::new();
    for (index, row) in rows.iter().enumerate().rev() {
        has_later_sibling.resize(row.depth + 1, false);
        let rails = |levels: &[bool]| {
            levels.iter().skip(1).map(|continues| if *continues { "│ " } else { "  " }).collect::<String>()
        };
        let fork = match (row.depth, has_later_sibling[row.depth]) {
            (0, _) => "",
            (_, true) => "├ ",
            (_, false) => "└ ",
        };
        let has_children = rows.get(index + 1).is_some_and(|next| next.depth > row.depth);
        drawn.push((
            rails(&has_later_sibling[..row.depth]) + fork,
            rails(&has_later_sibling) + if has_children { "│ " } else { "  " },
        ));
        has_later_sibling[row.depth] = true;
    }
    drawn.reverse();
    drawn
}

fn notes(row: &Row, name: &str, usual: &str) -> Vec<(Tone, String)> {
    let location = |source: &SourceRow| {
        let what = match (source.chart.as_str(), source.path.as_str()) {
            ("", "") if row.sources.len() > 1 => "values".to_owned(),
            ("", "") => ".".to_owned(),
            ("", path) => path.to_owned(),
            (chart, _) => format!("chart {chart}"),
        };
        let values = if source.value_files.is_empty() {
            String::new()
        } else {
            format!(" with {}", words::some(&source.value_files, 2))
        };
        if origin(source) == usual {
            format!("{what}{values}")
        } else {
            format!("{what} in {}{values}", origin(source))
        }
    };
    let is_only_lending = |source: &&SourceRow| {
        row.sources.len() > 1 && source.path.is_empty() && source.chart.is_empty() && origin(source) == usual
    };
    let mut notes: Vec<_> = row
        .sources
        .iter()
        .filter(|source| !is_only_lending(source))
        .map(|source| (Tone::Dim, location(source)))
        .collect();
    if row.assumed {
        notes.push((Tone::Warn, "no file declares a root for these apps; one is assumed".into()));
    } else if row.depth == 0 || row.kind == AppKind::ApplicationSet {
        notes.extend(row.place.iter().map(|place| (Tone::Dim, format!("declared in {place}"))));
    }
    notes.extend(row.also_declared_by.iter().map(|other| {
        if other == name {
            (Tone::Dim, "manages itself".to_owned())
        } else {
            (Tone::Warn, format!("also declared by {other}"))
        }
    }));
    let placement = match (row.local, row.remote, row.cluster) {
        (Some(true), Some(false), Some(true)) => Some("gone from the remote branch, but still in the cluster"),
        (Some(true), Some(false), _) => Some("only in your checkout: not pushed, or since removed"),
        (Some(false), Some(true), _) => Some("on the remote branch, but not in your checkout"),
        (_, Some(true), Some(false)) => Some("pushed, but its parent has not created it"),
        (_, Some(false), Some(true)) => Some("in the cluster, but its parent no longer declares it"),
        _ => None,
    };
    // No parent creates a root.
    let placement = if row.parent.is_some() { placement } else { None };
    notes.extend(
        placement
            .into_iter()
            .chain(row.paused.as_deref())
            .chain(row.meaning.as_deref().filter(|_| !row.is_well))
            .map(|note| (Tone::Warn, note.to_owned())),
    );
    notes
}

fn origin(source: &SourceRow) -> String {
    let url = without_credentials(&source.repo_url);
    let address = url.split_once("://").map_or(&*url, |(_, address)| address);
    format!("{} at {}", address.trim_end_matches('/').trim_end_matches(".git"), source.target_revision)
}

fn presence(is_there: Option<bool>) -> Span {
    match is_there {
        Some(true) => "yes".into(),
        Some(false) => Tone::Warn.of("no"),
        None => Tone::Dim.of("?"),
    }
}

fn sync_cell(state: SyncState) -> Span {
    let tone = if state == SyncState::Synced { Tone::Good } else { Tone::Warn };
    tone.of(state.to_string())
}

fn health_cell(state: HealthState) -> Span {
    let tone = match state {
        HealthState::Healthy => Tone::Good,
        HealthState::Degraded => Tone::Bad,
        _ => Tone::Warn,
    };
    tone.of(state.to_string())
}
