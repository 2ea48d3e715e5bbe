//! Prune, finalizers and protections.

use gitops_shared::ErrorKind;
use gitops_shared::argocd::SetPolicy;
use gitops_shared::object::{Object, ObjectId};
use gitops_shared::render::Manifest;
use gitops_shared::report::{Finding, Status};
use serde_json::Value;

use super::{Action, Change, Walk};
use crate::deletion::{Data, Protection, Removal};
use crate::facts::NOT_EVALUATED;
use crate::impact::actual::stand_in;
use crate::impact::state::{App, Key, Objects};

impl Walk<'_> {
    /// Deals with what the old app has and the new one no longer declares.
    pub(super) fn prune(&mut self, old: &App, new: &App, waits: Option<&str>) {
        let prunes = |app: &App| {
            app.spec
                .as_ref()
                .map_or_else(|| SetPolicy::of(&app.manifest.object, self.settings).deletes, |spec| spec.prunes())
        };
        let (did_prune, will_prune) = (prunes(old) && old.problem.is_none(), prunes(new));
        // What earlier commits left behind goes too, with the next sync that prunes.
        let left_behind = match &old.listed {
            Some(listed) if will_prune && (old.problem.is_some() || old.spec.is_none() && !did_prune) => listed.clone(),
            _ => old.unpruned.clone().into_iter().filter(|_| will_prune).collect(),
        };
        let had: Objects = left_behind.into_iter().chain(old.objects.clone()).collect();
        let was_held_back = old.objects.is_empty()
            && old.spec.as_ref().and_then(|spec| spec.automation()).is_some_and(|automated| !automated.allow_empty);
        if old.listed.is_none()
            && old.problem.is_none()
            && will_prune
            && old.spec.is_some()
            && (was_held_back || !did_prune)
        {
            let finding = Finding::new(
                Status::Unknown,
                NOT_EVALUATED,
                &new.label,
                "it has not been pruning, and now deletes whatever earlier commits left behind",
            );
            self.outcome
                .findings
                .push(finding.hint("with the cluster, this lists those objects").at(new.place.clone()));
        }
        if let Some(problem) = old.problem.as_ref().filter(|_| old.listed.is_none() && will_prune) {
            let message =
                format!("what it has now cannot be told, nor what it would prune: at the base, {}", problem.message);
            self.outcome.findings.push(Finding::new(
                if problem.kind == ErrorKind::Failed { Status::Warn } else { Status::Unknown },
                NOT_EVALUATED,
                &new.label,
                message,
            ));
        }
        for (id, manifest) in had.iter().filter(|(id, _)| old.cluster != new.cluster || !new.objects.contains_key(id)) {
            let Some(live) = self.as_it_is(old, id, manifest) else { continue };
            let kept = match &new.spec {
                _ if old.cluster != new.cluster => Some(format!("the app moves to cluster {}", new.cluster)),
                None if !will_prune => Some("the set's policy deletes no app".to_owned()),
                None => None,
                Some(_) => self
                    .protection(Removal::Prune, new, &live.object)
                    .or_else(|| (!will_prune).then(|| "left git; a sync with prune deletes it".to_owned())),
            };
            let reason =
                if new.spec.is_some() { "it left git, and is pruned" } else { "the set no longer generates it" };
            self.settle(
                old,
                id,
                &live,
                kept,
                reason,
                self.confirmation(Removal::Prune, new, &live.object).as_deref().or(waits),
            );
        }
    }

    /// As `kubectl delete` does it or, with `cascades`, as `argocd app delete` does.
    pub fn delete_by_hand(&mut self, key: &Key, cascades: bool) {
        let Some(app) = self.before.apps.get(key) else { return };
        let change =
            Change::new(Action::Deleted, app, &app.id.object_id(), &app.manifest, "it is deleted by hand", None);
        self.outcome.record(Change { cluster: "in-cluster".into(), ..change });
        self.cascade(key, cascades, None);
    }

    pub(super) fn delete(&mut self, app: &App, id: &ObjectId, manifest: &Manifest, reason: &str, waits: Option<&str>) {
        if !self.outcome.record(Change::new(Action::Deleted, app, id, manifest, reason, waits)) {
            return;
        }
        app.child(id).iter().for_each(|child| self.cascade(child, false, waits));
        match Data::of(&manifest.object) {
            Some(Data::Namespace) => {
                let reason = format!("namespace {} is deleted", id.name);
                self.delete_all(app, &reason, waits, |other| other.namespace == id.name);
                match self.actual.map(|actual| actual.claims_in(app, &id.name)) {
                    Some(Ok(claims)) => {
                        claims.iter().for_each(|claim| self.delete(app, claim, &stand_in("v1", claim), &reason, waits))
                    }
                    Some(Err(error)) => self.outcome.findings.push(
                        Finding::from_error(
                            NOT_EVALUATED,
                            &app.label,
                            &error.context("the volumes in its namespace cannot be listed"),
                        )
                        .with_status(Status::Unknown),
                    ),
                    None => {}
                }
            }
            Some(Data::Definition) => {
                let crd = gitops_shared::crd::Crd(&manifest.object);
                self.delete_all(app, "its CRD is deleted", waits, |other| other.is(crd.group(), crd.kind()));
            }
            _ => {}
        }
    }

    /// Kubernetes does this, so no marker of Argo CD's protects an object, and it does not matter whose it is.
    fn delete_all(&mut self, cause: &App, reason: &str, waits: Option<&str>, is_hit: impl Fn(&ObjectId) -> bool) {
        let neighbours = self
            .before
            .apps
            .values()
            .filter(|other| other.cluster == cause.cluster && other.installation == cause.installation);
        for other in neighbours {
            for (id, manifest) in other.everything().iter().filter(|(id, _)| is_hit(id)) {
                if let Some(live) = self.as_it_is(other, id, manifest) {
                    self.delete(other, id, &live, reason, waits);
                }
            }
        }
    }

    /// What becomes of the objects of an app or a set that is deleted.
    fn cascade(&mut self, key: &Key, is_forced: bool, waits: Option<&str>) {
        let Some(app) = self.before.apps.get(key).filter(|_| self.deleted.insert(key.clone())) else { return };
        let takes_along = is_forced || app.cascades || app.spec.is_none();
        if let Some(problem) =
            app.problem.as_ref().filter(|_| takes_along && app.listed.as_ref().is_none_or(|listed| listed.is_empty()))
        {
            let finding = Finding::from_error(
                NOT_EVALUATED,
                &app.label,
                &problem.clone().context("it is deleted with all that it deployed, and what that is cannot be told"),
            );
            self.outcome.findings.push(finding.with_status(Status::Unknown).at(app.place.clone()));
        }
        for (id, manifest) in app.everything().iter().filter(|(id, _)| **id != app.id.object_id()) {
            let Some(live) = self.as_it_is(app, id, manifest) else { continue };
            let kept = match () {
                () if !takes_along => Some("its app is deleted, and has no finalizer".to_owned()),
                () if app.spec.is_none() => None,
                () => self.protection(Removal::Delete, app, &live.object),
            };
            let reason = if app.spec.is_none() { "its set is deleted" } else { "its app is deleted, and cascades" };
            self.settle(
                app,
                id,
                &live,
                kept,
                reason,
                self.confirmation(Removal::Delete, app, &live.object).as_deref().or(waits),
            );
        }
    }

    fn settle(
        &mut self,
        app: &App,
        id: &ObjectId,
        manifest: &Manifest,
        kept: Option<String>,
        reason: &str,
        waits: Option<&str>,
    ) {
        let Some(why) = kept else { return self.delete(app, id, manifest, reason, waits) };
        self.outcome.record(Change::new(Action::Orphaned, app, id, manifest, &why, None));
        app.child(id).iter().for_each(|child| self.leave_alone(child));
    }

    /// Argo CD reads protections from the live object. None if there is no such object.
    fn as_it_is(&mut self, app: &App, id: &ObjectId, manifest: &Manifest) -> Option<Manifest> {
        match self.actual.map(|actual| actual.look(app, id, manifest)) {
            Some(Ok(live)) => live.map(|(_, object)| Manifest { object, origin: manifest.origin.clone() }),
            Some(Err(error)) => {
                self.note_blindness(app, error.context("protections are taken from git, not from the live objects"));
                Some(manifest.clone())
            }
            None => Some(manifest.clone()),
        }
    }

    /// Why Argo CD leaves an object alone, if it does.
    fn protection(&mut self, removal: Removal, app: &App, object: &Value) -> Option<String> {
        let tracks_by_label =
            self.actual.map_or(self.settings.get("application.resourceTrackingMethod") == "label", |actual| {
                actual.tracks_by_label
            });
        // Argo CD marks no CRD as its own; but under label tracking, a chart's own label does.
        let is_marked = tracks_by_label
            && object.label(&self.settings.tracking(self.argocd_namespace).label_key)
                == Some(&app.id.name.instance(self.argocd_namespace));
        if object.is_crd() && (removal == Removal::Delete || !is_marked) {
            return Some("Argo CD does not delete this CRD".to_owned());
        }
        match (
            removal.protection(object, app.spec.as_ref()?),
            self.actual.and_then(|actual| actual.has_app_protections),
        ) {
            (Protection::Own(marker), _) => Some(format!("it has {marker}")),
            (Protection::OfApp(option), is_honoured @ (Some(true) | None)) => {
                let message =
                    format!("its data is kept only by the app's {option}, which Argo CD before 3.4 does not know");
                let finding = Finding::new(Status::Warn, "needs-newer-argocd", &app.label, message)
                    .hint("annotate the objects themselves")
                    .at(app.place.clone());
                self.outcome.findings.extend((is_honoured.is_none() && Data::of(object).is_some()).then_some(finding));
                Some(format!("its app has {option}"))
            }
            _ => None,
        }
    }

    fn confirmation(&self, removal: Removal, app: &App, object: &Value) -> Option<String> {
        (removal.protection(object, app.spec.as_ref()?) == Protection::Confirmation)
            .then(|| "once a person confirms it (Argo CD 2.14 or later)".to_owned())
    }
}
