//! The record of a migration: all that is needed to finish it, or to give it up, without the work tree it began in.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::argocd::{AppName, Destination, Owner};
use crate::object::{Object, ObjectId, split_api_version, typed};
use crate::pause::MIGRATION_GUARDIAN;
use crate::{Error, NEWER_RELEASE_HINT, Result};

/// In Argo CD's namespace. It has a key for each migration, which is its id.
pub const CONFIG_MAP: &str = "kubectl-gitops-migrations";
const VERSION: u64 = 1;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Migration {
    pub id: String,
    /// As the API server knows them.
    pub by: String,
    pub since: Timestamp,
    /// The host and path of the repository that the change is made in.
    pub repository: String,
    pub stage: Stage,
    /// What was given to `--allow`.
    pub allowed: Vec<String>,
    pub work: Work,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// It is not yet safe to push.
    Preparing,
    Prepared,
    Finishing,
    Abandoning,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Work {
    /// The apps whose skipped CRDs are upgraded first.
    pub crds_first: BTreeSet<AppName>,
    pub paused: BTreeSet<AppName>,
    pub transfers: Vec<Transfer>,
    pub departures: Vec<Departure>,
    pub arrivals: Vec<Arrival>,
    /// StatefulSets that are told to leave their claims when they are deleted.
    pub retentions: Vec<Workload>,
    pub recreations: Vec<Workload>,
    pub by_hand: Option<ByHand>,
}

/// Objects that must outlive their app's hold on them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Transfer {
    pub from: AppName,
    /// None where they are only kept. The same app where its Application may be deleted and made again.
    pub to: Option<AppName>,
    pub destination: Destination,
    pub objects: Vec<Item>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Item {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// No app lists a hook, and a sync may make it anew.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hook: bool,
}

/// An app or a set that is gone afterwards.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Departure {
    pub owner: Owner,
    pub parent: Option<Owner>,
    /// Others take its place. If Argo CD leaves it, it is deleted, and what it deployed stays.
    pub is_replaced: bool,
}

/// An app that is new afterwards, or has another parent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Arrival {
    pub app: AppName,
    pub parent: Option<Owner>,
    /// None for a new app.
    pub former_parent: Option<Owner>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Workload {
    pub app: AppName,
    pub destination: Destination,
    pub object: Item,
}

/// What `bootstrap` applies after the push.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ByHand {
    /// The commit that the change began at.
    pub base: String,
    /// The changed files that those steps read.
    pub files: BTreeSet<String>,
    pub steps: BTreeSet<String>,
    /// The files of roots that no step applies.
    pub roots: BTreeSet<String>,
}

impl Item {
    pub fn of(live: &Value) -> Self {
        Self {
            api_version: live.api_version().to_owned(),
            kind: live.kind().to_owned(),
            namespace: live.namespace().to_owned(),
            name: live.name().to_owned(),
            uid: live.text("/metadata/uid").to_owned(),
            hook: crate::argocd::is_hook(live),
        }
    }

    pub fn id(&self) -> ObjectId {
        ObjectId::new(split_api_version(&self.api_version).0, &self.kind, &self.namespace, &self.name)
    }
}

impl Work {
    /// Every app and set that takes part, without their parents.
    pub fn owners(&self) -> BTreeSet<Owner> {
        let of_transfers = self.transfers.iter().flat_map(|transfer| transfer.to.iter().chain([&transfer.from]));
        let apps = of_transfers.chain(self.recreations.iter().map(|workload| &workload.app));
        let departing = self.departures.iter().map(|departure| departure.owner.clone());
        apps.cloned().map(Owner::app).chain(departing).collect()
    }

    pub fn has_steps_after_the_push(&self) -> bool {
        !self.transfers.is_empty() || !self.recreations.is_empty() || self.by_hand.is_some()
    }

    /// "web to shop and the data of wiki".
    pub fn summary(&self, argocd_namespace: &str) -> String {
        let label = |app: &AppName| app.short(argocd_namespace);
        let is_handed_over =
            |app: &AppName| self.transfers.iter().any(|other| other.from == *app && other.to.is_some());
        let new_parent_of = |app: &AppName| {
            let parent = self.arrivals.iter().find(|arrival| arrival.app == *app).and_then(|it| it.parent.as_ref());
            parent.map_or("no parent".to_owned(), |parent| format!("{} {}", parent.kind.name(), label(&parent.name)))
        };
        let of_transfer = |transfer: &Transfer| match &transfer.to {
            Some(to) if *to == transfer.from => Some(format!("{} to {}", label(to), new_parent_of(to))),
            Some(to) => Some(format!("{} to {}", label(&transfer.from), label(to))),
            None if is_handed_over(&transfer.from) => None,
            None => Some(format!("the data of {}", label(&transfer.from))),
        };
        let mut parts: Vec<String> = self.transfers.iter().filter_map(of_transfer).collect();
        parts.extend(self.recreations.iter().map(|workload| workload.object.id().to_string()));
        parts.extend(self.crds_first.iter().map(|app| format!("the CRDs of {}", label(app))));
        parts.extend(self.by_hand.iter().flat_map(|by_hand| by_hand.files.iter().cloned()));
        crate::words::some(parts, 3)
    }
}

impl Migration {
    /// The name under which it guards objects.
    pub fn guardian(&self) -> String {
        format!("{MIGRATION_GUARDIAN}{}", self.id)
    }

    pub fn to_text(&self) -> String {
        json!({"version": VERSION, "migration": self}).to_string()
    }

    pub fn from_text(id: &str, text: &str) -> Result<Self> {
        let damaged = |cause: String| {
            Error::unknown(format!("migration {id} in ConfigMap {CONFIG_MAP} cannot be read: {cause}"))
                .hint("repair it; or remove it, and take off by hand the guards and pauses that name it")
        };
        let record: Value = serde_json::from_str(text).map_err(|cause| damaged(cause.to_string()))?;
        match record["version"].as_u64() {
            Some(VERSION) => typed(&record["migration"]).map_err(|error| damaged(error.message)),
            Some(newer) if newer > VERSION => {
                let message = format!("migration {id} was recorded by a newer release (format {newer})");
                Err(Error::unknown(message).hint(NEWER_RELEASE_HINT))
            }
            _ => Err(damaged("it has no version".into())),
        }
    }
}

impl Stage {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Preparing => "is not fully prepared, so its change must not be pushed yet",
            Self::Prepared => "is prepared, and not finished",
            Self::Finishing => "is half finished",
            Self::Abandoning => "is half abandoned",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_version_opens_whole() {
        let text = include_str!("record-v1.json");
        let migration = Migration::from_text("", text).unwrap();
        let written: Value = serde_json::from_str(&migration.to_text()).unwrap();
        assert_eq!(written, serde_json::from_str::<Value>(text).unwrap());

        let newer = Migration::from_text("", r#"{"version": 2}"#).unwrap_err();
        assert_eq!(newer.hint.as_deref(), Some(NEWER_RELEASE_HINT));
    }
}
