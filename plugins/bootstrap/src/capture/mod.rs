//! `capture`: what the cluster holds that neither git nor the runbook would bring back.

mod backups;
mod coverage;
mod drafts;
mod fields;
mod first_start;
mod item;
mod record;
mod scan;
mod users;

use gitops_shared::cluster::suggest;
use gitops_shared::gather::{CLUSTER, Scope};
use gitops_shared::procedure::Mode;
use gitops_shared::report::{Page, Report, Tone};
use gitops_shared::ui::Ui;
use gitops_shared::{Error, Finding, Result, Status, words};

use self::coverage::Coverage;
use self::item::{IDS, Item, UNSURE};
use crate::Bootstrap;
use crate::session::Session;

/// More findings of one kind than this get a line each, and then a count.
const MOST_LISTED: usize = 40;

pub fn waivable() -> Vec<&'static str> {
    vec![CLUSTER]
}

pub fn run(flags: &Bootstrap, writes: bool, scope: Scope, ui: Ui, report: &mut Report) -> Result<()> {
    flags.waivers.check_ids(&waivable())?;
    let session = Session::new(flags, Mode::Plan, scope, ui.is_interactive())?;
    report.context = Some(session.cluster.context.to_string());
    let config = &session.workspace.config;
    if let Some((index, entry)) =
        config.capture.ignore.iter().enumerate().find(|(_, entry)| !IDS.contains(&entry.rule.as_str()))
    {
        let error = Error::usage(format!("capture has no finding {}", entry.rule))
            .hint(format!("they are {}", words::some(IDS, IDS.len())));
        return Err(error.at(config.file.place(&format!("/capture/ignore/{index}/rule"))));
    }
    if writes {
        session.workspace.require_checkout()?;
    }

    let progress = ui.progress("reading the runbook and the apps");
    // Without these, everything would seem to have been made by hand.
    let coverage = match Coverage::read(&session) {
        Ok(coverage) => coverage,
        Err(error) => {
            report.push(Finding::unknown(
                CLUSTER,
                "",
                &error.context("cannot tell what git and the runbook bring back"),
            ));
            return Ok(());
        }
    };
    let scanned = scan::all(&session, &coverage, &progress)?;
    drop(progress);
    report.results.extend(scanned.gaps);
    flags.waivers.accept_unknowns(&mut report.results);

    let mut open = Vec::new();
    let mut ignored = 0;
    for item in scanned.items {
        let finding =
            Finding { context: report.context.clone(), ..item.finding(session.cluster.now(), &scanned.secrets) };
        match config.capture.ignore.iter().find(|entry| entry.covers(&finding)) {
            Some(entry) => {
                let message = format!("{} (ignored: {})", finding.message, entry.reason);
                report.push(Finding { message, hint: None, ..finding }.with_status(Status::Skip).shown());
                ignored += 1;
            }
            None => open.push((item, finding)),
        }
    }
    let read = format!("{} in context {}", words::count(scanned.objects, "object"), session.cluster.context);
    let mut page = list(&open, &read, report.has(Status::Unknown));
    if ignored > 0 {
        page.gap().say(format!("{} ignored.", words::count(ignored, "finding")));
    }
    if scanned.has_lost_history {
        page.gap().say("Most objects have no field history, as after a restore, so who made them cannot be told.");
    }
    if open.is_empty() && !report.has(Status::Unknown) {
        report.push(Finding::new(Status::Pass, "capture", "", format!("nothing was found among {read}")).shown());
    }

    let may_ask = ui.is_interactive() && !flags.write.yes && !open.is_empty() && session.workspace.checkout().is_some();
    if may_ask {
        ui.show(page.gap());
    } else {
        report.page.append(&page);
    }
    let goes_on =
        !open.is_empty() && (writes || may_ask && ui.confirm("Go through them now, to record or ignore each?")?);
    if goes_on {
        return record::run(&session, &coverage, &scanned.secrets, open, may_ask.then_some(ui), report);
    }
    if !open.is_empty() {
        let is_any_sure = open.iter().any(|(_, finding)| finding.id != UNSURE);
        let lead = if is_any_sure { "" } else { "to record or ignore each, run this on a terminal: " };
        report.page.gap().hint("", Some(&format!("{lead}{}", suggest("bootstrap capture --write"))));
    }
    report.results.extend(open.into_iter().map(|(_, finding)| finding.shown()));
    Ok(())
}

fn list(open: &[(Item, Finding)], read: &str, has_gaps: bool) -> Page {
    let mut page = Page::default();
    let sure = open.iter().filter(|(_, finding)| finding.id != UNSURE).count();
    page.say(match (sure, has_gaps) {
        (0, false) => format!("Nothing is known to be made by hand, among {read}."),
        (0, true) => format!("Nothing was found among {read}, but not all could be read."),
        _ => format!("A rebuild would not bring back {}, among {read}.", words::count(sure, "thing")),
    });
    for id in IDS {
        let findings: Vec<&Finding> =
            open.iter().map(|(_, finding)| finding).filter(|finding| finding.id == id).collect();
        if findings.is_empty() {
            continue;
        }
        page.gap().say(Tone::Strong.of(format!("{} ({id})", item::heading(id))));
        for finding in findings.iter().take(MOST_LISTED) {
            page.item("  ", format!("{}: {}", finding.subject, finding.message)).details("      ", &finding.details);
        }
        if findings.len() > MOST_LISTED {
            page.item("  ", Tone::Dim.of(format!("and {} more, which -o json lists", findings.len() - MOST_LISTED)));
        }
    }
    page
}
