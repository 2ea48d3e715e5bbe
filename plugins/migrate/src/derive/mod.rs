//! From the forecast of the work tree to the steps that must surround its merge.

mod data;
mod moves;
mod proposal;
mod refusals;
mod release;
mod tree;
mod verdict;

use std::collections::{BTreeMap, BTreeSet};

use gitops_shared::argocd::{AppSpec, Destination, Owner, SYNC_OPTIONS_ANNOTATION};
use gitops_shared::drift::SyncStyle;
use gitops_shared::gather::{Assumptions, Base, Comparison, RootFiles};
use gitops_shared::migration::{Arrival, Departure, Item, Transfer, Workload};
use gitops_shared::object::{Object, ObjectId};
use gitops_shared::sync::PROTECTION;
use gitops_shared::sync::forecast::{Action, AppState, Forecast};
use gitops_shared::{Error, Finding, Result, Status};
use serde_json::{Value, json};

use self::moves::{Change, Move};
pub use self::proposal::Proposal;
use self::tree::Tree;
use crate::guards::survives_pruning;
use crate::replacement::{Replacement, can_adopt, refusal_to_recreate};
use crate::session::{Located, Session};
use crate::sibling::{Manner, upgrade_crds};
use crate::{Request, ids, runbook};

/// The merge patch for a StatefulSet.
pub fn retaining_claims() -> Value {
    json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain", "whenScaled": "Retain"}}})
}

struct Deriver<'a> {
    session: &'a Session<'a>,
    comparison: &'a Comparison<'a>,
    change: Change<'a>,
    proposal: Proposal,
    /// What the steps before the push will have done.
    assumptions: Assumptions,
    /// Apps whose guards would not last, or that must not sync.
    must_pause: BTreeSet<Owner>,
}

impl Proposal {
    /// None if the work tree has no change.
    pub fn derive(session: &Session, request: &Request) -> Result<Option<Self>> {
        let snapshot = session.snapshot.afresh()?;
        let workspace = snapshot.workspace();
        let base = Base::find(workspace, request.base.as_deref())?;
        if workspace.repositories.changes_since(workspace.require_checkout()?, &base.commit)?.is_empty() {
            return Ok(None);
        }
        snapshot.live().known()?;
        let comparison = Comparison::with_base(&snapshot, &base.commit, RootFiles::Applied)?;
        let mut deriver = Deriver {
            session,
            comparison: &comparison,
            change: Change { before: Tree::of(&comparison.before), after: Tree::of(comparison.last()) },
            proposal: Self { findings: Vec::from_iter(base.warning), ..Self::default() },
            assumptions: Assumptions::new(),
            must_pause: BTreeSet::new(),
        };
        // With another release name or destination, the rest of the forecast is of objects that should never exist.
        if !deriver.check_renames()? {
            return Ok(Some(deriver.proposal));
        }
        deriver.add_moves(request.keep_data)?;
        deriver.add_recreations()?;
        deriver.choose_pauses();
        deriver.add_crds()?;
        let Deriver { mut proposal, assumptions, .. } = deriver;
        proposal.work.by_hand = runbook::changed(&comparison, &base.commit, &mut proposal.findings)?;

        let comparison = if assumptions.is_empty() { comparison } else { comparison.assuming(assumptions.clone())? };
        let going: Vec<String> =
            proposal.work.departures.iter().map(|departure| session.label(&departure.owner.name)).collect();
        verdict::add_what_remains(&comparison.forecast, &assumptions, &going, request, &mut proposal);
        Ok(Some(proposal))
    }
}

fn spec_of(app: &AppState) -> Result<&AppSpec> {
    app.spec.as_ref().ok_or_else(|| Error::failed(format!("the spec of {} is malformed", app.label)))
}

fn destination_of(app: &AppState) -> Result<Destination> {
    Ok(spec_of(app)?.destination.clone())
}

impl<'a> Deriver<'a> {
    /// Returns whether it is worth going on.
    fn check_renames(&mut self) -> Result<bool> {
        let Self { comparison, change, proposal, session, .. } = self;
        let mut findings = refusals::renamed_own_root(change);
        for old in change.before.apps().filter(|old| old.listed.is_some()) {
            let Some(new) = change.after.get(&old.key.id).or_else(|| change.heir_of(old)) else { continue };
            findings.extend(refusals::new_destination(old, new));
            if new.key != old.key {
                for renaming in release::renamings(comparison, change, old, new)? {
                    if !session.flags.waivers.allows(ids::RELEASE_NAME, &new.label) {
                        proposal.pins.extend(renaming.pin);
                    }
                    findings.push(renaming.refusal);
                }
            }
        }
        proposal.pins.sort();
        proposal.pins.dedup();
        let is_sound = findings.iter().all(|finding| session.flags.waivers.allows(&finding.id, &finding.subject));
        proposal.findings.extend(findings);
        proposal.findings.extend(refusals::unread(comparison, change));
        proposal.findings.extend(refusals::denials(comparison, change)?);
        Ok(is_sound)
    }

    fn add_moves(&mut self, keeps_data: bool) -> Result<()> {
        let mut moves = self.change.moves();
        let doomed = self.doomed(&moves, keeps_data);
        for (from, doomed) in doomed.iter().filter(|_| keeps_data) {
            let objects = self.data_to_keep(from, doomed)?;
            moves.extend((!objects.is_empty()).then_some(Move { from, to: None, objects }));
        }
        // A namespace takes along whatever is in it.
        for (from, mut doomed) in doomed {
            let beside =
                || moves.iter().filter(|moved| moved.from.is_beside(from)).flat_map(|moved| moved.objects.keys());
            doomed.retain(|id, _| id.is("", "Namespace") && beside().any(|inner| inner.namespace == id.name));
            moves.extend((!doomed.is_empty()).then_some(Move { from, to: None, objects: doomed }));
        }
        for moved in &moves {
            self.add_transfer(moved)?;
        }
        self.proposal.findings.dedup();
        Ok(())
    }

    /// By app, what it would delete and no other app takes over.
    fn doomed(&self, moves: &[Move], keeps_data: bool) -> Vec<(&'a AppState, BTreeMap<ObjectId, String>)> {
        let Comparison { forecast, forecasting, before, .. } = self.comparison;
        let deleted_by = |forecast: &Forecast, app: &AppState| -> BTreeSet<ObjectId> {
            let own = forecast
                .with_action(Action::Deleted)
                .into_iter()
                .filter(|change| change.is_beside(app) && !change.is_recreated);
            own.map(|change| change.id.clone()).collect()
        };
        let mut doomed = Vec::new();
        for app in self.change.before.apps() {
            let mut deleted = deleted_by(forecast, app);
            let later = self.change.after.get(&app.key.id);
            // Whoever prunes or deletes it by hand later must find the data guarded too.
            if keeps_data && later.is_none() && app.listed.is_some() {
                deleted.extend(deleted_by(&forecasting.delete(&before.apps, &app.key, true), app));
            }
            let is_moved =
                |id: &ObjectId| moves.iter().any(|moved| moved.from.key == app.key && moved.objects.contains_key(id));
            let is_dropped = |id: &ObjectId| {
                later.is_none_or(|later| app.objects.contains_key(id) && !later.objects.contains_key(id))
            };
            let listed =
                app.listed.iter().flatten().filter(|(id, _)| deleted.contains(id) && is_dropped(id) && !is_moved(id));
            let objects: BTreeMap<_, _> =
                listed.map(|(id, listed)| (id.clone(), listed.object().api_version().to_owned())).collect();
            doomed.extend((!objects.is_empty()).then_some((app, objects)));
        }
        doomed
    }

    fn data_to_keep(
        &mut self,
        from: &AppState,
        doomed: &BTreeMap<ObjectId, String>,
    ) -> Result<BTreeMap<ObjectId, String>> {
        let destination = destination_of(from)?;
        let kept = data::to_keep(&self.session.argocd.destination(&destination)?, doomed)?;
        self.proposal.findings.extend(kept.findings);
        let departs = self.change.departs(&from.key.id);
        for set in &kept.owners_of_claims {
            if !departs {
                let refusal =
                    Finding::new(Status::Fail, ids::NOT_PROTECTED, set.id(), "it deletes its claims when it is pruned");
                self.proposal
                    .findings
                    .push(refusal.hint("first merge persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain}"));
                continue;
            }
            self.assumptions.insert((from.cluster.clone(), set.id()), retaining_claims());
            self.must_pause.insert(from.key.id.clone());
            let workload =
                Workload { app: from.key.id.name.clone(), destination: destination.clone(), object: Item::of(set) };
            self.proposal.work.retentions.push(workload);
        }
        if departs && !from.cascades && !kept.objects.is_empty() {
            let warning = Finding::new(
                Status::Warn,
                "no-finalizer",
                &from.label,
                "it has no finalizer, so its workloads stay too",
            );
            self.proposal.findings.push(
                warning.hint("to have them go, first merge the finalizer resources-finalizer.argocd.argoproj.io"),
            );
        }
        Ok(kept.objects)
    }

    fn add_transfer(&mut self, moved: &Move) -> Result<()> {
        let Move { from, to, objects } = moved;
        let spec = spec_of(from)?;
        let cluster = self.session.argocd.destination(&spec.destination)?;
        let live = data::read_all(&cluster, objects.iter())?;
        if live.is_empty() {
            return Ok(());
        }
        for object in &live {
            let guarded = json!({"metadata": {"annotations": {SYNC_OPTIONS_ANNOTATION: PROTECTION}}});
            self.assumptions.insert((from.cluster.clone(), object.id()), guarded);
            let has_other_options = object.annotation(SYNC_OPTIONS_ANNOTATION).is_some() && !survives_pruning(object);
            if has_other_options && spec.prunes() || SyncStyle::of(spec, object) == SyncStyle::Replace {
                self.must_pause.insert(from.key.id.clone());
            }
            if has_other_options && !spec.prunes() && !self.change.departs(&from.key.id) {
                self.proposal.findings.push(refusals::pruned_by_hand(from, &object.id()));
            }
            let settings = &self.session.argocd.settings;
            self.proposal.findings.extend(to.and_then(|to| refusals::overwritten(from, to, object, settings)));
        }
        self.proposal.work.transfers.push(Transfer {
            from: from.key.id.name.clone(),
            to: to.map(|to| to.key.id.name.clone()),
            destination: spec.destination.clone(),
            objects: live.iter().map(Item::of).collect(),
        });
        self.add_comings_and_goings(from, *to);
        self.refuse_side_effects(from, *to);
        Ok(())
    }

    fn add_comings_and_goings(&mut self, from: &AppState, to: Option<&AppState>) {
        let (Change { before, after }, work) = (&self.change, &mut self.proposal.work);
        for owner in [&from.key.id].into_iter().chain(before.ancestors(&from.key.id)).filter(|owner| !after.has(owner))
        {
            match work.departures.iter_mut().find(|known| known.owner == *owner) {
                Some(known) => known.is_replaced |= to.is_some(),
                None => work.departures.push(Departure {
                    owner: owner.clone(),
                    parent: before.parent(owner).cloned(),
                    is_replaced: to.is_some(),
                }),
            }
        }
        let Some(to) = to.map(|to| &to.key.id) else { return };
        let arrival = Arrival {
            app: to.name.clone(),
            parent: after.parent(to).cloned(),
            former_parent: before.parent(to).cloned(),
        };
        if (!before.has(to) || self.change.is_reborn(to)) && !work.arrivals.contains(&arrival) {
            work.arrivals.push(arrival);
        }
    }

    fn refuse_side_effects(&mut self, from: &AppState, to: Option<&AppState>) {
        let own = &from.key.id;
        let mut findings = Vec::new();
        if self.change.departs(own) || self.change.is_reborn(own) {
            findings.extend(refusals::delete_hooks(from));
            findings.extend(refusals::project_goes_too(&self.change, from));
        }
        if let Some(to) = to {
            findings.extend(refusals::generated_values(to, &self.session.argocd.settings));
            if to.key != from.key {
                findings.extend([to].into_iter().chain(self.change.after.get(own)).flat_map(refusals::sync_hooks));
            }
        }
        findings.retain(|finding| !self.proposal.findings.contains(finding));
        self.proposal.findings.extend(findings);
    }

    fn add_recreations(&mut self) -> Result<()> {
        let forecast = &self.comparison.forecast;
        let forced = forecast.with_action(Action::Deleted);
        for (key, id) in &forecast.immutable {
            let Some((app, manifest)) =
                self.change.after.get(&key.id).and_then(|app| Some((app, app.objects.get(id)?)))
            else {
                continue;
            };
            let (spec, argocd) = (spec_of(app)?, &self.session.argocd);
            let Some(live) = data::read(&argocd.destination(&spec.destination)?, manifest.object().api_version(), id)?
            else {
                continue;
            };
            // Force=true asks for just that.
            let is_forced =
                forced.iter().any(|change| change.id == *id && change.is_beside(app) && change.is_recreated);
            if !can_adopt(&live) {
                self.proposal.findings.extend((!is_forced).then(|| refusal_to_recreate(&live).at(manifest.place())));
                continue;
            }
            if self.change.before.get(&key.id).is_none_or(|old| !old.objects.contains_key(id))
                || self.change.is_reborn(&key.id)
            {
                let refusal = Finding::new(
                    Status::Fail,
                    ids::NOT_PROTECTED,
                    id,
                    "it both changes hands and has an immutable field changed",
                );
                self.proposal
                    .findings
                    .push(refusal.hint("migrate the two changes one after the other").at(manifest.place()));
                continue;
            }
            let workload =
                Workload { app: key.id.name.clone(), destination: spec.destination.clone(), object: Item::of(&live) };
            let located = Located::find(argocd, &spec.destination, &workload.object)?;
            let replacement = Replacement::examine(argocd, &located, spec, &live, manifest.as_rendered())?;
            if is_forced && replacement.findings.iter().any(|finding| finding.id == ids::NEEDS_DOWNTIME) {
                continue;
            }
            self.proposal.notes.extend(replacement.describe());
            self.proposal.findings.extend(replacement.findings.into_iter().map(|finding| finding.at(manifest.place())));
            self.proposal
                .growths
                .extend((!replacement.growths.is_empty()).then(|| (workload.clone(), replacement.growths)));
            self.proposal.work.recreations.push(workload);
            self.must_pause.insert(key.id.clone());
        }
        Ok(())
    }

    /// An app that goes is paused too. Else it would fight its successor, and deploy objects that have no guard.
    fn choose_pauses(&mut self) {
        let Self { change, proposal, must_pause, session, .. } = self;
        let owners = proposal.work.owners();
        let above = owners.iter().flat_map(|owner| change.before.ancestors(owner).chain(change.after.ancestors(owner)));
        let must_sync: BTreeSet<&Owner> = above.filter(|owner| !change.departs(owner)).collect();
        for owner in must_pause.iter().filter(|owner| must_sync.contains(owner)) {
            let message = "it would have to be paused, and also to sync the apps below it that change";
            let refusal = Finding::new(Status::Fail, ids::NOT_PROTECTED, session.label(&owner.name), message);
            proposal.findings.push(refusal.hint(
                "split the change; or first merge Prune=false into the sync options of the objects that leave it",
            ));
        }
        let givers = proposal.work.transfers.iter().map(|transfer| Owner::app(transfer.from.clone()));
        let going = givers.filter(|owner| change.departs(owner) || change.is_reborn(owner));
        proposal.work.paused = going
            .chain(must_pause.iter().cloned())
            .filter(|owner| !must_sync.contains(owner))
            .map(|owner| owner.name)
            .collect();
    }

    fn add_crds(&mut self) -> Result<()> {
        let Comparison { focus, after, .. } = self.comparison;
        for app in self.change.after.apps() {
            let Some(spec) = app.spec.as_ref().filter(|spec| spec.skips_crds()) else { continue };
            let is_respecified = self.change.before.get(&app.key.id).is_none_or(|old| old.spec != app.spec);
            if !is_respecified && focus.files_read_by(&after.declared.renderer, &app.key.id.name, spec).is_empty() {
                continue;
            }
            let apps = BTreeSet::from([app.key.id.name.clone()]);
            let results = upgrade_crds(self.session, &apps, Manner::DryRun)?;
            if results.iter().any(|result| result.status == Status::Pending) {
                self.proposal.work.crds_first.extend(apps);
            }
            self.proposal.findings.extend(results.into_iter().filter(|result| result.status <= Status::Warn));
        }
        Ok(())
    }
}
