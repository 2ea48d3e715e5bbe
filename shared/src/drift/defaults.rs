//! What the API server fills in, where that would otherwise look like a change.

use serde_json::Value;

use super::{Change, FieldPath, Segment};

/// Writing out, or leaving out, what the server fills in changes no immutable field.
pub fn is_only_spelled_out(change: &Change) -> bool {
    const DEFAULTS: [&str; 8] = [
        "Opaque",
        "OrderedReady",
        "Filesystem",
        "v1",
        "PersistentVolumeClaim",
        "NonIndexed",
        "rbac.authorization.k8s.io",
        "Immediate",
    ];
    match (&change.before, &change.after) {
        (Some(only), None) | (None, Some(only)) => {
            DEFAULTS.iter().any(|default| only == default)
                || crate::object::is_empty(only)
                || change.path.ends_with("reclaimPolicy") && only == "Delete"
        }
        _ => false,
    }
}

/// A port's number is the key of its item, so an edit of it is a whole item, with what the API server filled in.
pub fn is_of_a_port(path: &FieldPath, live: &Value) -> bool {
    let [.., Segment::Field(list), Segment::Keyed(key, number), Segment::Field(field)] = &path.0[..] else {
        return false;
    };
    let targets_itself = field == "targetPort" && *key == "port" && live == number;
    list == "ports" && (targets_itself || field == "protocol" && live == "TCP")
}
