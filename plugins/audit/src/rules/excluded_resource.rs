use std::collections::HashMap;

use gitops_shared::argocd::Settings;
use gitops_shared::object::Object;
use gitops_shared::report::Finding;
use gitops_shared::{Result, words};

use super::{Check, Level, Rule};
use crate::facts::Declared;

pub const RULE: Rule = Rule {
    id: "excluded-resource",
    level: Level::Warn,
    check: Check::Repository(check),
    summary: "An app declares an object that Argo CD is set to ignore",
    reason: "Argo CD neither applies nor watches an excluded kind, and the app still shows Synced. From 3.0 on, the \
        `argocd-cm` that it ships excludes Endpoints and EndpointSlices.",
    fix: "take the kind out of resource.exclusions in argocd-cm, or apply the object in a runbook step",
    bad: "\
# web/database.yaml
kind: Endpoints
metadata: {name: external-database}
",
    good: "\
# apps/argocd-cm.yaml
kind: ConfigMap
metadata: {name: argocd-cm}
data:
  resource.exclusions: '[{kinds: [TokenReview]}]'
",
};

/// What the manifests and the chart of Argo CD 3 exclude, of the kinds that people declare.
const SHIPPED: &str = "[{apiGroups: ['', discovery.k8s.io], kinds: [Endpoints, EndpointSlice]}, {apiGroups: [certificates.k8s.io, cert-manager.io], kinds: [CertificateSigningRequest, CertificateRequest]}]";

fn check(facts: &Declared) -> Result<Vec<Finding>> {
    let mut settings = Settings::clone(&facts.configuration.settings);
    let is_assumed = !settings.is_known && !settings.config.contains_key("resource.exclusions");
    settings.config.extend(is_assumed.then(|| ("resource.exclusions".to_owned(), SHIPPED.to_owned())));
    let (is_excluded, mut verdicts, mut findings) = (settings.exclusions(), HashMap::new(), Vec::new());
    for node in facts.inventory.distinct().filter(|node| node.spec.is_some()) {
        let excluded: Vec<_> = node
            .rendered
            .manifests
            .iter()
            .filter(|manifest| {
                *verdicts
                    .entry((manifest.object.group(), manifest.object.kind()))
                    .or_insert_with(|| is_excluded(&manifest.object.id()))
            })
            .collect();
        let message = format!(
            "Argo CD will not apply {}{}",
            words::some(excluded.iter().map(|manifest| manifest.object.id()), 2),
            if is_assumed { " (assuming the defaults of Argo CD 3)" } else { "" }
        );
        findings.extend(
            excluded
                .first()
                .map(|first| RULE.finding(facts.label(node), message).at(facts.place_in((node, first), "/kind"))),
        );
    }
    Ok(findings)
}
