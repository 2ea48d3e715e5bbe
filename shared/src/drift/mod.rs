//! How two states of an object differ, field by field.

mod claims;
mod defaults;
mod ignore;
mod immutable;
mod masked;
mod path;
mod predict;
mod unified;

use std::collections::BTreeSet;

use base64::prelude::*;
use serde_json::Value;

pub use self::claims::{Claim, claims_on};
pub use self::ignore::Ignored;
pub use self::immutable::is_immutable;
pub use self::masked::MaskedChange;
pub use self::path::{FieldPath, Segment};
pub use self::predict::{Prediction, SyncStyle, removals};
pub use self::unified::unified_diff;
use crate::object::{Object, is_empty, remove, set};

#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    pub path: FieldPath,
    /// None where the field is absent.
    pub before: Option<Value>,
    pub after: Option<Value>,
}

impl Change {
    pub fn reversed(&self) -> Self {
        Self { path: self.path.clone(), before: self.after.clone(), after: self.before.clone() }
    }
}

/// Every field that differs. Items of lists that have a key, such as `name`, are paired by it.
pub fn changes(before: &Value, after: &Value) -> Vec<Change> {
    let mut found = Vec::new();
    compare(&mut FieldPath::default(), Some(before), Some(after), Scope::Everything, &mut found);
    found
}

/// What applying `declared` would change in `live`, told without the API server. Fields that only
/// the live object has do not count, and neither does a zero value that the server dropped.
pub fn declared_changes(live: &Value, declared: &Value) -> Vec<Change> {
    let mut found = Vec::new();
    compare(&mut FieldPath::default(), Some(live), Some(declared), Scope::Declared, &mut found);
    found
}

/// Whether the API server would store `declared`, at this path, as `live`.
pub fn is_same(path: &FieldPath, live: Option<&Value>, declared: Option<&Value>) -> bool {
    first_unlike(path, live, declared).is_none()
}

/// The first field, at or below this path, that the API server would not store as `live` has it.
pub fn first_unlike(path: &FieldPath, live: Option<&Value>, declared: Option<&Value>) -> Option<FieldPath> {
    let mut found = Vec::new();
    compare(&mut path.clone(), live, declared, Scope::Everything, &mut found);
    let is_alike = |Change { path, before, after }: &Change| match (before, after) {
        (Some(before), None) => before == "" || defaults::is_of_a_port(path, before),
        // `replicas: 0` and `runAsUser: 0` are not dropped.
        (None, Some(Value::Number(_))) => false,
        _ => is_as_declared(path, before.as_ref(), after.as_ref()),
    };
    found.into_iter().find(|change| !is_alike(change)).map(|change| change.path)
}

/// How the spec of one of Argo CD's objects differs from its manifest's. Its controller drops zero
/// values such as `prune: false`, so those are no difference.
pub fn spec_changes(live: &Value, declared: &Value) -> Vec<Change> {
    fn lean(value: &Value) -> Value {
        let is_meant = |key: &str, value: &Value| {
            !is_empty(value)
                || !value.is_null() && ["automated", "enabled", "clusters"].contains(&key)
                || !value["automated"].is_null()
        };
        match value {
            // In values and list elements, a zero is the user's own.
            Value::Object(map) => map
                .iter()
                .filter(|(key, value)| is_meant(key, value))
                .map(|(key, value)| {
                    (
                        key.clone(),
                        if ["valuesObject", "elements"].contains(&key.as_str()) { value.clone() } else { lean(value) },
                    )
                })
                .collect(),
            Value::Array(items) => items.iter().map(lean).collect(),
            other => other.clone(),
        }
    }
    let spec = |object: &Value| {
        let mut spec = serde_json::json!({"spec": lean(&object["spec"])});
        if object.kind() == "Application" && spec.at("/spec/project").is_null() {
            set(&mut spec, &["spec", "project"], "default");
        }
        spec
    };
    changes(&spec(live), &spec(declared))
}

/// The JSON merge patch that turns one object into another.
pub fn merge_patch(from: &Value, to: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (from, to) else { return to.clone() };
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = new.iter().filter(|(key, value)| from[*key] != **value);
    removed.chain(changed.map(|(key, value)| (key.clone(), merge_patch(&from[key], value)))).collect()
}

/// A Secret as the server stores it: `stringData` is moved into `data`. Other kinds are unchanged.
pub fn with_string_data_encoded(mut object: Value) -> Value {
    if object.is_secret() {
        for (key, value) in remove(&mut object, &["stringData"]).unwrap_or_default().string_map("") {
            set(&mut object, &["data", &key], BASE64_STANDARD.encode(value));
        }
    }
    object
}

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Everything,
    Declared,
}

fn compare(path: &mut FieldPath, before: Option<&Value>, after: Option<&Value>, scope: Scope, found: &mut Vec<Change>) {
    let before = before.filter(|value| !value.is_null());
    let after = after.filter(|value| !value.is_null());
    if before == after || scope == Scope::Declared && is_as_declared(path, before, after) {
        return;
    }
    let Some(parts) = parts(path, before, after) else {
        return found.push(Change { path: path.clone(), before: before.cloned(), after: after.cloned() });
    };
    for Part { segment, before, after } in parts {
        path.0.push(segment);
        compare(path, before, after, scope, found);
        path.0.pop();
    }
}

/// A child of the two values that are compared.
struct Part<'a> {
    segment: Segment,
    before: Option<&'a Value>,
    after: Option<&'a Value>,
}

/// The pairs of children to compare, or none where the two values differ as wholes.
fn parts<'a>(path: &FieldPath, before: Option<&'a Value>, after: Option<&'a Value>) -> Option<Vec<Part<'a>>> {
    let present = || before.into_iter().chain(after);
    let has_both = before.is_some() && after.is_some();
    if present().all(Value::is_object) {
        let keys: BTreeSet<&String> = present().flat_map(|map| map.entries("")).map(|(key, _)| key).collect();
        let part = |key: &String| Part {
            segment: Segment::Field(key.clone()),
            before: before.and_then(|map| map.get(key)),
            after: after.and_then(|map| map.get(key)),
        };
        // A list item comes and goes whole, and so does a map whose mere presence means something.
        let is_whole = !has_both && (keys.is_empty() || path.ends_in_item());
        return (!is_whole).then(|| keys.into_iter().map(part).collect());
    }
    let items = |list: Option<&'a Value>| list.map_or(Some(&[][..]), |list| list.as_array().map(Vec::as_slice));
    let old = items(before)?;
    let new = items(after)?;
    match path::list_key(old, new) {
        Some(key) => {
            let find = |items: &'a [Value], like: &Value| items.iter().find(|item| item[key] == like[key]);
            let all = new.iter().chain(old.iter().filter(|item| find(new, item).is_none()));
            Some(
                all.map(|item| Part {
                    segment: Segment::Keyed(key, item[key].clone()),
                    before: find(old, item),
                    after: find(new, item),
                })
                .collect(),
            )
        }
        None if has_both && old.len() == new.len() && new.iter().all(Value::is_object) => Some(
            old.iter()
                .zip(new)
                .enumerate()
                .map(|(index, (old, new))| Part { segment: Segment::Index(index), before: Some(old), after: Some(new) })
                .collect(),
        ),
        None => None,
    }
}

fn is_as_declared(path: &FieldPath, live: Option<&Value>, declared: Option<&Value>) -> bool {
    match (live, declared) {
        (_, None) => true,
        // `automated: {}` and `emptyDir: {}` are not zero values: they switch something on.
        (None, Some(declared)) => {
            is_empty(declared)
                && !["automated", "emptyDir"].iter().any(|field| path.ends_with(field) || !declared[field].is_null())
        }
        (Some(live), Some(declared)) => {
            path.holds_quantity()
                && quantity(live).zip(quantity(declared)).is_some_and(|(a, b)| (a - b).abs() <= a.abs() * 1e-9)
        }
    }
}

/// The server respells quantities: `0.5` comes back as `500m`.
pub fn quantity(value: &Value) -> Option<f64> {
    let Some(text) = value.as_str() else { return value.as_f64() };
    let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let power_in = |units: &[&str], first: i32| Some(units.iter().zip(first..).find(|(known, _)| **known == unit)?.1);
    let factor = match power_in(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"], -3) {
        Some(power) => 1000f64.powi(power),
        None => 1024f64.powi(power_in(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"], 1)?),
    };
    Some(number.parse::<f64>().ok()? * factor)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn described(changes: &[Change]) -> Vec<String> {
        changes.iter().map(|change| change.masked(&Value::Null, &Default::default()).to_string()).collect()
    }

    #[test]
    fn list_items_are_paired_by_their_key() {
        let before = json!({"env": [{"name": "A", "value": "1"}, {"name": "B"}], "args": ["x"], "metadata": {"labels": {"a.b/c": "1"}}});
        let after = json!({"env": [{"name": "C"}, {"name": "A", "value": "2"}], "args": ["x", "y"]});
        assert_eq!(
            described(&changes(&before, &after)),
            [
                r#"~ args: ["x"] -> ["x","y"]"#,
                r#"+ env[name=C]: {"name":"C"}"#,
                r#"~ env[name=A].value: "1" -> "2""#,
                r#"- env[name=B]: {"name":"B"}"#,
                r#"- metadata.labels["a.b/c"]: "1""#,
            ]
        );
    }

    #[test]
    fn defaults_zero_values_and_respelled_quantities_are_not_drift() {
        let live = json!({"resources": {"limits": {"cpu": "500m", "memory": "1Gi"}}, "defaulted": 1, "tag": "1000m"});
        let declared = json!({"resources": {"limits": {"cpu": 0.5, "memory": "1024Mi"}}, "hostNetwork": false, "tag": "1", "policy": {"automated": {}}});
        assert_eq!(
            described(&declared_changes(&live, &declared)),
            ["+ policy.automated: {}", r#"~ tag: "1000m" -> "1""#]
        );
    }

    #[test]
    fn a_zero_value_that_the_controller_dropped_is_no_change_of_spec() {
        let differs = |live: Value, declared: Value| {
            !spec_changes(&json!({"spec": {"syncPolicy": live}}), &json!({"spec": {"syncPolicy": declared}})).is_empty()
        };
        let declared = json!({"automated": {"prune": false}});
        assert!(!differs(json!({"automated": {}}), declared.clone()));
        assert!(differs(json!({}), declared.clone()));
        assert!(differs(json!({"automated": {"enabled": false}}), declared));
    }
}
