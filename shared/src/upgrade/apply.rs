//! Back up, migrate, apply, wait, refresh.

use std::sync::PoisonError;

use serde_json::Value;

use super::backup::{self, AtRisk, Replaced};
use super::migrate::migrate;
use super::restore::Writing;
use super::step::CrdPlan;
use super::{Restore, UpgradeStep, write};
use crate::crd::checks::Migration;
use crate::crd::{Crd, PackedCrd, id};
use crate::deadline::Poll;
use crate::procedure::Applying;
use crate::report::Page;
use crate::words::{self, count, shell_word};
use crate::{Error, Finding, Result, Status};

impl UpgradeStep {
    pub(super) fn upgrade(&self, mut crds: Vec<CrdPlan>, context: &mut Applying) -> Result<Vec<CrdPlan>> {
        let cluster = &self.set.cluster;
        let mut todo: Vec<&mut CrdPlan> = crds.iter_mut().filter(|plan| plan.is_todo()).collect();
        let current = self.set.each(&todo, |plan| self.read_unless_overtaken(plan));
        for (plan, live) in todo.iter_mut().zip(current) {
            plan.live = live?;
        }
        self.back_up(&todo, context)?;

        // Whatever can fail in a migration does so before any CRD of the set is upgraded.
        for plan in &mut todo {
            let Some(migration) = &plan.migration_before else { continue };
            self.migrate(Crd(&plan.shipped.crd.unpacked()), migration, context)?;
            plan.live = cluster.get(&plan.crd().address())?.map(PackedCrd::new);
        }

        let waiting = context.planning();
        let written = self.set.each(&todo, |plan| {
            waiting.progress.update(&format!("applying {}", plan.crd().name()));
            if plan.differs {
                write::apply(
                    cluster,
                    &plan.shipped.crd.unpacked(),
                    plan.live.as_ref().map(PackedCrd::unpacked).as_ref(),
                )?;
            }
            write::wait_until_usable(cluster, plan.crd(), &waiting).map(PackedCrd::new)
        });
        let done = written.iter().filter(|written| written.is_ok()).count();
        let how_far = format!("{done} of {} applied", count(todo.len(), "CRD"));
        for (plan, written) in todo.iter_mut().zip(written) {
            let live = written.map_err(|mut error| {
                error.hint.get_or_insert_with(|| "run the command again to go on".to_owned());
                error.context(&how_far)
            })?;
            plan.live = Some(live);
        }

        for plan in todo.iter().filter(|plan| plan.migrates_after) {
            self.migrate(plan.crd(), &Migration::To(plan.crd().storage().to_owned()), context)?;
        }
        if let Some(restore) = &self.set.restore {
            self.restore_objects(restore, context)?;
        }
        self.refresh_apps(context);
        Ok(crds)
    }

    fn read_unless_overtaken(&self, plan: &CrdPlan) -> Result<Option<PackedCrd>> {
        let current = self.set.cluster.get::<Value>(&plan.crd().address())?;
        match (&plan.live, current) {
            (None, None) => Ok(None),
            (Some(checked), Some(now))
                if write::is_same_upgrade(&plan.shipped.crd.unpacked(), &checked.unpacked(), &now) =>
            {
                Ok(Some(PackedCrd::new(now)))
            }
            _ => Err(Error::overtaken(format!("CRD {}", plan.crd().name()))),
        }
    }

    fn migrate(&self, crd: Crd, migration: &Migration, context: &mut Applying) -> Result<()> {
        let rewritten = migrate(&self.set.cluster, crd, migration, &context.planning())?;
        let message = format!("rewrote {}, and trimmed the stored versions", count(rewritten, "object"));
        context.findings.push(Finding::new(Status::Changed, id::MIGRATION, crd.name(), message));
        Ok(())
    }

    fn back_up(&self, todo: &[&mut CrdPlan], context: &mut Applying) -> Result<()> {
        let replaced: Vec<Replaced> = todo.iter().filter_map(|plan| replaced_by(plan)).collect();
        if replaced.is_empty() {
            return Ok(());
        }
        context.progress.update("backing up");
        let cluster = &self.set.cluster;
        let folder = backup::save(cluster, self.options.backup_dir.as_deref(), &replaced)
            .map_err(|error| error.context("nothing was changed, for want of a backup"))?;
        let restore = format!("upgrade-crds --restore {}", shell_word(&folder.to_string_lossy()));
        let mut undo = crate::cluster::suggest_on(&cluster.context, &restore);
        if replaced.iter().any(|crd| crd.old.outline().is_older_than(crd.new.outline())) {
            undo.push_str(" --allow downgrade");
        }
        if replaced.iter().any(|crd| crd.old.outline().version(crd.new.outline().storage()).is_none()) {
            undo.push_str(" --migrate-storage");
        }
        let message = format!("the old CRDs are in {}", folder.display());
        let finding = Finding::new(Status::Changed, "backup", "", message).hint(undo);
        // Said before the first write, in case nothing can be said after it.
        context.ui.show(Page::default().finding(&finding));
        context.findings.push(finding.shown());
        self.backups.lock().unwrap_or_else(PoisonError::into_inner).push(folder);
        Ok(())
    }

    fn restore_objects(&self, restore: &Restore, context: &mut Applying) -> Result<()> {
        let mut mended = 0;
        // The server takes a moment to use a new schema, and until then drops the fields again.
        let last = context.progress.wait(context.deadline, || {
            let restored = restore.objects(&self.set, Writing::Yes)?;
            mended = mended.max(restored.mended);
            Ok(match restored.mended {
                0 => Poll::Ready(restored),
                _ => Poll::Waiting("the dropped fields to stay".into()),
            })
        })?;
        let finding = |status, message: String| Finding::new(status, "objects", "", message);
        if mended > 0 {
            let message = format!("put dropped fields back into {}", count(mended, "object"));
            context.findings.push(finding(Status::Changed, message));
        }
        if !last.deleted_since.is_empty() {
            let objects = words::some(&last.deleted_since, 5);
            let message = format!("not brought back, since someone deleted them after the backup: {objects}");
            context.findings.push(finding(Status::Warn, message));
        }
        if !last.unplaced.is_empty() {
            let fields = words::some(&last.unplaced, 5);
            let message = format!("not put back, since its list item has changed after the backup: {fields}");
            let hint = "the values are in the backup's .objects.jsonl files";
            context.findings.push(finding(Status::Warn, message).hint(hint));
        }
        Ok(())
    }

    /// An app whose sync waited for the CRDs would otherwise notice them only at its next round.
    fn refresh_apps(&self, context: &mut Applying) {
        for app in &self.set.apps {
            let argocd = self.snapshot.installed_argocd().known();
            let requested = argocd.and_then(|argocd| argocd.map(|argocd| argocd.request_refresh(app)).transpose());
            if let Err(error) = requested
                && !error.is_not_found()
            {
                let label = app.short(self.snapshot.namespace());
                let message = format!("was not refreshed: {error}");
                context.findings.push(Finding::new(Status::Warn, "refresh", label, message));
            }
        }
    }
}

fn replaced_by(plan: &CrdPlan) -> Option<Replaced<'_>> {
    let at_risk = if plan.migration_before.is_some() || plan.migrates_after {
        AtRisk::All
    } else if plan.affects_objects {
        AtRisk::Incompatible
    } else {
        AtRisk::None
    };
    Some(Replaced { old: plan.live.as_ref()?, new: &plan.shipped.crd, at_risk })
}
