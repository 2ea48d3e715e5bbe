//! Running git. It is the user's own, with their credentials, but it never prompts.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::{Error, Result, program};

#[derive(Debug, Clone)]
pub(super) struct Git {
    folder: PathBuf,
    environment: Vec<(&'static str, OsString)>,
    timeout: Duration,
}

impl Git {
    pub fn new(folder: &Path, timeout: Duration) -> Self {
        Self { folder: folder.to_owned(), environment: Vec::new(), timeout }
    }

    pub fn with(&self, variable: &'static str, value: impl Into<OsString>) -> Self {
        let mut git = self.clone();
        git.environment.push((variable, value.into()));
        git
    }

    pub fn within(&self, most: Duration) -> Self {
        Self { timeout: self.timeout.min(most), ..self.clone() }
    }

    pub fn command(&self, arguments: &[&str]) -> Result<Command> {
        let mut command = program::find("git")?;
        // A git hook that runs us sets these for its own repository.
        for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
            command.env_remove(variable);
        }
        command
            .current_dir(&self.folder)
            .args(["--no-optional-locks", "--literal-pathspecs"])
            .args(arguments)
            .envs([("GIT_TERMINAL_PROMPT", "0"), ("GIT_LFS_SKIP_SMUDGE", "1"), ("LC_ALL", "C")])
            // A URL from a manifest must not reach `ext::`, which runs commands.
            .env("GIT_ALLOW_PROTOCOL", "https:http:ssh:git:file")
            .envs(self.environment.iter().cloned());
        Ok(command)
    }

    pub fn text(&self, arguments: &[&str]) -> Result<String> {
        program::run(&mut self.command(arguments)?, self.timeout)?.text()
    }

    /// For a question that git answers with a failure when there is no such thing.
    pub fn optional(&self, arguments: &[&str]) -> Result<Option<String>> {
        Ok(program::run(&mut self.command(arguments)?, self.timeout)?.text().ok())
    }

    /// Output that `-z` has separated.
    pub fn records(&self, arguments: &[&str]) -> Result<Vec<String>> {
        Ok(self.text(arguments)?.split('\0').filter(|record| !record.is_empty()).map(str::to_owned).collect())
    }

    /// The last commit that HEAD shares with another. A shallow clone may not know.
    pub fn fork_point(&self, commit: &str) -> Result<Option<String>> {
        self.optional(&["merge-base", "HEAD", operand(commit)?])
    }

    /// The full id of a commit that is stored here.
    pub fn commit(&self, revision: &str) -> Result<Option<String>> {
        self.optional(&["rev-parse", "--verify", "--quiet", &format!("{}^{{commit}}", operand(revision)?)])
    }
}

/// Text from a manifest that goes on git's command line, where it must not become an option.
pub(super) fn operand(text: &str) -> Result<&str> {
    match text.trim() {
        text if text.starts_with('-') || text.contains(char::is_control) => {
            Err(Error::failed(format!("{text:?} is not a valid URL or revision")))
        }
        text => Ok(text),
    }
}
