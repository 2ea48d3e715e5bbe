//! Kubernetes objects as plain JSON, and the few things that all of them have.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Error, Result};

pub type Labels = BTreeMap<String, String>;

/// The annotation in which client-side apply keeps a copy of the object.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// What tells one object from every other in a cluster.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct ObjectId {
    pub group: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl ObjectId {
    pub fn new(group: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self { group: group.into(), kind: kind.into(), namespace: namespace.into(), name: name.into() }
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && self.group == group
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub labels: Labels,
    pub annotations: Labels,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<OwnerReference>,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct OwnerReference {
    pub kind: String,
    pub name: String,
}

/// What the name of most kinds is made of, in words.
pub const DNS_SUBDOMAIN: &str = "lower-case letters and digits, joined by - or .";

pub fn is_dns_subdomain(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let is_label = |label: &str| {
        !label.is_empty() && !label.starts_with('-') && !label.ends_with('-') && label.chars().all(is_allowed)
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

/// An object of which only the metadata is read.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Named {
    pub metadata: Metadata,
}

/// Reading objects without a type. A missing or mistyped field reads as empty.
pub trait Object {
    /// The value at a JSON pointer, or null.
    fn at(&self, pointer: &str) -> &Value;

    fn text(&self, pointer: &str) -> &str {
        self.at(pointer).as_str().unwrap_or_default()
    }

    fn list(&self, pointer: &str) -> &[Value] {
        self.at(pointer).as_array().map_or(&[], Vec::as_slice)
    }

    fn texts(&self, pointer: &str) -> impl Iterator<Item = &str> {
        self.list(pointer).iter().filter_map(Value::as_str)
    }

    fn entries(&self, pointer: &str) -> impl Iterator<Item = (&String, &Value)> {
        self.at(pointer).as_object().into_iter().flatten()
    }

    fn time(&self, pointer: &str) -> Option<Timestamp> {
        self.text(pointer).parse().ok()
    }

    fn string_map(&self, pointer: &str) -> Labels {
        self.entries(pointer).filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect()
    }

    fn kind(&self) -> &str {
        self.text("/kind")
    }

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    fn api_version(&self) -> &str {
        self.text("/apiVersion")
    }

    fn group(&self) -> &str {
        split_api_version(self.api_version()).0
    }

    fn is(&self, group: &str, kind: &str) -> bool {
        self.kind() == kind && self.group() == group
    }

    fn is_crd(&self) -> bool {
        self.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    fn is_secret(&self) -> bool {
        self.is("", "Secret")
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.at("/metadata/annotations")[key].as_str()
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.at("/metadata/labels")[key].as_str()
    }

    /// The entry of `status.conditions` with this type, or null.
    fn condition(&self, kind: &str) -> &Value {
        let same = |condition: &&Value| condition.text("/type").eq_ignore_ascii_case(kind);
        self.list("/status/conditions").iter().find(same).unwrap_or(&Value::Null)
    }

    fn has_condition(&self, kind: &str) -> bool {
        self.condition(kind)["status"] == "True"
    }

    fn id(&self) -> ObjectId {
        ObjectId {
            group: self.group().to_owned(),
            kind: self.kind().to_owned(),
            namespace: self.namespace().to_owned(),
            name: self.name().to_owned(),
        }
    }
}

impl Object for Value {
    fn at(&self, pointer: &str) -> &Value {
        // `Value::pointer` allocates for each step, which shows when rules visit every manifest.
        if pointer.contains('~') {
            return self.pointer(pointer).unwrap_or(&Value::Null);
        }
        pointer.split('/').skip(1).fold(self, |value, step| match value {
            Value::Array(items) => step.parse().ok().and_then(|index: usize| items.get(index)).unwrap_or(&Value::Null),
            other => &other[step],
        })
    }
}

/// Group and version. The core group is empty.
pub fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

/// Reads a typed view as Go does, where a null field is an absent one. An error names the field.
pub fn typed<T: DeserializeOwned>(value: &Value) -> Result<T> {
    T::deserialize(value).or_else(|_| {
        serde_path_to_error::deserialize(without_nulls(value))
            .map_err(|error| Error::failed(format!("{}: {}", error.path(), error.inner())))
    })
}

pub fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(map) => map
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key.clone(), without_nulls(value)))
            .collect(),
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        other => other.clone(),
    }
}

/// Whether Go's `omitempty` would drop the value, or a struct holding only such values.
pub fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::Bool(true) => false,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.values().all(is_empty),
    }
}

/// Sets a field, creating or replacing the maps on the way to it.
pub fn set(object: &mut Value, path: &[&str], value: impl Into<Value>) {
    let slot = path.iter().fold(object, |parent, key| {
        if !parent.is_object() {
            *parent = Value::Object(serde_json::Map::new());
        }
        &mut parent[*key]
    });
    *slot = value.into();
}

pub fn remove(object: &mut Value, path: &[&str]) -> Option<Value> {
    let (last, parents) = path.split_last()?;
    parents.iter().try_fold(object, |parent, key| parent.get_mut(*key))?.as_object_mut()?.remove(*last)
}

/// The object without what the API server keeps about it.
pub fn without_bookkeeping(object: &Value) -> Value {
    let mut object = object.clone();
    remove(&mut object, &["status"]);
    for field in ["managedFields", "resourceVersion", "uid", "generation", "creationTimestamp", "selfLink"] {
        remove(&mut object, &["metadata", field]);
    }
    remove(&mut object, &["metadata", "annotations", LAST_APPLIED]);
    for map in ["annotations", "labels"] {
        if object["metadata"][map].entries("").next().is_none() {
            remove(&mut object, &["metadata", map]);
        }
    }
    object
}

/// Whether Kubernetes itself serves a group. Some that end in `.k8s.io`, such as the Gateway API's, come from CRDs.
pub fn is_built_in_group(group: &str) -> bool {
    const BUILT_IN: [&str; 18] = [
        "admissionregistration",
        "apiextensions",
        "apiregistration",
        "authentication",
        "authorization",
        "certificates",
        "coordination",
        "discovery",
        "events",
        "flowcontrol.apiserver",
        "internal.apiserver",
        "networking",
        "node",
        "rbac.authorization",
        "resource",
        "scheduling",
        "storage",
        "storagemigration",
    ];
    !group.contains('.') || group.strip_suffix(".k8s.io").is_some_and(|name| BUILT_IN.contains(&name))
}

/// Whether a kind lives outside namespaces, for when no cluster can be asked.
pub fn is_built_in_cluster_scoped(group: &str, kind: &str) -> bool {
    match group {
        "" => matches!(kind, "Namespace" | "Node" | "PersistentVolume"),
        "rbac.authorization.k8s.io" => kind.starts_with("Cluster"),
        "storage.k8s.io" => kind != "CSIStorageCapacity",
        "networking.k8s.io" => matches!(kind, "IngressClass" | "IPAddress" | "ServiceCIDR"),
        "policy" => kind == "PodSecurityPolicy",
        "apiextensions.k8s.io"
        | "apiregistration.k8s.io"
        | "admissionregistration.k8s.io"
        | "scheduling.k8s.io"
        | "node.k8s.io"
        | "flowcontrol.apiserver.k8s.io" => true,
        _ => false,
    }
}
