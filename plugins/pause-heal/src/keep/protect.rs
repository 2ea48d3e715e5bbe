//! Keeping the app paused until its kept edits are pushed: the pause loses its end, and notes the edits.

use gitops_shared::argocd::AppName;
use gitops_shared::cli::WriteFlags;
use gitops_shared::pause::{Holder, Kept, KeptEdit, NOTES, Notes, Pause, Survey, distinct};
use gitops_shared::procedure::Mode;
use gitops_shared::report::Report;
use gitops_shared::{Error, Finding, Result, Status, words};

use super::NOT_KEPT;
use super::show::{EditRecord, EditState};
use crate::pause::PauseStep;
use crate::review::{NOT_PUSHED, Review};
use crate::session::Session;
use crate::terms::{self, Purpose};
use crate::{PauseOptions, holds};

const UNPROTECTED: &str = "unprotected";

fn endless_pause<'a>(survey: &'a Survey, app: &AppName) -> Option<&'a Pause> {
    survey.holders_of(app).into_iter().find_map(|holder| match holder {
        Holder::Pause(pause) => (pause.terms.app == *app && pause.terms.until.is_none()).then_some(pause),
        Holder::Freeze(_) => None,
    })
}

/// Whether the app is held only by what ends by itself, or what someone may end for other reasons.
pub fn needs_endless_pause(survey: &Survey, app: &AppName) -> bool {
    survey.holder_of(app).is_some() && endless_pause(survey, app).is_none()
}

/// An app that nothing holds is left so.
pub fn protect(
    session: &Session,
    app: &AppName,
    edits: &[EditRecord],
    flags: WriteFlags,
    report: &mut Report,
) -> Result<()> {
    let label = session.label(app);
    if needs_endless_pause(&session.survey(), app) {
        let mut step = PauseStep::new(session, app.clone(), Purpose::Outlast, &PauseOptions::default());
        step.default_reason = "its live edits are being kept".into();
        if !session.run(Mode::Apply, &[step], flags, report)? && !flags.dry_run {
            report.push(still_ends(&session.survey(), app, &label));
        }
    }
    if !flags.dry_run
        && let Err(error) = note(session, app, edits)
    {
        let error =
            error.context("the pause does not record the edits, so a resume from another checkout would revert them");
        report.push(Finding::from_error(UNPROTECTED, label, &error).with_status(Status::Warn));
    }
    Ok(())
}

fn still_ends(survey: &Survey, app: &AppName, label: &str) -> Finding {
    let ends: Option<Vec<_>> = survey.holders_of(app).iter().map(Holder::until).collect();
    let message = match ends.and_then(|ends| ends.into_iter().max()) {
        Some(end) => {
            format!("its pause or freeze STILL ENDS at {}, and the edits are then reverted", end.strftime("%F %R UTC"))
        }
        None => "it has no pause without an end, so the edits are reverted when what holds it is ended".to_owned(),
    };
    Finding::new(Status::Fail, UNPROTECTED, label, message).hint("push before that, or have someone pause it")
}

fn note(session: &Session, app: &AppName, edits: &[EditRecord]) -> Result<()> {
    let is_given_up = |edit: &&EditRecord| {
        edit.state == EditState::NotKept
            && (edit.id.is("", "Secret") || session.flags.waivers.allows(NOT_KEPT, &edit.app))
    };
    let noted = |edit: &EditRecord| {
        let is_written = matches!(edit.state, EditState::Written | EditState::Present);
        KeptEdit::new(edit.id.clone(), edit.path.clone().unwrap_or_default(), is_written)
    };
    let Some(terms) = endless_pause(&session.survey(), app).map(|pause| pause.terms.clone()) else { return Ok(()) };
    let Some(carrier) = terms.carriers().into_iter().next() else { return Ok(()) };
    let kept = Kept { by: session.user()?, edits: edits.iter().filter(|edit| !is_given_up(edit)).map(noted).collect() };
    // With a new renewal, a resume that is under way leaves the pause alone.
    let renewal = terms::new_id();
    session.update(&carrier, |object| {
        if !holds::ids_in_force(object)?.contains(&terms.id) {
            return Err(Error::failed("someone has ended it meanwhile"));
        }
        let earlier = NOTES.of(object)?.remove(&terms.id).unwrap_or_default();
        holds::noting(object, &terms.id, &Notes { renewal: renewal.clone(), kept: Some(kept.clone()), ..earlier })
    })
}

/// The refusals for noted edits that git still lacks.
pub fn awaited(review: &Review, kept: &Kept, label: &str) -> Vec<Finding> {
    let lacking = |is_written: bool| {
        let mut fields = Vec::new();
        for edit in kept.edits.iter().filter(|edit| edit.is_written == is_written) {
            let id = edit.id();
            let paths = review.edits_at(&id, &edit.path);
            fields.extend(paths.iter().map(|path| format!("{id} {path}").trim_end().to_owned()));
        }
        words::some(distinct(fields), 3)
    };
    let by = &kept.by;
    let mut refusals = Vec::new();
    let unpushed = lacking(true);
    if !unpushed.is_empty() {
        let message = format!("{by} has kept {unpushed}, and the revision that the app follows lacks the live value");
        let hint = "have that pushed or merged, or keep it anew; or give the fix up with --allow not-pushed";
        refusals.push(Finding::new(Status::Fail, NOT_PUSHED, label, message).hint(hint));
    }
    let unwritten = lacking(false);
    if !unwritten.is_empty() {
        let message =
            format!("{by} wanted to keep {unwritten}; it was not written, and git still lacks the live value");
        let hint = "put it into git by hand, a secret only by reference, and push; or go on without that with --allow not-kept";
        refusals.push(Finding::new(Status::Fail, NOT_KEPT, label, message).hint(hint));
    }
    refusals
}
