use gitops_shared::report::{Finding, Status};
use gitops_shared::words;

use super::{Check, Level, Rule};
use crate::facts::{Installation, release_of};

pub const RULE: Rule = Rule {
    id: "version-skew",
    level: Level::Warn,
    check: Check::Fleet(check),
    summary: "Argo CD runs in different versions, or from different registries",
    reason: "Within one cluster that is an upgrade that stopped halfway. Between the clusters named with \
        `--context`, one repository is read by different rules: defaults and generators change from one minor \
        version to the next.",
    fix: "bring them to one version, from one registry",
    bad: "\
# in the cluster
kind: Deployment
metadata: {name: argocd-repo-server, namespace: argocd}
spec:
  template: {spec: {containers: [{image: 'argocd:v3.3.0'}]}}
---
kind: Deployment
metadata: {name: argocd-server, namespace: argocd}
spec:
  template: {spec: {containers: [{image: 'argocd:v2.12.3'}]}}
",
    good: "\
# in the cluster
kind: Deployment
metadata: {name: argocd-server, namespace: argocd}
spec:
  template: {spec: {containers: [{image: 'argocd:v3.3.0'}]}}
",
};

fn check(installations: &[Installation]) -> Vec<Finding> {
    let (mut findings, mut releases) = (Vec::new(), Vec::new());
    for Installation { context, components, .. } in installations {
        let in_context = |finding: Finding| Finding { context: Some(context.clone()), ..finding };
        let own: Vec<_> = components
            .iter()
            .flatten()
            .filter_map(|component| Some((component.role, release_of(component)?)))
            .collect();
        let versioned: Vec<_> = own.iter().filter_map(|(role, (_, version))| Some((role, version.as_ref()?))).collect();
        if versioned.windows(2).any(|pair| pair[0].1 != pair[1].1) {
            findings.push(in_context(RULE.finding(
                context,
                format!(
                    "its parts differ: {}",
                    words::some(versioned.iter().map(|(role, version)| format!("{} {version}", role.name())), 5)
                ),
            )));
        }
        match (components, versioned.first().zip(own.first())) {
            (Err(error), _) => {
                findings.push(in_context(Finding::from_error(RULE.id, context, error).with_status(Status::Unknown)))
            }
            (_, Some(((_, version), (_, (registry, _))))) => {
                releases.push((context, format!("{}.{} from {registry}", version.major, version.minor)))
            }
            _ if installations.len() > 1 => findings.push(in_context(
                RULE.finding(context, "no image of Argo CD tells its version")
                    .with_status(Status::Unknown)
                    .hint("compare it by hand with `argocd version`"),
            )),
            _ => {}
        }
    }
    if releases.windows(2).any(|pair| pair[0].1 != pair[1].1) {
        findings.push(RULE.finding(
            "",
            words::some(releases.iter().map(|(context, release)| format!("{context} runs {release}")), 8),
        ));
    }
    findings
}
