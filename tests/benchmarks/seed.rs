//! Filling a lab with many objects. The API server creates a few hundred a second, so they go straight
//! into its etcd, from which it serves them like any others.

use base64::prelude::*;
use gitops_shared::cluster::{Query, Resource};
use gitops_shared::object::{Named, Object};
use gitops_tests::lab::Lab;
use gitops_tests::wait_until;
use serde_json::{Value, json};

/// etcd's limit on the writes of one transaction.
const BATCH: usize = 128;

pub fn seed(lab: &Lab, resource: &Resource, numbers: std::ops::Range<usize>, object: impl Fn(usize) -> Value) {
    let prefix = if *resource == Resource::NODES {
        "minions".to_owned()
    } else {
        format!("{}/{}", resource.group(), resource.plural)
    };
    let put = |number: &usize| {
        let mut object = object(*number);
        json_patch::merge(
            &mut object["metadata"],
            &json!({"uid": format!("00000000-0000-4000-8000-{number:012}"), "generation": 1, "creationTimestamp": "2026-01-01T00:00:00Z"}),
        );
        let key = format!("/registry/{prefix}/{}/{}", object.namespace(), object.name()).replace("//", "/");
        json!({"requestPut": {"key": BASE64_STANDARD.encode(key), "value": BASE64_STANDARD.encode(object.to_string())}})
    };
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    for batch in numbers.clone().collect::<Vec<_>>().chunks(BATCH) {
        let transaction = json!({"success": batch.iter().map(put).collect::<Vec<_>>()});
        agent
            .post(format!("{}/v3/kv/txn", lab.etcd))
            .send(transaction.to_string())
            .unwrap()
            .body_mut()
            .read_to_vec()
            .unwrap();
    }
    let last = Query::default().fields(&format!("metadata.name={}", object(numbers.end - 1).name())).cached();
    wait_until("the API server's cache has them", || {
        lab.cluster.list::<Named>(resource, &last).is_ok_and(|found| !found.is_empty())
    });
}
