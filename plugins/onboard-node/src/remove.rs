//! `remove`: what is tied to the node, and what is left for the operator to run.

use std::collections::BTreeMap;

use gitops_shared::cluster::{Query, Resource};
use gitops_shared::gather::{CLUSTER, Snapshot};
use gitops_shared::object::{Object, ObjectId, is_built_in_group};
use gitops_shared::onboard::Selection;
use gitops_shared::onboarding::{self, Losses, RemoveOptions, RemoveStep, stranded};
use gitops_shared::procedure::{Mode, Runner, Unattended};
use gitops_shared::report::Report;
use gitops_shared::sync::{Data, has_claims};
use gitops_shared::ui::Ui;
use gitops_shared::workload::pod_spec_pointer;
use gitops_shared::{Finding, Reading, Result, Status, paths};
use serde_json::Value;

use crate::OnboardNode;
use crate::layers::cluster_of_nodes;
use crate::nodes::Nodes;

const VOLUMES: Resource = Resource::known("v1", "PersistentVolume", "persistentvolumes", false);

pub fn run(
    flags: &OnboardNode,
    snapshot: &Snapshot,
    mut selection: Selection,
    options: &RemoveOptions,
    ui: Ui,
    report: &mut Report,
) -> Result<()> {
    let nodes = Nodes::read(snapshot);
    let live = nodes.as_ref().map(Nodes::as_members);
    if !selection.is_by_name() {
        selection.names = vec![onboarding::pick_to_remove(snapshot, &selection, live.clone(), ui)?];
    }
    let name = selection.names.concat();
    let node = match &nodes {
        Reading::Read(nodes) => nodes.get(&name),
        Reading::Unread(_) => None,
    };
    let hostname = node.and_then(|node| node.labels.get("kubernetes.io/hostname")).unwrap_or(&name);
    let context = cluster_of_nodes(snapshot)?.map(|cluster| cluster.context.to_string());
    let kubectl = flags.cluster.kubectl(context.as_deref());
    let may_exist = node.is_some() || context.is_none();
    let step = RemoveStep {
        snapshot,
        selection: &selection,
        live,
        options,
        flags: flags.write,
        left_on_it: &|losses| tied_to(snapshot, &[&name, hostname], losses),
        afterwards: may_exist.then(|| {
            format!("once git and Argo CD are without it:\n{kubectl} drain {name} --ignore-daemonsets\n{kubectl} delete node {name}")
        }),
    };
    let runner = Runner {
        ui,
        clusters: None,
        config: &snapshot.workspace().config,
        flags: flags.write,
        waivers: &flags.waivers,
        timeout: flags.cluster.timeout,
        unattended: Unattended::StopAtOnce,
        is_ordered: true,
    };
    runner.run(Mode::Apply, &[step], report).map(drop)
}

/// The volumes and workloads that can be on no other node, in git and in the cluster.
fn tied_to(snapshot: &Snapshot, names: &[&str], losses: &Losses) -> Vec<Finding> {
    let declared = losses.apps.by_key.values().flat_map(|app| &app.objects);
    let mut tied: BTreeMap<ObjectId, Value> = declared
        .filter(|(_, manifest)| is_tied(manifest.object(), names))
        .map(|(id, manifest)| (id.clone(), manifest.object().clone()))
        .collect();
    let mut findings = Vec::new();
    for resource in [VOLUMES, Resource::DEPLOYMENTS, Resource::STATEFUL_SETS] {
        let narrow = |object: Value| {
            let object = resource.with_kind(object);
            is_tied(&object, names).then(|| (object.id(), object))
        };
        match snapshot
            .connector()
            .and_then(|connector| connector.workloads()?.list_map(&resource, &Query::default(), narrow))
        {
            Ok(live) => tied.extend(live),
            Err(error) => findings.push(Finding::from_error(
                CLUSTER,
                "",
                &error.context("what is tied to the node was read only in git"),
            )),
        }
    }
    findings.dedup();
    for (id, object) in tied {
        let claim = object.at("/spec/claimRef");
        if !id.is("", "PersistentVolume") {
            findings.extend((!losses.is_deleted(&id)).then(|| pinned(&id, &object)));
        } else if claim.is_object() {
            let user = format!("{}/{}", claim.text("/namespace"), claim.text("/name"));
            findings.push(stranded(&id, format!("lies on this node's disk, for the claim {user}")));
        } else if object.text("/status/phase") != "Available" {
            findings.push(stranded(&id, "lies on this node's disk"));
        }
    }
    findings
}

/// A workload is often pinned because its volume is a folder of the node, which the volume need not say.
fn pinned(id: &ObjectId, object: &Value) -> Finding {
    let volumes = pod_spec_pointer(object).map_or(&[][..], |pointer| object.at(pointer).list("/volumes"));
    if volumes.iter().any(holds_data) || has_claims(object) || is_operators_storage(object) {
        return stranded(id, "may lie on this node, since it can run on no other");
    }
    Finding::new(Status::Warn, "pinned", id, "it can run on this node only, and its pods will be Pending without it")
}

fn holds_data(volume: &Value) -> bool {
    const OF_THE_SYSTEM: [&str; 9] =
        ["dev", "etc", "lib", "proc", "run", "sys", "var/lib/kubelet", "var/log", "var/run"];
    let folder = volume.text("/hostPath/path").trim_matches('/');
    let is_its_own = !folder.is_empty() && !OF_THE_SYSTEM.iter().any(|system| paths::is_within(folder, system));
    is_its_own || volume["persistentVolumeClaim"].is_object()
}

/// A database, or another custom object whose operator makes claims for it. An Application only passes values on.
fn is_operators_storage(object: &Value) -> bool {
    let is_custom = !is_built_in_group(object.group()) && object.group() != gitops_shared::argocd::GROUP;
    Data::of(object) == Some(Data::Database)
        || is_custom && object["spec"].to_string().contains("\"volumeClaimTemplate")
}

fn is_tied(object: &Value, names: &[&str]) -> bool {
    match pod_spec_pointer(object) {
        Some(pointer) => pins(object.at(pointer), names),
        None if object.is("", "PersistentVolume") => {
            admits_no_other(object.list("/spec/nodeAffinity/required/nodeSelectorTerms"), names)
        }
        None => is_operators_storage(object) && pins_anywhere(&object["spec"], names),
    }
}

/// Each operator has its own place for a Pod's fields.
fn pins_anywhere(value: &Value, names: &[&str]) -> bool {
    match value {
        Value::Object(fields) => pins(value, names) || fields.values().any(|field| pins_anywhere(field, names)),
        Value::Array(items) => items.iter().any(|item| pins_anywhere(item, names)),
        _ => false,
    }
}

fn pins(pod: &Value, names: &[&str]) -> bool {
    const TERMS: &str = "/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";
    is_one_of(&pod["nodeName"], names)
        || pod.entries("/nodeSelector").any(|(_, value)| is_one_of(value, names))
        || [&pod["affinity"], pod].iter().any(|holder| admits_no_other(holder.list(TERMS), names))
}

fn admits_no_other(terms: &[Value], names: &[&str]) -> bool {
    let names_only_it = |requirement: &Value| {
        requirement["operator"] == "In" && requirement.list("/values").iter().all(|value| is_one_of(value, names))
    };
    let is_narrow =
        |term: &Value| term.list("/matchExpressions").iter().chain(term.list("/matchFields")).any(names_only_it);
    !terms.is_empty() && terms.iter().all(is_narrow)
}

fn is_one_of(value: &Value, names: &[&str]) -> bool {
    value.as_str().is_some_and(|text| names.contains(&text))
}
