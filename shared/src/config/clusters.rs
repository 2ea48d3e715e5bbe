//! Argo CD's clusters, for where it cannot be asked: `registeredClusters` in `gitops.yaml`, and the file that
//! `onboard-cluster save` writes. The doc comments of `ClusterConfig` are the descriptions in the JSON Schema.

use std::collections::BTreeSet;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Config, ConfigFile, read_versioned};
use crate::argocd::{IN_CLUSTER, RegisteredCluster, SECRET_TYPE, same_server};
use crate::object::Labels;
use crate::{Error, Result, yaml};

/// It lies beside `gitops.yaml`.
pub const SAVED_CLUSTERS: &str = "gitops-clusters.yaml";
const VERSION: u64 = 1;
const HEADING: &str = "# Written by `kubectl gitops onboard-cluster save`. It holds no credentials.\n";

/// A cluster that Argo CD deploys to.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ClusterConfig {
    /// As Argo CD names it. `in-cluster` is Argo CD's own.
    pub name: String,
    /// Its URL. Without one, a source that reads it is not evaluated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    /// The project that it is scoped to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// The name of its Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
    /// It is only for the roots that have this `cluster`. By default it is for all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hub: Option<String>,
    /// The labels of its Secret.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    /// The annotations of its Secret. Without any, a source that reads one is not evaluated.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub annotations: Labels,
    /// Parameters that it has and whose values are left out, such as `metadata.annotations.token`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub hidden: BTreeSet<String>,
    /// What charts see as `.Capabilities.KubeVersion`, such as "1.33.2".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kube_version: Option<String>,
    /// What charts see in `.Capabilities.APIVersions`, each as `GROUP/VERSION` or `GROUP/VERSION/KIND`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub api_versions: Vec<String>,
}

impl ClusterConfig {
    /// Whether it is Argo CD's own cluster as that is without a Secret, which no selector matches.
    pub fn is_implicit(&self) -> bool {
        self.name == "in-cluster" && self.secret.is_none() && self.labels.is_empty() && self.annotations.is_empty()
    }

    pub fn has_capabilities(&self) -> bool {
        self.kube_version.is_some() || !self.api_versions.is_empty()
    }

    pub fn registered(&self) -> RegisteredCluster {
        let own_server = (self.name == "in-cluster").then(|| IN_CLUSTER.to_owned());
        let mut cluster = RegisteredCluster {
            secret: self.secret.clone().unwrap_or_else(|| self.name.clone()),
            name: self.name.clone(),
            server: self.server.clone().or(own_server).unwrap_or_default(),
            project: self.project.clone().unwrap_or_default(),
            labels: self.labels.clone(),
            annotations: self.annotations.clone(),
            ..RegisteredCluster::default()
        };
        cluster.labels.insert(SECRET_TYPE.to_owned(), "cluster".to_owned());
        if cluster.server.is_empty() {
            cluster.hide("server");
        }
        self.hidden.iter().for_each(|parameter| cluster.hide(parameter));
        cluster
    }

    /// The key that is wrong, and why.
    fn mistake(&self) -> Option<(&'static str, String)> {
        let is_version = |text: &str| {
            let numbers = text.trim_start_matches('v').split(['-', '+']).next().unwrap_or_default();
            (2..=3).contains(&numbers.split('.').count()) && numbers.split('.').all(|part| part.parse::<u32>().is_ok())
        };
        let is_api = |text: &str| !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "./-".contains(c));
        if self.name.trim().is_empty() {
            return Some(("name", "a cluster's name is empty".to_owned()));
        }
        if let Some(version) = self.kube_version.as_deref().filter(|version| !is_version(version)) {
            return Some(("kubeVersion", format!("`{version}` is not a version such as \"1.33.2\"")));
        }
        if let Some(api) = self.api_versions.iter().find(|api| !is_api(api)) {
            return Some(("apiVersions", format!("`{api}` is not an API version such as apps/v1")));
        }
        let odd = self.hidden.iter().find(|parameter| !RegisteredCluster::can_hide(parameter))?;
        Some(("hidden", format!("`{odd}` is not a parameter such as server or metadata.labels.KEY")))
    }
}

/// The content of `gitops-clusters.yaml`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SavedClusters {
    version: u64,
    pub hubs: Vec<Hub>,
}

/// One Argo CD, with all of its clusters.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hub {
    /// The kubeconfig context that it was saved from.
    pub context: String,
    /// Tells it apart where its context has another name.
    #[serde(default)]
    pub server: String,
    /// What its root apps read, as `AppSpec::telling_paths` gives it.
    #[serde(default)]
    pub roots: BTreeSet<String>,
    pub clusters: Vec<ClusterConfig>,
}

impl Hub {
    /// Where the same Argo CD stands among others. A context's name differs between machines, and a server's address
    /// with the way to it.
    pub fn position_in(&self, others: &[Self]) -> Option<usize> {
        let by_context = others.iter().position(|other| other.context == self.context);
        let has_its_server = |other: &Self| !self.server.is_empty() && same_server(&other.server, &self.server);
        by_context.or_else(|| others.iter().position(has_its_server))
    }
}

impl Default for SavedClusters {
    fn default() -> Self {
        Self { version: VERSION, hubs: Vec::new() }
    }
}

impl SavedClusters {
    pub fn path(config: &Config) -> PathBuf {
        config.file.resolve(SAVED_CLUSTERS)
    }

    /// As places name the file.
    pub fn name(config: &Config) -> String {
        let folder = config.file.name.rfind(['/', '\\']).map_or("", |end| &config.file.name[..=end]);
        format!("{folder}{SAVED_CLUSTERS}")
    }

    /// None for a manifest that happens to have the file's name.
    pub fn parse(text: &str, config: &Config) -> Result<Option<Self>> {
        if yaml::has_api_version(text) {
            return Ok(None);
        }
        let file = ConfigFile::of(text, Self::path(config), Self::name(config));
        let saved: Self = read_versioned(text, &file, VERSION).map_err(Error::into_usage)?;
        for (index, hub) in saved.hubs.iter().enumerate() {
            let pointer = format!("/hubs/{index}");
            if saved.hubs[..index].iter().any(|earlier| earlier.context == hub.context) {
                let error = Error::usage(format!("two hubs have the context {}", hub.context));
                return Err(error.hint("remove one").at(file.place(&pointer)));
            }
            validate(&hub.clusters, &file, &format!("{pointer}/clusters"))?;
        }
        Ok(Some(saved))
    }

    pub fn to_text(&self) -> String {
        format!("{HEADING}{}", yaml::to_string(self))
    }
}

pub(super) fn validate(clusters: &[ClusterConfig], file: &ConfigFile, pointer: &str) -> Result<()> {
    let mut seen = BTreeSet::new();
    for (index, cluster) in clusters.iter().enumerate() {
        let is_repeat = !seen.insert((&cluster.hub, &cluster.name));
        let repeat = is_repeat.then(|| ("name", format!("two clusters are named {}", cluster.name)));
        if let Some((key, message)) = cluster.mistake().or(repeat) {
            return Err(Error::usage(message).at(file.place(&format!("{pointer}/{index}/{key}"))));
        }
    }
    Ok(())
}

/// A `hub` that no root has would leave its cluster unused, without a word.
pub(super) fn validate_hubs(config: &Config) -> Result<()> {
    let is_known = |hub: &String| config.roots.iter().any(|root| root.cluster.as_ref() == Some(hub));
    for (index, cluster) in config.registered_clusters.iter().enumerate() {
        if let Some(hub) = cluster.hub.as_ref().filter(|hub| !is_known(hub)) {
            return Err(Error::usage(format!("no root has the cluster {hub}"))
                .hint("give an entry of `roots` that `cluster`, or remove `hub`")
                .at(config.file.place(&format!("/registeredClusters/{index}/hub"))));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Option<SavedClusters>> {
        let config = Config::parse("version: 1", "ops/gitops.yaml".into(), "ops/gitops.yaml".into()).unwrap();
        SavedClusters::parse(text, &config)
    }

    #[test]
    fn version_1_opens_whole() {
        let saved = parse(include_str!("clusters-v1.yaml")).unwrap().unwrap();
        let [own, paris] = saved.hubs[0].clusters.as_slice() else { panic!("{saved:?}") };
        assert!(own.is_implicit() && !paris.is_implicit());
        assert_eq!(paris.kube_version.as_deref(), Some("1.30.4"));
        assert_eq!(paris.api_versions, ["apps/v1", "apps/v1/Deployment"]);
        let cluster = paris.registered();
        assert_eq!(cluster.labels["monitored"], "yes");
        assert_eq!(cluster.annotations["revision"], "1.10");
        assert_eq!(cluster.annotations["token"], "stand-in-token");
        assert_eq!(parse(&saved.to_text()).unwrap(), Some(saved));
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        let complaint = |cluster: &str| {
            let text = format!("version: 1\nhubs:\n- context: a\n  clusters:\n  - name: paris\n  - {cluster}\n");
            parse(&text).unwrap_err().to_string()
        };
        for (cluster, expected) in [
            ("{name: paris}", "two clusters are named paris"),
            ("{name: b, lables: {}}", "unknown key `lables`"),
            ("{name: b, kubeVersion: 1.30}", "expected a string"),
            ("{name: b, kubeVersion: latest}", "`latest` is not a version"),
            ("{name: b, apiVersions: ['a/v1,b/v1']}", "is not an API version"),
            ("{name: b, hidden: [token]}", "`token` is not a parameter"),
        ] {
            let complaint = complaint(cluster);
            assert!(
                complaint.starts_with("ops/gitops-clusters.yaml:6: ") && complaint.contains(expected),
                "{complaint}"
            );
        }
        assert!(parse("version: 2\nfleets: []").unwrap_err().message.contains("reads version 1, not 2"));
        assert_eq!(parse("apiVersion: argoproj.io/v1alpha1\nkind: ApplicationSet\n").unwrap(), None);
    }
}
