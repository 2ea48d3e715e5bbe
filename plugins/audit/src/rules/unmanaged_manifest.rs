use gitops_shared::object::Object;
use gitops_shared::report::{Finding, Place};
use gitops_shared::{Result, inventory, words};

use super::{Check, Level, Rule};
use crate::facts::Declared;

pub const RULE: Rule = Rule {
    id: "unmanaged-manifest",
    level: Level::Warn,
    check: Check::Repository(check),
    summary: "No app and no runbook step reads a manifest",
    reason: "Whoever finds it takes it to be managed, but a change to it is never applied, and a rebuild goes \
        without it. Folders with names such as attic, archive, examples, docs and base are passed over.",
    fix: "give it to an app, add an `apply` step to gitops.yaml, or move it to attic/",
    bad: "\
# bootstrap/ingress.yaml
kind: ConfigMap
metadata: {name: ingress-settings}
",
    good: "\
# gitops.yaml
version: 1
bootstrap:
  - name: ingress-settings
    apply: {path: bootstrap/ingress.yaml}
",
};

fn check(facts: &Declared) -> Result<Vec<Finding>> {
    if let Some(checkout) = facts.workspace.checkout()
        && let Err(doubt) = inventory::check_checkout_is_known(&facts.inventory, checkout, &*checkout.tree()?)
    {
        return Ok(vec![Finding::from_error(RULE.id, "", &doubt)]);
    }
    // Nobody takes a library that is not in use, or what is marked as set aside, to be deployed.
    let is_spare = |part: &str| {
        ["base", "bases", "components"].contains(&part) || part.starts_with('_') || part.starts_with("example")
    };
    let mut loose: Vec<_> = facts
        .loose()?
        .iter()
        .filter(|loose| loose.is_for_bootstrap() || !loose.path.split('/').any(is_spare))
        .collect();
    loose.sort_by_key(|loose| !loose.is_for_bootstrap());
    let finding = |loose: &inventory::Loose| {
        let what = match loose.manifests.as_slice() {
            _ if loose.is_kustomization => "this kustomization".to_owned(),
            all => words::some(
                all.iter().map(|manifest| format!("{} {}", manifest.object.kind(), manifest.object.name())),
                2,
            ),
        };
        let own = facts
            .workspace
            .checkout()
            .and_then(|checkout| gitops_shared::render::kustomization_in(&*checkout.tree().ok()?, &loose.path))
            .filter(|_| loose.is_kustomization);
        let place = own.map(|file| Place::file(&file)).or_else(|| loose.manifests.first()?.place_of("/metadata/name"));
        RULE.finding(&loose.path, format!("nothing applies {what}")).at(place)
    };
    Ok(loose.into_iter().map(finding).collect())
}
