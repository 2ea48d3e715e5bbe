//! One member's layers, from the machine up to its metrics, and how they are shown.

use super::{Checklist, Item, Member, Roll, Trace};
use crate::argocd::glob;
use crate::report::{Finding, Report, Status, Tone};
use crate::words;

/// The order in which one layer rests on another.
const ORDER: [&str; 15] = [
    "node-ready",
    "registered",
    "labels",
    "daemon-pods",
    "repo-file",
    "repo-entry",
    "pushed",
    "value-file",
    "project",
    "application",
    "deletes-apps",
    "resource",
    "monitor",
    "metrics",
    "manual",
];
const MOST_TABLES: usize = 5;

pub struct Row {
    pub finding: Finding,
    /// What was looked for, in a few words.
    pub what: String,
    /// Whether the nearest sibling has it, where that is known.
    pub theirs: Option<bool>,
}

/// A member held against its checklist.
pub struct Sheet<'a> {
    pub member: &'a Member,
    pub checklist: Checklist<'a>,
    pub rows: Vec<Row>,
}

impl<'a> Sheet<'a> {
    pub fn new(member: &'a Member, checklist: Checklist<'a>) -> Self {
        Self { member, checklist, rows: Vec::new() }
    }

    pub fn finding(&self, status: Status, layer: &str, message: impl Into<String>) -> Finding {
        Finding::new(status, layer, &self.member.name, message)
    }

    pub fn add(&mut self, what: impl Into<String>, finding: Finding) {
        self.rows.push(Row { finding, what: what.into(), theirs: None });
    }

    pub fn sibling(&self) -> Option<&'a Member> {
        self.checklist.siblings.first().copied()
    }

    /// The nearest sibling that has a trace.
    pub fn holder(&self, trace: &Trace) -> Option<&'a Member> {
        self.checklist.siblings.iter().copied().find(|sibling| sibling.traces.contains_key(trace))
    }

    /// Adds a row for each item of a layer. `judge` has the last word on one that the member has;
    /// `absent` says that it has none.
    pub fn compare(
        &mut self,
        layer: &str,
        judge: impl Fn(&Trace, Finding) -> Finding,
        absent: impl Fn(&Trace, Finding) -> Finding,
    ) {
        let name = &self.member.name;
        let row = |Item { trace, is_required }: &Item| {
            let scope = if let Trace::Live { scope, .. } = trace {
                format!("{scope} ").trim_start().to_owned()
            } else {
                String::new()
            };
            let noun = if layer == "application" { "Application " } else { "" };
            let theirs = self
                .holder(trace)
                .map(|holder| format!("; {} has {}", holder.name, trace.spelled(&holder.name)))
                .unwrap_or_default();
            let finding = match self.member.traces.contains_key(trace) {
                true => judge(
                    trace,
                    self.finding(Status::Pass, layer, format!("{noun}{scope}{} exists", trace.spelled(name))),
                ),
                false => absent(
                    trace,
                    self.finding(
                        if *is_required { Status::Fail } else { Status::Warn },
                        layer,
                        format!("there is no {noun}{scope}{}{theirs}", trace.spelled(name)),
                    ),
                ),
            };
            Row {
                finding,
                what: format!("{scope}{}", trace.spelled("NAME")),
                theirs: self.sibling().map(|sibling| sibling.traces.contains_key(trace)),
            }
        };
        let rows: Vec<Row> = self.checklist.items.iter().filter(|item| item.trace.layer() == layer).map(row).collect();
        self.rows.extend(rows);
    }

    /// The labels and the tasks that the configuration lists.
    pub fn check_extras(&mut self, layer_of_labels: &str) {
        for item in self.checklist.extras.clone() {
            let why = item.why.as_ref().map(|why| format!(" ({why})")).unwrap_or_default();
            if let Some(label) = item.label.as_ref().map(|label| self.fill_in(label)) {
                let (key, value) =
                    label.split_once('=').map_or((label.as_str(), None), |(key, value)| (key, Some(value)));
                let finding = match self.member.live.as_ref().map(|live| live.labels.get(key)) {
                    None => self.finding(
                        Status::Skip,
                        layer_of_labels,
                        format!("the label {label} cannot be looked for yet"),
                    ),
                    Some(Some(found)) if value.is_none_or(|value| value == found) => {
                        self.finding(Status::Pass, layer_of_labels, format!("has the label {label}"))
                    }
                    Some(_) => self.finding(Status::Fail, layer_of_labels, format!("lacks the label {label}{why}")),
                };
                self.add(label, finding);
            }
            if let Some(task) = item.manual.as_ref().map(|task| self.fill_in(task)) {
                self.add(
                    words::brief(&task, 40),
                    self.finding(Status::Skip, "manual", format!("for a person to check: {task}{why}")),
                );
            }
        }
    }

    pub fn fill_in(&self, text: &str) -> String {
        text.replace(crate::config::NAME, &self.member.name)
    }

    pub fn has_gap(&self) -> bool {
        self.rows.iter().any(|row| row.finding.status <= Status::Warn)
    }

    /// Puts the rows in order, and lets the configuration's exceptions pass.
    pub fn finish(&mut self, roll: &Roll) {
        self.rows.sort_by_key(|row| ORDER.iter().position(|layer| *layer == row.finding.id));
        for exception in
            roll.config.exceptions.iter().filter(|exception| glob::matches(&exception.name, &self.member.name))
        {
            for Row { finding, .. } in self.rows.iter_mut().filter(|row| row.finding.status <= Status::Warn) {
                let covers = |skipped: &String| {
                    *skipped == finding.id
                        || finding.place.as_ref().is_some_and(|place| {
                            glob::matches(&skipped.replace(crate::config::NAME, &self.member.name), &place.file)
                        })
                };
                if exception.skip.is_empty() || exception.skip.iter().any(covers) {
                    *finding = Finding {
                        status: Status::Skip,
                        hint: None,
                        message: format!("{} (an exception: {})", finding.message, exception.reason),
                        ..finding.clone()
                    };
                }
            }
        }
    }

    fn draw(&self, report: &mut Report) {
        let siblings =
            self.checklist.siblings.iter().take(3).map(|sibling| sibling.name.clone()).chain(
                (self.checklist.sibling_count > 3).then(|| format!("{} more", self.checklist.sibling_count - 3)),
            );
        let compared =
            self.sibling().map(|_| format!(", compared with {}", words::some(siblings, 4))).unwrap_or_default();
        let first_gap = [Status::Fail, Status::Unknown, Status::Warn]
            .iter()
            .find_map(|status| self.rows.iter().position(|row| row.finding.status == *status));
        let cells = |(index, row): (usize, &Row)| {
            let own = match row.finding.status {
                Status::Pass | Status::Changed => "yes",
                Status::Fail => "NO",
                Status::Warn => "no",
                Status::Unknown => "?",
                Status::Pending => "soon",
                Status::Skip => "-",
            };
            let marker = if Some(index) == first_gap { " <- first gap" } else { "" };
            vec![
                row.finding.id.as_str().into(),
                row.finding.status.tone().of(own),
                row.theirs.map_or("", |has| if has { "yes" } else { "no" }).into(),
                format!("{}{marker}", row.what).into(),
            ]
        };
        const MOST_PASSING_ROWS: usize = 6;
        let is_dull = |row: &Row| row.finding.status == Status::Pass && row.finding.id.starts_with("repo-");
        let passing = self.rows.iter().filter(|row| is_dull(row)).count();
        let listed = self.rows.iter().enumerate().filter(|(_, row)| passing <= MOST_PASSING_ROWS || !is_dull(row));
        let header = ["LAYER", &self.member.name, self.sibling().map_or("", |sibling| &sibling.name), "WHAT"];
        report
            .page
            .gap()
            .say(Tone::Strong.of(format!("{}{compared}", self.member.name)))
            .table(&header, listed.map(cells));
        if passing > MOST_PASSING_ROWS {
            report.page.say(Tone::Dim.of(format!("Not listed: {passing} files and entries that it has.")));
        }
    }
}

/// A table for each member that was named or has a gap, and every result.
pub fn present(sheets: Vec<Sheet>, are_named: bool, report: &mut Report) {
    let (drawn, whole): (Vec<&Sheet>, Vec<&Sheet>) = sheets.iter().partition(|sheet| are_named || sheet.has_gap());
    drawn.iter().take(MOST_TABLES).for_each(|sheet| sheet.draw(report));
    if drawn.len() > MOST_TABLES {
        report.page.gap().say(format!(
            "Also with gaps: {}.",
            words::some(drawn[MOST_TABLES..].iter().map(|sheet| &sheet.member.name), 12)
        ));
    }
    let (compared, alone): (Vec<&Sheet>, Vec<&Sheet>) =
        whole.into_iter().partition(|sheet| !sheet.checklist.items.is_empty());
    for (sheets, lead) in [
        (compared, "Nothing is missing for"),
        (alone, "No sibling has a file or an entry of its own, so none is required of"),
    ] {
        if !sheets.is_empty() {
            report.page.gap().say(format!("{lead} {}.", words::some(sheets.iter().map(|sheet| &sheet.member.name), 8)));
        }
    }
    let siblings = sheets.iter().map(|sheet| {
        (
            sheet.member.name.as_str(),
            sheet.checklist.siblings.iter().map(|sibling| sibling.name.as_str()).collect::<Vec<_>>(),
        )
    });
    report.set_data("siblings", siblings.collect::<std::collections::BTreeMap<_, _>>());
    // One reason to skip a layer holds for every member, and is said once.
    let (mut said, mut failures) = (std::collections::HashSet::new(), 0);
    for Row { finding, .. } in sheets.into_iter().flat_map(|sheet| sheet.rows) {
        failures += usize::from(finding.status <= Status::Warn);
        let is_news = match finding.status {
            Status::Pass => false,
            Status::Skip => {
                (finding.hint.is_some() || are_named && finding.id == "manual") && said.insert(finding.message.clone())
            }
            Status::Unknown => said.insert(finding.message.clone()),
            _ => failures <= 60,
        };
        report.push(if is_news { finding } else { finding.shown() });
    }
}
