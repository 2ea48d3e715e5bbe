//! The step that takes a member's files and entries out again.

use std::collections::BTreeMap;

use super::add::{content, diff};
use super::commit::{Commit, Wish, committed_text};
use super::erase::Erasure;
use super::losses::Losses;
use super::{LiveMembers, find_fleet};
use crate::folders::Backup;
use crate::gather::Snapshot;
use crate::onboard::Selection;
use crate::procedure::{Applying, Plan, Planning, State, Step, WriteFlags};
use crate::ui::Ui;
use crate::{Error, Finding, Reading, Result, Status, words};

#[derive(Debug, Clone, Default, clap::Args)]
pub struct RemoveOptions {
    /// Commit the changed files; nothing is ever pushed
    #[arg(long)]
    pub commit: bool,
}

pub struct RemoveStep<'a> {
    /// Each plan takes a new one like it.
    pub snapshot: &'a Snapshot,
    /// It names one member.
    pub selection: &'a Selection,
    pub live: Reading<LiveMembers>,
    pub options: &'a RemoveOptions,
    pub flags: WriteFlags,
    /// What stays on the member itself when it leaves.
    pub left_on_it: &'a dyn Fn(&Losses) -> Vec<Finding>,
    /// The commands that take it out of the cluster, which are the operator's to run.
    pub afterwards: Option<String>,
}

/// For a command line that names none. Those that have left the cluster come first.
pub fn pick_to_remove(snapshot: &Snapshot, all: &Selection, live: Reading<LiveMembers>, ui: Ui) -> Result<String> {
    let unnamed = || Error::usage(format!("name a {}", all.kind)).hint(all.kind.command("check"));
    if !ui.is_interactive() {
        return Err(unnamed());
    }
    let fleet = find_fleet(snapshot, all, live)?;
    let mut members = fleet.selected(false);
    members.sort_by_key(|member| member.live.is_some());
    let names: Vec<String> = members.iter().map(|member| member.name.clone()).collect();
    if names.is_empty() {
        return Err(unnamed());
    }
    Ok(names[ui.pick(&format!("Which {}?", all.kind), &names)?].clone())
}

impl RemoveStep<'_> {
    fn done(&self, summary: String) -> Plan<Erasure> {
        Plan { hint: self.afterwards.clone(), ..Plan::new(State::Done, summary) }
    }

    /// Git cannot bring back what was never committed.
    fn save_uncommitted(&self, erasure: &Erasure, uncommitted: &[String]) -> Result<Option<Finding>> {
        let edited = erasure.edits.iter().map(|edit| (&edit.file, &edit.before));
        let files = edited.chain(&erasure.deleted).filter(|(file, _)| uncommitted.contains(file));
        let files: Vec<_> = files.filter_map(|(file, content)| Some((file, content.as_ref()?))).collect();
        if files.is_empty() {
            return Ok(None);
        }
        let backup = Backup::create(None, &format!("removed-{}", self.subject()))?;
        for (index, (file, content)) in files.iter().enumerate() {
            backup.save(&format!("{}-{file}", index + 1), content)?;
        }
        let message = format!("what was not committed is in {}", backup.folder.display());
        Ok(Some(Finding::new(Status::Changed, "saved", self.subject(), message)))
    }
}

impl Step for RemoveStep<'_> {
    type Change = Erasure;
    type Receipt = Erasure;

    fn name(&self) -> &str {
        "remove"
    }

    fn subject(&self) -> String {
        self.selection.names.concat()
    }

    fn plan(&self, _context: &Planning) -> Result<Plan<Erasure>> {
        // What is its own is told from the other members.
        self.live.as_ref().unless_skipped()?;
        let snapshot = self.snapshot.afresh()?;
        let fleet = find_fleet(&snapshot, self.selection, self.live.clone())?;
        if let Some(broken) = fleet.unreadable.first() {
            let lead = format!("a file that names {}s cannot be read, so nothing was removed", fleet.kind());
            return Err(broken.clone().context(lead));
        }
        let name = self.subject();
        let member = fleet.member(&name).ok_or_else(|| Error::usage(format!("name a {}", fleet.kind())))?;
        let checkout = snapshot.workspace().require_checkout()?;
        let mut erasure = Erasure::of(&fleet, member, checkout, &BTreeMap::new())?;
        let mut losses = Losses::of(&snapshot, &erasure)?;
        let shared = losses.shared_files(&snapshot, &erasure, &fleet.names, &name)?;
        if !shared.is_empty() {
            erasure = Erasure::of(&fleet, member, checkout, &shared)?;
            losses = Losses::of(&snapshot, &erasure)?;
        }
        let mut findings = losses.findings();
        let mut left = (self.left_on_it)(&losses);
        left.retain(|finding| findings.iter().all(|said| said.subject != finding.subject));
        findings.extend(left);
        findings.extend(erasure.tasks.iter().cloned());

        if erasure.files().next().is_none() {
            if member.occurrences.is_empty() && member.live.is_none() {
                let message = format!("no {} of this name is known", fleet.kind());
                findings
                    .push(Finding::new(Status::Warn, "not-known", &name, message).hint(fleet.kind().command("check")));
            }
            let mut plan = self.done("there is no file or entry that add would have written".into());
            if findings.iter().any(|finding| finding.status.is_refusal()) {
                plan.hint = None;
            }
            return Ok(Plan { findings, ..plan });
        }
        let mut details: Vec<String> = erasure.edits.iter().flat_map(diff).collect();
        details.extend(erasure.deleted.keys().map(|file| format!("{file} (deleted)")));
        details.extend(losses.describe());
        let counted = [("delete", erasure.deleted.len()), ("edit", erasure.edits.len())];
        let parts = counted.into_iter().filter(|(_, files)| *files > 0);
        let parts: Vec<String> = parts.map(|(verb, files)| format!("{verb} {}", words::count(files, "file"))).collect();
        let summary = parts.join(", and ");
        Ok(Plan { details, findings, ..Plan::new(State::Todo(erasure), summary) })
    }

    fn apply(&self, erasure: Erasure, context: &mut Applying) -> Result<Erasure> {
        let snapshot = self.snapshot.afresh()?;
        let checkout = snapshot.workspace().require_checkout()?;
        let edited = erasure.edits.iter().map(|edit| (&edit.file, &edit.before));
        for (file, before) in edited.chain(&erasure.deleted).filter(|(_, before)| before.is_some()) {
            if content(checkout, file)? != *before {
                return Err(Error::overtaken(file));
            }
        }
        let uncommitted = checkout.changes()?;
        context.findings.extend(self.save_uncommitted(&erasure, &uncommitted)?);
        let mut commit = Commit::default();
        for file in erasure.files() {
            if !uncommitted.contains(file) || committed_text(snapshot.workspace(), file)?.is_some() {
                commit.files.insert(file.clone());
            }
        }
        let mixed = erasure.edits.iter().find(|edit| uncommitted.contains(&edit.file));
        commit.obstacle = mixed.map(|edit| format!("{} had changes of yours already", edit.file));

        // An entry goes before the file that it names.
        for edit in &erasure.edits {
            checkout.write(&edit.file, &edit.after)?;
        }
        for file in erasure.deleted.keys() {
            checkout.remove(file)?;
        }
        let still_changed = snapshot.afresh()?.workspace().require_checkout()?.changes()?;
        commit.files.retain(|file| still_changed.contains(file));
        if !commit.files.is_empty() {
            let message = format!("Remove {} {}", self.selection.kind, self.subject());
            let wish = Wish::of(self.options.commit, self.flags);
            context.findings.push(commit.offer(checkout, &self.subject(), &message, wish, context.ui)?);
        }
        Ok(erasure)
    }

    fn confirm(&self, erasure: Erasure, _context: &Planning) -> Result<Plan<Erasure>> {
        let checkout = self.snapshot.workspace().require_checkout()?;
        let edited = erasure.edits.iter().map(|edit| (&edit.file, Some(&edit.after)));
        for (file, wanted) in edited.chain(erasure.deleted.keys().map(|file| (file, None))) {
            if content(checkout, file)?.as_ref() != wanted {
                return Ok(Plan::new(State::Unfinished, format!("{file} has changed again")));
            }
        }
        Ok(self.done(format!("removed, in {}", words::count(erasure.files().count(), "file"))))
    }
}
