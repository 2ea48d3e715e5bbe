//! The step that upgrades a set of CRDs in one cluster: all are checked before any is written.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use super::Restore;
use crate::argocd::AppName;
use crate::cluster::Cluster;
use crate::crd::checks::Migration;
use crate::crd::{self, Crd, PackedCrd, Shipped, id};
use crate::gather::Snapshot;
use crate::procedure::{Applying, Plan, Planning, State, Step};
use crate::words::count;
use crate::{Finding, Result, Status, threads};

#[derive(Debug, Clone, Default)]
pub struct Options {
    /// Only tell whether the CRDs differ, with no right but to read them.
    pub compares_only: bool,
    pub migrates_storage: bool,
    pub shows_detail: bool,
    /// An operator that is yet to be installed is expected to have no webhook.
    pub expects_webhooks: bool,
    pub backup_dir: Option<PathBuf>,
}

/// CRDs, and where they go.
pub struct CrdSet {
    pub cluster: Cluster,
    /// The apps whose CRDs these are. They are refreshed afterwards.
    pub apps: Vec<AppName>,
    pub shipped: Vec<Shipped>,
    /// The backup that they come from, whose objects get their dropped fields back.
    pub restore: Option<Restore>,
}

impl CrdSet {
    pub fn new(cluster: Cluster, shipped: Vec<Shipped>) -> Self {
        Self { cluster, apps: Vec::new(), shipped, restore: None }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.shipped.iter().map(|shipped| shipped.crd.name())
    }

    /// Works on its CRDs, or on plans for them, side by side. Each large one under way takes much memory.
    pub(super) fn each<T: Sync, U: Send>(&self, items: &[T], work: impl Fn(&T) -> U + Sync) -> Vec<U> {
        // kubectl, whose memory is the measure, takes more to apply a larger set too.
        self.each_of((self.shipped.len() / 20).clamp(2, 5), items, work)
    }

    /// For work that does not wait for the server.
    pub(super) fn each_sparingly<T: Sync, U: Send>(&self, items: &[T], work: impl Fn(&T) -> U + Sync) -> Vec<U> {
        self.each_of(2, items, work)
    }

    fn each_of<T: Sync, U: Send>(&self, large_at_once: usize, items: &[T], work: impl Fn(&T) -> U + Sync) -> Vec<U> {
        const LARGE: usize = 200 << 10;
        let has_large = self.shipped.iter().any(|shipped| shipped.crd.size() > LARGE);
        threads::each_of(if has_large { large_at_once } else { threads::AT_ONCE }, items, work)
    }

    pub fn leave_out(&mut self, names: &[String]) {
        self.shipped.retain(|shipped| !names.iter().any(|name| name == shipped.crd.name()));
    }
}

pub struct UpgradeStep {
    pub set: CrdSet,
    pub(super) options: Options,
    /// It serves the first plan. A later one takes its own.
    pub(super) snapshot: Arc<Snapshot>,
    has_planned: AtomicBool,
    pub(super) backups: Mutex<Vec<PathBuf>>,
}

/// Every CRD of the set, with what is to be done about it.
#[derive(Clone)]
pub struct Upgrade(pub(super) Vec<CrdPlan>);

#[derive(Clone)]
pub(super) struct CrdPlan {
    pub shipped: Shipped,
    /// As the checks saw it. None also where CRDs are only compared.
    pub live: Option<PackedCrd>,
    pub differs: bool,
    /// Whether any manifest could be affected, so that git is worth reading.
    pub concerns_manifests: bool,
    pub migration_before: Option<Migration>,
    /// Afterwards, objects are rewritten in the new storage version.
    pub migrates_after: bool,
    pub affects_objects: bool,
    pub summary: String,
    pub details: Vec<String>,
    pub findings: Vec<Finding>,
}

impl CrdPlan {
    /// Without its schemas.
    pub fn crd(&self) -> Crd<'_> {
        self.shipped.crd.outline()
    }

    pub fn is_todo(&self) -> bool {
        self.differs || self.migrates_after
    }

    pub fn item(&self, status: Status) -> Finding {
        Finding::new(status, id::CRD, self.crd().name(), &self.summary).details(self.details.clone())
    }
}

impl UpgradeStep {
    pub fn new(set: CrdSet, snapshot: Arc<Snapshot>, options: Options) -> Self {
        Self { set, options, snapshot, has_planned: AtomicBool::new(false), backups: Mutex::default() }
    }

    /// Where the old CRDs were saved.
    pub fn backups(&self) -> Vec<PathBuf> {
        self.backups.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Step for UpgradeStep {
    type Change = Upgrade;
    /// The same, in which `live` is each CRD as it was left.
    type Receipt = Upgrade;

    fn name(&self) -> &str {
        "upgrade"
    }

    fn subject(&self) -> String {
        self.set.cluster.context.to_string()
    }

    fn plan(&self, context: &Planning) -> Result<Plan<Upgrade>> {
        if self.has_planned.swap(true, Ordering::Relaxed) {
            self.plan_on(&self.snapshot.with_cluster_afresh(), context)
        } else {
            self.plan_on(&self.snapshot, context)
        }
    }

    fn apply(&self, Upgrade(crds): Upgrade, context: &mut Applying) -> Result<Upgrade> {
        self.upgrade(crds, context).map(Upgrade)
    }

    fn confirm(&self, Upgrade(crds): Upgrade, _: &Planning) -> Result<Plan<Upgrade>> {
        let items: Vec<Finding> = crds.iter().map(outcome).collect();
        let changed = items.iter().filter(|item| item.status == Status::Changed).count();
        let state = if items.iter().any(|item| item.status == Status::Fail) { State::Unfinished } else { State::Done };
        let summary = format!("{changed} of {} applied, Established and listable", count(items.len(), "CRD"));
        Ok(Plan { items, findings: self.webhooks_afterwards(&crds), ..Plan::new(state, summary) })
    }
}

fn outcome(plan: &CrdPlan) -> Finding {
    if !plan.is_todo() {
        return plan.item(Status::Pass);
    }
    let compare = |live: &PackedCrd| crd::differences(&plan.shipped.crd.unpacked(), &live.unpacked());
    let differences = plan.live.as_ref().map(compare).unwrap_or_default();
    let Some(left) = differences.first() else { return plan.item(Status::Changed) };
    Finding::new(Status::Fail, id::CRD, plan.crd().name(), format!("was applied, but still differs in {}", left.path))
        .hint("something else may be writing this CRD; see its managedFields")
}
