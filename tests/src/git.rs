//! A remote on the local disk, and a checkout of it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::output_of;

pub struct Repository {
    /// What Applications give as `repoURL`.
    pub url: String,
    pub checkout: PathBuf,
    folder: TempDir,
}

impl Default for Repository {
    fn default() -> Self {
        Self::under(&std::env::temp_dir())
    }
}

impl Repository {
    /// In a lab's folder, it goes with the lab even after a kill.
    pub fn under(parent: &Path) -> Self {
        let folder = TempDir::with_prefix_in("gitops-repo-", parent).unwrap();
        // Argo CD keys its caches by the lower-cased URL, so the names differ in more than case.
        let remote = folder.path().join(format!("remote-{}.git", fastrand::u64(..)));
        git(folder.path(), &["init", "--quiet", "--bare", "--initial-branch=main", remote.to_str().unwrap()]);
        let repository =
            Self { url: format!("file://{}", remote.display()), checkout: folder.path().join("homelab"), folder };
        git(repository.folder.path(), &["init", "--quiet", "--initial-branch=main", "homelab"]);
        repository.git(&["remote", "add", "origin", &repository.url]);
        repository
    }

    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        git(&self.checkout, arguments)
    }

    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) {
        let path = self.checkout.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn write_object(&self, file: &str, object: &Value) {
        self.write(file, serde_saphyr::to_string(object).unwrap());
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.checkout.join(file)).unwrap()
    }

    pub fn commit(&self, message: &str) {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message", message]);
    }

    /// Commits everything and pushes it. Returns the commit's id.
    pub fn push(&self, message: &str) -> String {
        self.commit(message);
        self.git(&["push", "--quiet", "--tags", "--set-upstream", "origin", "HEAD"]);
        self.git(&["rev-parse", "HEAD"])
    }

    /// A second checkout, as a colleague has it.
    pub fn cloned(&self) -> Self {
        let folder = TempDir::with_prefix("gitops-clone-").unwrap();
        git(folder.path(), &["clone", "--quiet", &self.url, "homelab"]);
        Self { url: self.url.clone(), checkout: folder.path().join("homelab"), folder }
    }
}

#[track_caller]
fn git(folder: &Path, arguments: &[&str]) -> String {
    let mut git = Command::new("git");
    git.envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")]).current_dir(folder);
    output_of(git.args(["-c", "user.name=lab", "-c", "user.email=lab@example.com"]).args(arguments))
}
