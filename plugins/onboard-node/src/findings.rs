//! A node held against its checklist.

use gitops_shared::object::Object;
use gitops_shared::report::{Finding, Page, Place, Status, Tone};
use gitops_shared::words;
use serde_json::Value;

use crate::checklist::{Checklist, Item, Member};
use crate::names::PLACEHOLDER;
use crate::traces::Trace;

/// `node` is None for one that has not joined.
pub fn readiness(name: &str, node: Option<&Value>) -> Finding {
    let (status, message) = match node {
        None => (Status::Warn, "has not joined the cluster".to_owned()),
        Some(node) if !node.has_condition("Ready") => {
            (Status::Fail, format!("is not Ready {}", node.condition("Ready").text("/message")).trim_end().to_owned())
        }
        Some(node) if node.at("/spec/unschedulable") == true => (Status::Warn, "is Ready, but cordoned".to_owned()),
        Some(_) => (Status::Pass, "is Ready".to_owned()),
    };
    let finding = Finding::new(status, "node-ready", name, message);
    if status == Status::Fail { finding.hint(format!("kubectl describe node {name}")) } else { finding }
}

pub fn compare(node: &Member, checklist: &Checklist) -> Vec<Finding> {
    checklist.items.iter().map(|item| finding(node, checklist.siblings[0], item)).collect()
}

fn finding(node: &Member, sibling: &Member, item: &Item) -> Finding {
    let (name, like) = (node.name, sibling.name);
    let spelled = |pattern: &str| (pattern.replace(PLACEHOLDER, name), pattern.replace(PLACEHOLDER, like));
    let (id, present, absent, hint, place) = match item.trace {
        Trace::File { pattern } => {
            let (own, theirs) = spelled(pattern);
            let hint = format!("copy {theirs} to {own}, and change what is particular to {like}");
            (
                "repo-file",
                format!("{own} exists"),
                format!("{own} is missing; {like} has {theirs}"),
                hint,
                Some(Place::file(&own)),
            )
        }
        Trace::Entry { file, object, pattern, .. } => {
            let ((own, theirs), holder) = (spelled(pattern), if object.is_empty() { file } else { object });
            let place = node.traces.get(item.trace).or(sibling.traces.get(item.trace)).cloned().flatten();
            (
                "repo-entry",
                format!("{holder} lists {own}"),
                format!("{holder} lists {theirs} but not {own}"),
                format!("add {own} beside {theirs}"),
                place,
            )
        }
        Trace::Application { pattern } => {
            let (own, theirs) = spelled(pattern);
            let hint = "push the node's files and entries to the branch that Argo CD reads".to_owned();
            (
                "application",
                format!("Application {own} exists"),
                format!("there is no Application {own}; {like} has {theirs}"),
                hint,
                None,
            )
        }
    };
    match (node.traces.contains_key(item.trace), item.is_required) {
        (true, _) => Finding::new(Status::Pass, id, name, present),
        (false, true) => Finding::new(Status::Fail, id, name, absent).hint(hint),
        (false, false) => Finding::new(Status::Warn, id, name, format!("{absent}, which may be particular to it")),
    }
    .at(place)
}

/// The layers of a node that has a gap, beside its nearest sibling.
pub fn draw(page: &mut Page, node: &Member, checklist: &Checklist, findings: &[Finding]) {
    let siblings = words::some(checklist.siblings.iter().map(|sibling| sibling.name), 4);
    page.gap().say(Tone::Strong.of(format!("{}, compared with {siblings}", node.name)));
    let row = |(item, finding): (&Item, &Finding)| {
        let what = match item.trace {
            Trace::File { pattern } | Trace::Application { pattern } => pattern.replace(PLACEHOLDER, "NODE"),
            Trace::Entry { file, .. } => file.clone(),
        };
        let own = finding.status.tone().of(if finding.status == Status::Pass { "yes" } else { "MISSING" });
        vec![finding.id.as_str().into(), own, Tone::Good.of("yes"), what.into()]
    };
    page.table(
        &["LAYER", node.name, checklist.siblings[0].name, "WHAT"],
        checklist.items.iter().zip(findings).map(row),
    );
}
