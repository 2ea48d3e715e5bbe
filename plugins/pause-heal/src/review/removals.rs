//! What a sync would delete or overwrite, for the checks that go on from a review.

use gitops_shared::argocd::AppName;
use gitops_shared::drift::FieldPath;
use gitops_shared::object::ObjectId;
use gitops_shared::sync::claims_lost_by_scaling;
use serde_json::Value;

use super::{Effect, Fate, ObjectReview, PruneCondition, Review};

impl Review {
    /// Each live object that is pruned with no question, and the app that prunes it.
    pub fn pruned(&self) -> impl Iterator<Item = (&str, &Value)> {
        let is_pruned = |object: &&ObjectReview| {
            object.fate == Fate::Pruned && object.condition != Some(PruneCondition::Confirmation)
        };
        self.apps
            .iter()
            .flat_map(move |app| app.objects.iter().filter(is_pruned).map(|object| (app.label.as_str(), &object.live)))
    }

    /// Each claim that goes when a StatefulSet gets git's replicas back, with that StatefulSet.
    pub fn claims_lost_by_scaling(&self) -> Vec<(&ObjectId, ObjectId)> {
        let replicas = FieldPath::of(&["spec", "replicas"]);
        let mut lost = Vec::new();
        for object in self.objects() {
            let mut written = object.with(Effect::Reverted).chain(object.with(Effect::Deployed));
            if let Some(manifest) =
                object.manifest.as_ref().filter(|_| written.any(|field| field.change.path == replicas))
            {
                let claims = claims_lost_by_scaling(&object.id, &object.live, &manifest.object);
                lost.extend(claims.into_iter().map(|claim| (&object.id, claim)));
            }
        }
        lost
    }

    pub fn has_changes_in(&self, app: &AppName) -> bool {
        let is_written = |object: &ObjectReview| {
            object.fate != Fate::Compared
                || object.with(Effect::Reverted).chain(object.with(Effect::Deployed)).next().is_some()
        };
        self.apps.iter().any(|review| review.app.name() == *app && review.objects.iter().any(is_written))
    }

    /// The paths of the live edits at, above or below a path that git lacks. An object that differs in unknown ways
    /// may lack the path itself.
    pub fn edits_at(&self, id: &ObjectId, path: &str) -> Vec<String> {
        let is_within = |inner: &str, outer: &str| {
            inner
                .strip_prefix(outer)
                .is_some_and(|rest| outer.is_empty() || rest.is_empty() || rest.starts_with(['.', '[']))
        };
        let overlaps = |edited: &String| is_within(edited, path) || is_within(path, edited);
        let mut paths = Vec::new();
        for object in self.objects().filter(|object| object.id == *id) {
            if object.fate == Fate::Differs || object.is_deleted_live {
                paths.push(path.to_owned());
            } else {
                paths.extend(object.edits().map(|edit| edit.path.to_string()).filter(overlaps));
            }
        }
        paths
    }

    /// The objects that have a live edit.
    pub fn edited(&self) -> impl Iterator<Item = &ObjectId> {
        self.objects().filter(|object| object.edits().next().is_some()).map(|object| &object.id)
    }
}
