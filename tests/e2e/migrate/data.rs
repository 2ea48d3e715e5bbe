//! An app is removed, and its data stays.

use gitops_shared::cluster::Resource;
use gitops_shared::object::Object;
use gitops_tests::lab::Version;
use gitops_tests::{on_both_versions, wait_until};
use serde_json::{Value, json};

use super::scene::Scene;
use crate::why::manifests::{Manifest, bucket, config_map, object, stateful_set};

/// A StatefulSet that takes its claim along, with its password.
fn database(name: &str) -> Vec<Value> {
    let policy = json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}});
    let reading =
        json!({"envFrom": [{"secretRef": {"name": name}}, {"secretRef": {"name": "issued", "optional": true}}]});
    let password = object("v1", "Secret", name).with(json!({"stringData": {"password": "a"}}));
    vec![
        stateful_set(name, "db", "standard").with(policy).with_container(reading),
        password,
        config_map(name, json!({})),
    ]
}

fn a_removed_app_leaves_its_data_and_what_owns_and_opens_it(version: Version) {
    let scene = Scene::on(version);
    for role in ["db", "control"] {
        scene.declare(role, &scene.app(role, role));
        scene.write(role, &database(role));
    }
    scene.write("db", &[object("v1", "Namespace", &scene.name), object("v1", "Secret", "unrelated"), bucket("issuer")]);
    scene.deploy(2);
    let issuer = scene.lab.kubectl(&["get", "bucket/issuer", "-n", &scene.name, "-o=jsonpath={.metadata.uid}"]);
    let owner = json!([{"apiVersion": "granary.example.com/v1", "kind": "Bucket", "name": "issuer", "uid": issuer}]);
    scene.lab.apply_object(
        &object("v1", "Secret", "issued")
            .in_namespace(&scene.name)
            .with(json!({"metadata": {"ownerReferences": owner}})),
    );
    let before = scene.uids();

    scene.delete("apps/db.yaml");
    scene.migrate("apply --yes").exits(1).says("--keep-data");
    let finished = scene.land("--keep-data").says(&format!("PersistentVolumeClaim {}/data-db-0", scene.name));
    assert!(finished.ids("changed").contains(&("kept", &format!("Namespace {}", scene.name))), "{finished}");
    wait_until("its workloads are gone", || scene.lost(&before).len() >= 4);

    scene.delete("apps/control.yaml");
    scene.merge_plainly();
    wait_until("the plain merge has deleted the claim", || {
        scene.lost(&before).contains(&"PersistentVolumeClaim/data-control-0".into())
    });
    let lost: Vec<String> = scene.lost(&before).into_iter().filter(|name| !name.contains("control")).collect();
    assert_eq!(lost, ["ConfigMap/db", "Pod/db-0", "Secret/unrelated", "StatefulSet/db"]);
    assert_eq!(scene.lab.get(&Resource::NAMESPACES, "", &scene.name).text("/status/phase"), "Active");
}

on_both_versions!(a_removed_app_leaves_its_data_and_what_owns_and_opens_it);

#[test]
fn the_data_stays_guarded_until_someone_prunes_an_app_that_its_parent_leaves() {
    let scene = Scene::on(Version::preferred());
    scene.repository.write("root.yaml", scene.repository.read("root.yaml").replace("prune: true", "prune: false"));
    scene.add("web");
    let before = scene.deploy(1);
    scene.delete("apps/web.yaml");
    scene.migrate("apply --yes --keep-data").exits(0).says("push now");
    scene.repository.push("Remove the app");
    scene.migrate("apply --yes").exits(1).says("--prune");

    scene.lab.delete(&Resource::APPLICATIONS, "argocd", &scene.app_name("web"));
    scene.migrate("apply --yes").exits(0);
    wait_until("its workload is gone", || scene.lost(&before).contains(&"Deployment/web".into()));
    assert!(!scene.lost(&before).contains(&"PersistentVolumeClaim/web".into()));
    scene.assert_no_trace();
}
