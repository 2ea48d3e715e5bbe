//! Writing a migration's record.

use gitops_shared::cluster::{ArgoCd, Resource, Write};
use gitops_shared::gather::Migrations;
use gitops_shared::migration::{CONFIG_MAP, Migration, Stage};
use gitops_shared::object::Object;
use gitops_shared::{Error, Result};
use serde_json::{Value, json};

const MOST_TRIES: usize = 3;

fn recorded(config_map: &Value, id: &str) -> Result<Option<Migration>> {
    config_map["data"][id].as_str().map(|text| Migration::from_text(id, text)).transpose()
}

/// Fails if a colleague has just begun one for the same apps.
pub fn begin(argocd: &ArgoCd, migration: &Migration) -> Result<()> {
    for _ in 0..MOST_TRIES {
        if add_record(argocd, migration)? {
            return Ok(());
        }
    }
    Err(Error::overtaken(Migrations::address(argocd)))
}

/// False if another migration has ended meanwhile, and has taken the empty ConfigMap away.
fn add_record(argocd: &ArgoCd, migration: &Migration) -> Result<bool> {
    let address = Migrations::address(argocd);
    let empty = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": CONFIG_MAP}});
    match argocd.cluster.create(&Resource::CONFIG_MAPS.all_in(&argocd.namespace), &empty, Write::REAL) {
        Err(error) if !error.is_conflict() => return Err(error),
        Ok(_) | Err(_) => {}
    }
    let stored = argocd.cluster.update(&address, |config_map| {
        if recorded(config_map, &migration.id)?.is_some() {
            return Ok(None);
        }
        for (id, text) in config_map.string_map("/data") {
            if !Migration::from_text(&id, &text)?.work.owners().is_disjoint(&migration.work.owners()) {
                return Err(Error::failed(format!("migration {id} has just begun, for the same apps")));
            }
        }
        Ok(Some(json!({"data": {&migration.id: migration.to_text()}})))
    })?;
    Ok(stored.is_some())
}

/// Fails if a colleague has ended the migration, or is giving it up.
pub fn advance(argocd: &ArgoCd, migration: &Migration, stage: Stage) -> Result<()> {
    let ended = || Error::failed(format!("someone else has ended migration {}, or is abandoning it", migration.id));
    let stored = argocd.cluster.update(&Migrations::address(argocd), |config_map| {
        let current = recorded(config_map, &migration.id)?.ok_or_else(ended)?;
        match current.stage {
            now if now == stage => Ok(None),
            Stage::Abandoning => Err(ended()),
            Stage::Finishing if stage != Stage::Abandoning => Err(ended()),
            _ => Ok(Some(json!({"data": {&migration.id: Migration { stage, ..current }.to_text()}}))),
        }
    })?;
    stored.map(drop).ok_or_else(ended)
}

/// The ConfigMap goes with its last record.
pub fn end(argocd: &ArgoCd, migration: &Migration) -> Result<()> {
    let address = Migrations::address(argocd);
    let left = argocd.cluster.update(&address, |_| Ok(Some(json!({"data": {&migration.id: null}}))))?;
    let Some(empty) = left.filter(|config_map| config_map.entries("/data").next().is_none()) else { return Ok(()) };
    match argocd.cluster.delete_record_as_read(&address, &empty) {
        // Another has begun meanwhile.
        Err(error) if error.is_conflict() => Ok(()),
        deleted => deleted,
    }
}
