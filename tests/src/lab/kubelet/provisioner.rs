//! Makes a volume for each claim that Kubernetes hands to it. The real controller then binds the two.

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;

/// What a StorageClass names to get volumes in the lab.
pub const PROVISIONER: &str = "disks.lab.invalid";

pub async fn provision(client: &Client) -> kube::Result<()> {
    for claim in Api::<PersistentVolumeClaim>::all(client.clone()).list(&super::from_the_cache()).await? {
        let spec = claim.spec.as_ref().unwrap();
        // Kubernetes sets this only when the volume is due, which may be when a pod is scheduled.
        let provisioner = claim.annotations().get("volume.kubernetes.io/storage-provisioner");
        if spec.volume_name.is_some() || provisioner.is_none_or(|name| name != PROVISIONER) {
            continue;
        }
        let name = format!("pvc-{}", claim.uid().unwrap());
        let volume = json!({
            "apiVersion": "v1", "kind": "PersistentVolume",
            "metadata": {"name": name, "annotations": {"pv.kubernetes.io/provisioned-by": PROVISIONER}},
            "spec": {
                "accessModes": spec.access_modes,
                "capacity": spec.resources.as_ref().map(|resources| &resources.requests),
                "claimRef": claim.object_ref(&()),
                "storageClassName": spec.storage_class_name,
                "volumeMode": spec.volume_mode,
                "csi": {"driver": PROVISIONER, "volumeHandle": name},
            },
        });
        let volumes = Api::<PersistentVolume>::all(client.clone());
        volumes.patch(&name, &PatchParams::apply("csi-provisioner"), &Patch::Apply(volume)).await?;
    }
    Ok(())
}
