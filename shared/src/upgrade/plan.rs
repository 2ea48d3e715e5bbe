//! Gathering what the checks need, and putting their findings together.

use serde_json::Value;

use super::review::{Review, Verdict};
use super::step::{CrdPlan, Upgrade};
use super::{UpgradeStep, webhooks, write};
use crate::argocd::Application;
use crate::crd::checks::{self, Migration};
use crate::crd::target::Target;
use crate::crd::usage::Schemas;
use crate::crd::{self, Crd, PackedCrd, Shipped, id, summary};
use crate::gather::{Manifests, Snapshot, UnreadApp};
use crate::object::Object;
use crate::procedure::{Plan, Planning, State};
use crate::repo::View;
use crate::words::{self, count};
use crate::{Error, Finding, Reading, Result, Status, interrupt};

impl UpgradeStep {
    pub(super) fn plan_on(&self, snapshot: &Snapshot, context: &Planning) -> Result<Plan<Upgrade>> {
        let (chosen, mut findings) = checks::one_of_each(&self.set.shipped);
        context.progress.update(&format!("checking {}", count(chosen.len(), "CRD")));
        let compare = |shipped: &&Shipped| self.compare(shipped);
        let compared = if self.options.compares_only {
            self.set.each_sparingly(&chosen, compare)
        } else {
            self.set.each(&chosen, compare)
        };
        interrupt::check()?;
        if let Some(Err(error)) = compared.first()
            && compared.iter().all(Result::is_err)
        {
            return Err(error.clone());
        }
        let mut crds = Vec::new();
        for (shipped, compared) in chosen.iter().zip(compared) {
            match compared {
                Ok(plan) => crds.push(plan),
                Err(error) => findings.push(Finding::from_error(id::CRD, shipped.crd.name(), &error)),
            }
        }

        let todo = crds.iter().filter(|plan| plan.is_todo()).count();
        if !self.options.compares_only {
            findings.extend(self.check(snapshot, &mut crds)?);
            if todo == 0 {
                findings.extend(self.webhooks_afterwards(&crds));
            }
        }
        findings.extend(crds.iter_mut().flat_map(|plan| std::mem::take(&mut plan.findings)));

        let all = count(crds.len(), "CRD");
        let mut summary = match todo {
            0 => format!("{all} up to date"),
            _ if self.options.compares_only => format!("{todo} of {all} not as the source has it"),
            _ => format!("{todo} of {all} to change"),
        };
        let mut is_todo = todo > 0;
        if let Some(restore) = &self.set.restore {
            findings.extend(restore.check_cluster(&self.set.cluster));
            if restore.objects(&self.set, super::restore::Writing::No)?.mended > 0 {
                summary.push_str("; fields that the upgrade dropped will be put back");
                is_todo = true;
            }
        }
        let item = |plan: &CrdPlan| plan.item(if plan.is_todo() { Status::Pending } else { Status::Pass });
        let items = crds.iter().map(item).collect();
        let state = if is_todo { State::Todo(Upgrade(crds)) } else { State::Done };
        Ok(Plan { items, findings, ..Plan::new(state, summary) })
    }

    fn compare(&self, shipped: &Shipped) -> Result<CrdPlan> {
        let crd = shipped.crd.outline();
        let live = self.set.cluster.get::<Value>(&crd.address())?;
        let target = Target::of(&shipped.crd.unpacked(), live.as_ref());
        let differences = live.as_ref().map(|live| target.differences(live)).unwrap_or_default();
        let mut differs = live.is_none() || !differences.is_empty();
        let mut findings = Vec::new();
        if differs && !self.options.compares_only {
            match write::dry_run(&self.set.cluster, &target, live.as_ref()) {
                // The server knows its own defaults best.
                Ok(after) => differs = live.as_ref().is_none_or(|live| !crd::differences(&after, live).is_empty()),
                Err(error) => findings.push(refusal_of_dry_run(crd, error)?),
            }
        }

        let mut details = Vec::new();
        let summary = match (&live, differences.first()) {
            (Some(live), Some(first)) if differs => {
                let schemas = Schemas::of(Crd(live), Crd(&target.whole));
                let mut parts = summary::of_change(&schemas, first);
                if !self.options.compares_only {
                    parts.extend(summary::of_takeover(live, &target));
                }
                if self.options.shows_detail {
                    details = summary::fields(&schemas);
                }
                parts.join("; ")
            }
            (Some(_), _) => crd.release().map_or("up to date".to_owned(), |release| format!("up to date ({release})")),
            (None, _) if self.options.compares_only => "is not installed".to_owned(),
            (None, _) => "new".to_owned(),
        };
        let is_kept_beside_storage = |version: &str| version != crd.storage() && crd.version(version).is_some();
        let is_stored_otherwise = live.as_ref().is_some_and(|live| Crd(live).stored().any(is_kept_beside_storage));
        let concerns_manifests = |live: &Value| Schemas::of(Crd(live), Crd(&target.whole)).concerns_manifests();
        Ok(CrdPlan {
            shipped: shipped.clone(),
            concerns_manifests: differs && live.as_ref().is_some_and(concerns_manifests),
            live: live.filter(|_| !self.options.compares_only).map(PackedCrd::new),
            differs,
            migration_before: None,
            migrates_after: is_stored_otherwise && self.options.migrates_storage,
            affects_objects: false,
            summary,
            details,
            findings,
        })
    }

    /// Adds each CRD's own refusals to its plan, and returns the others.
    fn check(&self, snapshot: &Snapshot, crds: &mut [CrdPlan]) -> Result<Vec<Finding>> {
        let is_upgraded = |plan: &CrdPlan| plan.is_todo() && plan.live.is_some();
        let upgraded: Vec<(&CrdPlan, &PackedCrd)> =
            crds.iter().filter(|plan| is_upgraded(plan)).filter_map(|plan| Some((plan, plan.live.as_ref()?))).collect();
        let manifests = self.manifests(snapshot, crds);
        let verdicts = self.set.each(&upgraded, |(plan, live)| self.judge(plan, live, &manifests));
        interrupt::check()?;
        for (plan, verdict) in crds.iter_mut().filter(|plan| is_upgraded(plan)).zip(verdicts) {
            self.record(snapshot, verdict, plan);
        }

        let mut findings = Vec::new();
        for UnreadApp { label, error } in manifests.unread {
            let error = error.context("its manifests were not checked");
            findings.push(Finding::from_error(id::NOT_EVALUATED, label, &error).with_status(Status::Unknown));
        }
        for plan in crds.iter().filter(|plan| plan.differs) {
            findings.extend(self.managing_app(snapshot, &plan.shipped.crd));
        }
        findings.dedup();
        Ok(findings)
    }

    fn manifests(&self, snapshot: &Snapshot, crds: &[CrdPlan]) -> Manifests {
        let concerned = crds.iter().filter(|plan| plan.concerns_manifests).map(CrdPlan::crd);
        let kinds: Vec<(&str, &str)> = concerned.map(|crd| (crd.group(), crd.kind())).collect();
        if kinds.is_empty() {
            return Manifests::default();
        }
        snapshot.manifests_of(&kinds, &self.set.cluster, &self.set.apps).unwrap_or_else(|error| Manifests {
            found: Vec::new(),
            unread: vec![UnreadApp { label: String::new(), error }],
        })
    }

    fn judge(&self, plan: &CrdPlan, live: &PackedCrd, manifests: &Manifests) -> Verdict {
        let live = live.unpacked();
        let target = Target::of(&plan.shipped.crd.unpacked(), Some(&live));
        let schemas = Schemas::of(Crd(&live), Crd(&target.whole));
        let cluster = &self.set.cluster;
        let review = Review { cluster: Some(cluster), manifests: &manifests.found, superseded: &[] };
        let mut verdict = review.verdict(&schemas, self.options.migrates_storage);
        if verdict.usage.has_objects && (verdict.migration.is_some() || plan.migrates_after) {
            let refusals = webhooks::admission(cluster, &[schemas.old]).into_iter();
            verdict.findings.extend(refusals.map(|finding| verdict.usage.qualify(finding)));
        }
        verdict
    }

    fn record(&self, snapshot: &Snapshot, verdict: Verdict, plan: &mut CrdPlan) {
        for mut finding in verdict.findings {
            if finding.id == id::SCOPE_CHANGED {
                // The server refuses a change of scope too, in worse words.
                plan.findings.retain(|known| known.id != id::REFUSED_BY_SERVER);
            }
            if finding.id == id::DOWNGRADE
                && let Some(newer) = self.newer_source(snapshot, plan.crd())
            {
                finding.message += &format!(": {} ships the older one, and {newer} a newer", plan.shipped.by);
            }
            plan.findings.push(finding);
        }
        if let Some(migration) = &verdict.migration {
            plan.summary = format!("{}; {}", plan.summary, checks::describe(migration, plan.crd()));
            plan.migrates_after |= matches!(migration, Migration::To(version) if version != plan.crd().storage());
        }
        if plan.migrates_after {
            plan.summary = format!("{}; rewrite every object as {}", plan.summary, plan.crd().storage());
        }
        plan.migration_before = verdict.migration;
        plan.affects_objects = verdict.affects_objects;
    }

    /// Another app that ships a newer release of the CRD. It only adds to the words of a refusal,
    /// so what cannot be read is passed over.
    fn newer_source(&self, snapshot: &Snapshot, crd: Crd) -> Option<String> {
        if self.set.apps.is_empty() {
            return None;
        }
        let is_newer = |other: &Shipped| other.crd.name() == crd.name() && crd.is_older_than(other.crd.outline());
        let apps = snapshot.known_apps().ok()?.apps.iter();
        apps.filter(|app| app.spec.skips_crds() && !self.set.apps.contains(&app.name))
            .filter(|app| snapshot.deploys_to(&app.spec, &self.set.cluster) == Reading::Read(true))
            .find_map(|app| super::of_app(snapshot, app).ok()?.into_iter().find(is_newer))
            .map(|newer| newer.by)
    }

    fn managing_app(&self, snapshot: &Snapshot, shipped: &PackedCrd) -> Option<Finding> {
        let crd = shipped.outline();
        let id = crate::object::ObjectId { namespace: String::new(), ..crd.0.id() };
        let apps = match snapshot.apps_applying(&id, &self.set.cluster) {
            Reading::Read(apps) => apps,
            Reading::Unread(error) => {
                let error = error.context("cannot tell whether an app manages these CRDs");
                return Some(Finding::from_error(id::MANAGED_BY_APP, "", &error));
            }
        };
        let reverting = apps.into_iter().filter(|app| !wants_the_same(snapshot, app, shipped));
        let app = reverting.max_by_key(|app| app.spec.automation().is_some())?;
        let reverts = format!("app {} manages it, and would revert this", app.metadata.name);
        let finding = match app.spec.automation() {
            Some(_) => Finding::new(Status::Fail, id::MANAGED_BY_APP, crd.name(), reverts),
            None => Finding::new(Status::Warn, id::MANAGED_BY_APP, crd.name(), reverts + " at its next manual sync"),
        };
        Some(finding.hint(format!("upgrade it through that app, or leave it out with --skip {}", crd.name())))
    }
}

/// An error that is no answer to the dry run stays one.
fn refusal_of_dry_run(crd: Crd, error: Error) -> Result<Finding> {
    if error.is_forbidden() {
        Ok(Finding::from_error(id::REFUSED_BY_SERVER, crd.name(), &error.context("no dry run was made")))
    } else if error.is_invalid() {
        Ok(Finding::new(Status::Fail, id::REFUSED_BY_SERVER, crd.name(), words::brief(&error.message, 600)))
    } else {
        Err(error)
    }
}

/// Whether an app's own sync is trying to apply this very CRD. One that cannot be rendered is not seen to.
fn wants_the_same(snapshot: &Snapshot, app: &Application, shipped: &PackedCrd) -> bool {
    let rendered = snapshot.renderer().render(&app.name(), &app.spec.pinned_like(Some(app)), &View::Remote);
    let mut crds = rendered.manifests.iter().map(|manifest| &manifest.object).filter(|object| object.is_crd());
    let pushed = crds.rfind(|crd| crd.name() == shipped.name());
    pushed.is_some_and(|pushed| crd::differences(pushed, &shipped.unpacked()).is_empty())
}
