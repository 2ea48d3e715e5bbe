//! Taking a finished test's objects out of a shared lab, where they would cost every later test processor time.
//!
//! This runs while a test unwinds, and what it deletes may go by itself meanwhile, so it ignores errors.

use gitops_shared::cluster::{Patch, Query, Resource, Write};
use gitops_shared::object::Object;
use serde_json::{Value, json};

use super::Lab;

/// A parent that is syncing may create a child once more.
const ROUNDS: usize = 3;

impl Lab {
    /// Deletes the projects, sets and apps whose names begin with `name`, and the apps of a repository.
    pub fn clear_apps(&self, name: &str, repo_url: &str) {
        let is_own =
            |object: &Value| object.name().starts_with(name) || object.text("/spec/source/repoURL") == repo_url;
        let without_cascade = json!({"metadata": {"finalizers": null}});
        for _ in 0..ROUNDS {
            let mut is_clear = true;
            // Projects first, or other tests' commands would find pauses of apps that are gone.
            for resource in [Resource::PROJECTS, Resource::APPLICATION_SETS, Resource::APPLICATIONS] {
                let all: Vec<Value> = self.cluster.list(&resource, &Query::default().cached()).unwrap_or_default();
                for object in all.into_iter().filter(is_own) {
                    is_clear = false;
                    let address = resource.named(object.namespace(), object.name());
                    if !object.list("/metadata/finalizers").is_empty() {
                        self.cluster.patch::<Value>(&address, Patch::Merge(&without_cascade), Write::REAL).ok();
                    }
                    self.cluster.delete_record(&address).ok();
                }
            }
            if is_clear {
                return;
            }
        }
    }

    /// Deletes what Kubernetes' controllers and the kubelet would go on looking after. Deleting the namespace
    /// itself costs a request for every kind.
    pub fn clear_workloads(&self, namespace: &str) {
        let jobs = Resource::known("batch/v1", "Job", "jobs", true);
        let claims = Resource::known("v1", "PersistentVolumeClaim", "persistentvolumeclaims", true);
        let autoscalers =
            Resource::known("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", true);
        for resource in [autoscalers, Resource::DEPLOYMENTS, Resource::STATEFUL_SETS, jobs, Resource::PODS, claims] {
            self.cluster.delete_record(&resource.all_in(namespace)).ok();
        }
    }
}
