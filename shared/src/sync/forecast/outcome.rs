//! What becomes of each object.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{AppKey, AppState, Declaration, NOT_EVALUATED};
use crate::object::{Object, ObjectId};
use crate::sync::{Data, has_claims};
use crate::{Finding, Place, Status};

pub(super) const UNLESS_RECONFIGURED: &str = "unless Argo CD itself is changed first";

/// The gravest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Deleted,
    /// It stays, and git no longer declares it.
    Orphaned,
    Changed,
    Created,
}

impl Action {
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;
}

/// What would keep an object from being deleted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rescue {
    ProtectInGit,
    /// Git does not declare it.
    ProtectLive,
    DropForce,
    DropHook,
    RetainWhenScaled,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectChange {
    pub action: Action,
    pub cluster: String,
    #[serde(flatten)]
    pub id: ObjectId,
    pub app: String,
    pub data: Option<Data>,
    pub reason: String,
    /// What must happen first, if it does not happen by itself.
    pub when: Option<String>,
    pub fields: Vec<String>,
    #[serde(flatten)]
    pub place: Option<Place>,
    #[serde(skip)]
    pub installation: usize,
    /// A Service whose address a provider gave it.
    #[serde(skip)]
    pub has_assigned_address: bool,
    /// A claim, a database, or a StatefulSet with claims: its data is found by its name and namespace.
    #[serde(skip)]
    pub holds_data: bool,
    /// It is deleted only to be created again.
    #[serde(rename = "recreated", skip_serializing_if = "std::ops::Not::not")]
    pub is_recreated: bool,
    #[serde(skip)]
    pub rescue: Rescue,
    #[serde(skip)]
    pub(super) is_pruned: bool,
    /// It is the very app that prunes it.
    #[serde(skip)]
    pub prunes_itself: bool,
    /// It stays only because its app does not prune by itself.
    #[serde(skip)]
    pub awaits_manual_prune: bool,
    /// The app that declares it anew, while this one deletes it.
    #[serde(skip)]
    pub wanted_by: Option<String>,
}

impl ObjectChange {
    pub(super) fn new(
        action: Action,
        app: &AppState,
        id: &ObjectId,
        manifest: &dyn Declaration,
        when: Option<&str>,
    ) -> Self {
        let object = manifest.object();
        let mut place = manifest.place().or(app.place.clone());
        if matches!(action, Action::Deleted | Action::Orphaned)
            && let Some(place) = &mut place
        {
            // Its line is the old revision's.
            place.line = None;
        }
        Self {
            action,
            cluster: app.cluster.clone(),
            id: id.clone(),
            app: app.label.clone(),
            data: Data::of(object),
            reason: String::new(),
            when: when.map(str::to_owned),
            fields: Vec::new(),
            place,
            installation: app.key.installation,
            has_assigned_address: id.is("", "Service")
                && object.text("/spec/type") == "LoadBalancer"
                && object.text("/spec/loadBalancerIP").is_empty(),
            holds_data: has_claims(object) || matches!(Data::of(object), Some(Data::Volume | Data::Database)),
            is_recreated: false,
            rescue: Rescue::ProtectInGit,
            is_pruned: false,
            prunes_itself: false,
            awaits_manual_prune: false,
            wanted_by: None,
        }
    }

    /// Whether it is on an app's cluster, for the same Argo CD.
    pub fn is_beside(&self, app: &AppState) -> bool {
        self.installation == app.key.installation && self.cluster == app.cluster
    }

    pub fn loses_data(&self) -> bool {
        self.action == Action::Deleted && self.data.is_some()
    }
}

#[derive(Default)]
pub struct Forecast {
    /// By installation, cluster and object.
    changes: BTreeMap<(usize, String, ObjectId), ObjectChange>,
    /// Syncs that would be refused, and what could not be told.
    pub findings: Vec<Finding>,
    /// The objects in which an immutable field changes, each with the app that applies it.
    pub immutable: BTreeSet<(AppKey, ObjectId)>,
    /// The refusals among `findings` that are for an object which another app has, each with that object.
    pub shared: Vec<(ObjectId, Finding)>,
    /// Apps that stay and that no parent updates.
    pub left_alone: Vec<AppKey>,
    /// The change alters what Argo CD watches of a cluster, and so bears on apps that read no changed file.
    pub changes_a_scope: bool,
    /// Apps that sync for a value which differs in each render, by installation and label.
    pub(super) unstable: BTreeSet<(usize, String)>,
    /// Apps that are OutOfSync already, and so sync at any commit.
    pub(super) restless: BTreeSet<(usize, String)>,
}

impl Forecast {
    /// Of two fates of one object, the graver stands. False if it was known to be deleted already.
    pub(super) fn record(&mut self, change: ObjectChange) -> bool {
        let key = (change.installation, change.cluster.clone(), change.id.clone());
        let Some(known) = self.changes.remove(&key) else {
            self.changes.insert(key, change);
            return true;
        };
        let is_news = known.action != Action::Deleted;
        // Of two deletions, the one that waits for nothing comes first.
        let is_sooner = !is_news && change.action == Action::Deleted && change.when.is_none() && known.when.is_some();
        let merged =
            if change.action < known.action || is_sooner { merge(change, known) } else { merge(known, change) };
        self.changes.insert(key, merged);
        is_news
    }

    /// Where the object is known to change already, this adds its reason.
    pub(super) fn record_also(&mut self, change: ObjectChange) {
        match self.changes.get_mut(&(change.installation, change.cluster.clone(), change.id.clone())) {
            Some(known) if known.action == Action::Changed && known.reason.is_empty() => known.reason = change.reason,
            Some(known) if known.action == Action::Changed && !known.reason.contains(&change.reason) => {
                known.reason = format!("{}; {}", known.reason, change.reason);
            }
            _ => drop(self.record(change)),
        }
    }

    pub(super) fn changes_mut(&mut self) -> impl Iterator<Item = &mut ObjectChange> {
        self.changes.values_mut()
    }

    pub(super) fn report_once(&mut self, finding: Finding) {
        if !self.findings.contains(&finding) {
            self.findings.push(finding);
        }
    }

    pub fn absorb(&mut self, other: Self) {
        for change in other.changes.into_values() {
            self.record(change);
        }
        self.unstable.extend(other.unstable);
        self.restless.extend(other.restless);
        self.immutable.extend(other.immutable);
        self.shared.extend(other.shared);
        self.changes_a_scope |= other.changes_a_scope;
        for finding in other.findings {
            self.report_once(finding);
        }
    }

    /// From the forecast of the same change under the old settings, which may still hold when an app syncs.
    pub fn add_deletions_of(&mut self, other: Self) {
        for change in other.changes.into_values().filter(|change| change.action == Action::Deleted) {
            self.record(ObjectChange { reason: format!("{}, {UNLESS_RECONFIGURED}", change.reason), ..change });
        }
    }

    /// The apps, by installation and label, that apply or prune anything. An orphan starts no sync.
    pub fn syncing(&self) -> BTreeSet<(usize, &String)> {
        let applied = self.changes.values().filter(|change| change.action != Action::Orphaned);
        let unchanged = self.unstable.union(&self.restless).map(|(installation, app)| (*installation, app));
        applied.map(|change| (change.installation, &change.app)).chain(unchanged).collect()
    }

    /// A test for the apps of which any object is listed.
    pub fn reaches(&self) -> impl Fn(&&AppState) -> bool + use<> {
        let reached: BTreeSet<(usize, String)> =
            self.changes.values().map(|change| (change.installation, change.app.clone())).collect();
        move |app| reached.contains(&(app.key.installation, app.label.clone()))
    }

    pub fn has_unstable_values(&self) -> bool {
        !self.unstable.is_empty()
    }

    /// By cluster; in each, deletions first, and among those data first.
    pub fn changes(&self) -> Vec<&ObjectChange> {
        let mut changes: Vec<&ObjectChange> = self.changes.values().collect();
        changes.sort_by_key(|change| {
            (change.installation, &change.cluster, change.action, change.data.is_none(), change.data, &change.app)
        });
        changes
    }

    pub fn with_action(&self, action: Action) -> Vec<&ObjectChange> {
        self.changes().into_iter().filter(|change| change.action == action).collect()
    }

    /// Why more may be deleted than is listed.
    pub fn gaps(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.id == NOT_EVALUATED || finding.status == Status::Unknown)
    }
}

fn merge(graver: ObjectChange, other: ObjectChange) -> ObjectChange {
    if other.action == Action::Deleted && graver.is_recreated != other.is_recreated {
        let (anew, for_good) = if graver.is_recreated { (graver, other) } else { (other, graver) };
        let mut reason = for_good.reason.clone();
        if anew.app != for_good.app {
            reason += &format!("; {} may delete it and create it again first", anew.app);
        }
        return ObjectChange { reason, rescue: anew.rescue, ..for_good };
    }
    // An annotation is no rescue if it stops only one of two deletions.
    if other.action == Action::Deleted && graver.rescue == Rescue::ProtectInGit {
        return ObjectChange { rescue: other.rescue, ..graver };
    }
    if graver.app == other.app || other.action != Action::Created {
        return graver;
    }
    match graver.action {
        // The two apps sync in no order, and whichever marks it first decides.
        Action::Deleted => {
            let reason = format!("{}, unless {} takes it over first", graver.reason, other.app);
            ObjectChange { reason, wanted_by: Some(other.app), ..graver }
        }
        Action::Orphaned => {
            ObjectChange { action: Action::Changed, reason: format!("it moves here from {}", graver.app), ..other }
        }
        Action::Changed | Action::Created => graver,
    }
}
