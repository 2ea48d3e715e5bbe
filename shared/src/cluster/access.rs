//! Who the user is and what they may do, as the API server sees it. Every user may ask both.

use serde_json::json;

use super::{Address, Cluster, Resource, Write};
use crate::Result;
use crate::object::Object;

const SELF_REVIEWS: Resource =
    Resource::known("authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews", false);
const ACCESS_REVIEWS: Resource =
    Resource::known("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews", false);

impl Cluster {
    pub fn user(&self) -> Result<String> {
        let review = json!({"apiVersion": SELF_REVIEWS.api_version, "kind": SELF_REVIEWS.kind});
        match self.create(&SELF_REVIEWS.all_in(""), &review, Write::REAL) {
            Ok(answer) => Ok(answer.text("/status/userInfo/username").to_owned()),
            // Servers before 1.28 cannot tell, which is no reason to stop.
            Err(error) if error.is_not_found() || error.is_forbidden() => {
                Ok(format!("the user of context {}", self.context))
            }
            Err(error) => Err(error),
        }
    }

    pub fn may(&self, verb: &str, address: &Address) -> Result<bool> {
        let review = json!({
            "apiVersion": ACCESS_REVIEWS.api_version,
            "kind": ACCESS_REVIEWS.kind,
            "spec": {"resourceAttributes": {
                "verb": verb,
                "group": address.resource.group(),
                "resource": address.resource.plural,
                "subresource": address.subresource,
                "namespace": address.namespace,
                "name": address.name,
            }},
        });
        Ok(self.create(&ACCESS_REVIEWS.all_in(""), &review, Write::REAL)?["status"]["allowed"] == true)
    }
}
