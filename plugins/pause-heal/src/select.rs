//! From what the user typed to apps.

use gitops_shared::argocd::{AppName, Application};
use gitops_shared::cluster::Cluster;
use gitops_shared::object::{Metadata, Object, ObjectId, typed};
use gitops_shared::{Error, Result, words};
use serde_json::Value;

use crate::Selection;
use crate::session::Session;

/// The named apps. With none named, a person picks one of `offered`.
pub fn named(session: &Session, typed: &[String], offered: Vec<AppName>) -> Result<Vec<AppName>> {
    if typed.is_empty() {
        if !session.ui.is_interactive() {
            return Err(Error::usage("name an app").hint(session.suggest("--help")));
        }
        let labels: Vec<String> = offered.iter().map(|app| session.label(app)).collect();
        return Ok(vec![offered[session.ui.pick("Which app?", &labels)?].clone()]);
    }
    // An app may have been deleted while it was paused.
    let known = [all(session), paused(session)].concat();
    typed
        .iter()
        .map(|typed| AppName::resolve(typed, known.iter(), &session.argocd.namespace))
        .collect::<Result<_>>()
        .map(distinct)
}

pub fn all(session: &Session) -> Vec<AppName> {
    session.survey.borrow().live.apps.iter().map(Application::name).collect()
}

pub fn paused(session: &Session) -> Vec<AppName> {
    distinct(session.survey.borrow().pauses.iter().map(|pause| pause.terms.app.clone()).collect())
}

pub fn selected(session: &Session, selection: &Selection) -> Result<Vec<AppName>> {
    let is_by_name = !selection.apps.is_empty() || selection.selector.is_none() && selection.resource.is_empty();
    let mut apps = if is_by_name { named(session, &selection.apps, all(session))? } else { Vec::new() };
    if let Some(selector) = &selection.selector {
        let labelled = session
            .argocd
            .apps_labelled(selector)
            .map_err(|error| error.context(format!("-l {selector}")).into_usage())?;
        if labelled.is_empty() {
            return Err(Error::usage(format!("no Application has the labels {selector}"))
                .hint("kubectl get applications --all-namespaces --show-labels"));
        }
        apps.extend(labelled.iter().map(Application::name));
    }
    for resource in &selection.resource {
        apps.push(
            managing(session, resource)
                .map_err(|error| error.context(format!("--resource {resource}")).into_usage())?,
        );
    }
    Ok(distinct(apps))
}

fn distinct(mut apps: Vec<AppName>) -> Vec<AppName> {
    let mut seen = std::collections::HashSet::new();
    apps.retain(|app| seen.insert(app.clone()));
    apps
}

/// The app that manages an object, or the object that owns it: a Pod leads to its Deployment.
fn managing(session: &Session, typed_path: &str) -> Result<AppName> {
    let (namespace, kind, name) = match typed_path.split('/').collect::<Vec<_>>()[..] {
        [namespace, kind, name] => (namespace, kind, name),
        [kind, name] => ("", kind, name),
        _ => return Err(Error::usage("expected NAMESPACE/KIND/NAME, or KIND/NAME for what has no namespace")),
    };
    let cluster = session.argocd.connector.workloads()?;
    let resource = cluster
        .resource_named(kind)?
        .ok_or_else(|| Error::usage(format!("context {} has no kind {kind}", cluster.context)))?;
    if resource.namespaced && namespace.is_empty() {
        return Err(Error::usage(format!("a {} lives in a namespace", resource.kind)).hint("write NAMESPACE/KIND/NAME"));
    }
    let mut address = resource.named(namespace, name);
    for _owner in 0..8 {
        let id = ObjectId {
            group: address.resource.group().into(),
            kind: address.resource.kind.to_string(),
            namespace: address.namespace.clone(),
            name: address.name.clone(),
        };
        let object = match cluster.get::<Value>(&address) {
            Err(error) if error.is_forbidden() => Value::Null,
            read => read?.unwrap_or_default(),
        };
        if let Some(app) =
            manager(session, &cluster, &id, &typed::<Option<Metadata>>(&object["metadata"])?.unwrap_or_default())?
        {
            return Ok(app);
        }
        let owner = object.at("/metadata/ownerReferences/0");
        let resource = if owner.is_null() { None } else { cluster.resource(owner.api_version(), owner.kind())? };
        match resource {
            Some(resource) => address = resource.named(namespace, owner.text("/name")),
            None if object.is_null() => {
                return Err(Error::usage(format!(
                    "no app lists {id}, and context {} does not show it",
                    cluster.context
                ))
                .hint("check the name; for an object in another cluster, add --destination-context"));
            }
            None => break,
        }
    }
    Err(Error::usage("no app manages it, so Argo CD will not revert an edit to it"))
}

fn manager(session: &Session, cluster: &Cluster, id: &ObjectId, metadata: &Metadata) -> Result<Option<AppName>> {
    let survey = session.survey.borrow();
    let deploys_here = |app: &&Application| {
        session.argocd.destination(&app.spec.destination).is_ok_and(|destination| destination.server == cluster.server)
    };
    let marked = survey.live.tracking.marked_app(id, metadata);
    // The marker is the surer sign, so its app is the first that `--destination-context` may mean.
    let mut listing = survey.live.listing(id);
    listing.sort_by_key(|app| Some(app.name()) != marked);
    let listing: Vec<AppName> = listing.into_iter().filter(deploys_here).map(Application::name).collect();
    match listing.as_slice() {
        [_, _, ..] => Err(Error::usage(format!(
            "{} all apply {id}",
            words::some(listing.iter().map(|app| session.label(app)), 5)
        ))
        .hint("pause each of them by name")),
        one_or_none => Ok(one_or_none.first().cloned()),
    }
}
