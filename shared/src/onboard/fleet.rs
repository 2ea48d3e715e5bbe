//! The members of a fleet, and everywhere that each occurs.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use super::{Layer, Names, Occurrence, Occurrences, Position, RepositoryFiles, discover, occurrences};
use crate::argocd::glob;
use crate::config::{Config, ExceptionConfig, MembersConfig, NAME};
use crate::object::{DNS_SUBDOMAIN, Labels, is_dns_subdomain};
use crate::{Error, Finding, Place, Result, Status, words};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MemberKind {
    Node,
    Cluster,
}

impl MemberKind {
    /// A command line for a hint.
    pub fn command(self, arguments: &str) -> String {
        crate::cluster::suggest(&format!("onboard-{self} {arguments}"))
    }

    fn section(self, config: &Config) -> &MembersConfig {
        match self {
            Self::Node => &config.nodes,
            Self::Cluster => &config.clusters,
        }
    }

    /// A name goes into paths, YAML and PromQL. A node's is a DNS subdomain. A cluster's is often that of
    /// a kubeconfig context, such as `admin@Paris_1`.
    fn check_name(self, name: &str) -> Result<()> {
        let (is_valid, rule) = match self {
            Self::Node => (is_dns_subdomain(name), DNS_SUBDOMAIN),
            Self::Cluster => (
                name.starts_with(char::is_alphanumeric)
                    && name.chars().all(|c| c.is_alphanumeric() || "-_.:@+".contains(c)),
                "letters and digits, joined by - _ . : @ or +",
            ),
        };
        if is_valid && name.len() <= 253 {
            return Ok(());
        }
        Err(Error::usage(format!("{name:?} cannot be the name of a {self}")).hint(format!("a name is made of {rule}")))
    }
}

impl fmt::Display for MemberKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Node => "node",
            Self::Cluster => "cluster",
        })
    }
}

/// The members that the command line names.
#[derive(Debug, Clone)]
pub struct Selection {
    pub kind: MemberKind,
    /// Empty for all.
    pub names: Vec<String>,
    /// The one sibling to learn from.
    pub like: Option<String>,
}

impl Selection {
    pub fn new(kind: MemberKind, names: &[String], like: Option<&String>) -> Result<Self> {
        for name in names.iter().chain(like) {
            kind.check_name(name)?;
        }
        Ok(Self { kind, names: names.to_vec(), like: like.cloned() })
    }

    pub fn is_by_name(&self) -> bool {
        !self.names.is_empty()
    }
}

/// What the cluster says of a member.
#[derive(Debug, Clone, Default)]
pub struct LiveMember {
    pub labels: Labels,
    /// Its addresses and ids, by what they are.
    pub identifiers: BTreeMap<String, String>,
}

#[derive(Debug, Default)]
pub struct Member {
    pub name: String,
    /// None for one that only the repository or the command line knows.
    pub live: Option<LiveMember>,
    pub occurrences: Occurrences,
}

impl Member {
    pub fn has(&self, occurrence: &Occurrence) -> bool {
        self.occurrences.contains_key(occurrence)
    }

    pub fn labels(&self) -> Option<&Labels> {
        self.live.as_ref().map(|live| &live.labels)
    }

    fn exists(&self) -> bool {
        self.live.is_some() || !self.occurrences.is_empty()
    }
}

pub struct Fleet {
    pub selection: Selection,
    pub names: Names,
    /// In the order of the names.
    pub members: Vec<Member>,
    /// Files that may name a member and could not be read.
    pub unreadable: Vec<Error>,
    config: Arc<Config>,
}

impl Fleet {
    pub fn find(
        selection: &Selection,
        config: &Arc<Config>,
        files: &dyn RepositoryFiles,
        mut live: BTreeMap<String, LiveMember>,
    ) -> Result<Self> {
        let known = live.keys().chain(&selection.names).chain(&selection.like);
        let known: Vec<String> = known.filter(|name| !name.is_empty()).cloned().collect();
        let guesses = discover::guesses(selection.kind, files, selection.kind.section(config), &known)?;
        let all: BTreeSet<String> = known.into_iter().chain(guesses.keys().cloned()).collect();
        let names = Names::new(all.into_iter().collect())?;

        let scan = occurrences::scan(&names, files, &config.file.name)?;
        let mut members = Vec::new();
        for (name, occurrences) in names.all.iter().zip(scan.by_member) {
            members.push(Member { name: name.clone(), live: live.remove(name), occurrences });
        }
        discover::forget_wrong_guesses(&mut members, &guesses);
        let fleet =
            Self { selection: selection.clone(), names, members, unreadable: scan.unreadable, config: config.clone() };
        fleet.check_like()?;
        Ok(fleet)
    }

    fn check_like(&self) -> Result<()> {
        let Some(like) = self.like().filter(|like| !like.exists()) else { return Ok(()) };
        let kind = self.kind();
        let others = self.members.iter().filter(|member| member.exists()).map(|member| member.name.as_str());
        let hint = match words::nearest(&like.name, others) {
            Some(near) => format!("did you mean {near}?"),
            None => format!("name a {kind} that is onboarded"),
        };
        let message = format!("--like {}: neither the repository nor the cluster has such a {kind}", like.name);
        Err(Error::usage(message).hint(hint))
    }

    pub fn kind(&self) -> MemberKind {
        self.selection.kind
    }

    pub fn config(&self) -> &MembersConfig {
        self.kind().section(&self.config)
    }

    pub fn member(&self, name: &str) -> Option<&Member> {
        self.names.index_of(name).map(|index| &self.members[index])
    }

    pub fn like(&self) -> Option<&Member> {
        self.member(self.selection.like.as_ref()?)
    }

    /// Those that were named. With none named, those in the cluster or, if they were not listed, in the repository.
    pub fn selected(&self, are_listed: bool) -> Vec<&Member> {
        let is_selected = |member: &&Member| {
            if self.selection.is_by_name() {
                self.selection.names.contains(&member.name)
            } else if are_listed {
                member.live.is_some()
            } else {
                member.exists()
            }
        };
        self.members.iter().filter(is_selected).collect()
    }

    /// Records a live object for the member with this index.
    pub fn record(&mut self, member: usize, occurrence: Occurrence) {
        self.members[member].occurrences.insert(occurrence, Position::default());
    }

    /// The exception in `gitops.yaml` that lets a member go without a layer, or without a file.
    pub fn exception(&self, name: &str, layer: Layer, file: Option<&str>) -> Option<&ExceptionConfig> {
        let covers = |skipped: &String| {
            skipped == layer.id() || file.is_some_and(|file| glob::matches(&skipped.replace(NAME, name), file))
        };
        self.exceptions_for(name).find(|exception| exception.skip.is_empty() || exception.skip.iter().any(covers))
    }

    fn exceptions_for(&self, name: &str) -> impl Iterator<Item = &ExceptionConfig> {
        self.config().exceptions.iter().filter(move |exception| glob::matches(&exception.name, name))
    }

    /// What the repository still holds for members that the cluster does not have.
    pub fn leftovers(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for member in self.members.iter().filter(|member| member.live.is_none()) {
            if self.exceptions_for(&member.name).any(|exception| exception.skip.is_empty()) {
                continue;
            }
            let listings = member.occurrences.iter().filter(|(occurrence, _)| occurrence.is_listing());
            let places: Vec<Place> = listings
                .filter_map(|(occurrence, position)| Some(position.place(&occurrence.file(&member.name)?)))
                .collect();
            let Some(first) = places.first() else { continue };
            let message = format!(
                "the cluster has no such {}, but the repository has it in {}",
                self.kind(),
                words::some(&places, 4)
            );
            let finding = Finding::new(Status::Warn, "leftover", &member.name, message).at(first.clone());
            let command = self.kind().command(&format!("remove {}", words::shell_word(&member.name)));
            findings
                .push(finding.hint(format!("if it is yet to join, nothing is wrong; if it is gone, run:\n{command}")));
        }
        findings
    }

    pub fn unreadable_files(&self) -> impl Iterator<Item = Finding> {
        let unknown = |error| Finding::from_error(Layer::RepoEntry.id(), "", error).with_status(Status::Unknown);
        self.unreadable.iter().map(unknown)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_no_glob_path_option_or_quote() {
        for bad in
            ["", "*", "a?", "a[1]", "{a}", "../a", "a/b", "a\\b", "-a", ".a", "a b", "a\"", "a$b", "a#b", "a\u{202e}"]
        {
            assert!(MemberKind::Node.check_name(bad).is_err(), "{bad}");
            assert!(MemberKind::Cluster.check_name(bad).is_err(), "{bad}");
        }
        assert!(MemberKind::Node.check_name("ip-10-0-0-1.eu-west-1.compute.internal").is_ok());
        assert!(MemberKind::Node.check_name("admin@Paris_1").is_err());
        assert!(MemberKind::Cluster.check_name("admin@Paris_1").is_ok());
    }
}
