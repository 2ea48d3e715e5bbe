use gitops_shared::argocd::{AppSpec, Application};
use gitops_shared::crd::Crd;
use gitops_shared::inventory::Node;
use gitops_shared::object::Object;
use gitops_shared::report::{Finding, Status};
use gitops_shared::{Error, Result, cli, crd, threads, words};
use serde_json::Value;

use super::{Check, Level, Rule};
use crate::facts::Live;

pub const RULE: Rule = Rule {
    id: "crds-outdated",
    level: Level::Fail,
    check: Check::Cluster(check),
    summary: "The live CRDs are not those of the chart that an app with `skipCrds` pins",
    reason: "The operator then runs against an older schema, and the API server silently drops the fields that it \
        lacks. Live CRDs that are marked as newer than the chart's are not reported.",
    fix: "kubectl gitops upgrade-crds APP",
    bad: "\
# apps/web.yaml
kind: Application
metadata: {name: web}
spec:
  source: {path: web, helm: {skipCrds: true}}
# web/Chart.yaml
{apiVersion: v2, name: web, version: 2.0.0}
# web/crds/pages.yaml
kind: CustomResourceDefinition
metadata:
  name: pages.example.com
  labels: {app.kubernetes.io/version: 2.0.0}
# in the cluster
kind: CustomResourceDefinition
metadata:
  name: pages.example.com
  labels: {app.kubernetes.io/version: 1.0.0}
",
    good: "\
# in the cluster
kind: CustomResourceDefinition
metadata:
  name: pages.example.com
  labels: {app.kubernetes.io/version: 2.0.0}
",
};

fn check(live: &Live) -> Result<Vec<Finding>> {
    let pushed = live.pushed()?;
    let skipping: Vec<_> = pushed
        .inventory
        .distinct()
        .filter(|node| pushed.runs_here(node))
        .filter_map(|node| {
            Some((node, node.spec.as_ref().filter(|spec| spec.skips_crds())?, live.apps().app(&node.id.name)?))
        })
        .collect();
    let outdated = |(node, spec, app): &(&Node, &AppSpec, &Application)| {
        let (cluster, mut behind) = (live.argocd.destination(&spec.destination)?, Vec::new());
        for shipped in crd::skipped_by(&pushed.renderer, &node.id.name, &spec.pinned_like(Some(app)), &pushed.view)? {
            let (source, name) = (Crd(&shipped.crd), shipped.crd.name());
            match cluster.get::<Value>(&source.address())? {
                None => behind.push(format!("{name} (missing)")),
                Some(actual) if crd::differences(&shipped.crd, &actual).is_empty() => {}
                Some(actual) => match Crd(&actual).compare_release(source) {
                    Some((order, [_, old, new])) if order.is_lt() => behind.push(format!("{name} ({old}, not {new})")),
                    // Another app's copy differs in its labels, and is that app's to keep.
                    None if live.apps().listing(&actual.id()).is_empty() => behind.push(name.to_owned()),
                    _ => {}
                },
            }
        }
        Ok::<_, Error>(behind)
    };
    let finding = |((node, ..), behind): (&(&Node, _, _), Result<Vec<String>>)| match behind {
        Ok(behind) => (!behind.is_empty()).then(|| {
            let finding =
                RULE.finding(pushed.label(node), format!("not as its chart has them: {}", words::some(behind, 3)));
            finding
                .hint(format!("{} upgrade-crds {}", cli::suite(), words::shell_word(&pushed.label(node))))
                .at(pushed.inventory.place(node))
        }),
        Err(error) => Some(Finding::from_error(RULE.id, pushed.label(node), &error).with_status(Status::Unknown)),
    };
    Ok(skipping.iter().zip(threads::each(&skipping, outdated)).filter_map(finding).collect())
}
