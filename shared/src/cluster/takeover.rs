//! Server-side apply that leaves nothing stale.
//!
//! A forced apply takes over only the fields that it sets. A field that `helm` or an earlier
//! `kubectl apply` set, and that the new manifest drops, would stay for ever. So those tools'
//! claims are first made ours, and the apply then removes what is no longer declared.

use serde_json::{Value, json};

use super::FIELD_MANAGER;
use crate::object::Object;

/// The managedFields with the replaced writers' claims merged into ours; none if there are none.
pub fn claims_taken_over(claims: &[Value], is_replaced: impl Fn(&str) -> bool) -> Option<Vec<Value>> {
    let is_ours = |claim: &Value| claim["manager"] == FIELD_MANAGER && claim["operation"] == "Apply";
    let (taken, mut kept): (Vec<Value>, Vec<Value>) = claims
        .iter()
        .cloned()
        .partition(|claim| claim["subresource"].is_null() && (is_ours(claim) || is_replaced(claim.text("/manager"))));
    let mut ours = taken.iter().find(|claim| !is_ours(claim))?.clone();
    for claim in &taken {
        json_patch::merge(&mut ours["fieldsV1"], &claim["fieldsV1"]);
    }
    json_patch::merge(&mut ours, &json!({"manager": FIELD_MANAGER, "operation": "Apply"}));
    kept.push(ours);
    Some(kept)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_replaced_writers_lose_their_claims() {
        let claim = |manager: &str, operation: &str, field: &str| json!({"manager": manager, "operation": operation, "fieldsV1": {"f:spec": {field: {}}}});
        let claims =
            [claim("helm", "Update", "f:a"), claim("injector", "Update", "f:b"), claim(FIELD_MANAGER, "Apply", "f:c")];
        let merged = claims_taken_over(&claims, |manager| manager == "helm").unwrap();
        let ours =
            json!({"manager": FIELD_MANAGER, "operation": "Apply", "fieldsV1": {"f:spec": {"f:a": {}, "f:c": {}}}});
        assert_eq!(merged, [claims[1].clone(), ours]);
        assert_eq!(claims_taken_over(&merged, |manager| manager == "helm"), None);
    }
}
