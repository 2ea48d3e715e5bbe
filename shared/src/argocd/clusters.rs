//! The clusters that Argo CD deploys to.

use base64::prelude::*;
use serde_json::Value;

use crate::object::{LAST_APPLIED, Labels, Object};

pub const IN_CLUSTER: &str = "https://kubernetes.default.svc";

/// A cluster Secret without its credentials.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct RegisteredCluster {
    pub secret: String,
    pub name: String,
    pub server: String,
    pub project: String,
    pub labels: Labels,
    pub annotations: Labels,
}

impl RegisteredCluster {
    pub fn from_secret(secret: &Value) -> Self {
        let mut annotations = secret.string_map("/metadata/annotations");
        // It holds a copy of the credentials.
        annotations.remove(LAST_APPLIED);
        let field = |key| secret_text(secret, key);
        Self {
            secret: secret.name().to_owned(),
            name: field("name"),
            server: field("server"),
            project: field("project"),
            labels: secret.string_map("/metadata/labels"),
            annotations,
        }
    }
}

/// One key of a Secret, live or as a manifest, as text.
pub fn secret_text(secret: &Value, key: &str) -> String {
    let decoded = || BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok();
    let plain = secret["stringData"][key].as_str().map(str::to_owned);
    plain.unwrap_or_else(|| String::from_utf8_lossy(&decoded().unwrap_or_default()).into_owned())
}

pub fn same_server(a: &str, b: &str) -> bool {
    fn bare(url: &str) -> &str {
        url.trim_end_matches('/').trim_end_matches(":443")
    }
    bare(a).eq_ignore_ascii_case(bare(b))
}
