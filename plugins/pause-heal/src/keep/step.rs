//! The step that writes an app's live edits into the checkout.

use std::cell::RefCell;
use std::sync::Arc;

use gitops_shared::argocd::{AppName, Application};
use gitops_shared::gather::Snapshot;
use gitops_shared::procedure::{Applying, Plan, Planning, State, Step};
use gitops_shared::render::FieldEdit;
use gitops_shared::repo::{Checkout, Draft};
use gitops_shared::{Error, Finding, Place, Result, Status, words};

use super::SHARED_VALUE;
use super::commit::Commits;
use super::placement::{Outcome, render_at};
use super::proposal::Proposal;
use super::protect::needs_endless_pause;
use super::show::{EditRecord, EditState};

use crate::review::Review;
use crate::session::Session;

/// Who wants the edits written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    Keep {
        commits: bool,
    },
    /// `resume --write-edits`.
    Resume,
    /// `resume` on a terminal, where nobody has asked for it yet.
    Offer,
}

pub type Reviewer<'a> = Box<dyn Fn(&Planning) -> Result<Review> + 'a>;

pub struct KeepStep<'a> {
    session: &'a Session<'a>,
    pub app: AppName,
    occasion: Occasion,
    review: Reviewer<'a>,
    /// What the last plan found. An edit without a place does not stop the others, so it is not the plan's refusal.
    pub account: RefCell<Account>,
}

#[derive(Default)]
pub struct Account {
    pub edits: Vec<EditRecord>,
    /// What the review could not read.
    pub gaps: Vec<Finding>,
    /// The files that `--commit` leaves to the user.
    pub uncommitted: Vec<String>,
    pub has_written: bool,
}

/// A file as it was read, and as it is to be.
struct Rewrite {
    checkout: Arc<Checkout>,
    file: String,
    before: Vec<u8>,
    after: Vec<u8>,
}

pub struct KeepChange {
    rewrites: Vec<Rewrite>,
    commits: Commits,
    /// The files to commit that need no writing, as they were read.
    unchanged: Vec<Rewrite>,
    message: String,
    /// What each app must render afterwards.
    promised: Vec<(Application, Vec<FieldEdit>)>,
}

impl<'a> KeepStep<'a> {
    pub fn new(session: &'a Session<'a>, app: AppName, occasion: Occasion, review: Reviewer<'a>) -> Self {
        Self { session, app, occasion, review, account: RefCell::default() }
    }

    fn about(&self, file: &str, status: Status, message: &str) -> Finding {
        Finding::new(status, self.name(), file, message).at(Place::file(file))
    }

    fn change(&self, snapshot: &Snapshot, proposal: &Proposal, commits: Commits) -> Result<KeepChange> {
        let mut rewrites = Vec::new();
        for checkout in &snapshot.workspace().repositories.checkouts {
            for (file, after) in proposal.draft.files_in(&checkout.root) {
                let before = proposal.draft.original(&checkout.root, file).unwrap_or_default().to_vec();
                rewrites.push(Rewrite {
                    checkout: checkout.clone(),
                    file: file.to_owned(),
                    before,
                    after: after.to_vec(),
                });
            }
        }
        let mut unchanged = Vec::new();
        for (checkout, files) in &commits.ours {
            for file in files.iter().filter(|file| proposal.draft.get(&checkout.root, file).is_none()) {
                let before = checkout.read_bytes(file)?;
                unchanged.push(Rewrite {
                    checkout: checkout.clone(),
                    file: file.clone(),
                    after: before.clone(),
                    before,
                });
            }
        }
        let mut promised = Vec::new();
        for app in &proposal.apps {
            let edits = app.edits.fields.iter().zip(&app.placement.outcomes);
            let placed = edits.filter(|(_, outcome)| matches!(outcome, Outcome::Placed(_)));
            promised.push((app.edits.app.clone(), placed.map(|(edit, _)| edit.field.clone()).collect::<Vec<_>>()));
        }
        promised.retain(|(_, edits)| !edits.is_empty());
        let kept = proposal.records().into_iter().filter(|record| record.state != EditState::NotKept);
        let list: String = kept.map(|record| format!("\n- {}", words::printable(&record.what()))).collect();
        let message = format!("Keep the live edits of {}\n{list}", self.subject());
        Ok(KeepChange { rewrites, commits, unchanged, message, promised })
    }

    fn shared_values(&self, proposal: &Proposal, context: &Planning) -> Result<Vec<Finding>> {
        let flags = self.session.flags;
        let mut findings = Vec::new();
        for app in &proposal.apps {
            let Some(message) = app.shared_value() else { continue };
            let label = app.edits.label;
            let may_ask = !flags.write.dry_run && !flags.waivers.allows(SHARED_VALUE, label);
            let question = format!("{label}: {message}. Write them there?");
            let is_agreed = may_ask && context.answers.yes_or_no(&question)? == Some(true);
            let finding =
                Finding::new(if is_agreed { Status::Warn } else { Status::Fail }, SHARED_VALUE, label, message);
            let hint = "give the app values or an overlay of its own; or add --allow shared-value";
            findings.push(if is_agreed { finding } else { finding.hint(hint) });
        }
        Ok(findings)
    }

    fn nothing_to_do(&self) -> String {
        let account = self.account.borrow();
        let is_any = |state| account.edits.iter().any(|edit| edit.state == state);
        if is_any(EditState::NotKept) {
            "no file was written"
        } else if is_any(EditState::Present) {
            "the checkout has the live edits already"
        } else if account.gaps.iter().any(|gap| gap.status.is_refusal()) {
            "there is no live edit in what could be read"
        } else {
            "there is no live edit"
        }
        .to_owned()
    }

    fn summary(&self, change: &KeepChange) -> String {
        let account = self.account.borrow();
        let count = |state| account.edits.iter().filter(|edit| edit.state == state).count();
        let files = words::count(change.rewrites.len(), "file");
        let write = match count(EditState::NotKept) {
            0 => format!("write the live edits into {files}"),
            left => {
                let placed = count(EditState::Pending);
                format!("write {placed} of {} live edits into {files}", placed + left)
            }
        };
        let committed = words::some(change.commits.files(), 4);
        match (change.rewrites.is_empty(), committed.is_empty()) {
            (true, _) => format!("commit {committed}"),
            (false, true) => write,
            (false, false) => format!("{write}, and commit {committed}"),
        }
    }
}

impl Step for KeepStep<'_> {
    type Change = KeepChange;
    type Receipt = KeepChange;

    fn name(&self) -> &str {
        match self.occasion {
            Occasion::Keep { .. } => "keep",
            Occasion::Resume | Occasion::Offer => "write-edits",
        }
    }

    fn subject(&self) -> String {
        self.session.label(&self.app)
    }

    fn plan(&self, context: &Planning) -> Result<Plan<KeepChange>> {
        let review = (self.review)(context)?;
        let has_written = self.account.borrow().has_written;
        self.account.replace(Account { gaps: review.gaps_before_keeping(), has_written, ..Account::default() });
        let Some((snapshot, apps)) = review.edits() else { return Ok(Plan::new(State::Done, self.nothing_to_do())) };
        context.progress.update(&format!("looking for the places of {}'s edits", self.subject()));
        let live = self.session.survey().live.clone();
        let proposal = Proposal::make(snapshot, &live, &apps)?;
        self.account.borrow_mut().edits = proposal.records();
        let commits = match self.occasion {
            Occasion::Keep { commits: true } => proposal.commits(snapshot, &live)?,
            _ => Commits::default(),
        };
        self.account.borrow_mut().uncommitted.clone_from(&commits.mixed);
        let change = self.change(snapshot, &proposal, commits)?;
        if change.rewrites.is_empty() && change.commits.ours.is_empty() {
            return Ok(Plan::new(State::Done, self.nothing_to_do()));
        }

        let mut findings = self.shared_values(&proposal, context)?;
        if self.occasion == Occasion::Offer
            && findings.iter().any(|it| self.session.flags.waivers.waive(it.clone()).status.is_refusal())
        {
            return Ok(Plan::new(State::Done, "no file was written"));
        }
        findings.extend(proposal.apps.iter().flat_map(|app| app.warnings()));
        let item = |Rewrite { file, .. }: &Rewrite| {
            self.about(file, Status::Pending, "lacks these live edits (file -> live)").details(proposal.describe(file))
        };
        let items = change.rewrites.iter().map(item).collect();
        let question = if change.commits.ours.is_empty() {
            "Write them into the checkout, for you to commit?"
        } else {
            "Commit them, for you to push?"
        };
        let summary = self.summary(&change);
        let mut details = Vec::new();
        if needs_endless_pause(&self.session.survey(), &self.app) {
            details.push("then: it is paused with no end, so that the pause outlasts the push".into());
        }
        Ok(Plan {
            items,
            details,
            findings,
            question: Some(question.into()),
            ..Plan::new(State::Todo(change), summary)
        })
    }

    fn apply(&self, change: KeepChange, context: &mut Applying) -> Result<KeepChange> {
        for Rewrite { checkout, file, before, .. } in change.rewrites.iter().chain(&change.unchanged) {
            if checkout.read_bytes(file)? != *before {
                return Err(Error::overtaken(file));
            }
        }
        for Rewrite { checkout, file, after, .. } in &change.rewrites {
            checkout.write(file, after)?;
            self.account.borrow_mut().has_written = true;
            context.findings.push(self.about(file, Status::Changed, "now holds the live edits"));
        }
        for edit in self.account.borrow_mut().edits.iter_mut().filter(|edit| edit.state == EditState::Pending) {
            edit.state = EditState::Written;
        }
        for (checkout, files) in &change.commits.ours {
            let files: Vec<&str> = files.iter().map(String::as_str).collect();
            let again = self.session.suggest(&format!("keep {} --commit", self.subject()));
            checkout.commit(&files, &change.message).map_err(|error| {
                error.context("the edits are written, and the commit failed").hint(format!("mend that, then: {again}"))
            })?;
        }
        Ok(change)
    }

    fn confirm(&self, change: KeepChange, _context: &Planning) -> Result<Plan<KeepChange>> {
        let snapshot = self.session.snapshot.afresh()?;
        let live = self.session.survey().live.clone();
        for (app, edits) in &change.promised {
            let (_, rendered) = render_at(&snapshot, &live, app, &Draft::default())?;
            if let Some(lost) = edits.iter().find(|edit| !edit.is_in(&rendered)) {
                let message = format!(
                    "the files were written, and yet the checkout does not render {} of {}",
                    lost.path, lost.id
                );
                return Ok(Plan::new(State::Unfinished, message));
            }
        }
        let written = words::count(change.rewrites.len(), "file");
        let committed = words::some(change.commits.files(), 4);
        let (summary, next) = match (change.rewrites.is_empty(), committed.is_empty()) {
            (_, true) => (format!("wrote {written}; nothing is committed"), "commit and push"),
            (true, false) => (format!("committed {committed}; nothing is pushed"), "git push"),
            (false, false) => (format!("wrote {written}, and committed {committed}; nothing is pushed"), "git push"),
        };
        let is_aside = |rewrite: &Rewrite| rewrite.checkout.branch.as_deref() != rewrite.checkout.default_branch();
        let next = if change.rewrites.iter().chain(&change.unchanged).any(is_aside) {
            "get it onto the branch that the app follows, which is not the one checked out"
        } else {
            next
        };
        let has_left_some = self.account.borrow().edits.iter().any(|edit| edit.state == EditState::NotKept);
        let next = if has_left_some { format!("see to what is not kept, {next}") } else { next.to_owned() };
        let is_paused = self.session.survey().holder_of(&self.app).is_some();
        let resume = self.session.suggest(&format!("resume {}", self.subject()));
        let hint = if is_paused { format!("{next}, then:\n{resume}") } else { next };
        let hint = matches!(self.occasion, Occasion::Keep { .. }).then_some(hint);
        Ok(Plan { hint, ..Plan::new(State::Done, summary) })
    }
}
