//! The fields of built-in kinds that cannot be changed once the object exists.

use serde_json::Value;

use super::Change;
use crate::object::Object;

/// Whether the API server refuses this change to an existing object.
pub fn is_immutable(existing: &Value, change: &Change) -> bool {
    if super::defaults::is_only_spelled_out(change) {
        return false;
    }
    let under = |parent: &[&str], fields: &[&str]| {
        fields.iter().any(|field| change.path.starts_with(&[parent, &[field]].concat()))
    };
    let in_spec = |fields: &[&str]| under(&["spec"], fields);
    let in_spec_but = |free: &[&str]| change.path.starts_with(&["spec"]) && !in_spec(free);
    match (existing.group(), existing.kind()) {
        ("apps", "Deployment" | "DaemonSet" | "ReplicaSet") => in_spec(&["selector"]),
        ("apps", "StatefulSet") => in_spec(&["selector", "serviceName", "podManagementPolicy", "volumeClaimTemplates"]),
        ("batch", "Job") => in_spec(&["selector", "template", "completionMode", "podFailurePolicy"]),
        ("", "Service") => {
            // One that named no address was given one, and cannot become headless.
            let becomes_headless =
                in_spec(&["clusterIP"]) && change.after.as_ref().is_some_and(|after| after == "None");
            let had_an_address =
                change.before.is_some() || becomes_headless && existing.text("/spec/type") != "ExternalName";
            in_spec(&["clusterIP", "clusterIPs", "loadBalancerClass"]) && had_an_address && change.after.is_some()
        }
        ("", "PersistentVolumeClaim") => {
            let size = |value: &Option<Value>| value.as_ref().and_then(super::quantity);
            let shrinks = change.path.ends_with("storage") && size(&change.after) < size(&change.before);
            let fills_in = change.before.is_none() && in_spec(&["storageClassName", "volumeName"]);
            shrinks || !fills_in && in_spec_but(&["resources", "volumeAttributesClassName"])
        }
        ("", "PersistentVolume") => in_spec(&["csi", "hostPath", "local", "nfs", "volumeMode", "nodeAffinity"]),
        ("", "Secret" | "ConfigMap") => {
            under(&[], &["type"])
                || existing["immutable"] == true && under(&[], &["data", "stringData", "binaryData", "immutable"])
        }
        ("rbac.authorization.k8s.io", "RoleBinding" | "ClusterRoleBinding") => under(&[], &["roleRef"]),
        ("storage.k8s.io", "StorageClass") => {
            under(&[], &["provisioner", "parameters", "reclaimPolicy", "volumeBindingMode"])
        }
        ("scheduling.k8s.io", "PriorityClass") => under(&[], &["value", "preemptionPolicy"]),
        ("networking.k8s.io", "IngressClass") => in_spec(&["controller"]),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => in_spec(&["scope", "group"]),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::drift::changes;

    #[test]
    fn a_claim_may_grow_but_not_shrink_or_change_class() {
        let claim = |size, class| json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": {"resources": {"requests": {"storage": size}}, "storageClassName": class}});
        let live = claim("2Gi", "fast");
        let refused = |wanted| changes(&live, &wanted).iter().any(|change| is_immutable(&live, change));
        assert_eq!(
            [claim("10Gi", "fast"), claim("900Mi", "fast"), claim("2Gi", "slow")].map(refused),
            [false, true, true]
        );
    }
}
