//! The workloads that Argo CD runs as, where it runs as any.

use jiff::Timestamp;
use serde_json::Value;

use super::{ArgoCd, Query, Resource};
use crate::Result;
use crate::object::{Object, ObjectId};
use crate::versions::{self, Version};
use crate::workload::Replicas;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    ApplicationController,
    RepoServer,
    ApplicationSetController,
    Redis,
    Server,
}

impl Role {
    /// Whether no app is synced without it.
    pub fn is_needed_to_sync(self) -> bool {
        matches!(self, Self::ApplicationController | Self::RepoServer)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::ApplicationController => "application-controller",
            Self::RepoServer => "repo-server",
            Self::ApplicationSetController => "applicationset-controller",
            Self::Redis => "redis",
            Self::Server => "server",
        }
    }

    fn of(workload: &Value) -> Option<Self> {
        let name = workload
            .label("app.kubernetes.io/name")
            .filter(|name| name.starts_with("argocd"))
            .unwrap_or(workload.name());
        let is_argo_cd = name.contains("argo")
            || name.contains("gitops")
            || workload.label("app.kubernetes.io/part-of") == Some("argocd");
        let is_other_server =
            ["dex", "commit", "image-updater", "rollouts", "workflow"].iter().any(|word| name.contains(word));
        let roles =
            [Self::ApplicationController, Self::RepoServer, Self::ApplicationSetController, Self::Redis, Self::Server];
        roles.into_iter().find(|role| is_argo_cd && !is_other_server && name.contains(role.name()))
    }
}

#[derive(Debug, Clone)]
pub struct Component {
    pub role: Role,
    /// "Deployment argocd-server".
    pub workload: String,
    pub id: ObjectId,
    pub wanted: u64,
    pub ready: u64,
    pub image: String,
    pub created: Option<Timestamp>,
}

impl Component {
    /// The release of Argo CD that its image's tag names.
    pub fn version(&self) -> Option<Version> {
        if self.role == Role::Redis {
            return None;
        }
        let without_digest = self.image.split('@').next()?;
        let (_, tag) = without_digest.rsplit('/').next()?.split_once(':')?;
        versions::parse(tag.split(['-', '_']).next()?)
    }

    pub fn of(workload: &Value) -> Option<Self> {
        let Replicas { wanted, ready } = Replicas::of(workload);
        Some(Self {
            role: Role::of(workload)?,
            workload: format!("{} {}", workload.kind(), workload.name()),
            id: ObjectId::new("apps", workload.kind(), workload.namespace(), workload.name()),
            wanted,
            ready,
            image: workload.text("/spec/template/spec/containers/0/image").to_owned(),
            created: workload.text("/metadata/creationTimestamp").parse().ok(),
        })
    }
}

impl ArgoCd {
    pub fn components(&self) -> Result<Vec<Component>> {
        let mut components = Vec::new();
        for resource in [Resource::STATEFUL_SETS, Resource::DEPLOYMENTS] {
            let component = |workload: Value| Component::of(&resource.with_kind(workload));
            components.extend(self.cluster.list_map(&resource, &Query::in_namespace(&self.namespace), component)?);
        }
        components.sort_by_key(|component| component.role);
        Ok(components)
    }
}
