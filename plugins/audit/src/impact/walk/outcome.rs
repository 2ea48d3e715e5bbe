//! What becomes of each object.

use std::collections::BTreeMap;

use gitops_shared::object::{Object, ObjectId};
use gitops_shared::render::Manifest;
use gitops_shared::report::{Finding, Place};
use serde::Serialize;

use crate::deletion::Data;
use crate::impact::state::{App, Key};

/// The gravest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Deleted,
    /// It stays, and git no longer declares it.
    Orphaned,
    Changed,
    Created,
}

impl Action {
    pub const ALL: [Self; 4] = [Self::Deleted, Self::Orphaned, Self::Changed, Self::Created];

    pub fn word(self) -> &'static str {
        match self {
            Self::Deleted => "deleted",
            Self::Orphaned => "orphaned",
            Self::Changed => "changed",
            Self::Created => "created",
        }
    }
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub action: Action,
    pub cluster: String,
    #[serde(flatten)]
    pub id: ObjectId,
    pub app: String,
    pub data: Option<Data>,
    pub reason: String,
    /// What must happen first, if it does not happen by itself.
    pub when: Option<String>,
    pub fields: Vec<String>,
    #[serde(flatten)]
    pub place: Option<Place>,
    #[serde(skip)]
    pub installation: usize,
    /// A Service whose address a provider gave it.
    #[serde(skip)]
    pub has_lent_address: bool,
}

impl Change {
    pub(super) fn new(
        action: Action,
        app: &App,
        id: &ObjectId,
        manifest: &Manifest,
        reason: &str,
        waits: Option<&str>,
    ) -> Self {
        let object = &manifest.object;
        Self {
            action,
            cluster: app.cluster.clone(),
            id: id.clone(),
            app: app.label.clone(),
            data: Data::of(object),
            reason: reason.to_owned(),
            when: waits.map(str::to_owned),
            fields: Vec::new(),
            // The lines of what is deleted are those of the base.
            place: manifest
                .place()
                .or(app.place.clone())
                .map(|place| Place { line: place.line.filter(|_| action > Action::Orphaned), ..place }),
            installation: app.installation,
            has_lent_address: id.is("", "Service")
                && object.text("/spec/type") == "LoadBalancer"
                && object.text("/spec/loadBalancerIP").is_empty(),
        }
    }
}

#[derive(Default)]
pub struct Outcome {
    changes: BTreeMap<(usize, String, ObjectId), Change>,
    pub findings: Vec<Finding>,
    /// Apps that stay and that no parent updates.
    pub left_alone: Vec<Key>,
}

impl Outcome {
    /// Of two fates of one object, the graver stands. False if it was known to be deleted already.
    pub(super) fn record(&mut self, change: Change) -> bool {
        let key = (change.installation, change.cluster.clone(), change.id.clone());
        let Some(known) = self.changes.remove(&key) else { return self.changes.insert(key, change).is_none() };
        let is_news = known.action != Action::Deleted;
        let (mut graver, other) = if change.action < known.action { (change, known) } else { (known, change) };
        match (graver.action, other.action) {
            _ if graver.app == other.app => {}
            // The two apps sync in no order, and whichever marks it first decides.
            (Action::Deleted, Action::Created) => {
                graver.reason = format!("{}, unless {} takes it over first", graver.reason, other.app)
            }
            (Action::Orphaned, Action::Created) => {
                graver =
                    Change { action: Action::Changed, reason: format!("it moves here from {}", graver.app), ..other }
            }
            _ => {}
        }
        self.changes.insert(key, graver);
        is_news
    }

    pub fn absorb(&mut self, other: Self) {
        for change in other.changes.into_values() {
            self.record(change);
        }
        self.findings
            .extend(other.findings.into_iter().filter(|finding| !self.findings.contains(finding)).collect::<Vec<_>>());
    }

    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.changes.values()
    }

    /// By cluster; in each, deletions first, and among those data first.
    pub fn into_parts(self) -> (Vec<Change>, Vec<Finding>) {
        let mut changes: Vec<Change> = self.changes.into_values().collect();
        changes.sort_by_cached_key(|change| {
            (
                change.installation,
                change.cluster.clone(),
                change.action,
                change.data.is_none(),
                change.data,
                change.app.clone(),
            )
        });
        (changes, self.findings)
    }
}
