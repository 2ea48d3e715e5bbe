//! Taking a member's files and entries out, in memory. What is not plainly its own is left to a person.

use std::collections::{BTreeMap, BTreeSet};

use super::copy::{Edit, TASK};
use crate::onboard::{Fleet, Member, Occurrence, Siblings, is_placement, occurrences};
use crate::repo::Checkout;
use crate::yaml::Editor;
use crate::{Error, ErrorKind, Finding, Result, Status, paths};

#[derive(Default)]
pub struct Erasure {
    pub edits: Vec<Edit>,
    /// The files that go, with their content. A link has none.
    pub deleted: BTreeMap<String, Option<Vec<u8>>>,
    pub tasks: Vec<Finding>,
}

impl Erasure {
    /// `shared` gives files that stay although they are named after the member, each with an app that needs it.
    pub fn of(fleet: &Fleet, member: &Member, checkout: &Checkout, shared: &BTreeMap<String, String>) -> Result<Self> {
        let name = &member.name;
        let checklist = Siblings::of(fleet).checklist(member, fleet.like());
        let is_required = |occurrence: &Occurrence| {
            checklist.items.iter().any(|item| item.is_required && item.occurrence == *occurrence)
        };
        let is_common = |occurrence: &Occurrence| {
            is_required(occurrence) || fleet.members.iter().any(|other| other.name != *name && other.has(occurrence))
        };
        let mut erasure = Self::default();
        for occurrence in member.occurrences.keys().filter(|occurrence| occurrence.is_file() && occurrence.is_listing())
        {
            let file = occurrence.spelled(name);
            if is_common(occurrence) && !shared.contains_key(&file) && fleet.names.members_in(&file).len() == 1 {
                let content =
                    if checkout.root.join(&file).is_symlink() { None } else { Some(checkout.read_bytes(&file)?) };
                erasure.deleted.insert(file, content);
            }
        }

        let mut by_file: BTreeMap<String, BTreeSet<&Occurrence>> = BTreeMap::new();
        for (occurrence, position) in &member.occurrences {
            let Some(file) = occurrence.file(name).filter(|file| !erasure.deleted.contains_key(file)) else { continue };
            let leads_to_a_deleted_file = || {
                let path = paths::join(paths::parent(&file), &occurrence.spelled(name)).unwrap_or_default();
                erasure.deleted.keys().any(|deleted| *deleted == path || deleted.starts_with(&format!("{path}/")))
            };
            let is_its_own = match occurrence {
                Occurrence::Entry { collection, .. } if is_placement(collection) => is_required(occurrence),
                Occurrence::Entry { .. } => {
                    is_common(occurrence) || occurrence.is_generator_input() || leads_to_a_deleted_file()
                }
                Occurrence::File { .. } | Occurrence::Mention { .. } | Occurrence::Live { .. } => false,
            };
            if is_its_own {
                by_file.entry(file).or_default().insert(occurrence);
            } else {
                let message = match shared.get(&file) {
                    Some(app) => format!("{file} has its name, but {app} reads it too, so it is left as it is"),
                    None => "what names it in a way that add does not write is left as it is".to_owned(),
                };
                erasure.tasks.push(Finding::new(Status::Warn, TASK, name, message).at(position.place(&file)));
            }
        }
        for (file, entries) in by_file {
            let before = checkout.read_bytes(&file)?;
            match without_entries(fleet, member, &file, &before, &entries) {
                Ok(after) => erasure.edits.push(Edit { file, before: Some(before), after, permissions: None }),
                // Its files must not go while an entry names them.
                Err(error) if error.kind == ErrorKind::Failed => {
                    return Err(error
                        .context(format!("{name} cannot be taken out of {file}"))
                        .hint("do that yourself, and run this again"));
                }
                Err(error) => return Err(error),
            }
        }
        erasure.tasks.dedup_by_key(|task| task.place.as_ref().map(|place| place.file.clone()));
        Ok(erasure)
    }

    pub fn files(&self) -> impl Iterator<Item = &String> {
        self.edits.iter().map(|edit| &edit.file).chain(self.deleted.keys())
    }
}

fn without_entries(
    fleet: &Fleet,
    member: &Member,
    file: &str,
    bytes: &[u8],
    entries: &BTreeSet<&Occurrence>,
) -> Result<Vec<u8>> {
    let mut editor = Editor::open(bytes)?;
    if editor.text().contains("\nsops:") {
        return Err(Error::failed("it is encrypted"));
    }
    // Each removal moves the other entries, and may take some along.
    loop {
        let found = occurrences::in_text(&fleet.names, file, editor.text())?;
        let mut own = found
            .into_iter()
            .filter(|found| fleet.names.all[found.member] == member.name && entries.contains(&found.occurrence));
        let Some(position) = own.next().map(|found| found.position) else { return Ok(editor.into_bytes()) };
        let entry = &editor.text()[editor.range_of(position.document, &position.steps)?];
        let mut named = fleet.names.members_in(entry).into_iter().map(|index| &fleet.members[index]);
        if named.any(|other| other.name != member.name && !other.occurrences.is_empty()) {
            return Err(Error::failed("its entry names others too"));
        }
        editor.remove_from(position.document, &position.steps)?;
    }
}
