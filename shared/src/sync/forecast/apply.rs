//! What a sync does to the objects that git declares.

use serde_json::Value;

use super::delete::Cause;
use super::recreate::is_replaced_by_force;
use super::{Action, AppState, Declaration, Forecaster, IMMUTABLE_FIELD, ObjectChange, stand_in};
use crate::argocd::{SYNC_OPTIONS_ANNOTATION, SyncOption};
use crate::drift::{self, Ignored, SyncStyle};
use crate::object::{LAST_APPLIED, Object, ObjectId, set};
use crate::secret::Secrets;
use crate::sync::{Data, PROTECTION, claims_lost_by_scaling, has_claims};
use crate::{Finding, Status, words, yaml};

impl Forecaster<'_> {
    pub(super) fn create(&mut self, app: &AppState, id: &ObjectId, manifest: &dyn Declaration, when: Option<&str>) {
        self.forecast.record(ObjectChange::new(Action::Created, app, id, manifest, when));
        // It may be there already, as another app's.
        let mut neighbours = self.before.by_key.values().filter(|old| old.is_beside(app));
        let previous = neighbours.find_map(|old| old.objects.get(id)).map(|previous| &**previous);
        let object = manifest.object();
        if let Some((spec, previous)) = app.spec.as_ref().zip(previous)
            && is_replaced_by_force(spec, &self.with_live_options(app, id, previous, object))
        {
            return self.delete(app, id, manifest, &Cause::Replaced, when);
        }
        let previous = previous.unwrap_or(manifest);
        let forced = app.spec.as_ref().and_then(|spec| self.force_on_the_server(spec, id, object));
        if forced.is_some() {
            self.refuse(app, manifest, forced);
        } else if let Some(why) = self.shared_with_another(app, id) {
            self.refuse(app, manifest, Some(why));
            self.forecast.shared.extend(self.forecast.findings.last().map(|refusal| (id.clone(), refusal.clone())));
        } else {
            self.try_write(app, id, previous, manifest, when);
        }
    }

    pub(super) fn change(
        &mut self,
        app: &AppState,
        id: &ObjectId,
        previous: &dyn Declaration,
        manifest: &dyn Declaration,
        when: Option<&str>,
    ) {
        let object = manifest.object();
        let mut changes = differences(previous.object(), object);
        let is_reordered = changes.is_empty() && is_reordered(previous.object(), object);
        let respected = self.respected(app, id);
        changes.retain(|change| {
            respected.as_ref().is_none_or(|ignored| !ignored.covers(&change.path, previous.object(), object))
        });
        if changes.iter().any(|change| change.after.is_none()) && self.is_first_apply(app, id, previous, object) {
            changes.retain(|change| change.after.is_some());
        }
        if changes.is_empty() && !is_reordered {
            return;
        }
        let secrets = self.secrets_of(app, id);
        let describe = |change: &drift::Change| change.masked(object, &secrets).to_string();
        let mut fields: Vec<String> = changes.iter().take(20).map(describe).collect();
        fields.extend(is_reordered.then(|| "~ the order of a list".to_owned()));
        self.forecast.record(ObjectChange { fields, ..ObjectChange::new(Action::Changed, app, id, manifest, when) });
        for claim in claims_lost_by_scaling(id, previous.object(), object) {
            self.delete(app, &claim, &stand_in("v1", &claim), &Cause::ScaledDown, when);
        }

        self.try_write(app, id, previous, manifest, when);
    }

    /// What follows if the API server does not take `manifest` in the place of `previous`.
    fn try_write(
        &mut self,
        app: &AppState,
        id: &ObjectId,
        previous: &dyn Declaration,
        manifest: &dyn Declaration,
        when: Option<&str>,
    ) {
        let (before, object) = (previous.object(), manifest.object());
        // Under a name that differs in each render it is a new object.
        let keeps_its_name = manifest.as_rendered().name() == id.name;
        let mut immutable = differences(before, object);
        immutable.retain(|change| keeps_its_name && drift::is_immutable(before, change));
        let mut objections = self.objections(app, id, manifest.as_rendered(), immutable);
        if let Some(respected) = self.respected(app, id) {
            objections.immutable.retain(|change| !respected.covers(&change.path, before, object));
        }
        if !objections.immutable.is_empty() {
            self.forecast.immutable.insert((app.key.clone(), id.clone()));
        }
        let is_invalid = !objections.immutable.is_empty() || objections.other.is_some();
        let is_forced = is_invalid && self.is_forced(app, id, previous, object);
        if is_forced {
            self.delete(app, id, previous, &Cause::Forced, when);
        }
        self.refuse(app, manifest, objections.other.filter(|_| objections.immutable.is_empty()));
        let Some(first) = objections.immutable.first().filter(|_| !is_forced) else { return };
        let secrets = self.secrets_of(app, id);
        let details = objections.immutable.iter().take(6).map(|change| change.masked(object, &secrets).to_string());
        self.forecast.findings.push(refusal_of_immutable(app, id, manifest, first).details(details));
    }

    /// Whether a value that differs in each render makes an app OutOfSync. Such values are not listed as changes.
    pub(super) fn follow_unstable_values(&mut self, old: &AppState, new: &AppState) -> bool {
        let mut is_out_of_sync = false;
        for (id, manifest) in &new.objects {
            let (steady, rendered) = (manifest.object(), manifest.as_rendered());
            let Some(previous) = old.objects.get(id).filter(|_| !std::ptr::eq(steady, rendered)) else { continue };
            let ignored = self.ignored(new, id);
            let mut changes = differences(steady, rendered);
            changes.retain(|change| {
                ignored.as_ref().is_none_or(|ignored| !ignored.covers(&change.path, steady, rendered))
            });
            is_out_of_sync |= !changes.is_empty();
            let immutable =
                changes.iter().find(|change| rendered.name() == id.name && drift::is_immutable(steady, change));
            let Some(immutable) = immutable else { continue };
            if self.is_forced(new, id, &**previous, steady) {
                self.delete(new, id, &**previous, &Cause::Forced, None);
            } else {
                let detail = format!("{} differs in each render", immutable.path);
                self.forecast.immutable.insert((new.key.clone(), id.clone()));
                self.forecast.findings.push(refusal_of_immutable(new, id, &**manifest, immutable).details([detail]));
            }
        }
        if is_out_of_sync {
            self.forecast.unstable.insert((new.key.installation, new.label.clone()));
        }
        is_out_of_sync
    }

    /// Whether an update that is refused is followed by a deletion. A server-side apply has no such way out.
    pub(super) fn is_forced(
        &mut self,
        app: &AppState,
        id: &ObjectId,
        previous: &dyn Declaration,
        object: &Value,
    ) -> bool {
        let Some(spec) = &app.spec else { return false };
        let options = self.with_live_options(app, id, previous, object);
        spec.has_option_for(&options, SyncOption::Force) && SyncStyle::of(spec, &options) != SyncStyle::ServerSide
    }

    /// An object that has only the manifest's kind and its sync options, with `Replace` and `Force` added where the
    /// live object has them and this Argo CD reads them there.
    pub(super) fn with_live_options(
        &mut self,
        app: &AppState,
        id: &ObjectId,
        previous: &dyn Declaration,
        object: &Value,
    ) -> Value {
        let is_read = self.controller.reads_live_options() && !id.is("", "Secret");
        let live = is_read.then(|| self.as_it_is(app, id, previous)).flatten();
        let is_live = |option: &SyncOption| live.as_ref().is_some_and(|live| option.is_set_on(&live.object));
        let of_live =
            [SyncOption::Replace, SyncOption::Force].into_iter().filter(is_live).map(|option| format!("{option}=true"));
        let options: Vec<String> =
            of_live.chain(object.annotation(SYNC_OPTIONS_ANNOTATION).map(str::to_owned)).collect();
        let mut holder = stand_in(object.api_version(), id);
        set(&mut holder, &["metadata", "annotations", SYNC_OPTIONS_ANNOTATION], options.join(","));
        holder
    }

    /// A replace leaves no record of what was applied, so the apply after it removes no field.
    fn is_first_apply(&mut self, app: &AppState, id: &ObjectId, previous: &dyn Declaration, object: &Value) -> bool {
        let Some(spec) = &app.spec else { return false };
        let is_read = self.cluster.is_some() && !id.is("", "Secret");
        let live = is_read.then(|| self.as_it_is(app, id, previous)).flatten();
        // Only an object from the cluster has managedFields.
        let has_no_record =
            |live: &Value| !live.list("/metadata/managedFields").is_empty() && live.annotation(LAST_APPLIED).is_none();
        (self.was_replaced(app, previous) || live.is_some_and(|live| has_no_record(&live.object)))
            && SyncStyle::of(spec, &self.with_live_options(app, id, previous, object)) == SyncStyle::ClientSide
    }

    pub(super) fn ignored(&self, app: &AppState, id: &ObjectId) -> Option<Ignored> {
        app.spec.as_ref().map(|spec| Ignored::of(spec, &self.controller.settings, id))
    }

    /// The differences that a sync does not apply either.
    pub(super) fn respected(&self, app: &AppState, id: &ObjectId) -> Option<Ignored> {
        app.spec.as_ref().filter(|spec| spec.has_option(SyncOption::RespectIgnoreDifferences))?;
        self.ignored(app, id)
    }

    pub(super) fn was_replaced(&self, app: &AppState, previous: &dyn Declaration) -> bool {
        let old_spec = self.before.by_key.get(&app.key).and_then(|old| old.spec.as_ref());
        old_spec.is_some_and(|spec| SyncStyle::of(spec, previous.object()) == SyncStyle::Replace)
    }

    /// Whether a change of a manifest makes its app OutOfSync.
    pub(super) fn is_noticed(
        &self,
        app: &AppState,
        id: &ObjectId,
        previous: &dyn Declaration,
        manifest: &dyn Declaration,
    ) -> bool {
        let (before, after) = (previous.object(), manifest.object());
        let Some(ignored) = self.ignored(app, id) else { return true };
        let changes = differences(before, after);
        // With no record of what was applied, a field that only the live object has is no difference.
        let is_replaced = self.was_replaced(app, previous);
        let is_seen = |change: &&drift::Change| !is_replaced || change.after.is_some() || change.path.ends_in_item();
        changes.iter().filter(is_seen).any(|change| !ignored.covers(&change.path, before, after))
            || changes.is_empty() && is_reordered(before, after)
    }

    /// What an app puts into Secrets may stand in its other objects too, and in its spec.
    fn secrets_of(&self, app: &AppState, id: &ObjectId) -> Secrets {
        let key = app.child(id).unwrap_or_else(|| app.key.clone());
        let states = [self.before, self.after].into_iter().filter_map(|apps| apps.by_key.get(&key));
        Secrets::held_by(states.flat_map(|state| state.objects.values()).map(|manifest| manifest.object()))
    }
}

fn differences(before: &Value, after: &Value) -> Vec<drift::Change> {
    let as_stored = |object: &Value| drift::with_string_data_encoded(object.clone());
    let mut changes = drift::changes(&as_stored(before), &as_stored(after));
    // Both have the same id, so this is only another spelling.
    changes.retain(|change| !change.path.starts_with(&["metadata", "namespace"]));
    changes
}

fn refusal_of_immutable(app: &AppState, id: &ObjectId, manifest: &dyn Declaration, change: &drift::Change) -> Finding {
    let object = manifest.object();
    let message = format!("its sync would be refused: {id} cannot be changed so (old -> new)");
    Finding::new(Status::Fail, IMMUTABLE_FIELD, &app.label, message)
        .hint(remedy_for_immutable(id, object))
        .at(manifest.place_of(&yaml::pointer_of(&change.path.steps_in(object))))
        .at(app.place.clone())
}

/// A new name would leave the data under the old one.
fn remedy_for_immutable(id: &ObjectId, object: &Value) -> String {
    if id.is("apps", "StatefulSet") && has_claims(object) {
        let namespace = format!("--namespace {}", words::shell_word(&id.namespace));
        // Under tracking by label, only the StatefulSet keeps Argo CD from pruning its claims.
        let labels = object.string_map("/spec/selector/matchLabels");
        let selector: Vec<String> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let protection = format!("--overwrite {SYNC_OPTIONS_ANNOTATION}={PROTECTION}");
        [
            "keep the old value; or, after the merge, protect its claims, delete it alone, and then sync the app:"
                .to_owned(),
            format!(
                "kubectl annotate pvc {namespace} --selector {} {protection}",
                words::shell_word(&selector.join(","))
            ),
            format!("kubectl delete statefulset {} {namespace} --cascade=orphan", words::shell_word(&id.name)),
        ]
        .join("\n")
    } else if Data::of(object).is_some() || id.is("", "PersistentVolume") {
        "keep the old value; or add a second one beside it, and copy the data before you remove this".to_owned()
    } else {
        "keep the old value, or give the object a new name".to_owned()
    }
}

/// Of two states with the same fields. The order of init containers or of variables means something.
fn is_reordered(before: &Value, after: &Value) -> bool {
    match (before, after) {
        (Value::Object(old), Value::Object(_)) => old.iter().any(|(key, child)| is_reordered(child, &after[key])),
        (Value::Array(old), Value::Array(new)) => {
            old.iter().zip(new).any(|(old, new)| !drift::changes(old, new).is_empty() || is_reordered(old, new))
        }
        _ => false,
    }
}
