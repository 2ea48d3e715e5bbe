//! What Argo CD's server generates into `argocd-secret` when it first starts. A rebuild generates it anew.

use base64::prelude::*;
use gitops_shared::Result;
use gitops_shared::cluster::{Cluster, Resource};
use gitops_shared::drift::{FieldPath, Segment, claims_on};
use gitops_shared::object::Object;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

/// The server stores the first password in two Secrets, one after the other.
const ONE_START: SignedDuration = SignedDuration::from_secs(5);

/// The generated part of this object, as a manifest would declare it.
pub fn generated_part(cluster: &Cluster, live: &Value) -> Result<Option<Value>> {
    if !live.is_secret() || live.name() != "argocd-secret" {
        return Ok(None);
    }
    let initial = cluster.get::<Value>(&Resource::SECRETS.named(live.namespace(), "argocd-initial-admin-secret"))?;
    let first_start = initial.and_then(|initial| initial.time("/metadata/creationTimestamp"));
    let data: Value = generated_keys(live, first_start).into_iter().map(|key| (key, "")).collect();
    Ok(Some(json!({"data": data})))
}

fn generated_keys(secret: &Value, first_start: Option<Timestamp>) -> Vec<&'static str> {
    let mut keys = vec!["tls.crt", "tls.key"];
    // A password that someone has chosen since is written by the server too, and a rebuild does lose it.
    let times = password_time(secret).zip(first_start);
    if times.is_some_and(|(set, started)| set.duration_since(started).abs() <= ONE_START) {
        keys.extend(["admin.password", "admin.passwordMtime"]);
    }
    keys.retain(|key| is_written_by_the_server(secret, key));
    keys
}

fn password_time(secret: &Value) -> Option<Timestamp> {
    let bytes = BASE64_STANDARD.decode(secret.text("/data/admin.passwordMtime")).ok()?;
    String::from_utf8(bytes).ok()?.parse().ok()
}

/// With `--core`, the argocd CLI runs that server under its own name.
fn is_written_by_the_server(secret: &Value, key: &str) -> bool {
    let path = FieldPath(vec![Segment::Field("data".into()), Segment::Field(key.into())]);
    let claims = claims_on(secret, &path);
    !claims.is_empty() && claims.iter().all(|claim| ["argocd-server", "argocd"].contains(&claim.manager))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secret(certificate_by: &str, password_set: &str) -> Value {
        let claim = |manager, [one, other]: [&str; 2]| json!({"manager": manager, "fieldsV1": {"f:data": {format!("f:{one}"): {}, format!("f:{other}"): {}}}});
        let claims = [
            claim(certificate_by, ["tls.crt", "tls.key"]),
            claim("argocd-server", ["admin.password", "admin.passwordMtime"]),
        ];
        let set = BASE64_STANDARD.encode(password_set);
        let data = json!({"tls.crt": "eA==", "tls.key": "eA==", "admin.password": "eA==", "admin.passwordMtime": set});
        json!({"metadata": {"managedFields": claims}, "data": data})
    }

    #[test]
    fn what_a_person_has_chosen_does_not_count_as_generated() {
        let start = "2030-01-01T10:00:00Z";
        let started = start.parse().ok();
        let certificate = ["tls.crt", "tls.key"];
        let password = ["admin.password", "admin.passwordMtime"];
        assert_eq!(generated_keys(&secret("argocd-server", start), started), [certificate, password].concat());
        assert_eq!(generated_keys(&secret("kubectl-patch", start), started), password);
        assert_eq!(generated_keys(&secret("argocd", "2030-01-01T10:05:00Z"), started), certificate);
        assert_eq!(generated_keys(&secret("argocd", start), None), certificate);
    }
}
