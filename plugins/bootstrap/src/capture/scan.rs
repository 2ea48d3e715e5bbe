//! Going through every object's metadata, and reading whole only what may have been made or changed by hand.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering};

use gitops_shared::cluster::{Cluster, Query, Resource};
use gitops_shared::config::HelmConfig;
use gitops_shared::gather::CLUSTER;
use gitops_shared::object::{Object, ObjectId};
use gitops_shared::secret::Secrets;
use gitops_shared::ui::Progress;
use gitops_shared::{Error, ErrorKind, Finding, Result, Status, interrupt, threads, words};
use serde_json::{Value, json};

use super::coverage::{Coverage, is_provided};
use super::fields::SetByHand;
use super::item::{Item, What};
use super::{backups, fields, first_start, users};
use crate::authors::{Author, Records, WithRecords, Writer};
use crate::blanks::Blanks;
use crate::session::Session;
use crate::steps::helm::Helm;

/// Kinds that only record what happens, or that cannot be listed.
const FLEETING: [&str; 16] = [
    "Binding",
    "CSINode",
    "CSIStorageCapacity",
    "CertificateSigningRequest",
    "CiliumEndpoint",
    "CiliumIdentity",
    "ComponentStatus",
    "ControllerRevision",
    "Event",
    "IPAddress",
    "Lease",
    "NodeMetrics",
    "PodMetrics",
    "ReplicaSet",
    "ServiceCIDR",
    "VolumeAttachment",
];

pub struct Scanned {
    pub items: Vec<Item>,
    pub gaps: Vec<Finding>,
    /// Those of the namespaces in which something was found.
    pub secrets: Secrets,
    pub objects: usize,
    pub has_lost_history: bool,
}

enum Suspect {
    Object {
        is_sure: bool,
    },
    Edited,
    Release,
    /// It may be something that only a backup brings back.
    Precious,
}

pub fn all(session: &Session, coverage: &Coverage, progress: &Progress) -> Result<Scanned> {
    let cluster = &session.cluster;
    let mut kinds = cluster.kinds()?;
    kinds.retain(|resource| !FLEETING.contains(&&*resource.kind) && !resource.kind.ends_with("Review"));
    let releases = installed_releases(cluster)?;
    let objects = AtomicUsize::new(0);
    let without_history = AtomicUsize::new(0);
    let list = |resource: &Resource| {
        progress.update(&format!("reading {resource}"));
        let narrow = |WithRecords { metadata }| {
            objects.fetch_add(1, Ordering::Relaxed);
            without_history
                .fetch_add(usize::from(is_restored(&metadata) && resource.kind != "ServiceAccount"), Ordering::Relaxed);
            let suspicions = suspicions(resource, &metadata, coverage, releases.as_ref());
            (!suspicions.is_empty()).then_some((metadata, suspicions))
        };
        cluster.list_map(resource, &Query::default().cached().metadata_only(), narrow)
    };
    let mut suspects = Vec::new();
    let mut forbidden = Vec::new();
    let mut gaps = Vec::new();
    for (resource, listed) in kinds.iter().zip(threads::each(&kinds, list)) {
        match listed {
            Ok(found) => {
                suspects.extend(found.into_iter().map(|(records, suspicions)| (resource, records, suspicions)))
            }
            // It cannot be listed by anyone, or its CRD has just gone.
            Err(error) if error.kind == ErrorKind::Api(405) || error.is_not_found() => {}
            Err(error) if error.is_forbidden() => forbidden.push(resource.to_string()),
            Err(error) => gaps.push(Finding::unknown(CLUSTER, resource, &error)),
        }
    }
    if !forbidden.is_empty() {
        let finding =
            Finding::new(Status::Unknown, CLUSTER, "", format!("you may not list {}", words::some(forbidden, 6)));
        gaps.push(finding.hint("ask for the role `capture`, or accept this with --allow cluster"));
    }

    progress.update("reading what was made or changed by hand");
    let examine = |(resource, records, suspicions): &(&Resource, Records, Vec<Suspect>)| {
        let examined = suspicions.iter().map(|suspicion| examine(session, coverage, resource, records, suspicion));
        examined.filter_map(Result::transpose).collect::<Result<Vec<Item>>>()
    };
    let mut items = Vec::new();
    for ((resource, records, _), examined) in suspects.iter().zip(suspects.iter().map(examine)) {
        match examined {
            Ok(found) => items.extend(found),
            Err(error) => {
                gaps.push(Finding::unknown(CLUSTER, resource.named(&records.namespace, &records.name).id(), &error))
            }
        }
    }
    match changed_default_accounts(cluster, coverage) {
        Ok(accounts) => items.extend(accounts),
        // The listing above has said so.
        Err(error) if error.is_forbidden() => {}
        Err(error) => gaps.push(Finding::unknown(CLUSTER, "serviceaccounts", &error)),
    }
    let mut items = without_managed_releases(session, items, &mut gaps);
    items.retain(|item| matches!(item.what, What::Fields { .. }) || !is_provided(&session.workspace.config, &item.id));
    items.sort_by(|a, b| (&a.id.namespace, &a.id).cmp(&(&b.id.namespace, &b.id)));
    if let Err(error) = users::name_them(cluster, &mut items) {
        gaps.push(Finding::unknown(CLUSTER, "", &error.context("what uses them is not known")));
    }
    interrupt::check()?;
    let objects = objects.into_inner();
    let secrets = secrets_near(cluster, &items)?;
    Ok(Scanned { items, gaps, secrets, objects, has_lost_history: without_history.into_inner() * 2 > objects })
}

/// Namespaces and names.
type Releases = BTreeSet<(String, String)>;

/// None without the right to list Secrets.
fn installed_releases(cluster: &Cluster) -> Result<Option<Releases>> {
    let release = |WithRecords { mut metadata }| Some((metadata.namespace, metadata.labels.remove("name")?));
    match cluster.list_map(&Resource::SECRETS, &Query::default().labels("owner=helm").metadata_only(), release) {
        Ok(releases) => Ok(Some(releases.into_iter().collect())),
        Err(error) if error.is_forbidden() => Ok(None),
        Err(error) => Err(error),
    }
}

fn secrets_near(cluster: &Cluster, items: &[Item]) -> Result<Secrets> {
    let namespaces: BTreeSet<&str> = items.iter().map(|item| item.id.namespace.as_str()).collect();
    let mut secrets: Vec<Value> = Vec::new();
    for namespace in namespaces.into_iter().filter(|namespace| !namespace.is_empty()) {
        // The items of a list do not say their kind.
        let typed = |secret: Value| Some(json!({"apiVersion": "v1", "kind": "Secret", "data": secret["data"]}));
        match cluster.list_map(&Resource::SECRETS, &Query::in_namespace(namespace).labels("owner!=helm"), typed) {
            Ok(listed) => secrets.extend(listed),
            // The listing of every kind has said so.
            Err(error) if error.is_forbidden() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(Secrets::credentials_in(&secrets))
}

/// Kubernetes makes them with no field, and records no manager for a patch of such an object.
fn changed_default_accounts(cluster: &Cluster, coverage: &Coverage) -> Result<Vec<Item>> {
    let Some(resource) = cluster.resource_of("", "ServiceAccount")? else { return Ok(Vec::new()) };
    let changed = |live: Value| {
        let has_logins =
            live.list("/imagePullSecrets").iter().any(|login| !login.text("/name").contains("-dockercfg-"));
        let is_changed = has_logins || live.get("automountServiceAccountToken").is_some();
        let id = resource.named(live.namespace(), "default").id();
        let is_open = live.list("/metadata/managedFields").is_empty() && !coverage.sets_fields_of(&id);
        let what = What::Object { live: resource.with_kind(live), is_sure: true };
        (is_changed && is_open).then_some(Item { id, what, writer: None, users: Vec::new() })
    };
    cluster.list_map(&resource, &Query::default().cached().fields("metadata.name=default"), changed)
}

fn is_restored(records: &Records) -> bool {
    records.managed_fields.iter().all(|writer| writer.manager.starts_with("velero"))
}

fn suspicions(
    resource: &Resource,
    records: &Records,
    coverage: &Coverage,
    releases: Option<&Releases>,
) -> Vec<Suspect> {
    if records.deletion_timestamp.is_some() {
        return Vec::new();
    }
    let id = resource.named(&records.namespace, &records.name).id();
    let label = |key: &str| records.labels.get(key).map_or("", String::as_str);
    if id.is("", "Secret") && label("owner") == "helm" {
        let is_open = label("status") != "superseded" && !coverage.has_release(&records.namespace, label("name"));
        return Vec::from_iter(is_open.then_some(Suspect::Release));
    }
    let mut suspicions = Vec::from_iter(backups::may_need_one(&id, records).then_some(Suspect::Precious));
    let is_edit = |writer: &Writer| writer.author() == Author::Person && writer.subresource != "status";
    let has_outlived_its_release =
        records.release_it_needs(resource).zip(releases).is_some_and(|(own, all)| !all.contains(&own));
    let author = if coverage.brings(&id) {
        Author::Program
    } else if has_outlived_its_release {
        Author::Unsure
    } else {
        records.author(resource)
    };
    match author {
        Author::Person => suspicions.push(Suspect::Object { is_sure: true }),
        Author::Unsure if suspicions.is_empty() => suspicions.push(Suspect::Object { is_sure: false }),
        // What has an owner is made anew under another name, or put back by that owner.
        Author::Program if records.owner_references.is_empty() && records.managed_fields.iter().any(is_edit) => {
            suspicions.push(Suspect::Edited)
        }
        Author::Program | Author::Unsure => {}
    }
    suspicions
}

fn examine(
    session: &Session,
    coverage: &Coverage,
    resource: &Resource,
    records: &Records,
    suspicion: &Suspect,
) -> Result<Option<Item>> {
    let address = resource.named(&records.namespace, &records.name);
    let item =
        |what, writer: Option<&Writer>| Item { id: address.id(), what, writer: writer.cloned(), users: Vec::new() };
    if let Suspect::Release = suspicion {
        let id =
            ObjectId::new("", "release", &records.namespace, records.labels.get("name").map_or("", String::as_str));
        return Ok(Some(Item { id, ..item(What::Release, records.managed_fields.first()) }));
    }
    let Some(live) = session.cluster.get::<Value>(&address)? else { return Ok(None) };
    Ok(match suspicion {
        // It has run, and to run it again is nobody's wish.
        Suspect::Object { .. }
            if live.is("batch", "Job") || live.is("", "Pod") && live.text("/spec/restartPolicy") != "Always" =>
        {
            None
        }
        Suspect::Object { is_sure } => Some(item(What::Object { live, is_sure: *is_sure }, records.creator())),
        Suspect::Precious => backups::of(&live).map(|(id, what)| Item { id, ..item(what, records.creator()) }),
        Suspect::Edited => {
            let (mut declared, is_whole) = coverage.declarations(session, &live)?;
            declared.extend(first_start::generated_part(&session.cluster, &live)?);
            let edits = fields::set_by_hand(&live, records, &declared, is_whole);
            let is_of_an_app = coverage.is_of_an_app(&address.id());
            let is_done = |part: &Value| {
                part["spec"].get("persistentVolumeReclaimPolicy").is_some()
                    && is_provided(&session.workspace.config, &address.id())
            };
            edits.filter(|edits| !is_done(&edits.part)).map(|SetByHand { part, last, earlier }| {
                item(What::Fields { live, part, earlier, is_of_an_app }, Some(last))
            })
        }
        Suspect::Release => None,
    })
}

/// Each release once, unless an app has taken it over or the distribution installs it.
fn without_managed_releases(session: &Session, items: Vec<Item>, gaps: &mut Vec<Finding>) -> Vec<Item> {
    let (releases, mut items): (Vec<Item>, Vec<Item>) =
        items.into_iter().partition(|item| matches!(item.what, What::Release));
    let releases: BTreeMap<ObjectId, Item> = releases.into_iter().map(|item| (item.id.clone(), item)).collect();
    for (id, item) in releases {
        match is_managed(session, &id) {
            Ok(true) => {}
            Ok(false) => items.push(item),
            Err(error) => gaps.push(Finding::unknown(CLUSTER, item.subject(), &error)),
        }
    }
    items
}

fn is_managed(session: &Session, release: &ObjectId) -> Result<bool> {
    // k3s and RKE2 install theirs from such objects, and Flux does too.
    for (group, kind) in [("helm.cattle.io", "HelmChart"), ("helm.toolkit.fluxcd.io", "HelmRelease")] {
        let Some(resource) = session.cluster.resource_of(group, kind)? else { continue };
        let charts: Vec<WithRecords> = session.cluster.list(&resource, &Query::default().metadata_only())?;
        if charts.iter().any(|chart| chart.metadata.name == release.name) {
            return Ok(true);
        }
    }
    with_helm(session, release, |helm| Ok(helm.managing_app(&helm.installed_objects()?)?.is_some()))
}

/// Asks helm about a release that no step names.
pub fn with_helm<T>(session: &Session, release: &ObjectId, ask: impl FnOnce(&Helm) -> Result<T, Error>) -> Result<T> {
    let config = HelmConfig {
        release: release.name.clone(),
        namespace: release.namespace.clone(),
        chart: String::new(),
        repo: None,
        version: None,
        value_files: Vec::new(),
        values: None,
        wait: false,
    };
    ask(&Helm { session, config: &config, blanks: Blanks { session, sources: &BTreeMap::new() } })
}
