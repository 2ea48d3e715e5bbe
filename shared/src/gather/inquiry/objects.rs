//! One cluster's objects, for a diagnosis.

use serde_json::Value;

use crate::Result;
use crate::cluster::{Cluster, Query, Resource};
use crate::memo::Memo;
use crate::object::ObjectId;
use crate::waiting::Objects;

pub(super) struct ClusterObjects {
    cluster: Cluster,
    /// The start of a command that reaches it.
    kubectl: String,
    objects: Memo<ObjectId, Result<Option<Value>>>,
    /// By group, kind, namespace and selector.
    lists: Memo<[String; 4], Result<Vec<Value>>>,
    events: Memo<ObjectId, Result<Vec<Value>>>,
}

impl ClusterObjects {
    pub fn new(cluster: Cluster, kubectl: String) -> Self {
        Self { cluster, kubectl, objects: Memo::default(), lists: Memo::default(), events: Memo::default() }
    }
}

impl Objects for ClusterObjects {
    fn get(&self, id: &ObjectId) -> Result<Option<Value>> {
        self.objects.get(id.clone(), || match self.cluster.resource_of(&id.group, &id.kind)? {
            Some(resource) => self.cluster.get(&resource.named(&id.namespace, &id.name)),
            None => Ok(None),
        })
    }

    fn list(&self, group: &str, kind: &str, namespace: &str, selector: &str) -> Result<Vec<Value>> {
        self.lists.get([group, kind, namespace, selector].map(str::to_owned), || {
            let Some(resource) = self.cluster.resource_of(group, kind)? else { return Ok(Vec::new()) };
            let named = |object: Value| Some(resource.with_kind(object));
            self.cluster.list_map(&resource, &Query::in_namespace(namespace).labels(selector), named)
        })
    }

    fn events(&self, id: &ObjectId) -> Result<Vec<Value>> {
        let namespace = if id.namespace.is_empty() { "default" } else { &id.namespace };
        let query = Query::in_namespace(namespace).fields(&format!("involvedObject.name={}", id.name));
        let of_its_kind = |event: Value| (event["involvedObject"]["kind"] == id.kind.as_str()).then_some(event);
        self.events.get(id.clone(), || self.cluster.list_map(&Resource::EVENTS, &query, of_its_kind))
    }

    fn plural_of(&self, group: &str, kind: &str) -> Result<Option<String>> {
        Ok(self.cluster.resource_of(group, kind)?.map(|resource| resource.plural.into_owned()))
    }

    fn kind_of(&self, group: &str, plural: &str) -> Result<Option<String>> {
        Ok(self.cluster.resource_named(&format!("{plural}.{group}"))?.map(|resource| resource.kind.into_owned()))
    }

    fn kubectl(&self) -> String {
        self.kubectl.clone()
    }
}
