//! The chart and the values that the runbook asks for.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use gitops_shared::object::Object;
use gitops_shared::render::ChartRepository;
use gitops_shared::secret::Url;
use gitops_shared::{Error, Result, folders, program, web, yaml};
use serde_json::{Value, json};

use super::Helm;
use crate::manifests::is_url;

const CHART_MARK: &str = "kubectl-gitops chart ";
/// So that helm's own timeout comes first, and it leaves the release in order.
const GRACE: Duration = Duration::from_secs(30);

impl Helm<'_> {
    fn local_chart(&self) -> Option<PathBuf> {
        let path = self.session.path(&self.config.chart);
        let is_local = self.config.repo.is_none() && !self.config.chart.contains("://") && path.exists();
        is_local.then_some(path)
    }

    pub(super) fn values(&self) -> Result<Value> {
        self.config.repo.iter().try_for_each(|repo| self.blanks.filled_text(repo).map(drop))?;
        self.blanks.filled(&self.written_values()?)
    }

    /// What an installation would apply, hooks and CRDs included, told without a cluster. No input is put in.
    pub fn template(&self) -> Result<Vec<Value>> {
        let helm = self.helm(&["template", "--include-crds", "--values=-"])?;
        let printed =
            self.run_on_chart(helm, Some(&self.config.release), self.written_values()?.to_string().as_bytes())?;
        let objects = yaml::objects(&yaml::decode(&printed), "")?.into_iter().map(|(object, _)| object);
        Ok(objects
            .filter(|object| object.annotation("helm.sh/hook").is_none_or(|hook| hook.contains("install")))
            .collect())
    }

    pub(super) fn written_values(&self) -> Result<Value> {
        let mut values = json!({});
        for file in &self.config.value_files {
            match yaml::parse_file(&yaml::read(&self.session.existing_path(file)?)?, file)? {
                Value::Null => {}
                more @ Value::Object(_) => overlay(&mut values, &more),
                _ => return Err(Error::failed(format!("{file} is not a mapping of values"))),
            }
        }
        if let Some(inline) = &self.config.values {
            overlay(&mut values, &json!(inline));
        }
        Ok(values)
    }

    pub(super) fn wanted_version(&self) -> Result<Option<String>> {
        match self.local_chart().map(|chart| chart.join("Chart.yaml")) {
            Some(file) if file.is_file() => Ok(Some(yaml::parse(&yaml::read(&file)?)?.text("/version").to_owned())),
            _ => Ok(self.config.version.clone()),
        }
    }

    /// Runs in an empty folder, where helm cannot take a folder of the chart's name for the chart.
    pub(super) fn run_on_chart(&self, mut helm: Command, release: Option<&str>, input: &[u8]) -> Result<Vec<u8>> {
        let timeout = self.session.flags.cluster.timeout;
        let empty = folders::temporary()?;
        helm.args(self.config.version.iter().map(|version| format!("--version={version}")));
        let repository = self
            .config
            .repo
            .as_ref()
            .map(|url| ChartRepository::open(&self.blanks.filled_text(url)?, timeout))
            .transpose()?;
        let chart = match (&repository, self.local_chart()) {
            (Some(repository), _) => repository.locate(&mut helm, &self.config.chart).into(),
            (None, Some(path)) => std::path::absolute(&path).map_err(|cause| Error::io("read", &path, cause))?,
            (None, None) => as_argument(&self.config.chart, empty.path(), timeout)?,
        };
        helm.current_dir(empty.path()).arg("--").args(release).arg(chart);
        program::run_with_input(&mut helm, input, timeout + GRACE)?.success()
    }

    /// A local chart can change without a new version, so its digest is kept as the release's description.
    pub(super) fn chart_mark(&self) -> Result<Option<String>> {
        let Some(chart) = self.local_chart() else { return Ok(None) };
        let mut content = Vec::new();
        let entries = walkdir::WalkDir::new(&chart).sort_by_file_name().into_iter();
        for entry in entries.filter_entry(|entry| entry.depth() == 0 || entry.file_name() != ".git") {
            let path = entry.map_err(|cause| Error::io("read", &chart, cause))?.into_path();
            if path.is_file() {
                content.extend(std::fs::read(&path).map_err(|cause| Error::io("read", &path, cause))?);
            }
        }
        content.retain(|byte| *byte != b'\r');
        Ok(Some(format!("{CHART_MARK}{}", folders::digest(content))))
    }

    pub(super) fn has_chart_changed(&self) -> Result<bool> {
        let Some(mark) = self.chart_mark()? else { return Ok(false) };
        let installed = self.description()?;
        Ok(installed.starts_with(CHART_MARK) && installed != mark)
    }
}

/// Arguments are visible to every user, so an archive behind a password is fetched into `folder` for helm.
fn as_argument(chart: &str, folder: &Path, timeout: Duration) -> Result<PathBuf> {
    let Url { address, credentials } = Url::new(chart);
    if credentials.is_none() || !is_url(chart) {
        return Ok(address.into());
    }
    let (status, archive) = web::get(chart, &web::Access::default(), timeout)?;
    if status != 200 {
        return Err(Error::failed(format!("{address} answers with status {status}")));
    }
    let path = folder.join("chart.tgz");
    folders::replace_file(&path, &archive)?;
    Ok(path)
}

/// As Helm merges them: maps deeply, and a null stays, to remove a default later.
fn overlay(values: &mut Value, more: &Value) {
    match (values, more) {
        (Value::Object(values), Value::Object(more)) => {
            for (key, value) in more {
                overlay(values.entry(key).or_insert(Value::Null), value);
            }
        }
        (values, more) => *values = more.clone(),
    }
}
