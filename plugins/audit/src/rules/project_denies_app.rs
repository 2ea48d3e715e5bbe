use std::collections::{BTreeMap, HashMap};

use gitops_shared::argocd::{Destination, Project};
use gitops_shared::inventory::Node;
use gitops_shared::object::{Object, ObjectId, typed};
use gitops_shared::report::{Finding, Status};
use gitops_shared::{Error, Result, words};
use serde_json::Value;

use super::{Check, Level, Rule};
use crate::facts::Declared;

pub const RULE: Rule = Rule {
    id: "project-denies-app",
    level: Level::Fail,
    check: Check::Repository(check),
    summary: "An app's AppProject is missing, or does not permit it",
    reason: "Argo CD refuses the app, or its sync, if the project lacks its repository, its destination, the \
        namespace of one of its objects, or a kind that it applies. The checkout's project counts before the \
        cluster's.",
    fix: "add it to the AppProject, or move the app to another",
    bad: "\
# apps/project.yaml
kind: AppProject
metadata: {name: shop}
spec:
  sourceRepos: ['*']
  destinations: [{server: '*', namespace: shop}]
# apps/web.yaml
kind: Application
metadata: {name: web}
spec:
  project: shop
  source: {path: web}
  destination: {namespace: web}
",
    good: "\
# apps/project.yaml
kind: AppProject
metadata: {name: shop}
spec:
  sourceRepos: ['*']
  destinations: [{server: '*', namespace: web}]
",
};

fn check(facts: &Declared) -> Result<Vec<Finding>> {
    let (mut by_installation, mut findings) = (HashMap::new(), Vec::new());
    let clusters = facts.renderer.argocd.as_ref().and_then(|argocd| argocd.clusters().ok()).unwrap_or_default();
    for (node, spec) in facts
        .inventory
        .distinct()
        .filter(|node| facts.runs_here(node))
        .filter_map(|node| Some((node, node.spec.as_ref()?)))
    {
        let projects = by_installation.entry(node.installation).or_insert_with(|| projects(facts, node.installation));
        let name = spec.project();
        let Some(project) = projects.get(name) else {
            findings.extend(missing(facts, node, name, projects)?);
            continue;
        };
        // Only a project with labels can inherit from a global one.
        let caveat = if project.metadata.labels.is_empty() { "" } else { facts.configuration.caveat() };
        let finding =
            |what: String| RULE.finding(facts.label(node), format!("AppProject {name} does not permit {what}{caveat}"));
        let refusals = project.refusals(&node.id.name, spec, &facts.renderer.namespace, &clusters);
        if !refusals.is_empty() {
            findings.extend(
                refusals
                    .into_iter()
                    .filter(|(_, what)| !what.contains("{{"))
                    .map(|(pointer, what)| finding(what).at(facts.place(node, pointer))),
            );
            continue;
        }
        let mut denied = BTreeMap::new();
        for manifest in &node.rendered.manifests {
            let object = &manifest.object;
            let as_namespaced = || {
                let id = manifest.id_in(node.default_namespace());
                let is_elsewhere = !object.namespace().is_empty() && object.namespace() != spec.destination.namespace;
                match project.permits_resource(&id) {
                    false => Some(format!("the kind {}", id.kind)),
                    true => (is_elsewhere
                        && project.permits_destination(
                            &Destination { namespace: id.namespace.clone(), ..spec.destination.clone() },
                            &clusters,
                        ) == Some(false))
                    .then(|| format!("objects in namespace {}", id.namespace)),
                }
            };
            let as_cluster_scoped = || {
                (!project.permits_resource(&ObjectId { namespace: String::new(), ..object.id() }))
                    .then(|| format!("the cluster-scoped kind {}", object.kind()))
            };
            let refusal = match facts.is_namespaced(object) {
                Some(true) => as_namespaced(),
                Some(false) => as_cluster_scoped(),
                None => as_cluster_scoped().and(as_namespaced()),
            };
            refusal.map(|what| denied.entry(what).or_insert(manifest));
        }
        findings.extend(
            denied
                .values()
                .next()
                .map(|first| finding(words::some(denied.keys(), 4)).at(facts.place_in((node, first), "/kind"))),
        );
    }
    Ok(findings)
}

fn is_project(object: &Value) -> bool {
    object.is("argoproj.io", "AppProject")
}

fn projects(facts: &Declared, installation: usize) -> BTreeMap<String, Project> {
    let by_hand = facts
        .by_hand()
        .iter()
        .filter(|_| facts.inventory.nodes.iter().all(|node| node.installation == 0))
        .map(|manifest| &manifest.object);
    let live = facts.survey.iter().flat_map(|survey| survey.projects.values()).map(|known| &known.object);
    let in_tree = facts.inventory.manifests().filter(|(node, manifest)| {
        is_project(&manifest.object) && node.installation == installation && facts.site(node).1 == "in-cluster"
    });
    // Of several with one name, the last counts.
    let all =
        by_hand.filter(|object| is_project(object)).chain(live).chain(in_tree.map(|(_, manifest)| &manifest.object));
    let by_name: BTreeMap<&str, Project> =
        all.filter_map(|object| Some((object.name(), typed(object).ok()?))).collect();
    Project::with_globals(by_name.into_values().collect(), &facts.configuration.settings)
}

/// Without the cluster, a project may have been made by other means.
fn missing(facts: &Declared, node: &Node, name: &str, known: &BTreeMap<String, Project>) -> Result<Option<Finding>> {
    let finding = |message: String| {
        let hint = words::nearest(name, known.keys().map(String::as_str))
            .map_or("declare the AppProject".to_owned(), |near| format!("did you mean {near}?"));
        RULE.finding(facts.label(node), message).hint(hint).at(facts.place(node, "/spec/project"))
    };
    let is_loose = || {
        Ok::<_, Error>(
            facts
                .loose()?
                .iter()
                .flat_map(|loose| &loose.manifests)
                .chain(facts.by_hand())
                .any(|manifest| is_project(&manifest.object) && manifest.object.name() == name),
        )
    };
    Ok(match facts.survey {
        _ if name.contains("{{") => None,
        Some(survey) if survey.projects.is_empty() || !survey.hidden_projects.is_empty() => Some(
            finding(format!("its AppProject {name} could not be read"))
                .with_status(Status::Unknown)
                .hint("ask for a role that allows you to list appprojects.argoproj.io"),
        ),
        Some(_) => Some(finding(format!("its AppProject {name} is neither in the cluster nor under a root"))),
        None if name == "default" || known.is_empty() || is_loose()? => None,
        None => facts.inventory.ancestors(node).all(|ancestor| ancestor.rendered.is_complete()).then(|| {
            finding(format!("its AppProject {name} is not among those that the repository declares"))
                .with_status(Status::Warn)
        }),
    })
}
