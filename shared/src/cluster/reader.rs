//! Reading many objects by name, with one list in the place of hundreds of requests.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::{Address, Cluster, Resource};
use crate::Result;
use crate::memo::Memo;
use crate::object::Object;

/// How many objects of one kind and namespace are asked for before the others are listed.
const MOST_SINGLE_READS: usize = 30;

/// A list is made once, so take a new reader to see what has been written since.
#[derive(Default)]
pub struct Reader {
    /// By server and path.
    collections: Memo<(String, String), Arc<Collection>>,
}

#[derive(Default)]
struct Collection {
    reads: AtomicUsize,
    listed: OnceLock<Result<HashMap<String, Packed>>>,
}

/// An object as JSON text, which takes a tenth of the memory.
struct Packed(String);

impl Reader {
    pub fn get(&self, cluster: &Cluster, address: &Address) -> Result<Option<Value>> {
        let resource = &address.resource;
        // No Secret is read that was not asked for, and CRDs are too large.
        if *resource == Resource::SECRETS || *resource == Resource::CRDS {
            return cluster.get(address);
        }
        let key = (cluster.server.to_string(), resource.all_in(&address.namespace).path());
        let collection = self.collections.get(key, Arc::default);
        if collection.reads.fetch_add(1, Ordering::Relaxed) < MOST_SINGLE_READS {
            return cluster.get(address);
        }
        match collection.listed.get_or_init(|| list(cluster, address)) {
            Ok(listed) if let Some(object) = listed.get(&address.name) => Ok(Some(object.unpacked())),
            // It may be on a later page, and the right to get does not include the right to list.
            Ok(_) | Err(_) => cluster.get(address),
        }
    }
}

fn list(cluster: &Cluster, member: &Address) -> Result<HashMap<String, Packed>> {
    let pack = |object: Value| {
        let object = member.resource.with_kind(object);
        Some((object.name().to_owned(), Packed(object.to_string())))
    };
    Ok(cluster.first_page(&member.resource, &member.namespace, pack)?.into_iter().collect())
}

impl Packed {
    fn unpacked(&self) -> Value {
        serde_json::from_str(&self.0).expect("serde_json has read this once already")
    }
}
