//! Writing one CRD, and waiting until it works.

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::Crd;
use super::target::{Target, is_installer};
use crate::cluster::{Cluster, Patch, Write, claims_taken_over};
use crate::deadline::Poll;
use crate::object::{Object, set};
use crate::procedure::Context;
use crate::{Error, Result};

/// Whether the API server would take the new CRD, and if so as what. Stored versions that a
/// migration will trim are kept in, so that they hide no other refusal.
pub fn dry_run(cluster: &Cluster, target: &Target, live: Option<&Value>) -> Result<Value> {
    let crd = Crd(&target.whole);
    let Some(live) = live else { return cluster.patch(&crd.address(), Patch::Apply(&target.manifest), Write::DRY_RUN) };
    let mut patch = Target::patch(&target.whole, live);
    let trimmed = Crd(live)
        .stored()
        .filter(|version| crd.version(version).is_none())
        .filter_map(|version| Crd(live).version(version));
    for mut version in trimmed.cloned() {
        version["storage"] = false.into();
        let versions = patch.at("/spec/versions").as_array().map_or(target.whole.list("/spec/versions"), Vec::as_slice);
        let versions = [versions, &[version]].concat();
        set(&mut patch, &["spec", "versions"], versions);
    }
    cluster.patch(&crd.address(), Patch::Merge(&patch), Write { is_strict: true, ..Write::DRY_RUN })
}

/// `checked` is the live CRD that the checks saw; none if a migration of ours has changed it since.
pub fn apply(cluster: &Cluster, source: &Value, checked: Option<&Value>) -> Result<()> {
    let address = Crd(source).address();
    let mut manifest = None;
    // A forced apply removes only what its own manager claims. So the installers' claims become ours
    // first; and what is stale goes in the same write, with the change that makes it so.
    cluster.update(&address, |live| {
        if checked.is_some_and(|checked| checked.at("/spec/versions") != live.at("/spec/versions")) {
            return Err(Error::failed(format!("CRD {} has changed since it was checked", address.name))
                .hint("run the command again"));
        }
        let target = Target::of(source, Some(live));
        let mut patch = if target.stale.is_empty() { json!({}) } else { Target::patch(&target.whole, live) };
        if let Some(claims) = claims_taken_over(live.list("/metadata/managedFields"), is_installer) {
            set(&mut patch, &["metadata", "managedFields"], claims);
        }
        manifest = Some(target.manifest);
        Ok((patch != json!({})).then_some(patch))
    })?;
    let manifest = manifest.unwrap_or_else(|| Target::of(source, None).manifest);
    cluster.patch::<IgnoredAny>(&address, Patch::Apply(&manifest), Write::REAL).map(drop)
}

/// Established, in discovery under each served version, and listable. Returns the CRD as it then is.
pub fn wait_until_usable(cluster: &Cluster, crd: Crd, context: &Context) -> Result<Value> {
    let waiting = |what: String| Ok(Poll::Waiting(format!("{} {what}", crd.name())));
    context.progress.wait(context.deadline, || {
        for resource in crd.served().map(|version| crd.resource(version)) {
            let live = if cluster.storage_hash(&resource)?.is_some() {
                continue;
            } else {
                cluster.get::<Value>(&crd.address())?.unwrap_or_default()
            };
            let names = live.condition("NamesAccepted");
            if names["status"] == "False" {
                return Err(Error::failed(format!(
                    "the names of {} are not accepted: {}",
                    crd.name(),
                    names.text("/message")
                )));
            }
            return waiting(format!("to be served as {}", resource.api_version));
        }
        match crd.readable().map(|version| cluster.any_exists(&crd.resource(version))) {
            Some(Err(error)) if error.is_interrupted() => return Err(error),
            Some(Err(error)) if error.message.contains("conversion webhook") => {
                return Err(error.context("it is applied, but its objects cannot be listed"));
            }
            Some(Err(error)) if !error.is_forbidden() => return waiting(format!("to be listable ({error})")),
            _ => {}
        }
        let live = cluster.get::<Value>(&crd.address())?.unwrap_or_default();
        if live.has_condition("Established") { Ok(Poll::Ready(live)) } else { waiting("to be Established".into()) }
    })
}
