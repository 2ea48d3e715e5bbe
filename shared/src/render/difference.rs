//! Live edits, and what else moves between two renders of an app.

use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::{Manifest, Rendered};
use crate::argocd::is_hook;
use crate::drift::{self, Change, FieldPath, Segment, is_immutable};
use crate::object::{Object, ObjectId};
use crate::{Error, Result};

/// A field of a live object that a render is meant to have too.
#[derive(Clone)]
pub struct FieldEdit {
    pub id: ObjectId,
    pub path: FieldPath,
    pub live: Arc<Value>,
}

impl FieldEdit {
    /// None where the field was removed.
    pub fn value(&self) -> Option<&Value> {
        self.path.find(&self.live)
    }

    /// What a render has in its place.
    pub fn value_in<'a>(&self, rendered: &'a Rendered) -> Option<&'a Value> {
        self.path.find(&rendered.successor_of(&self.id)?.object)
    }

    pub fn is_in(&self, rendered: &Rendered) -> bool {
        rendered.successor_of(&self.id).is_some_and(|manifest| {
            drift::is_same(&self.path, self.value(), self.path.find(&manifest.object))
                && self.variables_before(&self.live) == self.variables_before(&manifest.object)
        })
    }

    pub fn is_of(&self, manifest: &Value) -> bool {
        crate::sync::is_manifest_of(manifest, &self.id)
    }

    pub fn apply_to(&self, object: &mut Value) {
        self.path.put(object, self.value().cloned());
    }

    /// `$(NAME)` expands only a variable that comes earlier, so for those the order is part of the edit.
    fn variables_before<'a>(&self, object: &'a Value) -> Vec<&'a str> {
        let is_env = |segment: &Segment| matches!(segment, Segment::Field(name) if name == "env");
        let Some(at) = self.path.0.iter().position(is_env) else { return Vec::new() };
        let Some(variable) = self.path.first(at + 2).find(object) else { return Vec::new() };
        let all = self.path.first(at + 1).find(object).map_or(&[][..], |list| list.list(""));
        let earlier = all.iter().take_while(|other| *other != variable).map(|other| other.text("/name"));
        let mut used: Vec<&str> =
            earlier.filter(|name| variable.text("/value").contains(&format!("$({name})"))).collect();
        used.sort_unstable();
        used
    }
}

/// Something that one render has otherwise than another.
#[derive(Clone)]
pub enum Difference {
    Created(Arc<Manifest>),
    Removed(Arc<Manifest>),
    /// The manifest is the earlier one.
    Field(Arc<Manifest>, Change),
}

impl Difference {
    pub fn manifest(&self) -> &Manifest {
        let (Self::Created(manifest) | Self::Removed(manifest) | Self::Field(manifest, _)) = self;
        manifest
    }

    /// A label or an annotation, such as a version or the checksum of a ConfigMap.
    pub fn is_metadata(&self) -> bool {
        matches!(self, Self::Field(_, change) if change.path.0.contains(&Segment::Field("metadata".into())))
    }

    /// Why no edit is kept at this price, if that is so.
    pub fn harm(&self, edits: &[FieldEdit]) -> Option<String> {
        let object = &self.manifest().object;
        let id = object.id();
        match self {
            Self::Created(_) => None,
            // Their names often hold the image's tag.
            Self::Removed(_) if is_hook(object) || object.kind() == "Job" => None,
            Self::Removed(_) => Some(format!("it would remove {id}")),
            Self::Field(_, change) => {
                let path = &change.path;
                let is_edited =
                    |edit: &&FieldEdit| edit.is_of(object) && (path.is_within(&edit.path) || edit.path.is_within(path));
                if change.after.is_none() {
                    Some(format!("it would remove {path} from {id}"))
                } else if is_immutable(object, change) && !is_hook(object) {
                    Some(format!("it would change {path} of {id}, which is immutable"))
                } else if let Some(edit) = edits.iter().find(is_edited) {
                    let unlike = drift::first_unlike(path, path.find(&edit.live), change.after.as_ref());
                    let field = unlike.as_ref().unwrap_or(path);
                    Some(format!("it would give {field} of {id} another value than the live one"))
                } else {
                    None
                }
            }
        }
    }

    fn is_like(&self, other: &Self) -> bool {
        let one = &self.manifest().object;
        let another = &other.manifest().object;
        match (self, other) {
            (Self::Field(_, change), Self::Field(_, other)) => change.path == other.path && one.id() == another.id(),
            (Self::Field(..), _) | (_, Self::Field(..)) => false,
            // A name that ends in random letters.
            _ => one.kind() == another.kind() && stem(one.name()) == stem(another.name()),
        }
    }
}

fn stem(name: &str) -> &str {
    name.rsplit_once('-').map_or(name, |(stem, _)| stem)
}

/// A render to compare others with. What differs from one run to the next, such as a random
/// password, is no difference.
pub struct Baseline<'a> {
    pub rendered: Arc<Rendered>,
    render_again: Box<dyn Fn() -> Arc<Rendered> + Send + Sync + 'a>,
    noise: OnceLock<Result<Vec<Difference>>>,
}

impl<'a> Baseline<'a> {
    /// `render_again` must not answer from a cache. It runs at most once, and only if something differs.
    pub fn new(rendered: Arc<Rendered>, render_again: impl Fn() -> Arc<Rendered> + Send + Sync + 'a) -> Self {
        Self { rendered, render_again: Box::new(render_again), noise: OnceLock::new() }
    }

    /// What differs in `after`, apart from the edits that it has.
    pub fn side_effects(&self, after: &Rendered, edits: &[FieldEdit]) -> Result<Vec<Difference>> {
        let mut found = differences(&self.rendered, after, edits);
        if !found.is_empty() {
            let noise = self.noise.get_or_init(|| self.find_noise()).as_ref().map_err(Error::clone)?;
            found.retain(|difference| !noise.iter().any(|noise| noise.is_like(difference)));
        }
        Ok(found)
    }

    fn find_noise(&self) -> Result<Vec<Difference>> {
        Ok(differences(&self.rendered, &*(self.render_again)().complete()?, &[]))
    }
}

fn differences(before: &Rendered, after: &Rendered, edits: &[FieldEdit]) -> Vec<Difference> {
    let mut found = Vec::new();
    let mut successors = Vec::new();
    for old in before.distinct("") {
        let Some(new) = after.successor_of(&old.object.id()) else {
            found.push(Difference::Removed(old.clone()));
            continue;
        };
        successors.push(new);
        if old.object == new.object {
            continue;
        }
        let own: Vec<&FieldEdit> = edits.iter().filter(|edit| edit.is_of(&old.object)).collect();
        let mut expected = old.object.clone();
        for edit in own.iter().filter(|edit| edit.is_in(after)) {
            edit.path.put(&mut expected, edit.path.find(&new.object).cloned());
        }
        for change in drift::changes(&expected, &new.object) {
            let is_as = |value| drift::is_same(&change.path, value, change.after.as_ref());
            // The API server's defaults, which a chart may spell out.
            let is_live_already = own.first().is_some_and(|edit| is_as(change.path.find(&edit.live)));
            if !is_as(change.before.as_ref()) && !is_live_already {
                found.push(Difference::Field(old.clone(), change));
            }
        }
    }
    let is_new = |manifest: &&Arc<Manifest>| !successors.iter().any(|known| Arc::ptr_eq(known, manifest));
    let is_named = |manifest: &&Arc<Manifest>| !manifest.object.name().is_empty();
    found.extend(after.distinct("").into_iter().filter(is_new).filter(is_named).cloned().map(Difference::Created));
    found
}
