//! Stored versions, and their migration.

use gitops_shared::object::Object;
use gitops_tests::lab::Lab;
use gitops_tests::proxy::{Fault, Proxy};
use serde_json::json;

use super::{Group, text_fields};

#[test]
fn a_stored_version_goes_only_after_a_migration_which_survives_being_cut() {
    let group = Group::new(Lab::bare());
    let crds = |release, versions| {
        [group.crd("Fine", release, &["v1"], json!({})), group.crd("Route", release, versions, text_fields(&["host"]))]
    };
    let (name, route) =
        (group.full("Route"), |version, name: &str| group.object("Route", version, name, json!({"host": name})));
    crds("1.0.0", &["v1alpha1"]).iter().for_each(|crd| group.install(crd));
    (0..520).for_each(|number| group.lab.apply_object(&route("v1alpha1", &format!("r{number}"))));

    let refused = group
        .upgrade(&crds("3.0.0", &["v1"]), "--migrate-storage --allow stored-version-removed")
        .json()
        .exits(1)
        .says("intermediate release");
    assert_eq!(
        (refused.ids("fail"), group.release("Fine")),
        (vec![("stored-version-removed", name.as_str())], "1.0.0".into())
    );
    group.upgrade(&crds("2.0.0", &["v1alpha1", "v1"]), "").run().exits(0);
    group.upgrade(&crds("3.0.0", &["v1"]), "").run().exits(1).says("add --migrate-storage");

    let proxy = Proxy::injecting(group.lab, |calls| {
        calls[calls.len() - 1].uri.contains("/routes/r99?").then_some(Fault::Status(403))
    });
    group.upgrade(&crds("3.0.0", &["v1"]), "--migrate-storage").env("KUBECONFIG", &proxy.kubeconfig).run().exits(1);
    assert_eq!(
        (group.live("Route").at("/status/storedVersions"), group.release("Fine")),
        (&json!(["v1alpha1", "v1"]), "2.0.0".into())
    );

    group.upgrade(&crds("3.0.0", &["v1"]), "--migrate-storage").run().exits(0).says("rewrote 520 objects");
    assert_eq!(*group.live("Route").at("/status/storedVersions"), json!(["v1"]));
    group.lab.cluster.forget_discovery(&format!("{}/v1", group.name));
    assert_eq!(group.lab.kubectl(&["get", "-n", "default", &name, "-o", "name"]).lines().count(), 520);
    group.lab.apply_object(&route("v1", "r99"));
}

#[test]
fn a_crd_without_objects_changes_its_only_version_without_being_deleted() {
    let group = Group::new(Lab::bare());
    group.install(&group.crd("Policy", "1.0.0", &["v1alpha2"], text_fields(&["old"])));
    let (uid, new) = (
        group.live("Policy")["metadata"]["uid"].clone(),
        [group.crd("Policy", "2.0.0", &["v1alpha3"], text_fields(&["new"]))],
    );
    group.upgrade(&new, "").run().exits(1).says("no object exists");
    group.upgrade(&new, "--migrate-storage").run().exits(0);
    let live = group.live("Policy");
    assert_eq!(
        (&live["metadata"]["uid"], live.at("/status/storedVersions"), live.list("/spec/versions").len()),
        (&uid, &json!(["v1alpha3"]), 1)
    );
}

#[test]
fn claims_in_a_dropped_version_are_rewritten_even_where_storage_never_used_it() {
    let group = Group::new(Lab::bare());
    group.install(&group.crd("Grant", "1.0.0", &["v1alpha2", "v1"], text_fields(&["to"])));
    group.lab.apply_object(&group.object("Grant", "v1alpha2", "one", json!({"to": "a"})));
    let new = [group.crd("Grant", "2.0.0", &["v1"], text_fields(&["to"]))];
    assert_eq!(
        group.upgrade(&new, "").json().exits(1).ids("fail"),
        [("managed-fields-stale", group.full("Grant").as_str())]
    );
    group.upgrade(&new, "--migrate-storage").run().exits(0);
    assert_eq!(
        group.get("Grant", "v1", "one").text("/metadata/managedFields/0/apiVersion"),
        format!("{}/v1", group.name)
    );
}

#[test]
fn a_new_storage_version_that_lacks_a_field_in_use_is_refused() {
    let group = Group::new(Lab::bare());
    group.install(&group.crd("Widget", "1.0.0", &["v1"], text_fields(&["old"])));
    group.lab.apply_object(&group.object("Widget", "v1", "one", json!({"old": "a"})));
    let mut new = group.crd("Widget", "2.0.0", &["v1", "v2"], text_fields(&["old"]));
    new["spec"]["versions"][1]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"] =
        text_fields(&["renamed"]);
    group.upgrade(&[new], "--migrate-storage").run().exits(1).says("drops spec.old: default/one");
}
