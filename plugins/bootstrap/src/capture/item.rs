//! One thing that a rebuild would not bring back.

use gitops_shared::drift;
use gitops_shared::object::{Object, ObjectId};
use gitops_shared::secret::Secrets;
use gitops_shared::{Finding, Status, words};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::authors::Writer;

const OBJECT: &str = "hand-made-object";
const RELEASE: &str = "hand-made-release";
const FIELDS: &str = "hand-set-field";
const BACKUP: &str = "needs-backup";
pub const UNSURE: &str = "unsure-origin";
pub const IDS: [&str; 5] = [OBJECT, RELEASE, FIELDS, BACKUP, UNSURE];

pub fn heading(id: &str) -> &'static str {
    match id {
        OBJECT => "Made by hand",
        RELEASE => "Helm releases that no app manages",
        FIELDS => "Set by hand, on objects that come back without it",
        BACKUP => "Only a backup brings these back",
        _ => "Unsure: made by a program that is not known",
    }
}

pub struct Item {
    pub id: ObjectId,
    pub what: What,
    pub writer: Option<Writer>,
    /// In words.
    pub users: Vec<String>,
}

pub enum What {
    Object {
        live: Value,
        is_sure: bool,
    },
    /// The id has its namespace and name.
    Release,
    Fields {
        live: Value,
        /// The part of it that people set.
        part: Value,
        /// Who set some of it before the item's writer.
        earlier: Vec<String>,
        /// An app makes the object, so it is there only after the root.
        is_of_an_app: bool,
    },
    Backup {
        /// What is lost without one.
        loss: String,
        instructions: String,
    },
}

impl Item {
    pub fn finding(&self, now: Timestamp, secrets: &Secrets) -> Finding {
        let by = match &self.writer {
            Some(Writer { manager, time: Some(time), .. }) => {
                format!("by {manager}, which last wrote {} ago", words::age(now.duration_since(*time)))
            }
            Some(writer) => format!("by {}", writer.manager),
            None => "by something that left no record".to_owned(),
        };
        let (id, mut message) = match &self.what {
            What::Object { is_sure, .. } => (if *is_sure { OBJECT } else { UNSURE }, format!("made {by}")),
            What::Release => (RELEASE, format!("installed {by}")),
            What::Fields { earlier, .. } if earlier.is_empty() => (FIELDS, format!("set {by}")),
            What::Fields { earlier, .. } => (FIELDS, format!("set by {}, and then {by}", words::some(earlier, 3))),
            What::Backup { loss, .. } => (BACKUP, loss.clone()),
        };
        if !self.users.is_empty() {
            message += &format!("; used by {}", words::some(&self.users, 3));
        }
        Finding::new(Status::Warn, id, self.subject(), message).details(self.details(secrets))
    }

    /// As `--resource` and `provides` spell it.
    pub fn subject(&self) -> String {
        let ObjectId { kind, namespace, name, .. } = &self.id;
        format!("{namespace}/{kind}/{name}").trim_start_matches('/').to_owned()
    }

    fn details(&self, secrets: &Secrets) -> Vec<String> {
        match &self.what {
            What::Object { live, .. } if live.is_secret() => {
                vec![format!("keys: {}", words::some(live.entries("/data").map(|(key, _)| key), 8))]
            }
            What::Fields { live, part, .. } => {
                let shown = |change: &drift::Change| words::brief(&change.masked(live, secrets).to_string(), 160);
                let part = secrets.for_git(part, &secrets.mask(part));
                drift::changes(&json!({}), part.as_value()).iter().take(6).map(shown).collect()
            }
            What::Object { .. } | What::Release | What::Backup { .. } => Vec::new(),
        }
    }
}
