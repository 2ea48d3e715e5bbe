//! `helm`: a release, until an app takes it over.

mod chart;
mod release;

use gitops_shared::argocd::{Application, Source, SyncState};
use gitops_shared::cluster::Resource;
use gitops_shared::config::HelmConfig;
use gitops_shared::crd::id::DOWNGRADE;
use gitops_shared::drift::{self, Change};
use gitops_shared::object::{Object, ObjectId, remove, without_bookkeeping};
use gitops_shared::procedure::{Applying, Plan, Planning, State, Step};
use gitops_shared::secret::{Secrets, without_credentials};
use gitops_shared::words::{self, shell_word};
use gitops_shared::{Error, Finding, Result, Status, threads, versions};
use serde_json::{Value, json};

use self::release::Release;
use super::Inputs;
use crate::blanks::Blanks;
use crate::deletions;
use crate::objects::PatchedFields;
use crate::session::Session;

const MOST_LINES: usize = 30;
const UNFINISHED: &str = "pending-install";

pub struct Helm<'a> {
    pub session: &'a Session<'a>,
    pub config: &'a HelmConfig,
    pub blanks: Blanks<'a>,
}

pub struct Installation {
    /// What the diff was made on, with its revision.
    release: Option<Release>,
    values: Value,
}

impl Helm<'_> {
    /// The app that has synced this release, by its name or by most of its objects.
    pub fn managing_app(&self, objects: &[Value]) -> Result<Option<String>> {
        let snapshot = self.session.snapshot();
        let found = snapshot.live().and_then(|live| {
            for app in live.apps.iter().filter(|app| self.has_release(app, objects)) {
                if snapshot.deploys_to(&app.spec, &self.session.cluster).known()? {
                    return Ok(Some(app.metadata.name.clone()));
                }
            }
            live.all_apps().known().map(|_| None)
        });
        self.session.managing_app(found, &self.subject())
    }

    fn has_release(&self, app: &Application, objects: &[Value]) -> bool {
        let HelmConfig { release, namespace, .. } = self.config;
        let names_it = |source: &Source| match &source.helm {
            Some(helm) if !helm.release_name.is_empty() => helm.release_name == *release,
            Some(_) => app.metadata.name == *release,
            None => !source.chart.is_empty() && app.metadata.name == *release,
        };
        let is_listed = |object: &&Value| {
            let is_listed_in =
                |namespace: &str| app.resource(&ObjectId { namespace: namespace.into(), ..object.id() }).is_some();
            is_listed_in(namespace) || is_listed_in(object.namespace())
        };
        let is_named = app.spec.destination.namespace == *namespace && app.spec.sources().iter().any(names_it);
        if objects.is_empty() {
            return is_named && app.status.resources.iter().any(|listed| listed.status == SyncState::Synced);
        }
        is_named || objects.iter().filter(is_listed).count() * 2 > objects.len()
    }

    /// How the live objects differ from what Helm installed.
    fn drift(&self, objects: &[Value]) -> Result<Vec<String>> {
        let cluster = &self.session.cluster;
        let config = &self.session.workspace.config;
        let namespace = &self.config.namespace;
        let secrets = Secrets::held_by(objects);
        let compare = |object: &Value| {
            let live = match cluster.address_of(object, namespace)? {
                Some(address) => cluster.get::<Value>(&address)?,
                None => None,
            };
            let Some(live) = live else { return Ok(vec![format!("+ create {}", object.id())]) };
            let mut declared = drift::with_string_data_encoded(without_bookkeeping(object));
            PatchedFields::of(config, cluster, object)?.defer_to(&live, &mut declared);
            remove(&mut declared, &["metadata", "namespace"]);
            // What an autoscaler or an injector keeps is not Helm's to put back.
            let is_helms = |change: &&Change| {
                let claims = drift::claims_on(&live, &change.path);
                !change.path.ends_with("caBundle")
                    && claims.iter().all(|claim| claim.manager != "kube-controller-manager")
            };
            let describe = |change: &Change| {
                let line = change.masked(object, &secrets).to_string();
                format!("~ {} {}", object.id(), line.trim_start_matches(['~', '+', '-', ' ']))
            };
            Ok(drift::declared_changes(&live, &declared).iter().filter(is_helms).map(describe).collect())
        };
        Ok(threads::each(objects, compare).into_iter().collect::<Result<Vec<Vec<String>>>>()?.concat())
    }

    /// `helm uninstall` would delete what the installation has made, claims and CRDs too. Without its record, helm
    /// installs again and adopts all that.
    fn plan_of_recovery(&self, release: Release, values: Value) -> Plan<Installation> {
        let details = vec![
            format!(
                "- Helm's record of the unfinished revision {}; none of the release's objects is deleted",
                release.revision
            ),
            format!("+ install chart {} again", release.chart),
        ];
        let message = "its installation was cut short, or is still going on; go ahead only if no other helm is at work";
        let findings = vec![Finding::new(Status::Warn, UNFINISHED, self.subject(), message)];
        let state = State::Todo(Installation { release: Some(release), values });
        Plan { details, findings, ..Plan::new(state, format!("the release is {UNFINISHED}")) }
    }

    fn compare(&self, release: Release, objects: &[Value], values: Value) -> Result<Plan<Installation>> {
        let Release { status, version, .. } = &release;
        if status == UNFINISHED {
            return Ok(self.plan_of_recovery(release, values));
        }
        if status.starts_with("pending") {
            let command =
                format!("helm rollback {} -n {}", shell_word(&self.config.release), shell_word(&self.config.namespace));
            return Err(Error::failed(format!("the release is {status}: another helm is at work, or one was killed"))
                .hint(format!("if none is running: {command}")));
        }
        let mut details = Vec::new();
        let mut findings = Vec::new();
        if status != "deployed" {
            details.push(format!("~ status: {status} -> deployed"));
        }
        if let Some(wanted) = self.wanted_version()?.filter(|wanted| !fits(wanted, version)) {
            details.push(format!("~ chart version: {version} -> {wanted}"));
            if is_older(&wanted, version) {
                let message = format!("the release is at {version}, and the runbook would take it back to {wanted}");
                let hint = "update the runbook; if going back is meant, add --allow downgrade";
                findings.push(Finding::new(Status::Fail, DOWNGRADE, self.subject(), message).hint(hint));
            }
        } else if self.has_chart_changed()? {
            details.push("~ the chart's files have changed".to_owned());
        }
        let changes = drift::changes(&json!({"values": self.installed_values()?}), &json!({"values": values}));
        // Values often hold passwords.
        details
            .extend(changes.iter().filter(|change| !is_same_number(change)).map(|change| change.hidden().to_string()));
        details.extend(self.drift(objects)?);
        if details.is_empty() {
            return Ok(Plan::new(State::Done, format!("chart {} {version} is deployed", release.chart)));
        }
        details.truncate(MOST_LINES);
        let state = State::Todo(Installation { release: Some(release), values });
        Ok(Plan { details, findings, ..Plan::new(state, "the release differs (live -> runbook)") })
    }
}

fn fits(wanted: &str, version: &str) -> bool {
    versions::parse(wanted) == versions::parse(version)
        || versions::Range::of_revision(wanted).is_some_and(|range| range.highest([version]).is_some())
}

/// A range counts as its lowest version.
fn is_older(wanted: &str, version: &str) -> bool {
    let lowest = wanted.trim_start_matches(['~', '^', '=']).replace(['x', '*'], "0");
    versions::parse(&lowest).zip(versions::parse(version)).is_some_and(|(wanted, installed)| wanted < installed)
}

/// Helm keeps every number as a float.
fn is_same_number(change: &Change) -> bool {
    let before = change.before.as_ref().and_then(Value::as_f64);
    before.is_some() && before == change.after.as_ref().and_then(Value::as_f64)
}

impl Inputs for Helm<'_> {
    fn may_start_argo_cd(&self) -> bool {
        [&self.config.chart, &self.subject()].into_iter().any(|text| deletions::names_argo_cd(text))
    }

    /// What cannot be read of the cluster is no fault of an input, and planning reports it.
    fn check_inputs(&self) -> Vec<Error> {
        if matches!(self.managing_app(&[]), Ok(Some(_))) {
            return Vec::new();
        }
        let mut faults = Vec::new();
        let is_installed =
            matches!(self.release(), Ok(Some(release)) if self.config.version.as_ref() == Some(&release.version));
        if let Some(gap) = self.config.repo.as_ref().and_then(|repo| self.blanks.filled_text(repo).err()) {
            faults.push(gap);
        } else if !is_installed
            && let Err(error) = self.helm(&["show", "chart"]).and_then(|helm| self.run_on_chart(helm, None, &[]))
        {
            faults.push(error.context(format!("chart {}", without_credentials(&self.config.chart))));
        }
        match self.written_values() {
            Ok(values) => faults.extend(self.blanks.gaps(&values)),
            Err(error) => faults.push(error),
        }
        faults
    }
}

impl Step for Helm<'_> {
    type Change = Installation;
    type Receipt = ();

    fn name(&self) -> &str {
        "helm"
    }

    fn subject(&self) -> String {
        format!("{}/{}", self.config.namespace, self.config.release)
    }

    fn plan(&self, _: &Planning) -> Result<Plan<Installation>> {
        let taken_over = |app| Plan::new(State::Done, format!("app {app} manages this release now"));
        if let Some(app) = self.managing_app(&[])? {
            return Ok(taken_over(app));
        }
        let values = self.values()?;
        let Some(release) = self.release()? else {
            let chart = without_credentials(&self.config.chart);
            let summary = format!("install chart {chart} {}", self.wanted_version()?.unwrap_or_default());
            return Ok(Plan::new(State::Todo(Installation { release: None, values }), summary.trim_end()));
        };
        let objects = self.installed_objects()?;
        match self.managing_app(&objects)? {
            Some(app) => Ok(taken_over(app)),
            None => self.compare(release, &objects, values),
        }
    }

    fn apply(&self, Installation { release, values }: Installation, context: &mut Applying) -> Result<()> {
        if self.release()? != release {
            return Err(Error::overtaken(format!("release {}", self.subject())));
        }
        if let Some(unfinished) = release.as_ref().filter(|release| release.status == UNFINISHED) {
            let record = format!("sh.helm.release.v1.{}.v{}", self.config.release, unfinished.revision);
            self.session.cluster.delete_record(&Resource::SECRETS.named(&self.config.namespace, &record))?;
        }
        context.progress.update(&format!("helm upgrade --install {}", self.config.release));
        let timeout = format!("--timeout={}s", context.deadline.remaining().as_secs().max(1));
        let mut helm = self.helm(&["upgrade", "--install", "--create-namespace", "--values=-", &timeout])?;
        if self.config.wait {
            helm.arg("--wait");
        }
        if let Some(mark) = self.chart_mark()? {
            helm.arg(format!("--description={mark}"));
        }
        // Helm 4 applies server-side, and would stop at a field that a `patch` step or a person has set.
        if release.is_some_and(|release| release.apply_method == "ssa") {
            helm.arg("--force-conflicts");
        }
        let installed = self.run_on_chart(helm, Some(&self.config.release), values.to_string().as_bytes());
        installed
            .map(drop)
            .map_err(|error| Error { message: words::brief(&error.message, 600), ..error }.context("helm"))
    }
}
