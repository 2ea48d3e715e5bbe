//! The `daemon-pods` layer. A DaemonSet does not count a node that it may not run on, so its
//! desired and ready numbers agree while the node goes without.

use std::collections::HashMap;

use gitops_shared::Result;
use gitops_shared::cluster::{Cluster, Query, Resource};
use gitops_shared::object::{Labels, Object, typed};
use gitops_shared::onboard::{Row, Sheet};
use gitops_shared::report::Status;
use gitops_shared::selector::Selector;
use serde_json::{Value, json};

use crate::nodes::Nodes;

pub struct Daemons {
    sets: Vec<DaemonSet>,
}

struct DaemonSet {
    /// NAMESPACE/NAME.
    name: String,
    pod: Value,
    /// By node: whether its pod there is ready.
    pods: HashMap<String, bool>,
}

impl Daemons {
    pub fn gather(cluster: &Cluster) -> Result<Self> {
        let set = |set: Value| {
            Some(DaemonSet {
                name: format!("{}/{}", set.namespace(), set.name()),
                pod: set.at("/spec/template/spec").clone(),
                pods: HashMap::new(),
            })
        };
        let mut sets = cluster.list_map(&Resource::DAEMON_SETS, &Query::default().cached(), set)?;
        let pod = |pod: Value| {
            let owner = pod.list("/metadata/ownerReferences").iter().find(|owner| owner["kind"] == "DaemonSet")?;
            // A pod that is not yet placed names its node in its affinity.
            let wanted = pod.text("/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms/0/matchFields/0/values/0");
            let is_ready = pod.has_condition("Ready")
                || pod.condition("Ready").is_null() && pod.text("/status/phase") == "Running";
            Some((
                format!("{}/{}", pod.namespace(), owner.text("/name")),
                pod.at("/spec/nodeName").as_str().unwrap_or(wanted).to_owned(),
                is_ready,
            ))
        };
        let pods = if sets.is_empty() {
            Vec::new()
        } else {
            cluster.list_map(&Resource::PODS, &Query::default().cached(), pod)?
        };
        for (owner, node, is_ready) in pods {
            sets.iter_mut()
                .filter(|set| set.name == owner)
                .for_each(|set| *set.pods.entry(node.clone()).or_default() |= is_ready);
        }
        Ok(Self { sets })
    }

    pub fn check(&self, nodes: &Nodes, sheet: &mut Sheet) {
        let (name, Some(node)) = (&sheet.member.name, nodes.get(&sheet.member.name)) else { return };
        let mut siblings: Vec<&Value> =
            sheet.checklist.siblings.iter().filter_map(|sibling| nodes.get(&sibling.name)).collect();
        let is_sure = sheet.checklist.is_close && !siblings.is_empty();
        if siblings.is_empty() {
            siblings = nodes.values().filter(|other| other.name() != name).take(20).collect();
        }
        for set in self.sets.iter().filter(|_| !siblings.is_empty()) {
            let runs_on = |node: &&Value| {
                set.pods.contains_key(node.name()) || set.pods.is_empty() && obstacle(&set.pod, node).is_none()
            };
            let finding = |status, message: &str| {
                sheet.finding(status, "daemon-pods", format!("DaemonSet {} {message}", set.name))
            };
            let gap = if is_sure { Status::Fail } else { Status::Warn };
            let finding = match (set.pods.get(name), obstacle(&set.pod, node)) {
                (Some(true), _) => finding(Status::Pass, "has a ready pod on it"),
                (Some(false), _) => finding(Status::Fail, "has a pod on it that is not ready")
                    .hint(format!("kubectl get pods --all-namespaces --field-selector spec.nodeName={name}")),
                _ if !siblings.iter().all(runs_on) => continue,
                (None, Some(Obstacle::Taint(taint))) => finding(gap, &format!("is kept off it by the taint {taint}"))
                    .hint("add a toleration to the DaemonSet, or remove the taint"),
                // What selects a lone sibling may be meant for it alone.
                (None, Some(Obstacle::Selector(unmet))) => finding(
                    if siblings.len() > 1 { gap } else { Status::Warn },
                    &format!("selects nodes with {unmet}, which it lacks"),
                )
                .hint(format!("kubectl label node {name} KEY=VALUE")),
                (None, None) if set.pods.is_empty() => continue,
                (None, None) => finding(gap, "has no pod on it, though nothing keeps one off")
                    .hint(format!("kubectl describe daemonset -n {}", set.name.replacen('/', " ", 1))),
            };
            sheet.rows.push(Row { finding, what: set.name.clone(), theirs: siblings.first().map(runs_on) });
        }
    }
}

#[derive(Debug, PartialEq)]
enum Obstacle {
    Taint(String),
    Selector(String),
}

/// Why a DaemonSet's pod may not run on a node.
fn obstacle(pod: &Value, node: &Value) -> Option<Obstacle> {
    let (labels, fields): (Labels, Labels) =
        (node.string_map("/metadata/labels"), [("metadata.name".to_owned(), node.name().to_owned())].into());
    let unmet =
        |selector: Value, labels: &Labels| typed::<Selector>(&selector).unwrap_or_default().unmet(labels).next();
    let of_term = |term: &Value| {
        unmet(json!({"matchExpressions": term["matchExpressions"]}), &labels)
            .or_else(|| unmet(json!({"matchExpressions": term["matchFields"]}), &fields))
    };
    let terms = pod
        .list("/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms")
        .iter()
        .map(of_term);
    let affinity =
        terms.collect::<Option<Vec<String>>>().filter(|unmet| !unmet.is_empty()).map(|unmet| unmet.join(" or "));
    let tolerates = |taint: &Value, toleration: &Value| {
        let is_open = |field: &str| toleration[field].text("").is_empty() || toleration[field] == taint[field];
        is_open("key")
            && is_open("effect")
            && (toleration["operator"] == "Exists"
                || !toleration.text("/key").is_empty() && toleration.text("/value") == taint.text("/value"))
    };
    // The controller tolerates a node's own troubles for every DaemonSet.
    let keeps_off = |taint: &&Value| {
        taint["effect"] != "PreferNoSchedule"
            && !taint.text("/key").starts_with("node.kubernetes.io/")
            && !pod.list("/tolerations").iter().any(|toleration| tolerates(taint, toleration))
    };
    let taint = node.list("/spec/taints").iter().find(keeps_off).map(|taint| {
        format!("{}={}:{}", taint.text("/key"), taint.text("/value"), taint.text("/effect")).replace("=:", ":")
    });
    unmet(json!({"matchLabels": pod["nodeSelector"]}), &labels)
        .or(affinity)
        .map(Obstacle::Selector)
        .or(taint.map(Obstacle::Taint))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn taints_selectors_and_affinity_are_each_named() {
        let node = json!({"metadata": {"labels": {"os": "linux"}}, "spec": {"taints": [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}, {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]}});
        let affinity = |values: &[&str]| {
            let terms: Vec<Value> = values
                .iter()
                .map(|value| json!({"matchExpressions": [{"key": "os", "operator": "In", "values": [value]}]}))
                .collect();
            json!({"tolerations": [{"operator": "Exists"}], "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}})
        };
        for (pod, expected) in [
            (json!({}), Some(Obstacle::Taint("gpu=yes:NoSchedule".into()))),
            (
                json!({"tolerations": [{"key": "gpu", "value": "no"}]}),
                Some(Obstacle::Taint("gpu=yes:NoSchedule".into())),
            ),
            (json!({"tolerations": [{"key": "gpu", "value": "yes"}]}), None),
            (json!({"nodeSelector": {"disk": "ssd"}}), Some(Obstacle::Selector("disk=ssd".into()))),
            (affinity(&["windows"]), Some(Obstacle::Selector("os=windows".into()))),
            (affinity(&["windows", "linux"]), None),
        ] {
            assert_eq!(obstacle(&pod, &node), expected, "{pod}");
        }
    }
}
