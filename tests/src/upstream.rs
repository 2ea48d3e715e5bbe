//! Other projects' CRDs, which are not kept in this one.

use std::path::PathBuf;

use crate::lab::Lab;

pub const VARIABLE: &str = "GITOPS_UPSTREAM_CRDS";

/// A release's folder, such as `kube-prometheus-stack/66.3.1`.
pub fn folder(release: &str) -> PathBuf {
    PathBuf::from(std::env::var_os(VARIABLE).unwrap_or_else(|| panic!("set {VARIABLE}; docs/testing.md says to what")))
        .join(release)
}

pub fn create_as_helm(lab: &Lab, release: &str) {
    lab.kubectl(&["create", "--field-manager=helm", "--filename", folder(release).to_str().unwrap()]);
    crate::wait_until("the CRDs are Established", || {
        lab.command("kubectl")
            .args(["wait", "--for=condition=Established", "crd", "--all"])
            .output()
            .unwrap()
            .status
            .success()
    });
}
