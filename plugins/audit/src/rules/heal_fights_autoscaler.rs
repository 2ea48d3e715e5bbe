use std::collections::HashMap;

use gitops_shared::Result;
use gitops_shared::drift::{FieldPath, Ignored};
use gitops_shared::object::Object;
use gitops_shared::report::Finding;
use serde_json::json;

use super::{Check, Level, Rule};
use crate::facts::{Applied, Declared};

pub const RULE: Rule = Rule {
    id: "heal-fights-autoscaler",
    level: Level::Warn,
    check: Check::Repository(check),
    summary: "Git sets the replicas of a workload that an autoscaler scales",
    reason: "Self-heal scales it back each time the autoscaler moves it, so it loses Pods just when the load is \
        high.",
    fix: "remove spec.replicas from the manifest",
    bad: "\
# web/deployment.yaml
kind: Deployment
metadata: {name: web}
spec: {replicas: 2}
# web/autoscaler.yaml
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {kind: Deployment, name: web}
  maxReplicas: 10
",
    good: "\
# web/deployment.yaml
kind: Deployment
metadata: {name: web}
",
};

fn check(facts: &Declared) -> Result<Vec<Finding>> {
    let mut scalers = HashMap::new();
    for (node, manifest) in facts.inventory.manifests().filter(|(_, manifest)| {
        manifest.object.is("autoscaling", "HorizontalPodAutoscaler") || manifest.object.is("keda.sh", "ScaledObject")
    }) {
        let (scaler, target) = (&manifest.object, manifest.object.at("/spec/scaleTargetRef"));
        scalers.insert(
            (
                facts.site(node),
                facts.namespace_of(node, scaler),
                target["kind"].as_str().unwrap_or("Deployment"),
                target.text("/name"),
            ),
            scaler,
        );
    }
    let finding = |applied @ (node, manifest): Applied| {
        let (object, spec) = (&manifest.object, node.spec.as_ref().filter(|spec| spec.self_heals())?);
        let replicas = object.at("/spec/replicas").as_u64()?;
        let scaler =
            scalers.get(&(facts.site(node), facts.namespace_of(node, object), object.kind(), object.name()))?;
        let is_fixed = scaler.at("/spec/minReplicas").as_u64().unwrap_or(1) == replicas
            && scaler.at("/spec/maxReplicas") == replicas;
        let mut scaled = object.clone();
        scaled["spec"]["replicas"] = replicas.saturating_add(1).into();
        let claim = |manager| json!({"manager": manager, "fieldsV1": {"f:spec": {"f:replicas": {}}}});
        gitops_shared::object::set(
            &mut scaled,
            &["metadata", "managedFields"],
            ["kube-controller-manager", "keda"].map(claim).to_vec(),
        );
        let is_ignored = Ignored::of(spec, &facts.configuration.settings, &facts.id_of(applied)).covers(
            &FieldPath::of(&["spec", "replicas"]),
            &scaled,
            object,
        );
        let message = format!(
            "{} {} scales {}, and self-heal puts it back to {replicas}{}",
            scaler.kind(),
            scaler.name(),
            facts.id_of(applied),
            facts.configuration.caveat()
        );
        (!is_fixed && !is_ignored)
            .then(|| RULE.finding(facts.label(node), message).at(facts.place_in(applied, "/spec/replicas")))
    };
    Ok(facts.inventory.manifests().filter(|_| !scalers.is_empty()).filter_map(finding).collect())
}
