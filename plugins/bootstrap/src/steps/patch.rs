//! `patch`: fields of an object that something else created, and the restarts that they need.

use gitops_shared::cluster::{self, Address, Write};
use gitops_shared::config::PatchConfig;
use gitops_shared::crd::id::MANAGED_BY_APP;
use gitops_shared::deadline::Poll;
use gitops_shared::drift::{self, Change, Segment};
use gitops_shared::object::{Object, set, without_bookkeeping};
use gitops_shared::procedure::{Applying, Plan, Planning, State, Step};
use gitops_shared::secret::Secrets;
use gitops_shared::{Error, ErrorKind, Finding, Reading, Result, Status, words};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::Inputs;
use crate::blanks::Blanks;
use crate::ids::ABSENT;
use crate::manifests::patch_body;
use crate::pruning;
use crate::session::Session;

/// Set in the same write as the patch and removed after the restarts, so that a run that dies
/// between the two still restarts. Its value is the time of the restart.
const RESTART_DUE: &str = "kubectl-gitops/restart-due";
const VERSION: &str = "/metadata/resourceVersion";

pub struct Patch<'a> {
    pub session: &'a Session<'a>,
    pub config: &'a PatchConfig,
    pub blanks: Blanks<'a>,
}

pub struct PatchChange {
    address: Address,
    /// What the diff was made on, with its resourceVersion.
    live: Value,
    /// Empty where only the restarts are left.
    changes: Vec<Change>,
    restarts: Vec<Address>,
}

impl Patch<'_> {
    fn address(&self) -> Result<Address> {
        let PatchConfig { kind, name, namespace, api_version, .. } = self.config;
        let cluster = &self.session.cluster;
        let mut address = self.session.address(&format!("{kind}/{name}"), namespace.as_deref())?;
        if let Some(api_version) = api_version {
            let resource =
                cluster.resource(api_version, kind)?.or(cluster.resource(api_version, &address.resource.kind)?);
            let unserved = || Error::failed(format!("the cluster does not serve {api_version} {kind}")).id(ABSENT);
            address.resource = resource.ok_or_else(unserved)?;
        }
        Ok(address)
    }

    fn live(&self, address: &Address) -> Result<Value> {
        let absent = || Error::failed(format!("{address} does not exist")).id(ABSENT);
        let live = self.session.cluster.get(address)?;
        live.ok_or_else(|| absent().hint("create it in an earlier step, or wait for it in a `wait` step"))
    }

    fn send(&self, address: &Address, body: &Value, write: Write) -> Result<Value> {
        let patch =
            if self.config.merge.is_some() { cluster::Patch::Merge(body) } else { cluster::Patch::Strategic(body) };
        self.session.cluster.patch(address, patch, Write { is_strict: true, ..write })
    }

    fn changes(&self, address: &Address, live: &Value) -> Result<Vec<Change>> {
        let before = without_bookkeeping(live);
        let body = self.blanks.filled(&patch_body(self.config))?;
        let mut merged = before.clone();
        json_patch::merge(&mut merged, &body);
        let merged = drift::with_string_data_encoded(merged);
        if merged == before {
            return Ok(Vec::new());
        }
        match self.send(address, &body, Write::DRY_RUN) {
            Ok(after) => Ok(drift::changes(&before, &without_bookkeeping(&after))),
            Err(error) if error.is_forbidden() => Ok(local_changes(&before, &merged)),
            Err(error) if error.is_rejected() => Err(error.into_kind(ErrorKind::Failed)),
            Err(error) => Err(error),
        }
    }

    fn reverting_app(&self, live: &Value) -> Option<Finding> {
        match self.session.snapshot().apps_applying(&live.id(), &self.session.cluster) {
            Reading::Read(apps) => {
                let message =
                    format!("app {} manages it too, and its sync can wipe this patch", apps.first()?.metadata.name);
                let finding = Finding::new(Status::Warn, "app-reverts", self.subject(), message);
                Some(finding.hint("set the value in that app's source instead"))
            }
            Reading::Unread(error) => {
                let error = error.context("cannot tell whether an app would revert it");
                let finding = Finding::from_error(MANAGED_BY_APP, self.subject(), &error);
                Some(finding.hint(format!("if none would, add --allow {MANAGED_BY_APP}")))
            }
        }
    }

    /// The object as it is now, if the patch would still change in it what was shown.
    fn unless_overtaken(&self, change: &PatchChange) -> Result<Value> {
        let current = self.live(&change.address)?;
        if current.text(VERSION) != change.live.text(VERSION)
            && self.changes(&change.address, &current)? != change.changes
        {
            return Err(Error::overtaken(&change.address));
        }
        Ok(current)
    }
}

/// Without a dry run, what a list's items lack may be defaults, so only a map's lost fields count as removed.
fn local_changes(before: &Value, merged: &Value) -> Vec<Change> {
    let is_removed_field =
        |change: &Change| change.after.is_none() && change.path.0.iter().all(|step| matches!(step, Segment::Field(_)));
    let mut changes = drift::declared_changes(before, merged);
    changes.extend(drift::changes(before, merged).into_iter().filter(is_removed_field));
    changes
}

impl Inputs for Patch<'_> {
    fn check_inputs(&self) -> Vec<Error> {
        let gaps = self.blanks.gaps(&patch_body(self.config));
        if !gaps.is_empty() {
            return gaps;
        }
        if !["configmap", "configmaps", "cm"].contains(&self.config.kind.to_lowercase().as_str()) {
            return Vec::new();
        }
        let unquoted = |(key, value): (&String, &Value)| {
            let error = Error::failed(format!("a ConfigMap's values are strings, and that of {key} is not"));
            error.hint(format!("write \"{}\", in quotes", Secrets::default().mask_named(key, value)))
        };
        patch_body(self.config)
            .entries("/data")
            .filter(|(_, value)| !value.is_string() && !value.is_null())
            .map(unquoted)
            .collect()
    }
}

impl Step for Patch<'_> {
    type Change = PatchChange;
    type Receipt = ();

    fn name(&self) -> &str {
        "patch"
    }

    fn subject(&self) -> String {
        format!("{}/{}", self.config.kind, self.config.name)
    }

    fn plan(&self, _: &Planning) -> Result<Plan<PatchChange>> {
        let session = self.session;
        let address = self.address()?;
        let live = self.live(&address)?;
        let changes = self.changes(&address, &live)?;
        let mut findings = Vec::from_iter(self.reverting_app(&live));
        let is_restart_due = live.annotation(RESTART_DUE).is_some() && !self.config.restart.is_empty();
        if changes.is_empty() && !is_restart_due {
            return Ok(Plan { findings, ..Plan::new(State::Done, "is patched") });
        }

        let mut patched = live.clone();
        changes.iter().for_each(|change| change.path.put(&mut patched, change.after.clone()));
        findings.extend(pruning::of_change(session, &live, &patched));
        let mut restarts = Vec::new();
        for named in &self.config.restart {
            let workload = session.address(named, self.config.namespace.as_deref())?;
            if session.cluster.get::<IgnoredAny>(&workload)?.is_some() {
                restarts.push(workload);
            } else if !session.is_behind.get() {
                findings.push(Finding::new(Status::Warn, "restart", named, "does not exist, so it is not restarted"));
            }
        }
        let mut details: Vec<String> =
            changes.iter().map(|change| change.masked(&live, &Secrets::default()).to_string()).collect();
        if !restarts.is_empty() {
            details.push(format!("then restart {}", words::some(restarts.iter().map(|workload| &workload.name), 6)));
        }
        let summary = if changes.is_empty() {
            "is patched, but the restart after it did not happen"
        } else {
            "lacks the patch (live -> runbook)"
        };
        Ok(Plan {
            details,
            findings,
            ..Plan::new(State::Todo(PatchChange { address, live, changes, restarts }), summary)
        })
    }

    fn apply(&self, change: PatchChange, context: &mut Applying) -> Result<()> {
        let cluster = &self.session.cluster;
        let mut current = self.unless_overtaken(&change)?;
        let mut time = cluster.now().strftime("%FT%T%.3fZ").to_string();
        if !change.changes.is_empty() {
            self.session.save([&current], context)?;
        } else if let Some(due) = current.annotation(RESTART_DUE) {
            time = due.to_owned();
        }
        let mut body = self.blanks.filled(&patch_body(self.config))?;
        if !change.restarts.is_empty() {
            set(&mut body, &["metadata", "annotations", RESTART_DUE], time.as_str());
        }
        let patched = context.progress.wait(context.deadline, || {
            set(&mut body, &["metadata", "resourceVersion"], current.text(VERSION));
            match self.send(&change.address, &body, Write::REAL) {
                Err(error) if error.is_conflict() => {
                    current = self.unless_overtaken(&change)?;
                    Ok(Poll::Waiting(format!("others to stop writing {}", change.address)))
                }
                sent => sent.map(Poll::Ready),
            }
        })?;

        let merge =
            |address, body: Value| cluster.patch::<IgnoredAny>(address, cluster::Patch::Merge(&body), Write::REAL);
        for workload in &change.restarts {
            let annotations = json!({"kubectl.kubernetes.io/restartedAt": time});
            merge(workload, json!({"spec": {"template": {"metadata": {"annotations": annotations}}}}))?;
            context.findings.push(Finding::new(Status::Changed, "restart", &workload.name, "restarted"));
        }
        if patched.annotation(RESTART_DUE).is_some() && !self.config.restart.is_empty() {
            merge(&change.address, json!({"metadata": {"annotations": {RESTART_DUE: null}}}))?;
        }
        Ok(())
    }
}
