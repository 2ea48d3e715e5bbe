//! `status`: every pause, and whether it holds.

use gitops_shared::cli::suite;
use gitops_shared::pause::{Pause, State, Survey, Terms};
use gitops_shared::report::{Finding, Report, Status, Tone};
use gitops_shared::words;
use jiff::Timestamp;
use serde_json::{Value, json};

const ID: &str = "pause";
/// A deny window on `*` pauses every app, which is no reason to fill the screen.
const MOST_FOREIGN_ROWS: usize = 20;

pub fn lasts(terms: &Terms, now: Timestamp) -> String {
    match terms.until {
        Some(until) => {
            let left = until.duration_since(now);
            // Moments after `--for 2h`, "1h59m" would only puzzle.
            let left = if left.as_mins() > 2 { left + jiff::SignedDuration::from_secs(30) } else { left };
            format!("until {} (in {})", until.strftime("%F %R UTC"), words::age(left))
        }
        None if terms.run => "while the command runs".to_owned(),
        None => "until resumed".to_owned(),
    }
}

pub fn origin(terms: &Terms, now: Timestamp) -> String {
    let reason = if terms.reason.is_empty() { String::new() } else { format!(": {}", terms.reason) };
    format!("by {} {} ago{reason}", terms.by, words::age(now.duration_since(terms.since)))
}

pub fn as_data(survey: &Survey, pause: &Pause) -> Value {
    let terms = &pause.terms;
    json!({
        "id": terms.id, "app": terms.app.name, "namespace": terms.app.namespace, "by": terms.by, "reason": terms.reason,
        "since": terms.since, "until": terms.until, "state": survey.state(pause).label(), "holds": terms.holds,
    })
}

fn finding(survey: &Survey, pause: &Pause, label: &str) -> Finding {
    let (terms, command) = (&pause.terms, |arguments: String| format!("{} pause-heal {arguments}", suite()));
    let new = |status, message: String| Finding::new(status, ID, label, message);
    match survey.state(pause) {
        State::Holding => {
            new(Status::Pass, format!("paused {}, {}", lasts(terms, survey.now), origin(terms, survey.now))).shown()
        }
        State::Broken(fault) => new(Status::Fail, format!("does not hold: {fault}")).hint(format!(
            "{}   # to mend it\n{}  # to clear it away",
            command(format!("pause {label}")),
            command(format!("resume {label}"))
        )),
        State::Expired => {
            let stuck = terms.holds.iter().find_map(|hold| Some((&hold.app.name, survey.not_healing(&hold.app)?)));
            match stuck {
                Some((name, why)) => new(Status::Fail, format!("has expired, but {name} is not healing: {why}")),
                None => new(Status::Warn, "has expired; clear its window away, or it opens again in a year".into()),
            }
            .hint(command("resume --expired".into()))
        }
    }
}

pub fn report(survey: &Survey, argocd_namespace: &str, report: &mut Report) {
    let (mut rows, mut data) = (Vec::new(), Vec::new());
    for pause in &survey.pauses {
        let (terms, label) = (&pause.terms, pause.terms.app.short(argocd_namespace));
        let finding = finding(survey, pause, &label);
        let left = terms.until.map_or((if terms.run { "its command" } else { "no end" }).to_owned(), |until| {
            if until > survey.now { words::age(until.duration_since(survey.now)) } else { "-".to_owned() }
        });
        rows.push(vec![
            label.into(),
            finding.status.tone().of(survey.state(pause).label()),
            words::age(survey.now.duration_since(terms.since)).into(),
            left.into(),
            terms.by.as_str().into(),
            terms.reason.as_str().into(),
        ]);
        if terms.holds.len() > 1 {
            let others = terms.holds.iter().skip(1).map(|hold| hold.app.short(argocd_namespace));
            rows.push(vec![Tone::Dim.of(format!("  also holds {}", words::some(others, 6)))]);
        }
        data.push(as_data(survey, pause));
        report.push(finding);
    }
    let foreign = survey.foreign();
    for (position, other) in foreign.iter().enumerate() {
        let label = other.app.short(argocd_namespace);
        if position < MOST_FOREIGN_ROWS {
            rows.push(vec![
                label.as_str().into(),
                Tone::Warn.of("foreign"),
                "?".into(),
                "?".into(),
                "?".into(),
                other.how.as_str().into(),
            ]);
        }
        data.push(json!({"id": null, "app": other.app.name, "namespace": other.app.namespace, "by": null, "reason": other.how, "since": null, "until": null, "state": "foreign", "holds": []}));
        report.push(Finding::new(Status::Warn, ID, label, format!("is paused by other means: {}", other.how)).shown());
    }
    if foreign.len() > MOST_FOREIGN_ROWS {
        rows.push(vec![Tone::Dim.of(format!("and {} more; -o json lists them", foreign.len() - MOST_FOREIGN_ROWS))]);
    }
    report_blind_spots(survey, report);
    match rows.is_empty() {
        true if report.has(Status::Unknown) => report.page.say("No pause was found."),
        true => report.page.say("No app is paused."),
        false => report.page.table(&["APP", "STATE", "AGE", "LEFT", "BY", "REASON"], rows),
    };
    report.set_data("pauses", data);
}

/// Where there may be pauses that could not be read.
pub fn report_blind_spots(survey: &Survey, report: &mut Report) {
    report.results.extend(survey.damaged.iter().map(|(carrier, error)| Finding::from_error("record", carrier, error)));
    if !survey.hidden_projects.is_empty() {
        let message = format!(
            "pauses may be missing: you may not get appprojects.argoproj.io {}",
            words::some(&survey.hidden_projects, 4)
        );
        report.push(Finding::new(Status::Unknown, crate::review::UNREADABLE, "", message));
    }
}
