//! Each command: choose the apps, run their steps, and sweep what has expired.

use std::ffi::OsString;
use std::time::Duration;

use gitops_shared::argocd::AppName;
use gitops_shared::cli::WriteFlags;
use gitops_shared::pause::{Pause, State};
use gitops_shared::report::{Finding, Report, Status};
use gitops_shared::ui::Ui;
use gitops_shared::{Error, Result, interrupt};

use crate::pause::{PauseStep, Purpose};
use crate::resume::ResumeStep;
use crate::review::{Review, Subject};
use crate::session::Session;
use crate::{PauseOptions, ResumeOptions, Selection, child, holds, select, status};

pub fn pause(session: &Session, selection: &Selection, options: &PauseOptions, report: &mut Report) -> Result<()> {
    let apps = select::selected(session, selection)?;
    // Whoever came through the picker, as from the menu, has had no chance to give the flags.
    let was_picked = selection.apps.is_empty() && selection.selector.is_none() && selection.resource.is_empty();
    let options =
        if was_picked && !session.flags.write.yes { completed(session.ui, options.clone())? } else { options.clone() };
    hold(session, apps, Purpose::Pause, &options, report)
}

fn completed(ui: Ui, mut options: PauseOptions) -> Result<PauseOptions> {
    if options.reason.is_none() {
        options.reason = ui.optional_input("Why (Enter for no reason)", crate::reason)?;
    }
    if options.length.is_none() {
        options.length = ui.optional_input("For how long, such as 2h (Enter for until resumed)", crate::length)?;
    }
    Ok(options)
}

pub fn extend(session: &Session, typed: &[String], length: Duration, report: &mut Report) -> Result<()> {
    let (paused, options) = (select::paused(session), PauseOptions { length: Some(length), ..PauseOptions::default() });
    let apps = select::named(session, typed, paused.clone())?;
    if let Some(label) = apps.iter().find(|app| !paused.contains(app)).map(|app| session.label(app)) {
        return Err(Error::failed(format!("{label} is not paused"))
            .hint(session.suggest(&format!("pause {label} --for DURATION"))));
    }
    hold(session, apps, Purpose::Extend, &options, report)
}

fn hold(
    session: &Session,
    apps: Vec<AppName>,
    purpose: Purpose,
    options: &PauseOptions,
    report: &mut Report,
) -> Result<()> {
    let mut steps: Vec<PauseStep> =
        apps.iter().map(|app| PauseStep::new(session, app.clone(), purpose, options)).collect();
    if session.apply(&mut steps, session.flags.write, report)? {
        sweep(session, report);
    }
    let survey = session.survey.borrow();
    report.set_data(
        "pauses",
        apps.iter()
            .flat_map(|app| survey.pauses_of(app))
            .map(|pause| status::as_data(&survey, pause))
            .collect::<Vec<_>>(),
    );
    Ok(())
}

pub fn resume(
    session: &Session,
    typed: &[String],
    (all, only_expired): (bool, bool),
    options: ResumeOptions,
    report: &mut Report,
) -> Result<()> {
    let paused = select::paused(session);
    let is_every_app = all || typed.is_empty() && (only_expired || paused.is_empty() && session.ui.is_interactive());
    let apps = if is_every_app { paused } else { select::named(session, typed, paused)? };
    let step = |app: AppName| {
        let survey = session.survey.borrow();
        let ending = survey.pauses_of(&app).filter(|pause| !only_expired || survey.state(pause) == State::Expired);
        let ids: Vec<String> = ending.map(|pause| pause.terms.id.clone()).collect();
        (!ids.is_empty() || !only_expired).then(|| ResumeStep::new(session, app.clone(), ids, options))
    };
    let mut steps: Vec<ResumeStep> = apps.into_iter().filter_map(step).collect();
    if is_every_app {
        status::report_blind_spots(&session.survey.borrow(), report);
    }
    if steps.is_empty() {
        report.page.say(if only_expired { "No pause has expired." } else { "There is no pause to end." });
    } else if session.apply(&mut steps, session.flags.write, report)? {
        sweep(session, report);
    }
    session.flags.waivers.accept_unknowns(&mut report.results);
    Ok(())
}

pub fn diff(session: &Session, typed: &[String], report: &mut Report) -> Result<()> {
    let offered =
        Some(select::paused(session)).filter(|paused| !paused.is_empty()).unwrap_or_else(|| select::all(session));
    let app = select::named(session, typed, offered)?.remove(0);
    let pauses: Vec<Pause> = session.survey.borrow().pauses_of(&app).cloned().collect();
    let mut subjects = vec![Subject { app: app.clone(), is_owner: false }];
    for hold in pauses.iter().flat_map(|pause| &pause.terms.holds) {
        if subjects.iter().all(|subject| subject.app != hold.app) {
            subjects.push(Subject { app: hold.app.clone(), is_owner: true });
        }
    }
    let review = Review::gather(
        session,
        &subjects,
        pauses.first().map(|pause| pause.terms.since),
        &session.ui.progress("comparing with git"),
    )?;
    let lines = review.describe();
    report.page.details("", &lines);
    let findings = review.findings(session);
    let (status, message) = match () {
        () if review.has_changes() => (Status::Pending, "a sync would change it"),
        () if findings.iter().any(|finding| finding.status == Status::Unknown) => {
            (Status::Skip, "a sync would change nothing that could be read")
        }
        () => (Status::Pass, "a sync would change nothing"),
    };
    report.push(Finding::new(status, "diff", session.label(&app), message).details(lines).shown());
    report.results.extend(findings.into_iter().map(|finding| session.flags.waivers.waive(finding)));
    review.add_data(report);
    Ok(())
}

pub fn run(
    session: &Session,
    typed: &[String],
    request: &PauseOptions,
    options: ResumeOptions,
    command: &[OsString],
    report: &mut Report,
) -> Result<()> {
    let app = select::named(session, typed, select::all(session))?.remove(0);
    let mut command = child::prepare(command)?;
    let mut steps = [PauseStep::new(session, app.clone(), Purpose::Run, request)];
    let is_paused = session.apply(&mut steps, session.flags.write, report);
    let ran = match &is_paused {
        Ok(true) => {
            report
                .results
                .iter()
                .for_each(|finding| session.ui.show(gitops_shared::report::Page::default().finding(finding)));
            report.results.iter_mut().for_each(|finding| finding.shown = true);
            child::run(&mut command, session.ui).map(|code| report.exit_code_of_child = Some(code))
        }
        other => other.clone().map(drop),
    };
    // Whatever ended the command, or cut the pause short, must not cut the resume short too.
    interrupt::take();
    let [PauseStep { terms: Some(terms), .. }] = steps else { return ran };
    session.reread(&terms.held_apps()).map_err(|error| {
        error.context("STILL PAUSED").hint(session.suggest(&format!("resume {}", session.label(&app))))
    })?;
    if session.survey.borrow().pause(&terms.id).is_some() {
        let flags = WriteFlags { yes: true, dry_run: false };
        if session.apply(&mut [ResumeStep::new(session, app.clone(), vec![terms.id], options)], flags, report)? {
            sweep(session, report);
        } else {
            let label = session.label(&app);
            report.push(
                Finding::new(
                    Status::Fail,
                    "still-paused",
                    &label,
                    "THE APP IS STILL PAUSED, and stays so until someone resumes it",
                )
                .hint(session.suggest(&format!("resume {label}"))),
            );
        }
    }
    report.set_data("exitCode", report.exit_code_of_child);
    ran
}

/// A dated window opens again a year later, so expired ones are removed. The record stays where
/// the app will not heal without a sync, since `status` and `resume --expired` need it.
fn sweep(session: &Session, report: &mut Report) {
    let (argocd, survey) = (&session.argocd, session.survey.borrow());
    for pause in
        survey.pauses.iter().filter(|pause| !session.flags.write.dry_run && survey.state(pause) == State::Expired)
    {
        let (terms, ids) = (&pause.terms, std::slice::from_ref(&pause.terms.id));
        let is_stuck = |app: &AppName| {
            survey.live.app(app).is_some_and(|live| live.last_sync_failed()) && survey.not_healing(app).is_some()
        };
        let keeps_record = terms.held_apps().iter().any(is_stuck);
        if keeps_record && pause.copies.values().all(|entry| entry.released) {
            continue;
        }
        let swept = pause.carriers().iter().try_for_each(|carrier| {
            let decide = |object: &serde_json::Value| {
                // A colleague may have extended it since we looked.
                let is_extended = gitops_shared::pause::entries_of(object)?.iter().any(|entry| {
                    entry.terms.id == terms.id && entry.terms.until.is_none_or(|until| until > survey.now)
                });
                match () {
                    () if is_extended => Ok(None),
                    () if keeps_record => holds::releasing(object, ids),
                    () => holds::forgetting(object, ids),
                }
            };
            argocd.cluster.update(&carrier.address(argocd), decide).map(drop)
        });
        report.push(match swept {
            Ok(()) => {
                // Argo CD would notice by itself within minutes.
                terms.held_apps().iter().for_each(|app| drop(argocd.request_refresh(app)));
                Finding::new(
                    Status::Changed,
                    "sweep",
                    session.label(&terms.app),
                    format!("removed the window of an expired pause {}", status::origin(terms, survey.now)),
                )
            }
            Err(error) => {
                Finding::from_error("sweep", session.label(&terms.app), &error.context("its expired window is left"))
                    .with_status(Status::Warn)
            }
        });
    }
}
