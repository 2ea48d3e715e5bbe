//! Argo CD's CRDs, as a lab installs them.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use gitops_shared::yaml;
use serde_json::{Value, json};

use super::Version;

/// Argo CD's own CRDs if `GITOPS_LAB_CRDS` names a folder of them, and else our small ones.
pub fn argocd_crds(version: Version) -> Vec<Value> {
    let base = std::env::var_os("GITOPS_LAB_CRDS")
        .map_or_else(|| Path::new(env!("CARGO_MANIFEST_DIR")).join("crds"), PathBuf::from);
    let folder = base.join(format!("v{}", version.number()));
    let files = fs::read_dir(&folder)
        .unwrap_or_else(|cause| panic!("cannot read Argo CD's CRDs in {}: {cause}", folder.display()));
    files
        .flat_map(|file| yaml::objects(&yaml::read(&file.unwrap().path()).unwrap(), "CRD").unwrap())
        .map(|(crd, _)| crd)
        .collect()
}

/// The same, but a generator's own `template` may hold anything. The ApplicationSet's schema repeats that of an
/// Application for each generator, which is nine tenths of its size, and doubles the time that a lab takes to start.
pub fn light_argocd_crds(version: Version) -> &'static [Value] {
    static READ: [OnceLock<Vec<Value>>; 2] = [OnceLock::new(), OnceLock::new()];
    READ[version as usize].get_or_init(|| with_open_templates(argocd_crds(version)))
}

fn with_open_templates(mut crds: Vec<Value>) -> Vec<Value> {
    let generators = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/generators";
    crds.iter_mut().filter_map(|crd| crd.pointer_mut(generators)).for_each(open_templates);
    crds
}

fn open_templates(schema: &mut Value) {
    for (name, inner) in schema.as_object_mut().into_iter().flatten() {
        if name == "template" {
            *inner = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        } else {
            open_templates(inner);
        }
    }
}
