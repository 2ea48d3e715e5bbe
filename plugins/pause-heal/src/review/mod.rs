//! What a sync would do to an app's live objects: what it reverts, leaves and deploys.

mod checkout;
mod fields;
mod gather;
mod save;
mod show;

use std::sync::Arc;

use gitops_shared::argocd::{AppName, Application};
use gitops_shared::drift::Change;
use gitops_shared::object::ObjectId;
use gitops_shared::render::{Manifest, Rendered};
use gitops_shared::repo::Commit;
use gitops_shared::report::Finding;
use serde_json::Value;

pub const IMMUTABLE_FIELD: &str = "immutable-field";
pub const SECRET_EDIT: &str = "secret-edit";
pub const SYNC_REFUSED: &str = "sync-refused";
pub const NOT_PUSHED: &str = "not-pushed";
pub const DESTINATION: &str = "destination";
pub const UNREADABLE: &str = "unreadable";

pub struct Subject {
    pub app: AppName,
    /// It is held for another app's sake, so it is mentioned only if it has something to show.
    pub is_owner: bool,
}

pub struct Review {
    apps: Vec<AppReview>,
}

struct AppReview {
    app: Application,
    label: String,
    is_owner: bool,
    /// The kubeconfig context that holds its objects.
    context: String,
    objects: Vec<ObjectReview>,
    commits: Vec<Commit>,
    /// What the user's checkout declares, if it is of this app's repository.
    local: Option<Arc<Rendered>>,
    /// What Argo CD will sync, if the source can be read.
    target: Option<Arc<Rendered>>,
    /// What limits this review.
    gaps: Vec<Finding>,
}

#[derive(Default)]
struct ObjectReview {
    id: ObjectId,
    /// As kubectl takes it: `deployments.apps`.
    resource: String,
    fate: Fate,
    /// Null where it does not exist or cannot be read.
    live: Value,
    fields: Vec<Field>,
    conflicts: Vec<Change>,
    refusal: Option<String>,
    /// Only the built-in kinds' immutable fields were looked for.
    lacks_dry_run: bool,
    manifest: Option<Arc<Manifest>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum Fate {
    /// Its fields say what happens.
    #[default]
    Compared,
    Created,
    Pruned,
    /// Argo CD says that it differs, and we cannot tell in what.
    Differs,
}

struct Field {
    /// From the live value to git's.
    change: Change,
    effect: Effect,
    /// The checkout has the live value, and the remote does not.
    is_unpushed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum Effect {
    /// A live edit that the sync undoes.
    Reverted,
    /// A change that comes from git.
    Deployed,
    /// A live edit that `ignoreDifferences` keeps.
    Ignored,
    /// A live addition that Argo CD does not see.
    Unnoticed,
}

impl ObjectReview {
    fn is_secret(&self) -> bool {
        self.id.is("", "Secret")
    }

    fn with(&self, effect: Effect) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(move |field| field.effect == effect)
    }
}

impl Review {
    fn objects(&self) -> impl Iterator<Item = &ObjectReview> {
        self.apps.iter().flat_map(|app| &app.objects)
    }

    pub fn has_conflicts(&self) -> bool {
        self.objects().any(|object| !object.conflicts.is_empty() || object.refusal.is_some())
    }

    /// How many live edits a sync leaves as they are.
    pub fn lasting_edits(&self) -> usize {
        self.objects().flat_map(|object| object.with(Effect::Unnoticed).chain(object.with(Effect::Ignored))).count()
    }

    pub fn has_changes(&self) -> bool {
        self.objects().any(|object| {
            object.fate != Fate::Compared
                || object.fields.iter().any(|field| matches!(field.effect, Effect::Reverted | Effect::Deployed))
        })
    }
}
