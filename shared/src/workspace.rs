//! What a command has on the user's machine: checkouts and `gitops.yaml`.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crate::cli::RepoFlags;
use crate::config::Config;
use crate::repo::{Checkout, Repositories};
use crate::{Error, Result};

pub struct Workspace {
    pub repositories: Arc<Repositories>,
    pub config: Config,
}

impl Workspace {
    pub fn open(flags: &RepoFlags, is_offline: bool, timeout: Duration) -> Result<Self> {
        let mut checkouts = Vec::new();
        for folder in &flags.checkout {
            let not_one = |why| {
                Error::usage(format!("--checkout {}: {why}", folder.display()))
                    .hint("name a folder that git has cloned")
            };
            if !folder.is_dir() {
                return Err(not_one("there is no such folder"));
            }
            checkouts.push(
                Checkout::around(folder, timeout)
                    .map_err(Error::into_usage)?
                    .ok_or_else(|| not_one("not a git checkout"))?,
            );
        }
        // Commands that need only a cluster must work where git is not installed.
        if checkouts.is_empty() && which::which("git").is_ok() {
            checkouts.extend(Checkout::around(Path::new("."), timeout).map_err(Error::into_usage)?);
        }
        let config = Config::load(flags.config.as_deref(), checkouts.first()).map_err(Error::into_usage)?;
        let checkouts = checkouts.into_iter().map(Arc::new).collect();
        Ok(Self { repositories: Arc::new(Repositories::new(checkouts, is_offline, timeout)), config })
    }

    /// The same checkouts, to be read afresh after files or the remote have changed.
    pub fn reopened(&self) -> Result<Arc<Repositories>> {
        let Repositories { checkouts, is_offline, timeout, .. } = &*self.repositories;
        let checkouts =
            checkouts.iter().map(|checkout| checkout.reopened(*timeout).map(Arc::new)).collect::<Result<_>>()?;
        Ok(Arc::new(Repositories::new(checkouts, *is_offline, *timeout)))
    }

    /// The first checkout, which places and `gitops.yaml` refer to.
    pub fn checkout(&self) -> Option<&Arc<Checkout>> {
        self.repositories.checkouts.first()
    }

    pub fn require_checkout(&self) -> Result<&Arc<Checkout>> {
        self.checkout().ok_or_else(|| {
            Error::usage("this is not a git checkout")
                .hint("run the command in your GitOps repository, or name it with --checkout DIR")
        })
    }
}
