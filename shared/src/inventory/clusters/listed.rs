//! The clusters that `gitops.yaml` and `gitops-clusters.yaml` list, in one view.

use std::path::Path;
use std::sync::Arc;

use super::ClusterSource;
use crate::argocd::RegisteredCluster;
use crate::config::{ClusterConfig, Config, Hub, SavedClusters};
use crate::render::Renderer;
use crate::repo::View;
use crate::{Error, Result, yaml};

pub(super) struct Listed {
    pub hubs: Vec<Arc<Hub>>,
    pub configured: Vec<ClusterConfig>,
}

impl Listed {
    pub fn read(config: &Config, renderer: &Renderer, view: &View) -> Result<Self> {
        let path = SavedClusters::path(config);
        let mut hubs = Vec::new();
        if path.exists() {
            let text = yaml::read(&path).map_err(Error::into_usage)?;
            hubs = SavedClusters::parse(&text, config)?.unwrap_or_default().hubs;
        }
        let mut configured = config.registered_clusters.clone();

        // A change that first tells of the clusters, or mends the file, creates no app. So where the revision has
        // no list that can be read, the work tree's stands for it.
        if !hubs.is_empty()
            && let Some(text) = at_revision(&path, renderer, view)?
            && let Ok(Some(earlier)) = SavedClusters::parse(&text, config)
        {
            for hub in &mut hubs {
                if let Some(position) = hub.position_in(&earlier.hubs) {
                    // The work tree's `gitops.yaml` knows it by its present context.
                    *hub = Hub { context: hub.context.clone(), ..earlier.hubs[position].clone() };
                }
            }
        }
        if !configured.is_empty()
            && let Some(text) = at_revision(&config.file.path, renderer, view)?
            && let Ok(earlier) = Config::parse(&text, config.file.path.clone(), config.file.name.clone())
            && !earlier.registered_clusters.is_empty()
        {
            configured = earlier.registered_clusters;
        }
        Ok(Self { hubs: hubs.into_iter().map(Arc::new).collect(), configured })
    }
}

/// The clusters that have a Secret. An entry of `gitops.yaml` changes what it gives of the saved one before it.
pub(super) fn clusters_in(entries: &[(ClusterSource, &ClusterConfig)]) -> Vec<RegisteredCluster> {
    let mut clusters: Vec<RegisteredCluster> = Vec::new();
    for (source, entry) in entries.iter().filter(|(_, entry)| !entry.is_implicit()) {
        let mut cluster = entry.registered();
        let Some(saved) = clusters.iter_mut().find(|saved| saved.name == cluster.name) else {
            cluster.has_untold_annotations = *source == ClusterSource::Config && entry.annotations.is_empty();
            clusters.push(cluster);
            continue;
        };
        for (parameter, value) in cluster.told() {
            saved.tell(&parameter, value);
        }
    }
    clusters
}

/// None if the view is no revision, or lacks the file.
fn at_revision(path: &Path, renderer: &Renderer, view: &View) -> Result<Option<String>> {
    let repositories = &renderer.repositories;
    let (View::Revision(_), Some(checkout)) = (view, repositories.checkouts.first()) else { return Ok(None) };
    let tree = repositories.tree_of_checkout(checkout, view)?;
    checkout.relative(path).filter(|file| tree.has_file(file)).map(|file| tree.read(&file)).transpose()
}
