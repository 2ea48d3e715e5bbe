//! The part of an object that some field managers own.

use gitops_shared::object::{LAST_APPLIED, Object, remove};
use serde_json::{Map, Value};

use crate::authors::{Author, Records, Writer};

/// What people set that is no setting, or that says only what happens now.
const PASSING: [&[&str]; 12] = [
    &["metadata", "annotations", LAST_APPLIED],
    &["metadata", "annotations", "argocd.argoproj.io/refresh"],
    &["metadata", "annotations", "argocd.argoproj.io/deletion-approved"],
    &["metadata", "annotations", "deployment.kubernetes.io/revision"],
    &["metadata", "annotations", "kubernetes.io/change-cause"],
    &["metadata", "labels", "kubernetes.io/metadata.name"],
    &["metadata", "finalizers"],
    &["operation"],
    &["spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt"],
    &["spec", "unschedulable"],
    &["data", "server.secretkey"],
    &["status"],
];

/// A manifest that makes the object again: what its creator and people wrote, without what controllers added.
pub fn manifest_of(live: &Value, records: &Records) -> Value {
    let creator = records.creator().map(|creator| &creator.manager);
    let is_meant = |writer: &Writer| writer.author() == Author::Person || Some(&writer.manager) == creator;
    let mut manifest = if creator.is_some() {
        let fields = fields_of(live, records, is_meant);
        owned(live, &fields, &[]).unwrap_or_default()
    } else {
        gitops_shared::object::without_bookkeeping(live)
    };
    forget_passing(&mut manifest);
    for path in [&["apiVersion"][..], &["kind"], &["metadata", "name"], &["metadata", "namespace"]] {
        if let Some(value) = live.pointer(&format!("/{}", path.join("/"))) {
            gitops_shared::object::set(&mut manifest, path, value.clone());
        }
    }
    manifest
}

pub struct SetByHand<'r> {
    pub part: Value,
    /// The last to write any of it.
    pub last: &'r Writer,
    /// The other field managers that have set some of it.
    pub earlier: Vec<String>,
}

/// What people have set and none of `declared` has. `is_whole`: one of those is the object's manifest.
pub fn set_by_hand<'r>(
    live: &Value,
    records: &'r Records,
    declared: &[Value],
    is_whole: bool,
) -> Option<SetByHand<'r>> {
    let declared: Vec<&Value> = declared.iter().collect();
    let mut part = Value::Object(Map::new());
    let mut writers = Vec::new();
    for writer in records
        .managed_fields
        .iter()
        .filter(|writer| writer.author() == Author::Person && writer.subresource != "status")
    {
        let is_creator = records.creator().is_some_and(|creator| std::ptr::eq(creator, writer));
        let mut fields = fields_of(live, records, |other| std::ptr::eq(other, writer));
        // Whoever creates an object owns its defaults too, and those are in no plain map.
        if is_creator && is_whole {
            fields.as_object_mut()?.retain(|key, _| ["f:data", "f:metadata"].contains(&key.as_str()));
        } else if is_creator {
            continue;
        }
        let Some(mut own) = owned(live, &fields, &declared) else { continue };
        forget_conditions(&mut own);
        forget_passing(&mut own);
        if own.entries("").next().is_some() {
            json_patch::merge(&mut part, &own);
            writers.push(writer);
        }
    }
    writers.sort_by_key(|writer| writer.time);
    let last = writers.pop()?;
    let earlier =
        writers.iter().map(|writer| writer.manager.clone()).filter(|manager| *manager != last.manager).collect();
    Some(SetByHand { part, last, earlier })
}

/// The union of these managers' sets.
fn fields_of(live: &Value, records: &Records, is_meant: impl Fn(&Writer) -> bool) -> Value {
    let mut fields = Value::Object(Map::new());
    for entry in live.list("/metadata/managedFields") {
        let is_it = |writer: &&Writer| {
            entry["manager"] == writer.manager.as_str() && entry.text("/subresource") == writer.subresource
        };
        if records.managed_fields.iter().filter(is_it).any(&is_meant) {
            json_patch::merge(&mut fields, &entry["fieldsV1"]);
        }
    }
    fields
}

/// The part of a value that a set of fields covers, and that none of `declared` has. An item of a list keeps its keys.
fn owned(value: &Value, fields: &Value, declared: &[&Value]) -> Option<Value> {
    let mut children = fields.entries("").filter(|(key, _)| *key != ".").peekable();
    if children.peek().is_none() {
        return (declared.is_empty() && !value.is_null()).then(|| value.clone());
    }
    if let Some(items) = value.as_array() {
        let sets: Vec<(Value, &Value)> =
            children.filter_map(|(key, below)| Some((serde_json::from_str(key.get(2..)?).ok()?, below))).collect();
        let own: Vec<Value> = items.iter().filter_map(|item| owned_item(item, &sets, declared)).collect();
        return (!own.is_empty()).then_some(own.into());
    }
    let child = |(key, below): (&String, &Value)| {
        let name = key.strip_prefix("f:")?;
        let declared: Vec<&Value> = declared.iter().filter_map(|parent| parent.get(name)).collect();
        Some((name.to_owned(), owned(value.get(name)?, below, &declared)?))
    };
    let own: Map<String, Value> = children.filter_map(child).collect();
    (!own.is_empty()).then_some(own.into())
}

/// `sets` pairs the keys of an item, or a plain item itself, with its fields.
fn owned_item(item: &Value, sets: &[(Value, &Value)], declared: &[&Value]) -> Option<Value> {
    // A manifest may leave out a key that has a default, such as a port's protocol.
    let has_keys = |item: &Value, keys: &Value| match keys.as_object() {
        Some(keys) => keys.iter().all(|(key, value)| item.get(key).is_none_or(|own| own == value)),
        None => item == keys,
    };
    let (keys, fields) = sets.iter().find(|(keys, _)| has_keys(item, keys))?;
    let declared: Vec<&Value> =
        declared.iter().flat_map(|list| list.list("")).filter(|other| has_keys(other, keys)).collect();
    let mut own = owned(item, fields, &declared)?;
    if keys.is_object() {
        json_patch::merge(&mut own, keys);
    }
    Some(own)
}

/// Whoever taints a node comes to own its whole list, with the taints that only say how the node is now.
fn forget_conditions(object: &mut Value) {
    let Some(taints) = object.pointer_mut("/spec/taints").and_then(Value::as_array_mut) else { return };
    let passing = ["node.kubernetes.io/", "node.cloudprovider.kubernetes.io/"];
    taints.retain(|taint| !passing.iter().any(|start| taint.text("/key").starts_with(start)));
    if taints.is_empty() {
        remove_with_parents(object, &["spec", "taints"]);
    }
}

fn forget_passing(object: &mut Value) {
    PASSING.iter().for_each(|path| remove_with_parents(object, path));
}

/// With the maps that held nothing else.
fn remove_with_parents(object: &mut Value, path: &[&str]) {
    if remove(object, path).is_none() {
        return;
    }
    for depth in (1..path.len()).rev() {
        if object.entries(&format!("/{}", path[..depth].join("/"))).next().is_none() {
            remove(object, &path[..depth]);
        }
    }
}
