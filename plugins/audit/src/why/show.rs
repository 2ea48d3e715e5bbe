//! A diagnosis as text and as data.

use gitops_shared::gather::{Inquiry, Location};
use gitops_shared::report::{Page, Report, Tone};
use gitops_shared::waiting::{Chain, Kind, Link, Quote};
use gitops_shared::{Error, Finding, Status, words};
use jiff::Timestamp;
use serde_json::{Value, json};

/// So many are shown whole, to keep to one screen. The others get a line.
const MOST_WHOLE: usize = 2;
const MOST_LINES: usize = 8;

pub struct Diagnosis {
    /// What was asked about.
    pub subject: String,
    pub chain: Chain,
    location: Location,
    /// Why the file is not named.
    unlocated: Option<Error>,
}

impl Diagnosis {
    /// Only those that are shown whole are looked for in the files, which takes a render.
    pub fn of_all(inquiry: &Inquiry, subject: &str, chains: Vec<Chain>) -> Vec<Self> {
        let diagnosis = |(position, chain): (usize, Chain)| {
            let located = if position < MOST_WHOLE { inquiry.locate(&chain) } else { Ok(Location::default()) };
            let unlocated = located.as_ref().err().cloned();
            Self { location: located.unwrap_or_default(), unlocated, ..Self::without_files(subject, chain) }
        };
        chains.into_iter().enumerate().map(diagnosis).collect()
    }

    pub fn without_files(subject: &str, chain: Chain) -> Self {
        Self { subject: subject.to_owned(), chain, location: Location::default(), unlocated: None }
    }

    pub fn finding(&self) -> Finding {
        let cause = &self.chain.cause;
        Finding::new(cause.status(), &cause.kind.to_string(), &self.subject, self.chain.brief())
            .hint(self.chain.advice())
            .at(self.location.place.clone())
            .details(self.chain.links.iter().map(|link| format!("{} {}", link.object, link.waits_for)))
            .shown()
    }

    pub fn data(&self) -> Value {
        let Chain { links, cause, afterwards, .. } = &self.chain;
        let link = |link: &Link| json!({"object": link.object.to_string(), "waitsFor": link.waits_for, "since": link.since, "says": link.quote});
        let place = self.location.place.as_ref();
        json!({
            "app": self.subject,
            "chain": links.iter().map(link).collect::<Value>(),
            "cause": {
                "id": cause.kind.to_string(), "object": cause.object.to_string(), "summary": cause.summary(),
                "likely": cause.is_likely, "since": cause.since, "says": cause.quote,
                "file": place.map(|place| &place.file), "line": place.and_then(|place| place.line), "value": self.location.value,
                "fix": cause.fix, "command": cause.command, "risk": cause.risk, "afterwards": afterwards,
                "termination": cause.termination.as_ref().map(|termination| &termination.kubectl),
            },
        })
    }

    fn headline(&self) -> String {
        let cause = &self.chain.cause;
        let subject = &self.subject;
        match (cause.status(), cause.kind) {
            (Status::Fail, _) => format!("{subject} is stuck: {}.", cause.summary()),
            (Status::Unknown, _) => format!("Cannot tell why {subject} is not well: {}.", cause.summary()),
            (_, Kind::UnderWay) => format!("{subject} is on its way: {}.", cause.summary()),
            _ => format!("{subject} waits: {}.", cause.summary()),
        }
    }

    fn draw(&self, page: &mut Page, headline: &str, now: Timestamp) {
        let Chain { links, cause, afterwards, .. } = &self.chain;
        let tone = cause.status().tone();
        page.gap().say(tone.of(headline)).gap();
        let lead = |position: usize| if position == 0 { "  " } else { "  └ " };
        for (position, link) in links.iter().enumerate() {
            page.item(lead(position), format!("{} {}{}", link.object, link.waits_for, age(link.since, now)));
            // A reason is often passed up unchanged, and is given where it arose.
            let is_repeated = |quote: &&Quote| cause.quote.as_ref().is_some_and(|own| own.text == quote.text);
            quote(page, link.quote.as_ref().filter(|quote| !is_repeated(quote)));
        }
        if !links.is_empty() {
            let verdict = match cause.kind {
                Kind::CannotTell | Kind::UnderWay => "is as far as this leads",
                _ if cause.is_likely => "is the likely cause",
                _ => "is the cause",
            };
            page.item(
                lead(links.len()),
                Tone::Strong.of(format!("{} {verdict}{}", cause.object, age(cause.since, now))),
            );
        } else if let Some(since) = cause.since {
            page.item("  ", format!("It has been so for {}.", words::age(now.duration_since(since))));
        }
        quote(page, cause.quote.as_ref());
        page.gap();
        match (&self.location.place, &self.unlocated) {
            (Some(place), _) => labelled(page, "file", &place.to_string()),
            (None, Some(error)) => labelled(page, "file", &format!("not found: {}", words::brief(&error.message, 200))),
            (None, None) => {}
        }
        self.location.value.iter().for_each(|value| labelled(page, "", value));
        labelled(page, "fix", &cause.fix);
        cause.command.iter().for_each(|command| self.offer(page, command));
        labelled(page, "risk", &cause.risk);
        if let Some((advice, command)) = afterwards.as_ref().and_then(|afterwards| afterwards.split_once('\n')) {
            labelled(page, "then", advice);
            self.offer(page, command);
        }
    }

    fn offer(&self, page: &mut Page, command: &str) {
        copyable(page, command);
        if let Some(termination) = self.chain.cause.termination.as_ref().filter(|it| it.argocd == command) {
            labelled(page, "", "or, with no login to Argo CD:");
            copyable(page, &termination.kubectl);
        }
    }
}

pub fn report(diagnoses: &[Diagnosis], now: Timestamp, report: &mut Report) {
    let page = &mut report.page;
    for (position, diagnosis) in diagnoses.iter().enumerate().take(MOST_WHOLE) {
        let headline =
            if position == 0 { diagnosis.headline() } else { format!("Also: {}.", diagnosis.chain.cause.summary()) };
        diagnosis.draw(page, &headline, now);
    }
    let rest = diagnoses.get(MOST_WHOLE..).unwrap_or_default();
    page.gap();
    for Diagnosis { chain, .. } in rest.iter().take(MOST_LINES) {
        let app = chain.app.as_ref().map(|app| format!(" (app {})", app.name));
        page.item(Tone::Dim.of("  also  "), format!("{}{}", chain.cause.summary(), app.unwrap_or_default()));
    }
    if rest.len() > MOST_LINES {
        page.item("        ", Tone::Dim.of(format!("and {} more, which -o json lists", rest.len() - MOST_LINES)));
    }
    report.results.extend(diagnoses.iter().map(Diagnosis::finding));
    report.set_data("diagnoses", diagnoses.iter().map(Diagnosis::data).collect::<Value>());
}

pub fn age(since: Option<Timestamp>, now: Timestamp) -> String {
    since.map(|since| format!(" (for {})", words::age(now.duration_since(since)))).unwrap_or_default()
}

fn quote(page: &mut Page, quote: Option<&Quote>) {
    if let Some(Quote { by, text }) = quote {
        page.item("      ", Tone::Dim.of(format!("{by} says: {text}")));
    }
}

pub fn labelled(page: &mut Page, label: &str, text: &str) {
    page.item(Tone::Strong.of(format!("  {label:<8}")), text);
}

/// A command is never wrapped.
fn copyable(page: &mut Page, command: &str) {
    page.line([" ".repeat(10).into(), command.into()]);
}
