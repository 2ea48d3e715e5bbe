//! Sparing Argo CD's controller most of its work on a small machine.
//!
//! For each object that it applies, it parses the OpenAPI document of the object's group, megabytes long, only to
//! learn whether the API server validates fields. It keeps those documents in kubectl's HTTP cache. So that cache is
//! filled beforehand with the server's own documents, cut down to the part that answers the question.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256, Sha512};

use super::{Lab, raw};

/// The groups with large documents that tests apply often.
const GROUPS: [&str; 4] = ["api/v1", "apis/apps/v1", "apis/batch/v1", "apis/argoproj.io/v1alpha1"];

#[derive(Deserialize, Serialize)]
struct Document {
    openapi: String,
    paths: BTreeMap<String, Operations>,
}

#[derive(Deserialize, Serialize)]
struct Operations {
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<Operation>,
}

#[derive(Deserialize, Serialize)]
struct Operation {
    #[serde(rename = "x-kubernetes-group-version-kind")]
    kind: Value,
    #[serde(default)]
    parameters: Vec<Parameter>,
}

#[derive(Deserialize, Serialize)]
struct Parameter {
    name: String,
    #[serde(rename = "in")]
    location: String,
}

/// `cache` is for `KUBECACHEDIR`. kubectl itself needs the whole documents, so it must not share it.
pub(super) fn fill(lab: &Lab, cache: &Path) {
    let folder = cache.join("http");
    fs::create_dir_all(&folder).unwrap();
    for group in GROUPS {
        let whole = raw::get(&lab.server, &lab.token, &format!("/openapi/v3/{group}")).unwrap();
        let address = format!("/openapi/v3/{group}?hash={}", hex::encode_upper(Sha512::digest(&whole)));
        let document: Document = serde_json::from_str(&whole).unwrap();
        let body = serde_json::to_string(&document).unwrap();
        let response = format!(
            "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\
             Date: Mon, 01 Jan 2024 00:00:00 GMT\r\nExpires: Fri, 01 Jan 2100 00:00:00 GMT\r\n\r\n{body}",
            body.len()
        );
        // An entry is named by the hash of its URL, and begins with the hash of the rest.
        let url = format!("{}{address}&timeout=32s", lab.server);
        let entry = [&Sha256::digest(&response)[..], response.as_bytes()].concat();
        fs::write(folder.join(hex::encode(Sha256::digest(url))), entry).unwrap();
    }
}
