//! What `--keep-data` keeps of all that an app is about to delete.

use std::collections::{BTreeMap, BTreeSet};

use gitops_shared::cluster::{Cluster, Query, Reader, Resource};
use gitops_shared::object::{Object, ObjectId, split_api_version};
use gitops_shared::sync::{Data, has_claims, template_of_claim};
use gitops_shared::workload::pod_spec_pointer;
use gitops_shared::{Finding, Result, Status, threads};
use serde_json::Value;

use crate::ids;

/// No real chain of owners is this long, but a cycle is.
const MOST_OWNERS: usize = 8;

#[derive(Default)]
pub struct Kept {
    /// Each with its apiVersion.
    pub objects: BTreeMap<ObjectId, String>,
    /// StatefulSets that would delete their claims.
    pub owners_of_claims: Vec<Value>,
    pub findings: Vec<Finding>,
}

struct Keeper<'a> {
    cluster: &'a Cluster,
    /// What the app would delete, as the cluster has it.
    doomed: BTreeMap<ObjectId, Value>,
    /// What may name the Secrets that open the data.
    users: Vec<Value>,
    kept: Kept,
}

/// `doomed` gives each object's apiVersion.
pub fn to_keep(cluster: &Cluster, doomed: &BTreeMap<ObjectId, String>) -> Result<Kept> {
    let live = read_all(cluster, doomed.iter().filter(|(id, _)| !id.is("", "Secret")))?;
    let live = live.into_iter().map(|object| (object.id(), object)).collect();
    let mut keeper = Keeper { cluster, doomed: live, users: Vec::new(), kept: Kept::default() };

    let holds_data = |object: &&Value| object.is("", "PersistentVolume") || Data::of(object) == Some(Data::Database);
    for object in keeper.doomed.values().filter(holds_data).cloned().collect::<Vec<_>>() {
        keeper.keep_in_use(object);
    }
    let own_namespaces: BTreeSet<&str> =
        doomed.keys().filter(|id| id.is("", "Namespace")).map(|id| id.name.as_str()).collect();
    let namespaces = doomed.keys().map(|id| id.namespace.as_str()).filter(|namespace| !namespace.is_empty());
    for namespace in namespaces.chain(own_namespaces.iter().copied()).collect::<BTreeSet<_>>() {
        keeper.keep_claims_in(namespace, own_namespaces.contains(namespace))?;
        keeper.keep_secrets_in(namespace, doomed)?;
    }
    Ok(keeper.kept)
}

pub fn read(cluster: &Cluster, api_version: &str, id: &ObjectId) -> Result<Option<Value>> {
    let Some(resource) = cluster.resource(api_version, &id.kind)? else { return Ok(None) };
    cluster.get(&resource.named(&id.namespace, &id.name))
}

/// Those that exist, of objects that are each given with its apiVersion.
pub fn read_all<'a>(cluster: &Cluster, wanted: impl Iterator<Item = (&'a ObjectId, &'a String)>) -> Result<Vec<Value>> {
    let reader = Reader::default();
    let read = |(id, api_version): &(&ObjectId, &String)| {
        let Some(resource) = cluster.resource(api_version, &id.kind)? else { return Ok(None) };
        reader.get(cluster, &resource.named(&id.namespace, &id.name))
    };
    threads::each(&wanted.collect::<Vec<_>>(), read).into_iter().filter_map(Result::transpose).collect()
}

fn mentions(value: &Value, name: &str) -> bool {
    match value {
        Value::String(text) => text == name,
        Value::Array(items) => items.iter().any(|item| mentions(item, name)),
        Value::Object(fields) => fields.values().any(|field| mentions(field, name)),
        _ => false,
    }
}

impl Keeper<'_> {
    fn keep_in_use(&mut self, object: Value) {
        self.kept.objects.insert(object.id(), object.api_version().to_owned());
        self.users.push(object);
    }

    /// The doomed object, if any, whose deletion makes Kubernetes delete this one.
    fn doomed_owner(&self, object: &Value, namespace: &str) -> Result<Option<Value>> {
        let mut references = object.list("/metadata/ownerReferences").to_vec();
        for _ in 0..MOST_OWNERS {
            let Some(reference) = references.pop() else { break };
            let api_version = reference.text("/apiVersion");
            let id = ObjectId::new(
                split_api_version(api_version).0,
                reference.text("/kind"),
                namespace,
                reference.text("/name"),
            );
            let of_cluster = ObjectId { namespace: String::new(), ..id.clone() };
            if let Some(owner) = self.doomed.get(&id).or(self.doomed.get(&of_cluster)) {
                return Ok(Some(owner.clone()));
            }
            references.extend(
                read(self.cluster, api_version, &id)?
                    .iter()
                    .flat_map(|owner| owner.list("/metadata/ownerReferences").to_vec()),
            );
        }
        Ok(None)
    }

    fn keep_claims_in(&mut self, namespace: &str, is_namespace_doomed: bool) -> Result<()> {
        let claims: Vec<Value> =
            self.cluster.list(&Resource::CLAIMS, &Query::in_namespace(namespace).metadata_only())?;
        for claim in &claims {
            // An ephemeral volume is meant to go with its pod.
            if claim.text("/metadata/ownerReferences/0/kind") == "Pod" && !self.has_a_template(claim) {
                continue;
            }
            let id = ObjectId::new("", &Resource::CLAIMS.kind, namespace, claim.name());
            let uses_it = |object: &&Value| {
                let mounts_it = pod_spec_pointer(object).is_some_and(|pod| {
                    object
                        .at(pod)
                        .list("/volumes")
                        .iter()
                        .any(|volume| volume.text("/persistentVolumeClaim/claimName") == id.name)
                });
                object.namespace() == namespace && (mounts_it || template_of_claim(object, &id.name).is_some())
            };
            let users: Vec<Value> = self.doomed.values().filter(uses_it).cloned().collect();
            let owner = self.doomed_owner(claim, namespace)?;
            if users.is_empty() && owner.is_none() && !is_namespace_doomed && !self.doomed.contains_key(&id) {
                continue;
            }
            self.kept.objects.insert(id.clone(), "v1".into());
            self.users.extend(users);
            match owner {
                Some(set) if has_claims(&set) && !self.kept.owners_of_claims.contains(&set) => {
                    self.kept.owners_of_claims.push(set)
                }
                Some(set) if has_claims(&set) => {}
                Some(owner) => self.keep_owner(&id, owner),
                None => {}
            }
        }
        Ok(())
    }

    fn has_a_template(&self, claim: &Value) -> bool {
        self.doomed
            .values()
            .any(|set| set.namespace() == claim.namespace() && template_of_claim(set, claim.name()).is_some())
    }

    fn keep_secrets_in(&mut self, namespace: &str, doomed: &BTreeMap<ObjectId, String>) -> Result<()> {
        if !self.kept.objects.keys().any(|id| id.namespace == namespace) {
            return Ok(());
        }
        let secrets: Vec<Value> =
            self.cluster.list(&Resource::SECRETS, &Query::in_namespace(namespace).metadata_only())?;
        for secret in &secrets {
            let id = ObjectId::new("", "Secret", namespace, secret.name());
            // Operators name a database's Secrets after it.
            let opens = |user: &Value| {
                mentions(&user["spec"], &id.name)
                    || Data::of(user) == Some(Data::Database) && id.name.contains(user.name())
            };
            if !self.users.iter().filter(|user| ["", namespace].contains(&user.namespace())).any(opens) {
                continue;
            }
            let owner = self.doomed_owner(secret, namespace)?;
            if owner.is_some() || doomed.contains_key(&id) {
                self.kept.objects.insert(id.clone(), "v1".into());
            }
            if let Some(owner) = owner {
                self.keep_owner(&id, owner);
            }
        }
        Ok(())
    }

    /// Kubernetes' garbage collector heeds no annotation.
    fn keep_owner(&mut self, owned: &ObjectId, owner: Value) {
        if pod_spec_pointer(&owner).is_none() {
            return self.keep_in_use(owner);
        }
        let message = format!("{} owns it, and Kubernetes deletes it with that workload", owner.id());
        let refusal = Finding::new(Status::Fail, ids::NOT_PROTECTED, owned, message);
        self.kept.findings.push(refusal.hint("take its metadata.ownerReferences off, and run this again"));
    }
}
