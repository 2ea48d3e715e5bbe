//! Kinds of objects and their URLs.

use std::borrow::Cow;
use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use serde_json::Value;

use crate::object::{ObjectId, set};

const NOT_IN_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Resource {
    pub api_version: Cow<'static, str>,
    pub kind: Cow<'static, str>,
    pub plural: Cow<'static, str>,
    pub namespaced: bool,
}

impl Resource {
    pub const APPLICATIONS: Self = Self::known("argoproj.io/v1alpha1", "Application", "applications", true);
    pub const APPLICATION_SETS: Self = Self::known("argoproj.io/v1alpha1", "ApplicationSet", "applicationsets", true);
    pub const PROJECTS: Self = Self::known("argoproj.io/v1alpha1", "AppProject", "appprojects", true);
    pub const CONFIG_MAPS: Self = Self::known("v1", "ConfigMap", "configmaps", true);
    pub const SECRETS: Self = Self::known("v1", "Secret", "secrets", true);
    pub const CLAIMS: Self = Self::known("v1", "PersistentVolumeClaim", "persistentvolumeclaims", true);
    pub const EVENTS: Self = Self::known("v1", "Event", "events", true);
    pub const PODS: Self = Self::known("v1", "Pod", "pods", true);
    pub const SERVICES: Self = Self::known("v1", "Service", "services", true);
    pub const NODES: Self = Self::known("v1", "Node", "nodes", false);
    pub const NAMESPACES: Self = Self::known("v1", "Namespace", "namespaces", false);
    pub const DEPLOYMENTS: Self = Self::known("apps/v1", "Deployment", "deployments", true);
    pub const STATEFUL_SETS: Self = Self::known("apps/v1", "StatefulSet", "statefulsets", true);
    pub const DAEMON_SETS: Self = Self::known("apps/v1", "DaemonSet", "daemonsets", true);
    pub const ENDPOINT_SLICES: Self = Self::known("discovery.k8s.io/v1", "EndpointSlice", "endpointslices", true);
    pub const CRDS: Self =
        Self::known("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", false);
    pub const VALIDATING_WEBHOOKS: Self = Self::known(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        "validatingwebhookconfigurations",
        false,
    );
    pub const MUTATING_WEBHOOKS: Self = Self::known(
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration",
        "mutatingwebhookconfigurations",
        false,
    );

    pub const fn known(api_version: &'static str, kind: &'static str, plural: &'static str, namespaced: bool) -> Self {
        Self {
            api_version: Cow::Borrowed(api_version),
            kind: Cow::Borrowed(kind),
            plural: Cow::Borrowed(plural),
            namespaced,
        }
    }

    /// For an item of a list, which for a built-in kind does not name it.
    pub fn with_kind(&self, mut item: Value) -> Value {
        set(&mut item, &["apiVersion"], self.api_version.as_ref());
        set(&mut item, &["kind"], self.kind.as_ref());
        item
    }

    pub fn group(&self) -> &str {
        crate::object::split_api_version(&self.api_version).0
    }

    /// One object. The namespace is dropped where the kind has none.
    pub fn named(&self, namespace: &str, name: &str) -> Address {
        let namespace = if self.namespaced { namespace } else { "" };
        Address { resource: self.clone(), namespace: namespace.to_owned(), name: name.to_owned(), subresource: None }
    }

    /// All objects in a namespace or, with an empty one, in the cluster.
    pub fn all_in(&self, namespace: &str) -> Address {
        self.named(namespace, "")
    }
}

/// As RBAC and kubectl spell it: `applications.argoproj.io`.
impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group() {
            "" => f.write_str(&self.plural),
            group => write!(f, "{}.{group}", self.plural),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address {
    pub resource: Resource,
    pub namespace: String,
    pub name: String,
    pub subresource: Option<&'static str>,
}

impl Address {
    pub fn subresource(self, subresource: &'static str) -> Self {
        Self { subresource: Some(subresource), ..self }
    }

    pub fn id(&self) -> ObjectId {
        ObjectId::new(self.resource.group(), &self.resource.kind, &self.namespace, &self.name)
    }

    pub(super) fn path(&self) -> String {
        let mut path = group_path(&self.resource.api_version);
        if !self.namespace.is_empty() {
            path = format!("{path}/namespaces/{}", segment(&self.namespace));
        }
        for part in [&*self.resource.plural, &self.name, self.subresource.unwrap_or_default()] {
            if !part.is_empty() {
                path = format!("{path}/{}", segment(part));
            }
        }
        path
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.resource)?;
        if let Some(subresource) = self.subresource {
            write!(f, "/{subresource}")?;
        }
        if !self.name.is_empty() {
            write!(f, " {}", self.name)?;
        }
        if !self.namespace.is_empty() {
            write!(f, " in namespace {}", self.namespace)?;
        }
        Ok(())
    }
}

pub(super) fn group_path(api_version: &str) -> String {
    match crate::object::split_api_version(api_version) {
        ("", version) => format!("/api/{}", segment(version)),
        (group, version) => format!("/apis/{}/{}", segment(group), segment(version)),
    }
}

fn segment(text: &str) -> impl fmt::Display {
    utf8_percent_encode(text, NOT_IN_NAMES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_place_in_the_url() {
        assert_eq!(Resource::SECRETS.named("a", "../b?c").path(), "/api/v1/namespaces/a/secrets/..%2Fb%3Fc");
        assert_eq!(Resource::NODES.named("ignored", "n").subresource("status").path(), "/api/v1/nodes/n/status");
    }
}
