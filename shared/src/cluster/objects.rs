//! Reading and writing objects.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use http::Method;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::list_page::ListPage;
use super::transport::Request;
use super::{Address, Cluster, FIELD_MANAGER, Resource};
use crate::object::{Object, set};
use crate::{Error, ErrorKind, Result};

const PAGE_SIZE: &str = "500";
/// How often a list that the server has forgotten is begun again.
const MOST_RESTARTS: u32 = 3;
/// The jitter keeps writers that have collided from coming back in step.
const AFTER_CONFLICTS: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(5))
    .with_max_delay(Duration::from_millis(150))
    .with_factor(1.3)
    .with_jitter()
    .with_max_times(60);

#[derive(Debug, Clone, Default)]
pub struct Query {
    namespace: String,
    labels: String,
    fields: String,
    cached: bool,
    metadata_only: bool,
}

impl Query {
    pub fn in_namespace(namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..Self::default() }
    }

    pub fn narrowed_to(self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self }
    }

    pub fn labels(self, selector: &str) -> Self {
        Self { labels: selector.to_owned(), ..self }
    }

    pub fn fields(self, selector: &str) -> Self {
        Self { fields: selector.to_owned(), ..self }
    }

    /// Reads the API server's cache: several times faster, and maybe a moment old. Reports may;
    /// a write must rest on a fresh read.
    pub fn cached(self) -> Self {
        Self { cached: true, ..self }
    }

    pub fn metadata_only(self) -> Self {
        Self { metadata_only: true, ..self }
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Patch<'a> {
    Merge(&'a Value),
    Strategic(&'a Value),
    Json(&'a Value),
    /// Server-side apply, taking over fields that others own.
    Apply(&'a Value),
}

#[derive(Debug, Clone, Copy)]
pub struct Write<'a> {
    pub dry_run: bool,
    pub manager: &'a str,
    /// An unknown field is refused, as an apply always refuses it.
    pub is_strict: bool,
}

impl Write<'_> {
    pub const REAL: Self = Self { dry_run: false, manager: FIELD_MANAGER, is_strict: false };
    pub const DRY_RUN: Self = Self { dry_run: true, manager: FIELD_MANAGER, is_strict: false };
}

impl Cluster {
    pub fn get<T: DeserializeOwned>(&self, address: &Address) -> Result<Option<T>> {
        if address.name.is_empty() {
            return Ok(None);
        }
        match self.json(&Request::get(address.path(), format!("get {address}"))) {
            Err(error) if error.is_not_found() => Ok(None),
            other => other.map(Some),
        }
    }

    pub fn list<T: DeserializeOwned>(&self, resource: &Resource, query: &Query) -> Result<Vec<T>> {
        self.list_map(resource, query, Some)
    }

    /// Like `list`, and a kind that the cluster does not have has no objects.
    pub fn list_if_served<T: DeserializeOwned>(&self, resource: &Resource, query: &Query) -> Result<Vec<T>> {
        match self.list(resource, query) {
            Err(error) if error.is_not_found() => Ok(Vec::new()),
            other => other,
        }
    }

    /// Keeps only what `narrow` makes of each object, as it arrives.
    pub fn list_map<T: DeserializeOwned, U>(
        &self,
        resource: &Resource,
        query: &Query,
        narrow: impl Fn(T) -> Option<U>,
    ) -> Result<Vec<U>> {
        self.fold_pages(resource, query, narrow, |all: &mut Vec<U>, page| {
            all.extend(page);
            Ok(())
        })
    }

    /// Of the first thousand objects, what `narrow` makes of each.
    pub(super) fn first_page<U>(
        &self,
        resource: &Resource,
        namespace: &str,
        narrow: impl Fn(Value) -> Option<U>,
    ) -> Result<Vec<U>> {
        let request = list_request(resource, &Query::in_namespace(namespace), &[("limit", "1000")]);
        Ok(self.send(&request, |body| ListPage::read(body, &narrow))?.items)
    }

    /// Goes through a list a page at a time. If the server forgets the list half-way, it starts
    /// again with a new state.
    pub fn fold_pages<T: DeserializeOwned, U, S: Default>(
        &self,
        resource: &Resource,
        query: &Query,
        narrow: impl Fn(T) -> Option<U>,
        mut fold: impl FnMut(&mut S, Vec<U>) -> Result<()>,
    ) -> Result<S> {
        let mut state = S::default();
        let mut token = String::new();
        let mut restarts = 0;
        loop {
            let paging = if query.cached && token.is_empty() { ("resourceVersion", "0") } else { ("limit", PAGE_SIZE) };
            let request = list_request(resource, query, &[paging, ("continue", &token)]);
            let page = match self.send(&request, |body| ListPage::read(body, &narrow)) {
                Err(error) if error.kind == ErrorKind::Api(410) && restarts < MOST_RESTARTS => {
                    state = S::default();
                    token.clear();
                    restarts += 1;
                    continue;
                }
                other => other?,
            };
            fold(&mut state, page.items)?;
            if page.continue_token.is_empty() {
                return Ok(state);
            }
            token = page.continue_token;
        }
    }

    /// Whether any object of the kind exists. This also proves that the kind can be listed.
    pub fn any_exists(&self, resource: &Resource) -> Result<bool> {
        let list: Value = self.json(&list_request(resource, &Query::default().metadata_only(), &[("limit", "1")]))?;
        Ok(!list.list("/items").is_empty())
    }

    /// How many objects of a kind a namespace holds, without reading them.
    pub fn count(&self, resource: &Resource, namespace: &str) -> Result<usize> {
        let query = Query::in_namespace(namespace).metadata_only();
        let list: Value = self.json(&list_request(resource, &query, &[("limit", "1")]))?;
        let rest = list.at("/metadata/remainingItemCount").as_u64().unwrap_or_default();
        Ok(list.list("/items").len().saturating_add(rest.try_into().unwrap_or(usize::MAX)))
    }

    pub fn create(&self, collection: &Address, object: &Value, write: Write) -> Result<Value> {
        self.json(&write_request(Method::POST, collection, "application/json", object, write))
    }

    /// Only for a record of ours, or of Helm's. No step deletes what a user made.
    pub fn delete_record(&self, address: &Address) -> Result<()> {
        self.delete(address, &json!({}))
    }

    /// The same, unless it has changed since it was read.
    pub fn delete_record_as_read(&self, address: &Address, read: &Value) -> Result<()> {
        self.delete(address, &json!({"preconditions": {"resourceVersion": read.at("/metadata/resourceVersion")}}))
    }

    /// Deletes the object that was read, and no later one of its name. All that it owns stays.
    pub fn delete_orphaning(&self, address: &Address, read: &Value) -> Result<()> {
        self.delete(
            address,
            &json!({"propagationPolicy": "Orphan", "preconditions": {"uid": read.at("/metadata/uid")}}),
        )
    }

    fn delete(&self, address: &Address, options: &Value) -> Result<()> {
        let request = Request {
            method: Method::DELETE,
            body: Some(("application/json", options.to_string().into())),
            ..Request::get(address.path(), format!("delete {address}"))
        };
        match self.json::<serde::de::IgnoredAny>(&request) {
            Err(error) if error.is_not_found() => Ok(()),
            other => other.map(drop),
        }
    }

    pub fn ensure_namespace(&self, name: &str) -> Result<()> {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        match self.create(&Resource::NAMESPACES.all_in(""), &namespace, Write::REAL) {
            Err(error) if error.is_conflict() => Ok(()),
            other => other.map(drop),
        }
    }

    /// Replaces an object whole. It must carry the resourceVersion that was read.
    pub fn replace<T: DeserializeOwned>(&self, address: &Address, object: &Value, write: Write) -> Result<T> {
        self.json(&write_request(Method::PUT, address, "application/json", object, write))
    }

    pub fn patch<T: DeserializeOwned>(&self, address: &Address, patch: Patch, write: Write) -> Result<T> {
        let (content_type, body) = match patch {
            Patch::Merge(body) => ("application/merge-patch+json", body),
            Patch::Strategic(body) => ("application/strategic-merge-patch+json", body),
            Patch::Json(body) => ("application/json-patch+json", body),
            Patch::Apply(body) => ("application/apply-patch+yaml", body),
        };
        let mut request = write_request(Method::PATCH, address, content_type, body, write);
        if matches!(patch, Patch::Apply(_)) {
            request.path.push_str("&force=true");
        }
        self.json(&request)
    }

    /// Read, decide, write: `decide` turns the fresh object into a merge patch, or none if it is
    /// as it should be. If someone else writes in between, it is asked again. Returns the object
    /// as it then stands, or none if it does not exist.
    pub fn update(
        &self,
        address: &Address,
        decide: impl FnMut(&Value) -> Result<Option<Value>>,
    ) -> Result<Option<Value>> {
        self.update_known(address, None, decide)
    }

    /// Like `update`, and a copy that is at hand saves the read. Its resourceVersion guards the write;
    /// only a fresh read can show that there is nothing to write.
    pub fn update_known(
        &self,
        address: &Address,
        known: Option<&Value>,
        mut decide: impl FnMut(&Value) -> Result<Option<Value>>,
    ) -> Result<Option<Value>> {
        if let Some(known) = known
            && let Ok(Some(patch)) = decide(known)
        {
            match self.patch_unless_changed(address, known, patch) {
                Err(error) if error.is_conflict() || error.is_not_found() => {}
                other => return other.map(Some),
            }
        }
        for pause in AFTER_CONFLICTS.build() {
            let Some(current) = self.get::<Value>(address)? else { return Ok(None) };
            let Some(patch) = decide(&current)? else { return Ok(Some(current)) };
            match self.patch_unless_changed(address, &current, patch) {
                Err(error) if error.is_conflict() || error.is_not_found() => crate::deadline::rest(pause)?,
                other => return other.map(Some),
            }
        }
        Err(Error::failed(format!("cannot patch {address}: something else keeps changing it"))
            .hint("run the command again"))
    }

    fn patch_unless_changed(&self, address: &Address, read: &Value, mut patch: Value) -> Result<Value> {
        set(&mut patch, &["metadata", "resourceVersion"], read.text("/metadata/resourceVersion"));
        self.patch(address, Patch::Merge(&patch), Write::REAL)
    }

    /// Asks a Service's HTTP API through the API server's proxy. `target` is `[scheme:]name:port`.
    pub fn ask_service(&self, namespace: &str, target: &str, path_and_query: &str) -> Result<Value> {
        let address = Resource::SERVICES.named(namespace, target).subresource("proxy");
        self.json(&Request {
            retries: 2,
            ..Request::get(format!("{}{path_and_query}", address.path()), format!("get {address}"))
        })
    }
}

fn list_request<'a>(resource: &Resource, query: &Query, more: &[(&str, &str)]) -> Request<'a> {
    let address = resource.all_in(&query.namespace);
    let parameters = [("labelSelector", query.labels.as_str()), ("fieldSelector", &query.fields)];
    let mut encoded = form_urlencoded::Serializer::new(String::new());
    encoded.extend_pairs(parameters.iter().chain(more).filter(|(_, value)| !value.is_empty()));
    let everywhere = if resource.namespaced && query.namespace.is_empty() { " in all namespaces" } else { "" };
    let mut request =
        Request::get(format!("{}?{}", address.path(), encoded.finish()), format!("list {address}{everywhere}"));
    if query.metadata_only {
        request.accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
    }
    request
}

fn write_request<'a>(
    method: Method,
    address: &Address,
    content_type: &'a str,
    body: &Value,
    write: Write,
) -> Request<'a> {
    let verb = match method {
        Method::POST => "create",
        Method::PUT => "update",
        _ => "patch",
    };
    let mut path = format!("{}?fieldManager={}", address.path(), write.manager);
    if write.dry_run {
        path.push_str("&dryRun=All");
    }
    if write.is_strict {
        path.push_str("&fieldValidation=Strict");
    }
    Request {
        method,
        body: Some((content_type, body.to_string().into())),
        body_is_secret: address.resource.kind == "Secret",
        ..Request::get(path, format!("{verb} {address}"))
    }
}
