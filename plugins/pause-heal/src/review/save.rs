//! Live edits as files that put them back.

use gitops_shared::argocd::AppName;
use gitops_shared::drift::merge_patch;
use gitops_shared::folders::Backup;
use gitops_shared::object::without_bookkeeping;
use gitops_shared::report::{Finding, Status};
use gitops_shared::words::{count, shell_word};
use gitops_shared::{Result, yaml};

use super::{Effect, Fate, ObjectReview, Review};
use crate::session::Session;

/// The first line of each file, which names the version of the format.
const HEADER: &str = "# kubectl gitops saved edit, version 1";

impl Review {
    pub fn save(&self, session: &Session, app: &AppName) -> Result<Option<Finding>> {
        let savable =
            self.apps.iter().flat_map(|app| app.objects.iter().filter_map(|object| object.as_file(&app.context)));
        let files: Vec<(String, String)> = savable.collect();
        if files.is_empty() {
            return Ok(None);
        }
        let kept_paused = |error: gitops_shared::Error| error.context("still paused: the live edits cannot be saved");
        let backup = Backup::create(session.flags.backup.backup_dir.as_deref(), &format!("edits-{}", app.name))
            .map_err(kept_paused)?;
        for (name, text) in &files {
            backup.save(name, text.as_bytes()).map_err(kept_paused)?;
        }
        let message = format!("the live edits to {} are in {}", count(files.len(), "object"), backup.folder.display());
        Ok(Some(Finding::new(Status::Changed, "saved", session.label(app), message)))
    }
}

impl ObjectReview {
    fn as_file(&self, context: &str) -> Option<(String, String)> {
        if self.is_secret() || self.live.is_null() {
            return None;
        }
        let live = without_bookkeeping(&self.live);
        let id = &self.id;
        let stem = [self.resource.as_str(), &id.namespace, &id.name].join("_");
        let namespace =
            if id.namespace.is_empty() { String::new() } else { format!(" -n {}", shell_word(&id.namespace)) };
        let (name, content, verb) = if self.fate == Fate::Compared {
            self.fields.iter().find(|field| matches!(field.effect, Effect::Reverted | Effect::Unnoticed))?;
            // What git deploys is on both sides, so the patch holds the edits and nothing else.
            let mut edited = live;
            self.with(Effect::Deployed)
                .for_each(|field| field.change.path.put(&mut edited, field.change.after.clone()));
            let mut clean = edited.clone();
            self.with(Effect::Reverted)
                .chain(self.with(Effect::Unnoticed))
                .for_each(|field| field.change.path.put(&mut clean, field.change.after.clone()));
            (
                format!("{stem}.patch.yaml"),
                merge_patch(&clean, &edited),
                format!("patch {} {} --type merge --patch-file", self.resource, shell_word(&id.name)),
            )
        } else {
            (format!("{stem}.yaml"), live, "apply -f".to_owned())
        };
        let command = gitops_shared::report::plain(&format!(
            "kubectl --context {}{namespace} {verb} THIS-FILE",
            shell_word(context)
        ));
        Some((
            name,
            format!("{HEADER}\n# To put it back, pause the app and run:\n#   {command}\n{}", yaml::to_string(&content)),
        ))
    }
}
