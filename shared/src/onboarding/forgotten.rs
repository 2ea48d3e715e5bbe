//! A quick look for members that the repository has forgotten.

use super::{LiveMembers, find_fleet};
use crate::cluster::{Query, Resource};
use crate::gather::Snapshot;
use crate::object::{Labels, Named};
use crate::onboard::{Comparison, Layer, LiveMember, MemberKind, Selection, Siblings};
use crate::{Error, Finding, Reading, Result, Status, words};

/// For each member that lacks a file or an entry, the first gap that its `check` would fail on.
pub fn forgotten(snapshot: &Snapshot, kind: MemberKind) -> Result<Vec<Finding>> {
    let members = live_members(snapshot, kind)?;
    if members.is_empty() {
        return Ok(Vec::new());
    }
    let fleet = find_fleet(snapshot, &Selection::new(kind, &[], None)?, Reading::Read(members))?;
    let siblings = Siblings::of(&fleet);
    let unasked = Reading::Unread(Error::skipped("the remote is not asked"));
    let mut findings = Vec::new();
    for member in fleet.selected(true) {
        let mut comparison = Comparison::new(member, siblings.checklist(member, None));
        comparison.check_repository(&fleet, &unasked, false);
        comparison.finish(&fleet);
        let in_repository =
            comparison.rows.into_iter().filter(|row| matches!(row.layer, Layer::RepoFile | Layer::RepoEntry));
        let mut gaps = in_repository.map(|row| row.finding).filter(|finding| finding.status == Status::Fail);
        let Some(first) = gaps.next() else { continue };
        let more = match gaps.count() {
            0 => String::new(),
            count => format!(", and {count} more"),
        };
        let message = format!("this {kind} seems forgotten: {}{more}", first.message);
        // An audit may be of several contexts, and this command takes one.
        let check =
            snapshot.connector()?.flags.suggest(&format!("onboard-{kind} check {}", words::shell_word(&member.name)));
        findings.push(Finding { message, ..first }.hint(check));
    }
    Ok(findings)
}

fn live_members(snapshot: &Snapshot, kind: MemberKind) -> Result<LiveMembers> {
    let member = |name: &str, labels: &Labels| {
        (name.to_owned(), LiveMember { labels: labels.clone(), identifiers: Default::default() })
    };
    Ok(match kind {
        MemberKind::Node => {
            let query = Query::default().cached().metadata_only();
            let nodes: Vec<Named> = snapshot.connector()?.workloads()?.list(&Resource::NODES, &query)?;
            nodes.iter().map(|node| member(&node.metadata.name, &node.metadata.labels)).collect()
        }
        MemberKind::Cluster => snapshot
            .registered_clusters()
            .known()?
            .iter()
            .map(|cluster| member(&cluster.name, &cluster.labels))
            .collect(),
    })
}
