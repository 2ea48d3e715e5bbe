//! The layers that the repository holds: files, entries, and whether they are pushed.

use std::sync::Arc;

use super::traces::survey;
use super::{Item, Roll, Row, Sheet, Trace, Traces};
use crate::repo::{Tree, View};
use crate::report::{Finding, Place, Status};
use crate::{Error, Result, Workspace, words};

/// The members' traces on the branch that Argo CD reads.
pub struct Pushed {
    branch: String,
    tree: Arc<Tree>,
    /// None where that branch is just what the work tree holds.
    traces: Option<Vec<Traces>>,
    uncommitted: Arc<[String]>,
}

impl Pushed {
    pub fn gather(workspace: &Workspace, roll: &Roll) -> Result<Self> {
        let checkout = workspace.require_checkout()?;
        let url = checkout
            .url()
            .ok_or_else(|| Error::unknown("the checkout has no remote").hint("git remote add origin URL"))?;
        let branch = checkout.default_branch().unwrap_or("HEAD").to_owned();
        let tree = workspace.repositories.tree(url, &branch, &View::Remote)?;
        let traces = (!Arc::ptr_eq(&tree, &roll.tree)).then(|| survey(&roll.names, &tree, &roll.own_file).0);
        Ok(Self { branch, tree, traces, uncommitted: checkout.changes()? })
    }

    fn of<'s>(&'s self, roll: &Roll, name: &str) -> Option<&'s Traces> {
        self.traces.as_ref()?.get(roll.names.all.binary_search_by(|known| known.as_str().cmp(name)).ok()?)
    }
}

impl Sheet<'_> {
    pub fn check_repository(&mut self, roll: &Roll, pushed: &Result<Pushed>, is_named: bool) {
        let (name, on_remote) =
            (&self.member.name, pushed.as_ref().ok().and_then(|pushed| pushed.of(roll, &self.member.name)));
        let cure = roll.noun.command(&format!(
            "add {}{}",
            words::shell_word(name),
            self.sibling()
                .filter(|_| self.checklist.is_named)
                .map(|sibling| format!(" --like {}", words::shell_word(&sibling.name)))
                .unwrap_or_default()
        ));
        let row = |Item { trace, is_required }: &Item| {
            let (file, own, holder) = (trace.file(name)?, trace.spelled(name), self.holder(trace));
            let theirs = holder.map(|holder| (&holder.name, trace.spelled(&holder.name)));
            let spot = self.member.traces.get(trace).or(holder.and_then(|holder| holder.traces.get(trace)));
            let within = if let Trace::Entry { object, .. } = trace {
                Some(object).filter(|object| !object.is_empty()).unwrap_or(&file)
            } else {
                &file
            };
            let (present, absent) = match (trace, theirs) {
                (Trace::File { .. }, theirs) => (
                    format!("{own} exists"),
                    format!(
                        "{own} is missing{}",
                        theirs.map(|(holder, theirs)| format!("; {holder} has {theirs}")).unwrap_or_default()
                    ),
                ),
                (Trace::Mention { .. }, theirs) => (
                    format!("{file} mentions it"),
                    format!(
                        "{file} mentions {} but not {own}",
                        theirs.map_or("its siblings".into(), |(_, theirs)| theirs)
                    ),
                ),
                (_, Some((_, theirs))) => {
                    (format!("{within} lists {own}"), format!("{within} lists {theirs} but not {own}"))
                }
                (_, None) => (format!("{within} lists {own}"), format!("{within} does not list {own}")),
            };
            let finding = match (self.member.traces.contains_key(trace), is_required) {
                (true, _) => self.finding(Status::Pass, trace.layer(), present),
                (false, true) if on_remote.is_some_and(|traces| traces.contains_key(trace)) => self
                    .finding(Status::Fail, trace.layer(), format!("{absent}, though the remote has it"))
                    .hint("git pull"),
                (false, true) => self.finding(Status::Fail, trace.layer(), absent).hint(&cure),
                (false, false) => self.finding(
                    Status::Warn,
                    trace.layer(),
                    format!("{absent}; not every {} may need that", roll.noun.word()),
                ),
            };
            let what = trace.file("NAME")?;
            Some(Row {
                finding: finding.at(spot.map_or(Place::file(&file), |spot| spot.place(&file))),
                what,
                theirs: self.sibling().map(|sibling| sibling.traces.contains_key(trace)),
            })
        };
        let rows: Vec<Row> = self.checklist.items.iter().filter_map(row).collect();
        self.rows.extend(rows);
        if let Some(like) = self.sibling().filter(|_| !self.checklist.coincidences.is_empty()) {
            let files: std::collections::BTreeSet<String> =
                self.checklist.coincidences.iter().filter_map(|trace| trace.file(&like.name)).collect();
            let message = format!(
                "{} hold the word {} inside a longer name that no other {} has the like of, and were left out: {}",
                words::count(files.len(), "file"),
                like.name,
                roll.noun.word(),
                words::some(&files, 3)
            );
            self.add(
                "other uses of the word",
                self.finding(Status::Skip, "repo-file", message).hint("copy any that belong to it by hand"),
            );
        }
        if !self.checklist.items.is_empty() {
            let finding = self.pushed(roll, pushed);
            self.add(pushed.as_ref().map_or("the remote", |pushed| &pushed.branch), finding);
        } else if self.checklist.extras.is_empty() {
            // Many clusters declare nothing per member, which is no gap unless someone asks.
            let lacking = if self.sibling().is_some() {
                "its siblings have nothing in common to learn from"
            } else {
                "there is no onboarded sibling to learn from"
            };
            let finding = self.finding(Status::Skip, "repo-file", lacking);
            self.add(
                "a sibling",
                if is_named { finding.with_status(Status::Unknown).hint("name one with --like NAME") } else { finding },
            );
        }
    }

    fn pushed(&self, roll: &Roll, pushed: &Result<Pushed>) -> Finding {
        let name = &self.member.name;
        let own: Vec<&Trace> = self
            .checklist
            .items
            .iter()
            .map(|item| &item.trace)
            .filter(|trace| trace.file(name).is_some() && self.member.traces.contains_key(trace))
            .collect();
        let pushed = match pushed {
            _ if own.is_empty() => return self.finding(Status::Skip, "pushed", "there is nothing to push yet"),
            Err(error) => {
                return Finding::from_error("pushed", name, error)
                    .with_status(if error.kind == crate::ErrorKind::Skipped { Status::Skip } else { Status::Unknown });
            }
            Ok(pushed) => pushed,
        };
        let is_edited = |file: &str| {
            pushed.tree.read(file).ok().map(|text| text.replace('\r', ""))
                != roll.tree.read(file).ok().map(|text| text.replace('\r', ""))
        };
        let is_behind = |trace: &&&Trace| {
            pushed.of(roll, name).is_some_and(|traces| {
                !traces.contains_key(trace)
                    || matches!(trace, Trace::File { .. })
                        && pushed.uncommitted.contains(&trace.spelled(name))
                        && is_edited(&trace.spelled(name))
            })
        };
        let files: Vec<String> = own.iter().filter(is_behind).filter_map(|trace| trace.file(name)).collect();
        let Some(first) = files.first() else {
            return self.finding(Status::Pass, "pushed", format!("is on the remote's {}", pushed.branch));
        };
        let (state, hint) = match files.iter().any(|file| pushed.uncommitted.contains(file)) {
            true => ("is only in your work tree", "commit it, and push"),
            false => ("is committed, but not pushed to it", "git push"),
        };
        self.finding(
            Status::Fail,
            "pushed",
            format!("Argo CD reads {}, and its part of {} {state}", pushed.branch, words::some(&files, 3)),
        )
        .hint(hint)
        .at(Place::file(first))
    }
}

impl Roll<'_> {
    /// What the repository still holds for members that the cluster does not have.
    pub fn leftovers(&self) -> Vec<Finding> {
        let is_excepted = |name: &str| {
            self.config
                .exceptions
                .iter()
                .any(|exception| exception.skip.is_empty() && crate::argocd::glob::matches(&exception.name, name))
        };
        let finding = |member: &super::Member| {
            let places: Vec<Place> = member
                .traces
                .iter()
                .filter(|(trace, _)| !matches!(trace, Trace::Mention { .. }))
                .filter_map(|(trace, spot)| Some(spot.place(&trace.file(&member.name)?)))
                .collect();
            let message = format!(
                "the cluster has no such {}, but the repository has it in {}",
                self.noun.word(),
                words::some(&places, 4)
            );
            Some(
                Finding::new(Status::Warn, "leftover", &member.name, message)
                    .at(places.first()?.clone())
                    .hint("remove those if it is gone; if it is yet to join, nothing is wrong"),
            )
        };
        self.members
            .iter()
            .filter(|member| member.live.is_none() && !is_excepted(&member.name))
            .filter_map(finding)
            .collect()
    }

    pub fn unread(&self) -> impl Iterator<Item = Finding> {
        self.unreadable.iter().map(|error| Finding::from_error("repo-entry", "", error).with_status(Status::Unknown))
    }
}
