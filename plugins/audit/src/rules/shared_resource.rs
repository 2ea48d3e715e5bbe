use std::collections::{BTreeMap, HashMap};

use gitops_shared::argocd::{AppKind, Owner, is_hook};
use gitops_shared::object::Object;
use gitops_shared::report::Finding;
use gitops_shared::{Result, words};

use super::{Check, Level, Rule};
use crate::facts::{Applied, Declared};

pub const RULE: Rule = Rule {
    id: "shared-resource",
    level: Level::Warn,
    check: Check::Repository(check),
    summary: "Two apps apply the same object",
    reason: "Each marks the object as its own, so they overwrite each other and one is always OutOfSync. Removing \
        it from either can delete it under the other. Equal copies of a CRD do no harm, and are not reported.",
    fix: "keep the object in one of the apps",
    bad: "\
# apps/mirror.yaml
kind: Application
metadata: {name: mirror}
spec:
  source: {path: web}
  destination: {namespace: web}
",
    good: "\
# apps/mirror.yaml
kind: Application
metadata: {name: mirror}
spec:
  source: {path: web}
  destination: {namespace: mirror}
",
};

fn check(facts: &Declared) -> Result<Vec<Finding>> {
    let (mut first_of, mut shared) = (HashMap::new(), BTreeMap::<_, Vec<Applied>>::new());
    for node in facts.inventory.distinct().filter(|node| node.spec.is_some()) {
        let site = facts.site(node);
        for manifest in node.rendered.manifests.iter().filter(|manifest| !manifest.object.name().is_empty()) {
            let object = &manifest.object;
            let (other, theirs): Applied = *first_of
                .entry((site, object.group(), object.kind(), facts.namespace_of(node, object), object.name()))
                .or_insert((node, manifest));
            if !std::ptr::eq(other, node)
                && AppKind::of(object).is_none()
                && !is_hook(object)
                && (!object.is_crd() || object["spec"] != theirs.object["spec"])
            {
                shared.entry((node.root, &node.id, &other.id)).or_default().push((node, manifest));
            }
        }
    }
    let finding = |((_, _, other), objects): ((usize, &Owner, &Owner), Vec<Applied>)| {
        let message = format!(
            "{} applies {} too",
            other.name.short(&facts.renderer.namespace),
            words::some(objects.iter().map(|applied| facts.id_of(*applied)), 2)
        );
        RULE.finding(facts.label(objects[0].0), message).at(facts.place_in(objects[0], "/metadata/name"))
    };
    Ok(shared.into_iter().map(finding).collect())
}
