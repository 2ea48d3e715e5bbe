//! Commands that `gitops.yaml` holds. Whoever can push to the repository wrote them, so they run
//! only with the user's consent, which `--yes` does not give.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use gitops_shared::cluster::{Cluster, Connector};
use gitops_shared::config::Config;
use gitops_shared::ui::Ui;
use gitops_shared::{Error, Result, folders, program, words};
use tempfile::TempDir;

pub const NOT_ALLOWED: &str = "command-not-allowed";

pub struct Commands<'a> {
    config: &'a Config,
    ui: Ui,
    are_allowed: bool,
    timeout: Duration,
    answers: RefCell<HashMap<String, bool>>,
    folder: OnceCell<Result<TempDir>>,
}

pub fn shown(words: &[String]) -> String {
    words.iter().map(|word| words::shell_word(word)).collect::<Vec<_>>().join(" ")
}

impl<'a> Commands<'a> {
    pub fn new(config: &'a Config, ui: Ui, are_allowed: bool, timeout: Duration) -> Self {
        Self { config, ui, are_allowed, timeout, answers: RefCell::default(), folder: OnceCell::new() }
    }

    /// Fails where there is no consent and nobody to ask for it.
    pub fn check_askable(&self, words: &[String]) -> Result<()> {
        if self.are_allowed || self.ui.is_interactive() { Ok(()) } else { Err(refusal(words)) }
    }

    pub fn check_installed(&self, words: &[String]) -> Result<()> {
        self.locate(words).map(drop)
    }

    fn working_folder(&self) -> &Path {
        self.config.file.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    fn locate(&self, words: &[String]) -> Result<std::path::PathBuf> {
        let (name, folder) =
            (words.first().map_or("", String::as_str), std::path::absolute(self.working_folder()).unwrap_or_default());
        which::which_in(name, std::env::var_os("PATH"), folder).map_err(|_| {
            let error = Error::failed(format!("there is no program {name}"));
            if name.contains(' ') {
                error.hint("list each word on its own; for a shell line, write [sh, -c, LINE]")
            } else {
                error
            }
        })
    }

    /// Points a program at a cluster, whatever the user's current context is.
    pub fn aim(&self, command: &mut Command, connector: &Connector, cluster: &Cluster) -> Result<()> {
        let folder = self.folder.get_or_init(folders::temporary).as_ref().map_err(Clone::clone)?;
        command
            .envs(connector.kubeconfig_for(cluster, folder.path())?.map(|list| ("KUBECONFIG", list)))
            .env_remove("HELM_KUBECONTEXT");
        Ok(())
    }

    fn prepare(&self, words: &[String], connector: &Connector) -> Result<Command> {
        self.check_askable(words)?;
        let known = self.answers.borrow().get(&shown(words)).copied().or(self.are_allowed.then_some(true));
        let is_allowed = known
            .map_or_else(|| self.ui.confirm(&format!("Run `{}`, from {}?", shown(words), self.config.file.name)), Ok)?;
        self.answers.borrow_mut().insert(shown(words), is_allowed);
        if !is_allowed {
            return Err(refusal(words));
        }
        let mut command = Command::new(self.locate(words)?);
        self.aim(command.args(&words[1..]).current_dir(self.working_folder()), connector, &connector.home()?)?;
        Ok(command)
    }

    /// Runs a command out of sight.
    pub fn capture(&self, words: &[String], connector: &Connector) -> Result<program::Output> {
        program::run(&mut self.prepare(words, connector)?, self.timeout)
    }

    /// Runs a command on the user's terminal.
    pub fn run(&self, words: &[String], connector: &Connector) -> Result<()> {
        let mut command = self.prepare(words, connector)?;
        let status = self.ui.lend(|| program::run_attached(&mut command, self.timeout))?;
        if status.success() { Ok(()) } else { Err(Error::failed(format!("`{}` ended with {status}", shown(words)))) }
    }
}

fn refusal(words: &[String]) -> Error {
    Error::unknown(format!("`{}` may not be run without consent", words::brief(&shown(words), 200)))
        .id(NOT_ALLOWED)
        .hint("read it, then add --allow-commands")
}
