//! The guards that keep Argo CD from deleting an object while it changes hands.

use std::collections::BTreeSet;

use gitops_shared::argocd::{OptionValue, SyncOption};
use gitops_shared::cluster::{ArgoCd, Reader};
use gitops_shared::drift::merge_patch;
use gitops_shared::migration::{Item, Migration, Transfer};
use gitops_shared::object::{Object, ObjectId};
use gitops_shared::pause::{Guard, guardians, guarding, unguarded};
use gitops_shared::sync::Controller;
use gitops_shared::{Finding, Result, Status, threads};
use serde_json::Value;

use crate::ids;
use crate::session::{Located, missing_right};

const GUARDS: [Guard; 2] = [Guard::KeepApp, Guard::KeepData];

/// One object of a transfer, as it is now.
pub struct Guarded<'a> {
    pub transfer: &'a Transfer,
    pub item: &'a Item,
    located: Located,
    /// None if it does not exist.
    pub live: Option<Value>,
}

pub fn survives_pruning(object: &Value) -> bool {
    SyncOption::Prune.value_on(object) == Some(OptionValue::False)
}

pub fn read<'a>(argocd: &ArgoCd, migration: &'a Migration) -> Result<Vec<Guarded<'a>>> {
    let transfers = migration.work.transfers.iter();
    let items: Vec<_> =
        transfers.flat_map(|transfer| transfer.objects.iter().map(move |item| (transfer, item))).collect();
    let reader = Reader::default();
    let read = |&(transfer, item): &(&'a Transfer, &'a Item)| {
        let located = Located::find(argocd, &transfer.destination, item)?;
        Ok(Guarded { transfer, item, live: reader.get(&located.cluster, &located.address)?, located })
    };
    threads::each(&items, read).into_iter().collect()
}

/// Those that still lack a guard which they can be given.
pub fn unguarded_among(argocd: &ArgoCd, migration: &Migration, objects: &[Guarded]) -> Result<Vec<ObjectId>> {
    let mut lacking = Vec::new();
    for live in objects.iter().filter_map(|object| object.live.as_ref()) {
        let patch = guarding(live, &migration.guardian(), &GUARDS, &argocd.settings)?;
        lacking.extend(patch.map(|_| live.id()));
    }
    Ok(lacking)
}

/// Objects that have other values where the guards would go, and kinds that the user may not patch.
pub fn refusals(argocd: &ArgoCd, migration: &Migration, objects: &[Guarded]) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    let mut asked = BTreeSet::new();
    for Guarded { located, live, .. } in objects {
        let Some(live) = live else { continue };
        let patch = guarding(live, &migration.guardian(), &GUARDS, &argocd.settings)?;
        if patch.is_none() && !Guard::KeepData.is_in_force(live, &argocd.settings) {
            let message = "it has other values in both annotations that would keep Argo CD from deleting it";
            let hint = "first merge Delete=false into its argocd.argoproj.io/sync-options";
            findings.push(Finding::new(Status::Fail, ids::NOT_PROTECTED, live.id(), message).hint(hint));
        }
        let collection = located.address.resource.all_in(&located.address.namespace);
        if asked.insert((located.cluster.server.to_string(), collection.to_string())) {
            findings.extend(missing_right(&located.cluster, "patch", &collection)?);
        }
    }
    Ok(findings)
}

pub fn place(argocd: &ArgoCd, migration: &Migration, objects: &[Guarded]) -> Result<()> {
    let guardian = migration.guardian();
    let place = |Guarded { located, live, .. }: &Guarded| {
        let decide = |object: &Value| guarding(object, &guardian, &GUARDS, &argocd.settings);
        located.cluster.update_known(&located.address, live.as_ref(), decide).map(drop)
    };
    threads::each(objects, place).into_iter().collect()
}

/// Marks each object as its new app's, or as no app's, and takes its guards off in the same write.
pub fn hand_over(controller: &Controller, migration: &Migration, objects: &mut [Guarded]) -> Result<()> {
    rewrite(migration, objects, |object, transfer| controller.remarked(object, &transfer.from, transfer.to.as_ref()))
}

pub fn take_off(migration: &Migration, objects: &mut [Guarded]) -> Result<()> {
    rewrite(migration, objects, |object, _| object)
}

fn rewrite(
    migration: &Migration,
    objects: &mut [Guarded],
    change: impl Fn(Value, &Transfer) -> Value + Sync,
) -> Result<()> {
    let guardian = migration.guardian();
    let rewrite = |Guarded { transfer, located, live, .. }: &Guarded| {
        located.cluster.update_known(&located.address, live.as_ref(), |object| {
            let wanted = change(unguarded(object, &guardian)?, transfer);
            Ok((wanted != *object).then(|| merge_patch(object, &wanted)))
        })
    };
    let outcomes = threads::each(objects, rewrite);
    for (object, outcome) in objects.iter_mut().zip(outcomes) {
        object.live = outcome?;
    }
    Ok(())
}

impl Guarded<'_> {
    pub fn is_guarded_by(&self, migration: &Migration) -> bool {
        self.live.as_ref().is_some_and(|live| guardians(live).contains(&migration.guardian()))
    }

    /// A refusal if it is not the object that the migration began with.
    pub fn loss(&self) -> Option<Finding> {
        let message = match &self.live {
            _ if self.item.hook => return None,
            None => "it was deleted during the migration".to_owned(),
            Some(live) if live.text("/metadata/uid") != self.item.uid => {
                format!(
                    "it was deleted during the migration, and created again at {}",
                    live.text("/metadata/creationTimestamp")
                )
            }
            Some(live) if live.time("/metadata/deletionTimestamp").is_some() => "it is being deleted".to_owned(),
            Some(_) => return None,
        };
        Some(Finding::new(Status::Fail, "not-kept", self.item.id(), message))
    }
}
