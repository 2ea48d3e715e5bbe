//! `keep`: an app's live edits go into the checkout. `resume --write-edits` begins with the same.

mod commit;
mod files;
mod helm;
mod kustomize;
mod placement;
mod proposal;
mod protect;
mod secrets;
mod sharing;
mod show;
mod source;
mod step;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use clap::Args;
use gitops_shared::argocd::AppName;
use gitops_shared::cli::WriteFlags;
use gitops_shared::pause::Pause;
use gitops_shared::procedure::{Mode, Planning};
use gitops_shared::report::Report;
use gitops_shared::{Finding, Place, Reading, Result, Status};

pub use self::protect::awaited;
use self::protect::protect;
use self::show::EditRecord;
use self::step::{KeepStep, Occasion};

use crate::resume::ResumeStep;
use crate::review::{Review, SECRET_EDIT, Subject};
use crate::select;
use crate::session::{Session, UNREADABLE};

pub const NOT_KEPT: &str = "not-kept";
pub const SHARED_VALUE: &str = "shared-value";
const NOT_PAUSED: &str = "not-paused";
const NOT_COMMITTED: &str = "not-committed";

#[derive(Args)]
#[command(after_help = "--allow takes shared-value, not-kept, destination and unreadable.")]
pub struct KeepArguments {
    /// NAME or NAMESPACE/NAME
    #[arg(value_name = "APP")]
    app: Option<String>,
    /// Commit the files too; it never pushes
    #[arg(long)]
    commit: bool,
}

pub fn command(session: &Session, arguments: &KeepArguments, report: &mut Report) -> Result<()> {
    let paused = select::paused(session);
    let offered = if paused.is_empty() { select::all(session) } else { paused };
    let app = select::one(session, arguments.app.as_deref(), &offered)?;
    let occasion = Occasion::Keep { commits: arguments.commit };
    let step = KeepStep::new(session, app.clone(), occasion, Box::new(|context| review(session, &app, context)));
    let first = report.results.len();
    session.run(Mode::Apply, std::slice::from_ref(&step), session.flags.write, report)?;
    let is_declined = report.results[first..].iter().any(|finding| finding.status == Status::Skip);

    let account = step.account.borrow();
    let mut remarks = not_kept(session, &step);
    remarks.extend(account.uncommitted.iter().map(|file| {
        let message = "it is not committed, since changes of your own are mixed with the edits";
        let finding = Finding::new(Status::Fail, NOT_COMMITTED, file, message).at(Place::file(file));
        finding.hint("look at `git diff`, and commit by hand")
    }));
    remarks.extend(account.gaps.iter().map(|gap| session.flags.waivers.waive(gap.clone())));
    // Having done nothing is no success where something was to be done.
    if remarks.iter().any(|finding| finding.status.is_refusal()) {
        for finding in report.results[first..].iter_mut().filter(|finding| finding.status == Status::Pass) {
            finding.status = Status::Skip;
        }
    }
    // What was left out is read before the advice to push and resume.
    let advice = report.results.pop_if(|last| last.status == Status::Changed && last.hint.is_some());
    report.results.extend(remarks);
    report.results.extend(advice);
    if !account.edits.is_empty() {
        report.results.extend(unprotected(session, &app).map(|finding| session.flags.waivers.waive(finding)));
    }
    report.set_data("edits", &account.edits);
    if !account.edits.is_empty() && !is_declined {
        // Whoever agreed to the files was told of this too.
        let yes = session.flags.write.yes || account.has_written;
        protect(session, &app, &account.edits, WriteFlags { yes, ..session.flags.write }, report)?;
    }
    Ok(())
}

/// The owners that are held with the app may have been edited too.
fn review(session: &Session, app: &AppName, context: &Planning) -> Result<Review> {
    let pauses: Vec<Pause> = session.survey().pauses_of(app).cloned().collect();
    let held = pauses.iter().flat_map(|pause| pause.terms.held_apps());
    let subjects = Subject::each(app, [app.clone()].into_iter().chain(held));
    Review::gather(session, &subjects, pauses.iter().map(|pause| pause.terms.since).min(), context.progress)
}

fn not_kept(session: &Session, step: &KeepStep) -> Vec<Finding> {
    let waivers = &session.flags.waivers;
    let account = step.account.borrow();
    let finding = |edit: &EditRecord| {
        let finding = waivers.waive(edit.finding()?);
        let is_given_up = edit.id.is("", "Secret") && waivers.allows(SECRET_EDIT, &edit.app);
        Some(if is_given_up { finding.with_status(Status::Warn) } else { finding })
    };
    account.edits.iter().filter_map(finding).collect()
}

fn unprotected(session: &Session, app: &AppName) -> Option<Finding> {
    let survey = session.survey();
    let live = survey.live.app(app)?;
    let label = session.label(app);
    match survey.restraint(live) {
        Reading::Read(Some(_)) => None,
        Reading::Read(None) => {
            let what = if live.spec.self_heals() { "self-heal" } else { "a sync" };
            let message = format!("it is not paused, so {what} may revert the edits before your push arrives");
            Some(
                Finding::new(Status::Warn, NOT_PAUSED, &label, message)
                    .hint(session.suggest(&format!("pause {label}"))),
            )
        }
        Reading::Unread(error) => Some(Finding::new(
            Status::Warn,
            UNREADABLE,
            &label,
            format!("whether it is paused cannot be told: {error}"),
        )),
    }
}

/// What came of keeping the edits of the apps that are to be resumed.
#[derive(Default)]
pub struct Written {
    pub apps: Vec<AppName>,
    /// Something could not be written, so the resume must not go on to revert it.
    pub has_failed: bool,
    edits: BTreeMap<AppName, Vec<EditRecord>>,
}

impl Written {
    /// For an app that stays paused for the sake of its edits.
    pub fn protect(&self, session: &Session, app: &AppName, flags: WriteFlags, report: &mut Report) -> Result<()> {
        let edits = self.edits.get(app).map(Vec::as_slice).unwrap_or_default();
        protect(session, app, edits, WriteFlags { yes: true, ..flags }, report)
    }
}

/// `is_wanted` is `--write-edits`. Without it, a person who is there is asked.
pub fn before_resume(
    session: &Session,
    resumes: &[ResumeStep],
    is_wanted: bool,
    report: &mut Report,
) -> Result<Written> {
    let flags = session.flags.write;
    let is_offered = session.ui.is_interactive()
        && !flags.yes
        && !flags.dry_run
        && session.snapshot.workspace().checkout().is_some();
    if !is_wanted && !is_offered {
        return Ok(Written::default());
    }
    let occasion = if is_wanted { Occasion::Resume } else { Occasion::Offer };
    let mut steps = Vec::new();
    for resume in resumes {
        let review = move |context: &Planning| {
            let resumption = resume.read_release()?;
            // Whoever asks wants every edit written, also one that a freeze goes on protecting.
            if is_wanted { review(session, &resume.app, context) } else { resume.review(&resumption, context) }
        };
        steps.push(KeepStep::new(session, resume.app.clone(), occasion, Box::new(review)));
    }
    // On a terminal, the flag is the answer.
    let yes = flags.yes || is_wanted && session.ui.is_interactive();
    let first = report.results.len();
    session.run(Mode::Apply, &steps, WriteFlags { yes, ..flags }, report)?;

    let mut findings = report.results.split_off(first);
    for step in &steps {
        let left = not_kept(session, step).into_iter();
        // Whoever did not ask for it is told only if they have just been shown the other edits.
        if is_wanted {
            findings.extend(left);
        } else if step.account.borrow().has_written {
            findings.extend(left.map(|finding| finding.with_status(Status::Warn)));
        }
    }
    let has_failed = findings.iter().any(|finding| finding.status.is_refusal());
    for finding in findings {
        // With nothing to write, only whoever asked is told.
        if finding.status != Status::Pass {
            report.push(finding);
        } else if is_wanted {
            report.push(finding.with_status(Status::Skip));
        }
    }
    if is_wanted {
        report.set_data("edits", steps.iter().flat_map(|step| step.account.borrow().edits.clone()).collect::<Vec<_>>());
    }
    let apps = steps.iter().filter(|step| step.account.borrow().has_written).map(|step| step.app.clone()).collect();
    let edits = steps.iter().map(|step| (step.app.clone(), step.account.borrow().edits.clone())).collect();
    Ok(Written { apps, has_failed, edits })
}
