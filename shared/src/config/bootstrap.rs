//! The `bootstrap` section.

use std::path::PathBuf;

use serde::Deserialize;

use super::Config;
use crate::{Error, Result};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StepConfig {
    pub name: String,
    /// Shown before the step runs.
    pub why: Option<String>,
    pub root: RootConfig,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RootConfig {
    /// A file with root Applications or ApplicationSets.
    pub path: String,
}

impl Config {
    pub fn root_files(&self) -> Vec<PathBuf> {
        self.bootstrap.iter().map(|step| self.file.resolve(&step.root.path)).collect()
    }
}

pub(super) fn validate(config: &Config) -> Result<()> {
    for (index, step) in config.bootstrap.iter().enumerate() {
        if config.bootstrap[..index].iter().any(|earlier| earlier.name == step.name) {
            return Err(Error::usage(format!("two steps are named {}", step.name))
                .at(config.file.place(&format!("/bootstrap/{index}/name"))));
        }
    }
    Ok(())
}
