//! The `monitor` layer: a PodMonitor or ServiceMonitor for the node, which a Prometheus selects.

use std::collections::HashMap;

use gitops_shared::Result;
use gitops_shared::cluster::{Cluster, Query, Resource};
use gitops_shared::object::{Labels, Named, Object, typed};
use gitops_shared::onboard::{PLACEHOLDER, Roll, Sheet, Spot, Trace};
use gitops_shared::report::{Finding, Status};
use gitops_shared::selector::Selector;
use serde_json::Value;

const LAYER: &str = "monitor";
const KINDS: [Resource; 2] = [
    Resource::known("monitoring.coreos.com/v1", "PodMonitor", "podmonitors", true),
    Resource::known("monitoring.coreos.com/v1", "ServiceMonitor", "servicemonitors", true),
];
pub const PROMETHEUSES: Resource = Resource::known("monitoring.coreos.com/v1", "Prometheus", "prometheuses", true);
const AGENTS: Resource = Resource::known("monitoring.coreos.com/v1alpha1", "PrometheusAgent", "prometheusagents", true);

pub struct Monitors {
    /// By node and trace.
    monitors: HashMap<(String, Trace), Value>,
    selecting: Result<(Vec<Value>, HashMap<String, Labels>)>,
}

impl Monitors {
    pub fn gather(cluster: &Cluster, roll: &mut Roll) -> Result<Self> {
        let (everywhere, mut monitors) = (Query::default().cached(), HashMap::new());
        for kind in KINDS {
            for monitor in cluster.list_if_served::<Value>(&kind, &everywhere)? {
                let mut owners = roll.names.patterns(&format!("{}/{}", monitor.namespace(), monitor.name()));
                // One that is named otherwise may still keep only one node's targets.
                if owners.is_empty() {
                    let mentioned = roll.names.members_in(&monitor["spec"].to_string());
                    owners.extend(
                        mentioned
                            .into_iter()
                            .map(|member| (member, format!("for {PLACEHOLDER} in {}", monitor.namespace()))),
                    );
                }
                for (member, pattern) in owners {
                    let (member, trace) = (
                        &mut roll.members[member],
                        Trace::Live { layer: LAYER, scope: kind.kind.to_string(), pattern },
                    );
                    member.traces.insert(trace.clone(), Spot::default());
                    monitors.insert((member.name.clone(), trace), serde_json::json!({"kind": kind.kind, "metadata": {"namespace": monitor.namespace(), "labels": monitor.at("/metadata/labels")}}));
                }
            }
        }
        let selecting = || {
            let servers = [
                cluster.list_if_served(&PROMETHEUSES, &everywhere)?,
                cluster.list_if_served::<Value>(&AGENTS, &everywhere)?,
            ]
            .concat();
            let namespace = |namespace: Named| Some((namespace.metadata.name, namespace.metadata.labels));
            let namespaces = if servers.is_empty() {
                Vec::new()
            } else {
                cluster.list_map(&Resource::NAMESPACES, &everywhere.clone().metadata_only(), namespace)?
            };
            Ok((servers, namespaces.into_iter().collect()))
        };
        Ok(Self { selecting: if monitors.is_empty() { Ok(Default::default()) } else { selecting() }, monitors })
    }

    pub fn check(&self, sheet: &mut Sheet) {
        let name = &sheet.member.name;
        let judge = |trace: &Trace, finding: Finding| {
            let said = |status, more: String| Finding {
                status,
                message: format!("{}{more}", finding.message),
                ..finding.clone()
            };
            let ((servers, namespaces), monitor) =
                match (&self.selecting, self.monitors.get(&(name.clone(), trace.clone()))) {
                    (Err(error), _) => {
                        return said(
                            Status::Unknown,
                            format!("; whether a Prometheus selects it cannot be told: {error}"),
                        );
                    }
                    (Ok(selecting), Some(monitor)) => (selecting, monitor),
                    (Ok(_), None) => return finding,
                };
            let labels = namespaces.get(monitor.namespace()).cloned().unwrap_or_default();
            match servers
                .iter()
                .map(|server| (server, why_unselected(server, monitor, &labels)))
                .min_by_key(|(_, why)| why.as_ref().map(|why| (!why.contains("label"), why.len())))
            {
                None => said(Status::Pass, "; no Prometheus object is there to select it".into()),
                Some((server, None)) => said(Status::Pass, format!(", and Prometheus {} selects it", server.name())),
                Some((server, Some(why))) => {
                    said(Status::Fail, format!(" but is not selected by Prometheus {}: {why}", server.name()))
                        .hint("give it the labels that its siblings' monitors have")
                }
            }
        };
        sheet.compare(LAYER, judge, |_, finding| finding);
    }
}

/// A selector that is absent selects nothing, or for namespaces the server's own; an empty one, everything.
fn why_unselected(server: &Value, monitor: &Value, namespace_labels: &Labels) -> Option<String> {
    let field = if monitor.kind() == "PodMonitor" { "podMonitor" } else { "serviceMonitor" };
    let selector = |suffix: &str| typed::<Option<Selector>>(&server["spec"][format!("{field}{suffix}")]).ok().flatten();
    let unmet = |selector: Selector, labels: &Labels| {
        Some(gitops_shared::words::some(selector.unmet(labels), 4)).filter(|unmet| !unmet.is_empty())
    };
    let of_namespace = match selector("NamespaceSelector") {
        None => (server.namespace() != monitor.namespace())
            .then(|| format!("that looks only in namespace {}", server.namespace())),
        Some(selector) => {
            unmet(selector, namespace_labels).map(|unmet| format!("its namespace lacks the label {unmet}"))
        }
    };
    match selector("Selector") {
        None => Some(format!("that has no {field}Selector")),
        Some(selector) => of_namespace.or_else(|| {
            unmet(selector, &monitor.string_map("/metadata/labels")).map(|unmet| format!("it lacks the label {unmet}"))
        }),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_absent_selector_selects_nothing_and_an_empty_one_everything() {
        let monitor = json!({"kind": "PodMonitor", "metadata": {"namespace": "nodes"}});
        let why = |spec: Value| {
            why_unselected(&json!({"metadata": {"namespace": "monitoring"}, "spec": spec}), &monitor, &Labels::new())
        };
        assert_eq!(why(json!({"podMonitorSelector": {}, "podMonitorNamespaceSelector": {}})), None);
        assert_eq!(why(json!({"podMonitorSelector": {}})).unwrap(), "that looks only in namespace monitoring");
        assert_eq!(why(json!({"serviceMonitorSelector": {}})).unwrap(), "that has no podMonitorSelector");
    }
}
