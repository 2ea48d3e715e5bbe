//! The lab's programs: pinned conda-forge packages, installed into a cache on first use.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use etcetera::BaseStrategy;
use gitops_shared::folders::digest;

use super::Version;
use crate::output_of;

const KUBERNETES: &[&str] = &[
    "kubernetes-server=1.34.3",
    "kubernetes-client=1.34.3",
    "etcd=3.4.16",
    "redis-server=8.8.0",
    "kustomize=5.8.1",
    "kubectl-krew=0.5.0",
];

/// The folders that hold every program of a lab.
pub fn folders(version: Version) -> [PathBuf; 2] {
    // Argo CD before 3.5 renders with Helm 3.
    [installed(&[&format!("argocd-cli={}", version.number()), "kubernetes-helm=3.19.0"]), installed(KUBERNETES)]
}

/// `PATH` with the lab's programs first.
pub fn path(version: Version) -> OsString {
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    std::env::join_paths(folders(version).into_iter().chain(std::env::split_paths(&inherited))).unwrap()
}

/// A program that only some tests need.
pub fn program(package: &str, name: &str) -> PathBuf {
    installed(&[package]).join(name)
}

fn installed(packages: &[&str]) -> PathBuf {
    let cache = std::env::var_os("GITOPS_LAB_CACHE").map_or_else(
        || etcetera::choose_base_strategy().unwrap().cache_dir().join("kubectl-gitops-lab"),
        PathBuf::from,
    );
    let prefix = cache.join(digest(packages.join(" ")));
    // Written last, so that an installation that was cut short is done again.
    let finished = prefix.join("installed");
    fs::create_dir_all(&cache).unwrap();
    let lock = File::create(cache.join("lock")).unwrap();
    lock.lock().unwrap();
    if !finished.exists() {
        let installer = ["micromamba", "mamba", "conda"].iter().find_map(|name| which::which(name).ok());
        let installer = installer.expect("the lab installs Kubernetes and Argo CD from conda-forge: install micromamba, mamba or conda, and put it on PATH");
        eprintln!("installing {} into {}", packages.join(", "), prefix.display());
        fs::remove_dir_all(&prefix).ok();
        output_of(
            Command::new(installer)
                .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
                .arg(&prefix)
                .args(packages),
        );
        File::create(finished).unwrap();
    }
    prefix.join("bin")
}
