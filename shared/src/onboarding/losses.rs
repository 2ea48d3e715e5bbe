//! What Argo CD would delete or leave behind, once a member's files and entries are gone.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use serde_json::json;

use super::erase::Erasure;
use crate::Result;
use crate::argocd::AppSpec;
use crate::checks::{DATA_DELETED, data_subject, lasting_losses};
use crate::gather::{CLUSTER, DryRuns, Forecasting, Snapshot};
use crate::inventory::Node;
use crate::object::{Object, ObjectId};
use crate::onboard::Names;
use crate::render::Manifest;
use crate::repo::{Draft, View};
use crate::sync::forecast::{Action, AppState, Apps, DATA_STRANDED, Forecast, NOT_EVALUATED, SYNC_REFUSED};
use crate::{Finding, Status, words};

pub const REMOVAL_WAIVERS: [&str; 5] = [DATA_DELETED, DATA_STRANDED, NOT_EVALUATED, SYNC_REFUSED, CLUSTER];

pub struct Losses {
    /// As they are before the removal.
    pub apps: Apps,
    pub forecast: Forecast,
    /// As they are after it.
    remaining: Apps,
}

/// The refusal for data that stays where nothing uses or manages it.
pub fn stranded(id: &ObjectId, why: impl Display) -> Finding {
    let subject = data_subject(id);
    Finding::new(Status::Fail, DATA_STRANDED, &subject, format!("the data of this {} {why}", id.kind))
        .hint(format!("move the data first; if it is not needed, add --allow {DATA_STRANDED}:{subject}"))
}

impl Losses {
    pub(super) fn of(snapshot: &Snapshot, erasure: &Erasure) -> Result<Self> {
        let workspace = snapshot.workspace();
        let checkout = workspace.require_checkout()?;
        let mut draft = Draft::default();
        for edit in &erasure.edits {
            draft.put(&checkout.root, &edit.file, Some(edit.after.clone()));
        }
        for file in erasure.deleted.keys() {
            draft.put(&checkout.root, file, None);
        }
        let view = View::from(&draft);
        let tree = workspace.repositories.tree_of_checkout(checkout, &view)?;
        let declared = snapshot.declared()?;
        let forecasting = Forecasting::new(snapshot, &declared.configuration.settings, DryRuns::NotMade);
        let apps = forecasting.apps_of(declared);
        // A root that lists members is taken to be applied as edited.
        let as_edited = |root: &Node| -> Option<Arc<Manifest>> {
            let file = &root.manifest.origin.as_ref()?.file;
            erasure.edits.iter().find(|edit| edit.file == *file)?;
            let in_file = declared.renderer.read_file(&tree, file);
            in_file.manifests.iter().find(|manifest| manifest.object.id() == root.manifest.object.id()).cloned()
        };
        let roots = declared.inventory.roots().map(|root| as_edited(root).unwrap_or_else(|| root.manifest.clone()));
        let synced = forecasting.sync(declared, &apps, &roots.collect::<Vec<_>>(), &view)?;
        Ok(Self { apps, forecast: synced.forecast, remaining: synced.apps })
    }

    /// Of the files that go, those that another member's app still needs, each with that app. A cluster called
    /// staging does not own the values of the environment staging.
    pub(super) fn shared_files(
        &self,
        snapshot: &Snapshot,
        erasure: &Erasure,
        names: &Names,
        member: &str,
    ) -> Result<BTreeMap<String, String>> {
        let tree = snapshot.workspace().require_checkout()?.tree()?;
        let names_it = |text: &str| names.members_in(text).iter().any(|index| names.all[*index] == member);
        let names_another = |text: &str| names.members_in(text).iter().any(|index| names.all[*index] != member);
        let is_its_own = |app: &AppState| {
            app.cluster == member || names_it(&app.label) && !names_another(&app.label) && !names_another(&app.cluster)
        };
        let mut shared = BTreeMap::new();
        for app in self.remaining.by_key.values().filter(|app| !is_its_own(app)) {
            // An app that reads a whole folder does not miss one file of it.
            let would_miss_it = |spec: &&AppSpec| app.is_broken() || names_it(&json!(spec.sources()).to_string());
            let Some(spec) = app.spec.as_ref().filter(would_miss_it) else { continue };
            let footprint = snapshot.renderer().footprint(&app.key.id.name, spec, &View::WorkTree);
            let read = erasure.deleted.keys().filter(|file| footprint.reads(&tree, file));
            shared.extend(read.map(|file| (file.clone(), app.label.clone())));
        }
        Ok(shared)
    }

    pub fn is_deleted(&self, id: &ObjectId) -> bool {
        self.forecast.with_action(Action::Deleted).iter().any(|change| change.id == *id)
    }

    pub(super) fn describe(&self) -> Vec<String> {
        let lines =
            [(Action::Deleted, "once pushed, Argo CD deletes"), (Action::Orphaned, "and it leaves, untracked,")];
        let line = |(action, lead): (Action, &str)| {
            let mut changes = self.forecast.with_action(action);
            changes.sort_by_key(|change| change.id.kind != "Application");
            (!changes.is_empty())
                .then(|| format!("{lead} {}", words::some(changes.iter().map(|change| &change.id), 12)))
        };
        lines.into_iter().filter_map(line).collect()
    }

    pub(super) fn findings(&self) -> Vec<Finding> {
        let changes = self.forecast.changes();
        let mut findings = lasting_losses(&changes);
        // To protect it would only strand it.
        for loss in findings.iter_mut().filter(|loss| loss.id == DATA_DELETED) {
            loss.hint =
                Some(format!("move the data first; if it is not needed, add --allow {DATA_DELETED}:{}", loss.subject));
        }
        let is_left = |action| matches!(action, Action::Orphaned | Action::Deleted);
        let left = changes.iter().filter(|change| change.holds_data && is_left(change.action) && !change.loses_data());
        findings
            .extend(left.map(|change| stranded(&change.id, format!("stays in {}, and no app has it", change.cluster))));
        let matters = |finding: &&Finding| finding.id == NOT_EVALUATED || finding.status.is_refusal();
        findings.extend(self.forecast.findings.iter().filter(matters).cloned());
        findings
    }
}
