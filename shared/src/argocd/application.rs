//! The fields of Applications and ApplicationSets that the suite reads. Writes are patches, so
//! fields left out here are never lost.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    AppStatus, Condition, IN_CLUSTER, Operation, OperationState, OptionValue, Phase, Propagation, ResourceStatus,
    SKIP_RECONCILE_ANNOTATION, Source, SyncOption, SyncState, UnknownCluster, same_server,
};
use crate::object::{DNS_SUBDOMAIN, Metadata, Object, ObjectId, is_dns_subdomain};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AppName {
    pub namespace: String,
    pub name: String,
}

impl AppName {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn of(metadata: &Metadata) -> Self {
        Self::new(&metadata.namespace, &metadata.name)
    }

    /// As users type it: without the namespace where that is Argo CD's own.
    pub fn short(&self, argocd_namespace: &str) -> String {
        if self.namespace == argocd_namespace { self.name.clone() } else { self.to_string() }
    }

    /// As tracking labels and annotations spell it.
    pub fn instance(&self, argocd_namespace: &str) -> String {
        self.short(argocd_namespace).replace('/', "_")
    }

    /// The app that a user means by `name` or `namespace/name`.
    pub fn resolve<'a>(
        typed: &str,
        known: impl Iterator<Item = &'a Self> + Clone,
        argocd_namespace: &str,
    ) -> crate::Result<Self> {
        let mut matches: Vec<&Self> =
            known.clone().filter(|app| app.name == typed || app.to_string() == typed).collect();
        matches.sort();
        matches.dedup();
        match matches.as_slice() {
            [only] => Ok((*only).clone()),
            [] => {
                let names: Vec<String> = known.map(|app| app.short(argocd_namespace)).collect();
                let hint = match crate::words::nearest(typed, names.iter().map(String::as_str)) {
                    Some(near) => format!("did you mean {near}?"),
                    None => crate::cluster::suggest("audit apps"),
                };
                Err(crate::Error::usage(format!("there is no Application named {typed}")).hint(hint))
            }
            several => Err(crate::Error::usage(format!("{typed} could be {}", crate::words::some(several, 5)))
                .hint("write it as NAMESPACE/NAME")),
        }
    }
}

/// Why Kubernetes would refuse an app or a set for its name. What was made up for a cluster, or left unresolved, is
/// reported as that.
pub fn why_name_is_invalid(app: &Value) -> Option<String> {
    let (name, kind) = (app.name(), app.kind());
    let is_known = !UnknownCluster::of(app).is_made_up("/metadata/name") && !name.contains("{{");
    (is_known && !is_dns_subdomain(name))
        .then(|| format!("{name:?} cannot name an {kind}: a name is made of {DNS_SUBDOMAIN}"))
}

impl fmt::Display for AppName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Application {
    pub metadata: Metadata,
    pub spec: AppSpec,
    /// A sync that was asked for and has not ended.
    pub operation: Option<Operation>,
    pub status: AppStatus,
    /// Self-heal was on in the manifest that was last applied, whatever the spec says now.
    #[serde(skip)]
    pub was_applied_with_self_heal: bool,
}

impl Application {
    pub fn name(&self) -> AppName {
        AppName::of(&self.metadata)
    }

    pub fn id(&self) -> ObjectId {
        super::Owner::app(self.name()).object_id()
    }

    /// The ApplicationSet that generated this app.
    pub fn generator(&self) -> Option<AppName> {
        let owner = self.metadata.owner_references.iter().find(|owner| owner.kind == "ApplicationSet")?;
        Some(AppName::new(&self.metadata.namespace, &owner.name))
    }

    pub fn skips_reconcile(&self) -> bool {
        self.metadata.annotations.get(SKIP_RECONCILE_ANNOTATION).is_some_and(|value| super::is_true(value))
    }

    pub fn is_synced(&self) -> bool {
        self.status.sync.status == SyncState::Synced
    }

    /// The sync that is running, retrying or frozen by a window.
    pub fn sync_in_progress(&self) -> Option<&OperationState> {
        self.status.operation_state.as_deref().filter(|state| self.operation.is_some() && state.is_in_progress())
    }

    /// All that differs are objects that left git, and the app does not prune.
    pub fn awaits_only_pruning(&self) -> bool {
        let mut differing = self.status.resources.iter().filter(|resource| resource.is_out_of_sync()).peekable();
        !self.spec.prunes() && differing.peek().is_some() && differing.all(|resource| resource.requires_pruning)
    }

    pub fn last_sync_failed(&self) -> bool {
        self.status.operation_state.as_ref().is_some_and(|state| matches!(state.phase, Phase::Failed | Phase::Error))
    }

    /// Whether its last comparison found the object in git.
    pub fn declares(&self, id: &ObjectId) -> bool {
        self.resource(id).is_some_and(|listed| !listed.requires_pruning)
    }

    pub fn errors(&self) -> impl Iterator<Item = &Condition> {
        self.status.conditions.iter().filter(|condition| condition.kind.ends_with("Error"))
    }

    /// What Argo CD says is wrong, in its own words.
    pub fn complaint(&self) -> Option<&str> {
        let condition = self.errors().next();
        let operation = self
            .status
            .operation_state
            .as_ref()
            .filter(|state| !self.is_synced() && (self.last_sync_failed() || state.retry_count > 0));
        condition.map(|condition| condition.message.as_str()).or(operation.map(|state| state.message.as_str()))
    }

    pub fn resource(&self, id: &ObjectId) -> Option<&ResourceStatus> {
        self.status.resources.iter().find(|resource| resource.is(id))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AppSpec {
    project: String,
    source: Option<Box<Source>>,
    sources: Vec<Source>,
    source_hydrator: Option<Value>,
    pub destination: Destination,
    pub sync_policy: SyncPolicy,
    pub ignore_differences: Vec<IgnoredDifference>,
}

impl AppSpec {
    pub fn project(&self) -> &str {
        if self.project.is_empty() { "default" } else { &self.project }
    }

    /// What the app syncs: the hydrator's output overrides `sources`, which overrides `source`.
    pub fn sources(&self) -> std::borrow::Cow<'_, [Source]> {
        if let Some(hydrator) = &self.source_hydrator {
            let repository = ["/syncSource/repoURL", "/drySource/repoURL"]
                .map(|field| hydrator.text(field))
                .into_iter()
                .find(|url| !url.is_empty());
            let source = Source {
                repo_url: repository.unwrap_or_default().to_owned(),
                target_revision: hydrator.text("/syncSource/targetBranch").to_owned(),
                path: hydrator.text("/syncSource/path").to_owned(),
                ..Source::default()
            };
            return vec![source].into();
        }
        match &self.source {
            Some(source) if self.sources.is_empty() => std::slice::from_ref(&**source).into(),
            _ => self.sources.as_slice().into(),
        }
    }

    pub fn has_multiple_sources(&self) -> bool {
        self.source_hydrator.is_none() && !self.sources.is_empty()
    }

    /// The automated policy, if it is switched on.
    pub fn automation(&self) -> Option<&Automated> {
        self.sync_policy.automated.as_ref().filter(|automated| automated.enabled != Some(false))
    }

    pub fn self_heals(&self) -> bool {
        self.automation().is_some_and(|automated| automated.self_heal)
    }

    /// For each source, what tells it from a like one of another cluster: its last own value file, or else its folder.
    pub fn telling_paths(&self) -> Vec<String> {
        let telling = |source: &Source| {
            let own_values = source.value_files_in_git().filter(|file| crate::paths::file_name(file) != "values.yaml");
            let folder = crate::paths::join("", &source.path).filter(|_| !source.path.is_empty());
            own_values.last().or(folder)
        };
        self.sources().iter().filter_map(telling).collect()
    }

    pub fn prunes(&self) -> bool {
        self.automation().is_some_and(|automated| automated.prune)
    }

    pub fn option(&self, option: SyncOption) -> Option<OptionValue> {
        option.value_in(self.sync_policy.sync_options.iter().map(String::as_str))
    }

    pub fn has_option(&self, option: SyncOption) -> bool {
        self.option(option) == Some(OptionValue::True)
    }

    /// Whether an option holds for a manifest, by the app's policy or its own annotation.
    pub fn has_option_for(&self, object: &Value, option: SyncOption) -> bool {
        match option {
            // Argo CD takes it among an app's options, and never reads it there.
            SyncOption::Force => option.is_set_on(object),
            // The only one that an object can switch off again.
            SyncOption::ServerSideApply => option.value_on(object).or(self.option(option)) == Some(OptionValue::True),
            _ => option.is_set_on(object) || self.has_option(option),
        }
    }

    /// How what it prunes is deleted.
    pub fn prune_propagation(&self) -> Propagation {
        let has = |policy: &str| self.sync_policy.sync_options.contains(&format!("PrunePropagationPolicy={policy}"));
        if has("background") {
            Propagation::Background
        } else if has("orphan") && !has("foreground") {
            Propagation::Orphan
        } else {
            Propagation::Foreground
        }
    }

    /// Whether it is the Namespace that `managedNamespaceMetadata` looks after.
    pub fn manages_namespace(&self, object: &Value) -> bool {
        self.sync_policy.managed_namespace_metadata.is_some()
            && object.is("", "Namespace")
            && object.name() == self.destination.namespace
    }

    /// That Namespace, as `managedNamespaceMetadata` has it.
    pub fn managed_namespace(&self) -> Option<Value> {
        let metadata = self.sync_policy.managed_namespace_metadata.as_ref()?;
        let mut namespace = serde_json::json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        crate::object::set(&mut namespace, &["metadata", "name"], self.destination.namespace.as_str());
        Some(namespace)
    }

    /// Why the controller would neither compare nor sync an app with this spec.
    pub fn fault(&self) -> Option<&'static str> {
        let Destination { server, name, .. } = &self.destination;
        let sources = self.sources();
        let is_aimless = |source: &Source| {
            let lends = self.has_multiple_sources() && !source.reference.is_empty();
            source.path.is_empty() && source.chart.is_empty() && !lends
        };
        if !server.is_empty() && !name.is_empty() {
            Some("its destination has both a name and a server, and Argo CD takes only one")
        } else if server.is_empty() && name.is_empty() {
            Some("its destination has neither a name nor a server")
        } else if sources.iter().any(is_aimless) {
            Some("a source has neither a path nor a chart; the top of a repository is `path: .`")
        } else if sources.iter().any(|source| !source.chart.is_empty() && source.target_revision.is_empty()) {
            Some("a source with a chart needs a targetRevision")
        } else {
            None
        }
    }

    /// The same app at other revisions, one for each source.
    pub fn pinned_to(&self, revisions: &[String]) -> Self {
        let mut sources = self.sources().into_owned();
        for (source, revision) in sources.iter_mut().zip(revisions).filter(|(_, revision)| !revision.is_empty()) {
            source.target_revision.clone_from(revision);
        }
        let source = if self.has_multiple_sources() { None } else { sources.pop().map(Box::new) };
        Self { source, sources, source_hydrator: None, ..self.clone() }
    }

    /// The same app with each range of chart versions at the version that the live app has chosen for it.
    pub fn pinned_like(&self, live: Option<&Application>) -> Self {
        let Some(live) = live else { return self.clone() };
        let mut revisions = Vec::new();
        for ((ours, theirs), chosen) in
            self.sources().iter().zip(live.spec.sources().iter()).zip(live.status.sync.revisions())
        {
            let is_same_chart = ours.is_packaged() && ours.repo_url == theirs.repo_url && ours.chart == theirs.chart;
            let is_same_range = is_same_chart && ours.target_revision == theirs.target_revision;
            let range = crate::versions::Range::of_revision(&ours.target_revision);
            let fits = range.is_some_and(|range| range.highest([chosen.as_str()]).is_some());
            revisions.push(if is_same_range && fits { chosen.clone() } else { String::new() });
        }
        self.pinned_to(&revisions)
    }

    /// The same app without `skipCrds`.
    pub fn with_crds(&self) -> Self {
        let mut spec = self.clone();
        let sources = spec.source.iter_mut().map(|source| &mut **source).chain(&mut spec.sources);
        sources.filter_map(|source| source.helm.as_mut()).for_each(|helm| helm.skip_crds = false);
        spec
    }

    pub fn skips_crds(&self) -> bool {
        self.sources().iter().any(|source| source.helm.as_ref().is_some_and(|helm| helm.skip_crds))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Destination {
    pub server: String,
    pub name: String,
    pub namespace: String,
}

impl Destination {
    /// The cluster as the app spells it.
    pub fn cluster(&self) -> &str {
        if self.is_in_cluster() {
            "in-cluster"
        } else if self.server.is_empty() {
            &self.name
        } else {
            &self.server
        }
    }

    /// Empty where the app gives only the name of another cluster.
    pub fn known_server(&self) -> &str {
        if self.is_in_cluster() { IN_CLUSTER } else { &self.server }
    }

    pub fn is_in_cluster(&self) -> bool {
        if self.server.is_empty() { self.name == "in-cluster" } else { same_server(&self.server, IN_CLUSTER) }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SyncPolicy {
    pub automated: Option<Automated>,
    pub sync_options: Vec<String>,
    retry: Option<Box<Value>>,
    managed_namespace_metadata: Option<Box<Value>>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Automated {
    pub prune: bool,
    pub self_heal: bool,
    pub allow_empty: bool,
    pub enabled: Option<bool>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IgnoredDifference {
    pub group: String,
    pub kind: String,
    pub name: String,
    pub namespace: String,
    pub json_pointers: Vec<String>,
    pub jq_path_expressions: Vec<String>,
    pub managed_fields_managers: Vec<String>,
}

impl IgnoredDifference {
    pub fn covers(&self, id: &ObjectId) -> bool {
        let exactly = |wanted: &str, actual: &str| wanted.is_empty() || wanted == actual;
        super::glob::matches(&self.group, &id.group)
            && super::glob::matches(&self.kind, &id.kind)
            && exactly(&self.name, &id.name)
            && exactly(&self.namespace, &id.namespace)
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct ApplicationSet {
    pub metadata: Metadata,
    pub spec: Value,
    pub status: SetStatus,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SetStatus {
    pub resources: Vec<ResourceStatus>,
    pub conditions: Vec<Condition>,
    pub application_status: Vec<StepStatus>,
}

/// How far a RollingSync has come with one app.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StepStatus {
    pub application: String,
    /// Waiting, Pending, Progressing or Healthy.
    pub status: String,
    /// Counted from 1.
    pub step: String,
    pub last_transition_time: Option<jiff::Timestamp>,
}

impl ApplicationSet {
    pub fn id(&self) -> ObjectId {
        super::Owner { kind: super::AppKind::ApplicationSet, name: AppName::of(&self.metadata) }.object_id()
    }

    /// Its controller then starts the syncs itself, a step at a time, and switches automation off.
    pub fn has_rolling_sync(&self) -> bool {
        super::set_policy::asks_for_rolling_sync(&self.spec)
    }

    pub fn has_generated(&self) -> bool {
        self.status
            .conditions
            .iter()
            .any(|condition| condition.kind == "ResourcesUpToDate" && condition.status == "True")
    }

    pub fn complaint(&self) -> Option<&str> {
        let failed = |condition: &&Condition| condition.kind == "ErrorOccurred" && condition.status == "True";
        self.status.conditions.iter().find(failed).map(|condition| condition.message.as_str())
    }
}
