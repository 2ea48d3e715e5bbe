//! A lab's processes and folder, which go when their owner does, however it ends.

use std::fs::File;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

/// Reads process groups until its input closes, then ends them and removes the folder. The kernel
/// closes that input even when we are killed, or exit with a shared lab still in a static.
const REAPER: &str = r#"for group in $(cat); do kill -KILL "-$group"; done; rm -rf "$0" || { sleep 1; rm -rf "$0"; }"#;

pub struct Processes {
    pub folder: PathBuf,
    reaper: Child,
    children: Vec<(String, Child)>,
}

impl Processes {
    pub fn new() -> Self {
        // Argo CD puts sockets here, and their paths must be short.
        let folder = tempfile::TempDir::with_prefix_in("gitops-lab-", "/tmp").unwrap().keep();
        let mut reaper = Command::new("sh");
        reaper
            .args(["-c", REAPER])
            .arg(&folder)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Self { folder, reaper: reaper.spawn().unwrap(), children: Vec::new() }
    }

    pub fn spawn(&mut self, name: &str, command: &mut Command) {
        let log = File::create(log_path(&self.folder, name)).unwrap();
        let child = command.process_group(0).stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log).spawn();
        self.children.push((name.to_owned(), child.unwrap_or_else(|cause| panic!("cannot start {name}: {cause}"))));
        writeln!(self.reaper.stdin.as_ref().unwrap(), "{}", self.children.last().unwrap().1.id()).unwrap();
    }

    pub fn ids(&self) -> Vec<u32> {
        self.children.iter().map(|(_, child)| child.id()).collect()
    }

    /// Panics with the log of a process that has ended.
    pub fn assert_alive(&mut self) {
        for (name, child) in &mut self.children {
            if let Some(status) = child.try_wait().unwrap() {
                panic!(
                    "{name} ended ({status}):\n{}",
                    std::fs::read_to_string(log_path(&self.folder, name)).unwrap_or_default()
                );
            }
        }
    }
}

impl Drop for Processes {
    fn drop(&mut self) {
        // Waiting closes the reaper's input first.
        self.reaper.wait().ok();
        self.children.iter_mut().for_each(|(_, child)| drop(child.wait()));
    }
}

fn log_path(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{name}.log"))
}
