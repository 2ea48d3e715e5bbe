//! Live edits and the user's checkout: where each belongs, and writing it there.

use std::collections::BTreeMap;
use std::sync::Arc;

use gitops_shared::drift::Change;
use gitops_shared::object::{Object, ObjectId};
use gitops_shared::render::{Manifest, Rendered};
use gitops_shared::report::{Finding, Page, Place, Status};
use gitops_shared::yaml::{Editor, Outline};
use gitops_shared::{Error, Result, words};
use serde_json::{Value, json};

use super::{AppReview, Effect, ObjectReview, Review};
use crate::session::Session;

/// A manifest may leave its namespace to the app, and where it is declared twice the last wins.
pub fn find<'a>(rendered: &'a Rendered, id: &ObjectId) -> Option<&'a Arc<Manifest>> {
    rendered.manifests.iter().rev().find(|manifest| {
        let object = &manifest.object;
        object.name() == id.name
            && object.is(&id.group, &id.kind)
            && (object.namespace().is_empty() || id.namespace.is_empty() || object.namespace() == id.namespace)
    })
}

impl AppReview {
    fn local_manifest(&self, id: &ObjectId) -> Option<&Arc<Manifest>> {
        find(self.local.as_ref()?, id)
    }

    pub(super) fn mark_unpushed(&mut self) {
        let Some(local) = &self.local else { return };
        for object in &mut self.objects {
            let Some(manifest) = find(local, &object.id)
                .map(|manifest| gitops_shared::drift::with_string_data_encoded(manifest.object.clone()))
            else {
                continue;
            };
            let pushed = object
                .manifest
                .as_ref()
                .map(|manifest| gitops_shared::drift::with_string_data_encoded(manifest.object.clone()));
            for field in object.fields.iter_mut().filter(|field| field.effect == Effect::Reverted) {
                let (path, live) = (&field.change.path, field.change.before.as_ref());
                field.is_unpushed =
                    path.find(&manifest) == live && pushed.as_ref().is_none_or(|pushed| path.find(pushed) != live);
            }
        }
    }

    /// Where the value that will come back is written.
    pub(super) fn where_to_fix(&self, object: &ObjectReview, change: &Change) -> Option<String> {
        let manifest = self.local_manifest(&object.id).or(object.manifest.as_ref())?;
        let is_plain = manifest.origin.as_ref().is_some_and(|origin| origin.is_verbatim);
        let holders = if is_plain || object.is_secret() { Vec::new() } else { self.values_holding(change) };
        if !holders.is_empty() {
            return Some(format!("git's value is in {}", words::some(holders, 3)));
        }
        let pointer = gitops_shared::yaml::pointer_of(&change.path.steps_in(&manifest.object));
        manifest.place_of(&pointer).map(|place| format!("{} {place}", if is_plain { "in" } else { "rendered from" }))
    }

    /// The Helm values and kustomize inputs that hold git's value, or its image tag. Those whose
    /// key is like the field's come alone, since a `1` may stand anywhere.
    fn values_holding(&self, change: &Change) -> Vec<String> {
        let Some(old) = change.after.as_ref().filter(|old| !old.is_object() && !old.is_array()) else {
            return Vec::new();
        };
        let old = old.as_str().map_or_else(|| old.to_string(), str::to_owned);
        let tag = old.rsplit_once(':').filter(|_| change.path.ends_with("image")).map(|(_, tag)| tag);
        let mut found: Vec<(String, String)> = Vec::new();
        let mut search = |outline: &Outline, place: &dyn Fn(u32) -> String| {
            for document in &outline.documents {
                document.walk(&mut Vec::new(), &mut |path, node| {
                    if node.text().is_some_and(|text| text == old || Some(text) == tag) {
                        found.push((path.join("."), place(node.line)));
                    }
                });
            }
        };
        // What overrides comes first.
        let sources = self.app.spec.sources();
        for helm in sources.iter().filter_map(|source| source.helm.as_ref()) {
            let parameters: Value =
                helm.parameters.iter().map(|parameter| (parameter.name.as_str(), parameter.value.as_str())).collect();
            for (field, text) in [
                ("parameters", parameters.to_string()),
                ("valuesObject", json!(helm.values_object).to_string()),
                ("values", helm.values.clone()),
            ] {
                search(&Outline::of(&text), &|_| format!("the Application's helm.{field}"));
            }
        }
        for (tree, file) in
            self.local.iter().chain(&self.target).take(1).flat_map(|rendered| rendered.inputs.iter().rev())
        {
            search(&tree.outline(file), &|line| tree.place(file, Some(line)).to_string());
        }
        let field = change.path.to_string().to_lowercase();
        let is_alike = |key: &str| {
            key.rsplit('.')
                .next()
                .and_then(|last| {
                    last.to_lowercase().get(..last.len().min(5)).map(|stem| field.contains(stem) || stem == "tag")
                })
                .unwrap_or(false)
        };
        let any_alike = found.iter().any(|(key, _)| is_alike(key));
        found
            .into_iter()
            .filter(|(key, _)| !any_alike || is_alike(key))
            .map(|(key, place)| format!("{place} ({key})"))
            .collect()
    }
}

/// The edits that belong in one file, each with the manifest that it changes.
type FileEdits<'a> = Vec<(&'a Arc<Manifest>, Vec<&'a Change>)>;

impl Review {
    fn writable(&self) -> BTreeMap<(&std::path::Path, &str), FileEdits<'_>> {
        let mut files: BTreeMap<_, FileEdits> = BTreeMap::new();
        for (app, object) in self.apps.iter().flat_map(|app| app.objects.iter().map(move |object| (app, object))) {
            let Some(manifest) = app.local_manifest(&object.id).filter(|_| !object.is_secret()) else { continue };
            let Some(origin) = manifest
                .origin
                .as_ref()
                .filter(|origin| origin.is_verbatim && origin.tree.commit.is_none() && !origin.file.ends_with(".json"))
            else {
                continue;
            };
            let edits = object.with(Effect::Reverted).chain(object.with(Effect::Unnoticed)).map(|field| &field.change);
            let edits: Vec<&Change> = edits
                .filter(|change| {
                    change.path.find(&manifest.object) != change.before.as_ref()
                        && !change.path.ends_with("kubectl.kubernetes.io/restartedAt")
                })
                .collect();
            if !edits.is_empty() {
                files.entry((origin.tree.root.as_path(), origin.file.as_str())).or_default().push((manifest, edits));
            }
        }
        files
    }

    /// Writes the live edits into the checkout, if the flag or a person says so.
    pub fn offer_to_write(&self, session: &Session, is_wanted: bool) -> Result<Vec<Finding>> {
        let (files, flags) = (self.writable(), session.flags.write);
        let may_ask = session.ui.is_interactive() && !flags.yes;
        if files.is_empty() || flags.dry_run || !is_wanted && !may_ask {
            let nothing = || {
                Finding::new(
                    Status::Skip,
                    "write-edits",
                    "",
                    "no live edit belongs in a plain YAML file of the checkout",
                )
            };
            return Ok((is_wanted && files.is_empty()).then(nothing).into_iter().collect());
        }
        if !is_wanted {
            let mut page = Page::default();
            page.line([]).say("Your checkout lacks these live edits (file -> live):");
            for ((_, file), edits) in &files {
                let lines = edits.iter().flat_map(|(manifest, edits)| {
                    edits.iter().map(|edit| {
                        Change { before: edit.path.find(&manifest.object).cloned(), ..edit.reversed() }.describe(false)
                    })
                });
                page.item("  ", *file).details("    ", &lines.collect::<Vec<_>>());
            }
            session.ui.show(&page);
            if !session.ui.confirm("Write them into the checkout, for you to commit?")? {
                return Ok(Vec::new());
            }
        }
        let finding =
            |((root, file), edits): (&(&std::path::Path, &str), &FileEdits)| match write(session, root, file, edits) {
                Ok(()) => {
                    Finding::new(Status::Changed, "write-edits", file, "now holds the live edits; nothing is committed")
                }
                Err(error) => {
                    Finding::from_error("write-edits", file, &error.context("left as it was")).with_status(Status::Warn)
                }
            };
        Ok(files.iter().map(|file| finding(file).at(Place::file(file.0.1))).collect())
    }
}

fn write(session: &Session, root: &std::path::Path, file: &str, edits: &FileEdits) -> Result<()> {
    let checkout = session.workspace.repositories.checkouts.iter().find(|checkout| checkout.root == root);
    let checkout = checkout.ok_or_else(|| Error::failed("it is in no checkout"))?;
    let mut editor = Editor::open(&checkout.read_bytes(file)?)?;
    // From the bottom up, so that an edit moves no object that is still to be edited.
    let line_of = |manifest: &Manifest| manifest.origin.as_ref().and_then(|origin| origin.line).unwrap_or(1);
    let mut edits: Vec<_> = edits.iter().collect();
    edits.sort_by_key(|(manifest, _)| std::cmp::Reverse(line_of(manifest)));
    for (manifest, changes) in edits {
        let (line, mut object) = (line_of(manifest), manifest.object.clone());
        for change in changes {
            // A list that the file lacks is written whole, with the item in it.
            let path = if change.before.is_some() { change.path.first_absent_in(&object) } else { change.path.clone() };
            let steps = path.steps_in(&object);
            change.path.put(&mut object, change.before.clone());
            match path.find(&object) {
                Some(value) => editor.set(line, &steps, value)?,
                None => editor.remove(line, &steps)?,
            }
        }
    }
    checkout.write(file, &editor.into_bytes())
}
