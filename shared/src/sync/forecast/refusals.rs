//! Why the API server, or Argo CD itself, would not take an object.

use serde_json::Value;

use super::encrypted::is_made_up;
use super::{AppState, Declaration, DryRun, Forecaster, Objections, SYNC_REFUSED};
use crate::argocd::{AppSpec, SyncOption, why_name_is_invalid};
use crate::crd::Crd;
use crate::drift::{self, SyncStyle};
use crate::object::{Object, ObjectId};
use crate::{Finding, Status, words};

impl Forecaster<'_> {
    pub(super) fn refuse(&mut self, app: &AppState, manifest: &dyn Declaration, why: Option<String>) {
        let Some(why) = why else { return };
        let finding = Finding::new(Status::Fail, SYNC_REFUSED, &app.label, words::brief(&why, 400));
        self.forecast.findings.push(finding.at(manifest.place()).at(app.place.clone()));
    }

    /// The API server's, where it can be asked. Else the immutable fields that git shows to change.
    pub(super) fn objections(
        &mut self,
        app: &AppState,
        id: &ObjectId,
        object: &Value,
        immutable: Vec<drift::Change>,
    ) -> Objections {
        let old = self.before.by_key.get(&app.key).and_then(|old| Some((old, old.objects.get(id)?)));
        if is_made_up(object, app) || old.is_some_and(|(old, previous)| is_made_up(previous.object(), old)) {
            return Objections::default();
        }
        let refusal = |why: String| Objections { other: Some(why), ..Objections::default() };
        if let Some(key) = unquoted_key(object) {
            return refusal(format!("the value of {key} in {id} is no string; put it in quotes"));
        }
        if let Some(why) = why_name_is_invalid(object).filter(|_| old.is_none() && app.child(id).is_some()) {
            return refusal(why);
        }
        let by_git = Objections { immutable, ..Objections::default() };
        let Some(cluster) = self.cluster else { return by_git };
        if app.child(id).is_some() {
            return by_git;
        }
        match cluster.dry_run(app, id, object) {
            Ok(DryRun::Made(objections)) => objections,
            Ok(DryRun::NotMade) => by_git,
            Ok(DryRun::KindNotServed) if self.may_gain_kind(app, id) => Objections::default(),
            Ok(DryRun::KindNotServed) => refusal(format!(
                "the cluster does not serve {} {}, and no app brings its CRD",
                object.api_version(),
                id.kind
            )),
            Ok(DryRun::NamespaceMissing) if self.may_gain_namespace(app, &id.namespace) => Objections::default(),
            Ok(DryRun::NamespaceMissing) => {
                refusal(format!("namespace {} does not exist; declare it, or set CreateNamespace=true", id.namespace))
            }
            Err(error) => {
                self.report_unread(app, error.context("its changes were not tried on the cluster"));
                by_git
            }
        }
    }

    /// `options` is an object with the sync options that count.
    pub(super) fn force_on_the_server(&self, spec: &AppSpec, id: &ObjectId, options: &Value) -> Option<String> {
        let is_refused = spec.has_option_for(options, SyncOption::Force)
            && SyncStyle::of(spec, options) == SyncStyle::ServerSide
            && self.controller.refuses_force_on_the_server();
        is_refused.then(|| format!("{id} has Force=true, which a server-side apply does not take"))
    }

    /// For an object that an app declares anew, and that another app goes on having.
    pub(super) fn shared_with_another(&self, app: &AppState, id: &ObjectId) -> Option<String> {
        app.spec.as_ref().filter(|spec| spec.has_option(SyncOption::FailOnSharedResource))?;
        let keeps_it =
            |old: &&AppState| self.after.by_key.get(&old.key).is_some_and(|new| new.objects.contains_key(id));
        let others = self.before.by_key.values().filter(|old| old.key != app.key && old.is_beside(app));
        let other = others.filter(|old| old.objects.contains_key(id)).find(keeps_it)?;
        Some(format!("{id} belongs to {}, and this app has FailOnSharedResource=true", other.label))
    }

    fn may_gain_kind(&self, app: &AppState, id: &ObjectId) -> bool {
        self.may_gain(app, |object| object.is_crd() && id.is(Crd(object).group(), Crd(object).kind()))
    }

    fn may_gain_namespace(&self, app: &AppState, namespace: &str) -> bool {
        let specs =
            self.after.by_key.values().filter(|other| other.is_beside(app)).filter_map(|other| other.spec.as_ref());
        let mut creating = specs.filter(|spec| spec.has_option(SyncOption::CreateNamespace));
        creating.any(|spec| spec.destination.namespace == namespace)
            || self.may_gain(app, |object| object.is("", "Namespace") && object.name() == namespace)
    }

    /// Whether an app on the same cluster declares such an object, or is changed in a way that cannot be seen.
    fn may_gain(&self, app: &AppState, is_it: impl Fn(&Value) -> bool) -> bool {
        self.after.by_key.values().filter(|other| other.cluster == app.cluster).any(|other| {
            let is_unread = other.problem.is_some() && !other.is_broken();
            let is_opaque = is_unread || other.spec.as_ref().is_some_and(AppSpec::skips_crds);
            let is_changed = self.before.by_key.get(&other.key).is_none_or(|old| old.spec != other.spec);
            is_opaque && is_changed
                || other.objects.values().chain(&other.hooks).any(|manifest| is_it(manifest.object()))
        })
    }
}

/// A key of a ConfigMap or a Secret whose value YAML reads as a number or a boolean.
fn unquoted_key(object: &Value) -> Option<&String> {
    if !object.is("", "ConfigMap") && !object.is_secret() {
        return None;
    }
    let mut entries = object.entries("/data").chain(object.entries("/stringData"));
    entries.find(|(_, value)| !value.is_string() && !value.is_null()).map(|(key, _)| key)
}
