//! Everywhere that each node appears, with its name taken out so that nodes can be compared.

use std::collections::BTreeMap;

use gitops_shared::repo::{Tree, is_shelved};
use gitops_shared::report::Place;
use gitops_shared::yaml::{Node, Outline, Shape};
use gitops_shared::{Error, interrupt};
use rayon::prelude::*;

use crate::names::Names;

/// In each pattern, `names::PLACEHOLDER` stands for the node's name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trace {
    /// A file that is named after the node, or lies in a folder that is.
    File {
        pattern: String,
    },
    /// An item of a list, or a key of a map, in a file that nodes share.
    Entry {
        file: String,
        object: String,
        collection: String,
        pattern: String,
    },
    Application {
        pattern: String,
    },
}

/// One node's traces, and where each stands.
pub type Traces = BTreeMap<Trace, Option<Place>>;

pub struct Survey {
    /// In the order of the names.
    pub by_node: Vec<Traces>,
    /// Files that mention a node and could not be read.
    pub unreadable: Vec<Error>,
}

pub fn survey<'a>(names: &Names, tree: &Tree, applications: impl Iterator<Item = &'a str>) -> Survey {
    let mut survey = Survey { by_node: vec![Traces::new(); names.all.len()], unreadable: Vec::new() };
    let in_files: Vec<_> = tree
        .files()
        .par_iter()
        .filter(|file| !is_shelved(file) && interrupt::check().is_ok())
        .map(|file| traces_in(names, tree, file))
        .collect();
    for found in in_files {
        match found {
            Ok(found) => {
                found.into_iter().for_each(|(node, trace, place)| drop(survey.by_node[node].insert(trace, Some(place))))
            }
            Err(error) => survey.unreadable.push(error),
        }
    }
    for (node, pattern) in applications.flat_map(|name| names.patterns(name)) {
        survey.by_node[node].insert(Trace::Application { pattern }, None);
    }
    survey
}

fn traces_in(names: &Names, tree: &Tree, file: &str) -> Result<Vec<(usize, Trace, Place)>, Error> {
    let own = names.patterns(file);
    if !own.is_empty()
        || ![".yaml", ".yml", ".json"].iter().any(|extension| file.ends_with(extension))
        || !tree.has_file(file)
    {
        return Ok(own.into_iter().map(|(node, pattern)| (node, Trace::File { pattern }, Place::file(file))).collect());
    }
    let text = tree.read(file)?;
    if !names.appear_in(&text) {
        return Ok(Vec::new());
    }
    let outline = Outline::of(&text);
    // A template is no YAML until it is rendered, which is not a fault.
    if !outline.is_whole && !text.contains("{{") {
        gitops_shared::yaml::documents(&text).iter().try_for_each(|document| document.parse(file).map(drop))?;
    }
    let mut found = Vec::new();
    for document in &outline.documents {
        let field =
            |path: &[&str]| path.iter().try_fold(document, |node, key| Some(node.child(key)?.0)).and_then(Node::text);
        let object = field(&["kind"])
            .zip(field(&["metadata", "name"]))
            .map(|(kind, name)| format!("{kind} {name}"))
            .unwrap_or_default();
        let mut add = |text: &str, line: u32, object: &str, collection: &str| {
            for (node, pattern) in names.patterns(text) {
                let trace = Trace::Entry {
                    file: file.to_owned(),
                    object: object.to_owned(),
                    collection: collection.to_owned(),
                    pattern,
                };
                found.push((node, trace, Place::line(file, line)));
            }
        };
        if names.appear_in(&object) {
            add(&object, document.line, "", "");
        } else {
            entries(names, document, "", false, &mut |text, line, collection| add(text, line, &object, collection));
        }
    }
    Ok(found)
}

/// Visits each key, and each scalar inside a list item, that names a node. A scalar outside any
/// list, such as a `nodeName`, pins a workload to one node and is no roll of nodes.
fn entries(names: &Names, node: &Node, path: &str, is_in_list: bool, visit: &mut dyn FnMut(&str, u32, &str)) {
    match &node.shape {
        Shape::Scalar(text) if is_in_list && !text.contains('\n') => visit(text, node.line, path),
        Shape::List(items) => {
            let path = format!("{path}[]");
            for item in items {
                match naming_field(names, item) {
                    Some((key, text, line)) => visit(text, line, &format!("{path}.{key}")),
                    None => entries(names, item, &path, true, visit),
                }
            }
        }
        Shape::Map(fields) => {
            for (key, value) in fields {
                match key.text().unwrap_or_default() {
                    name if names.appear_in(name) => visit(name, key.line, path),
                    name if path.is_empty() => entries(names, value, name, is_in_list, visit),
                    name => entries(names, value, &format!("{path}.{name}"), is_in_list, visit),
                }
            }
        }
        Shape::Scalar(_) | Shape::Alias => {}
    }
}

/// The one field that stands for a list item; its other mentions are particular to that node.
fn naming_field<'a>(names: &Names, item: &'a Node) -> Option<(&'a str, &'a str, u32)> {
    let Shape::Map(fields) = &item.shape else { return None };
    let scalars = fields.iter().filter_map(|(key, value)| Some((key.text()?, value.text()?, value.line)));
    scalars
        .filter(|(_, text, _)| !text.contains('\n') && names.appear_in(text))
        .min_by_key(|(key, text, _)| (text.len(), *key))
}
