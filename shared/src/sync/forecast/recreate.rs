//! What any sync does to an app's objects, whether or not they have changed.

use serde_json::Value;

use super::delete::Cause;
use super::{Action, AppState, Declaration, Forecaster, ObjectChange};
use crate::argocd::{AppSpec, SYNC_OPTIONS_ANNOTATION, SyncOption, is_deleted_by_each_sync, is_never_applied};
use crate::drift::SyncStyle;
use crate::object::{Object, ObjectId};
use crate::sync::Data;

const MOST_READ_FOR_OPTIONS: usize = 10;

impl Forecaster<'_> {
    /// What every sync of an app deletes and creates again, whether or not it has changed.
    pub(super) fn recreate(&mut self, old: &AppState, new: &AppState, when: Option<&str>) {
        let Some(spec) = &new.spec else { return };
        for (id, manifest) in &new.objects {
            let Some(previous) = old.objects.get(id) else { continue };
            if !self.is_applied(old, spec, id, &**manifest) || is_never_applied(manifest.object()) {
                continue;
            }
            // Each live object costs a request, so in a large app only those that matter most are read.
            let may_differ_live = new.objects.len() <= MOST_READ_FOR_OPTIONS
                || Data::of(manifest.object()).is_some()
                || SyncOption::Force.is_set_on(previous.object());
            let with_live = may_differ_live.then(|| self.with_live_options(new, id, &**previous, manifest.object()));
            let options = with_live.as_ref().unwrap_or(manifest.object());
            if is_replaced_by_force(spec, options) {
                self.delete(new, id, &**previous, &Cause::Replaced, when);
            } else if SyncStyle::of(spec, options) == SyncStyle::Replace && may_differ_live {
                self.drop_live_options(new, id, &**previous, &**manifest, when);
            } else {
                self.refuse(new, &**manifest, self.force_on_the_server(spec, id, options));
            }
        }
        for hook in &new.hooks {
            let object = hook.object();
            let holds_data = Data::of(object).is_some_and(|data| data != Data::Definition);
            let id = new.id_of_hook(object);
            if !holds_data || is_never_applied(object) || !is_deleted_by_each_sync(object) {
                continue;
            }
            if old.objects.contains_key(&id) {
                self.delete(new, &id, &**hook, &Cause::BecomesHook, when);
            } else if old.hooks.iter().any(|other| other.object().id() == object.id()) {
                self.delete(new, &id, &**hook, &Cause::Hook, when);
            }
        }
    }

    /// Whether a sync of its app under `spec` writes an object.
    pub(super) fn is_applied(&self, old: &AppState, spec: &AppSpec, id: &ObjectId, manifest: &dyn Declaration) -> bool {
        !spec.has_option(SyncOption::ApplyOutOfSyncOnly)
            || old.objects.get(id).is_none_or(|previous| !previous.is_same_as(manifest))
            || old.drifted.contains(id)
            || self.marks_anew(old, manifest.object())
    }

    /// A replace takes off the live object what only it has, a protection too.
    fn drop_live_options(
        &mut self,
        app: &AppState,
        id: &ObjectId,
        previous: &dyn Declaration,
        manifest: &dyn Declaration,
        when: Option<&str>,
    ) {
        let declares_any =
            [previous, manifest].iter().any(|git| git.object().annotation(SYNC_OPTIONS_ANNOTATION).is_some());
        if declares_any || id.is("", "Secret") {
            return;
        }
        let live = self.as_it_is(app, id, previous);
        let Some(options) = live.as_ref().and_then(|live| live.object.annotation(SYNC_OPTIONS_ANNOTATION)) else {
            return;
        };
        let reason = format!("Replace=true takes {options} off the live object");
        self.forecast.record(ObjectChange { reason, ..ObjectChange::new(Action::Changed, app, id, manifest, when) });
    }
}

pub(super) fn is_replaced_by_force(spec: &AppSpec, object: &Value) -> bool {
    let is_spared = object.is_crd() || object.is("", "Namespace");
    SyncStyle::of(spec, object) == SyncStyle::Replace && spec.has_option_for(object, SyncOption::Force) && !is_spared
}
