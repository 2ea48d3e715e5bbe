use gitops_shared::gather::Declared;
use gitops_shared::object::Object;
use gitops_shared::{Finding, Result};
use serde_json::Value;

use super::{Check, Level, Rule};

pub const RULE: Rule = Rule {
    id: "misspelled-kind",
    level: Level::Fail,
    check: Check::Repository(check),
    summary: "An object's kind or apiVersion is spelled so that no cluster serves it",
    reason: "Kinds are case-sensitive. Argo CD does not take `kind: application` for an Application, and the sync \
        of the app that holds it fails.",
    fix: "spell it as the message says",
    bad: "\
# apps/shop.yaml
apiVersion: argoproj.io/v1alpha1
kind: application
metadata: {name: shop}
",
    good: "\
# apps/shop.yaml
kind: Application
metadata: {name: shop}
spec: {destination: {namespace: shop}}
",
};

const ARGO_CD_VERSION: &str = "argoproj.io/v1alpha1";
const ARGO_CD_KINDS: [&str; 3] = ["Application", "ApplicationSet", "AppProject"];

fn check(facts: &Declared) -> Result<Vec<Finding>> {
    Ok(among(facts, |_| true))
}

/// Only those that were meant as Argo CD's own kinds.
pub fn of_apps(facts: &Declared) -> impl Iterator<Item = Finding> {
    among(facts, is_of_argo_cd).into_iter()
}

fn among(facts: &Declared, is_wanted: fn(&Value) -> bool) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (app, manifest) in facts.inventory.manifests().filter(|(_, manifest)| is_wanted(&manifest.object)) {
        if let Some((field, message)) = mistake(&manifest.object) {
            findings.push(RULE.finding(facts.label(app), message).at(facts.place_in(app, manifest, field)));
        }
    }
    findings
}

fn is_of_argo_cd(object: &Value) -> bool {
    object.api_version().to_lowercase().starts_with("argoproj.io")
}

/// Argo's other projects share the group, and none of their kinds comes near these.
fn meant_kind(kind: &str) -> Option<&'static str> {
    let slips = |known: &&str| strsim::damerau_levenshtein(&known.to_lowercase(), &kind.to_lowercase());
    ARGO_CD_KINDS.into_iter().min_by_key(slips).filter(|known| slips(known) <= 2)
}

/// The field that is wrong, and what to say of it.
fn mistake(object: &Value) -> Option<(&'static str, String)> {
    let (kind, name, version) = (object.kind(), object.name(), object.api_version());
    let refusal = |what: &str, right: &str| format!("Argo CD will not take {name}, whose {what}; it must be {right}");
    if let Some(meant) = meant_kind(kind).filter(|_| is_of_argo_cd(object)) {
        if meant != kind {
            return Some(("/kind", refusal(&format!("kind is {kind}"), meant)));
        }
        return (version != ARGO_CD_VERSION)
            .then(|| ("/apiVersion", refusal(&format!("apiVersion is {version}"), ARGO_CD_VERSION)));
    }
    // A CRD may give its kind any case, but every kind of Kubernetes' own is in upper camel case.
    let is_built_in = !version.is_empty() && !object.group().contains('.') || object.group().ends_with(".k8s.io");
    let is_miscased = kind.starts_with(|first: char| first.is_ascii_lowercase());
    (is_built_in && is_miscased).then(|| ("/kind", refusal(&format!("kind is {kind}"), "in upper camel case")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_no_cluster_serves_is_a_mistake() {
        let field = |version, kind| mistake(&json!({"apiVersion": version, "kind": kind})).map(|(field, _)| field);
        assert_eq!(field(ARGO_CD_VERSION, "Applicationset"), Some("/kind"));
        assert_eq!(field(ARGO_CD_VERSION, "Aplication"), Some("/kind"));
        assert_eq!(field(ARGO_CD_VERSION, "ApplicationSet"), None);
        assert_eq!(field(ARGO_CD_VERSION, "Rollout"), None);
        assert_eq!(field("apps/v1", "deployment"), Some("/kind"));
        assert_eq!(field("argoproj.io/v1", "Application"), Some("/apiVersion"));
        assert_eq!(field("argoproj.io/v1beta1", "ArgoCD"), None);
        assert_eq!(field("app.k8s.io/v1beta1", "Application"), None);
        assert_eq!(field("acid.example.com/v1", "postgresql"), None);
    }
}
