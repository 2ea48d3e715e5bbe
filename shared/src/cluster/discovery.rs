//! Which kinds a cluster serves. Only the groups that a command touches are asked for.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::resource::group_path;
use super::transport::Request;
use super::{Address, Cluster, Resource};
use crate::memo::Memo;
use crate::object::Object;
use crate::{Result, interrupt};

#[derive(Default)]
pub(super) struct Discovery {
    groups: Memo<String, Result<Arc<[Entry]>>>,
    everything: Memo<(), Result<Arc<[Entry]>>>,
}

#[derive(Debug, Clone)]
struct Entry {
    resource: Resource,
    short_names: Vec<String>,
    storage_hash: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Listed {
    name: String,
    kind: String,
    namespaced: bool,
    short_names: Vec<String>,
    storage_version_hash: String,
}

impl Cluster {
    /// None if the cluster does not serve the kind at that version.
    pub fn resource(&self, api_version: &str, kind: &str) -> Result<Option<Resource>> {
        Ok(self
            .group(api_version)?
            .iter()
            .find(|entry| entry.resource.kind == kind)
            .map(|entry| entry.resource.clone()))
    }

    /// Where a manifest would go, or none if the cluster does not serve its kind.
    pub fn address_of(&self, object: &Value, default_namespace: &str) -> Result<Option<Address>> {
        let namespace = Some(object.namespace()).filter(|namespace| !namespace.is_empty()).unwrap_or(default_namespace);
        Ok(self.resource(object.api_version(), object.kind())?.map(|resource| resource.named(namespace, object.name())))
    }

    /// Finds a kind as people type it to kubectl: `deploy`, `Deployment`, `deployments.apps`.
    pub fn resource_named(&self, typed: &str) -> Result<Option<Resource>> {
        let typed = typed.to_lowercase();
        let (name, group) = typed.split_once('.').map_or((typed.as_str(), None), |(name, group)| (name, Some(group)));
        let matches = |Entry { resource, short_names, .. }: &&Entry| {
            let is_named = resource.kind.eq_ignore_ascii_case(name)
                || resource.plural == name
                || short_names.iter().any(|short| short == name);
            is_named && group.is_none_or(|group| resource.group() == group)
        };
        Ok(self.everything()?.iter().find(matches).map(|entry| entry.resource.clone()))
    }

    /// Every `group/version` and `group/version/Kind`, as Argo CD passes them to Helm.
    pub fn api_versions(&self) -> Result<Vec<String>> {
        let spellings = |Entry { resource, .. }: &Entry| {
            [resource.api_version.to_string(), format!("{}/{}", resource.api_version, resource.kind)]
        };
        let versions: std::collections::BTreeSet<String> = self.everything()?.iter().flat_map(spellings).collect();
        Ok(versions.into_iter().collect())
    }

    /// Asks anew whether a kind is served, and if so for the hash of the version it is stored in.
    pub fn storage_hash(&self, resource: &Resource) -> Result<Option<String>> {
        self.forget_discovery(&resource.api_version);
        Ok(self
            .group(&resource.api_version)?
            .iter()
            .find(|entry| entry.resource.kind == resource.kind)
            .map(|entry| entry.storage_hash.clone()))
    }

    /// Call after anything that may have added kinds.
    pub fn forget_all_discovery(&self) {
        self.discovery.groups.clear();
        self.discovery.everything.clear();
    }

    /// Call after changing a CRD that serves this version.
    pub fn forget_discovery(&self, api_version: &str) {
        self.discovery.groups.forget(&api_version.to_owned());
        self.discovery.everything.forget(&());
    }

    /// The schemas of a group's kinds. Unlike its CRDs, every user may read them.
    pub(super) fn schemas(&self, api_version: &str) -> Result<Value> {
        self.json(&Request::get(
            format!("/openapi/v3{}", group_path(api_version)),
            format!("read the schema of {api_version}"),
        ))
    }

    fn group(&self, api_version: &str) -> Result<Arc<[Entry]>> {
        #[derive(Deserialize)]
        struct Group {
            resources: Vec<Listed>,
        }
        let entries = self.discovery.groups.get(api_version.to_owned(), || {
            let listed =
                match self.json::<Group>(&Request::get(group_path(api_version), format!("discover {api_version}"))) {
                    Err(error) if error.is_not_found() => Vec::new(),
                    other => other?.resources,
                };
            Ok(listed
                .into_iter()
                .filter(|listed| !listed.name.contains('/'))
                .map(|listed| entry(api_version, listed))
                .collect())
        });
        self.unless_interrupted(api_version, entries)
    }

    /// Preferred versions come first.
    fn everything(&self) -> Result<Arc<[Entry]>> {
        let entries = self.discovery.everything.get((), || {
            let accept = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";
            let groups: Value =
                self.json(&Request { accept, ..Request::get("/apis".into(), "discover the API groups".into()) })?;
            let mut entries = self.group("v1")?.to_vec();
            for group in groups.list("/items") {
                for version in group.list("/versions") {
                    let api_version = format!("{}/{}", group.name(), version.text("/version"));
                    entries.extend(version.list("/resources").iter().map(|resource| {
                        let listed = Listed {
                            name: resource.text("/resource").to_owned(),
                            kind: resource.text("/responseKind/kind").to_owned(),
                            namespaced: resource["scope"] == "Namespaced",
                            short_names: resource.texts("/shortNames").map(str::to_owned).collect(),
                            ..Listed::default()
                        };
                        entry(&api_version, listed)
                    }));
                }
            }
            // Servers before 1.30 list only the groups.
            for version in groups.list("/groups").iter().flat_map(|group| group.list("/versions")) {
                entries
                    .extend(self.group(version.text("/groupVersion")).iter().flat_map(|group| group.iter().cloned()));
            }
            Ok(entries.into())
        });
        self.unless_interrupted("v1", entries)
    }

    /// Clean-up after a signal needs discovery too, so the interruption is not remembered.
    fn unless_interrupted<T>(&self, api_version: &str, result: Result<T>) -> Result<T> {
        interrupt::check().inspect_err(|_| self.forget_discovery(api_version)).and(result)
    }
}

fn entry(api_version: &str, listed: Listed) -> Entry {
    let resource = Resource {
        api_version: api_version.to_owned().into(),
        kind: listed.kind.into(),
        plural: listed.name.into(),
        namespaced: listed.namespaced,
    };
    Entry { resource, short_names: listed.short_names, storage_hash: listed.storage_version_hash }
}
