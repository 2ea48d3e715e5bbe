//! What a node should have, learned from the nodes that are most like it.

use std::collections::BTreeMap;

use crate::names::family;
use crate::traces::{Trace, Traces};

pub struct Member<'a> {
    pub name: &'a str,
    /// Its `node-role.kubernetes.io/` labels.
    pub roles: Vec<&'a str>,
    pub traces: &'a Traces,
}

pub struct Checklist<'a> {
    /// The nearest first.
    pub siblings: Vec<&'a Member<'a>>,
    pub items: Vec<Item<'a>>,
}

pub struct Item<'a> {
    pub trace: &'a Trace,
    /// False for what may be particular to a lone sibling.
    pub is_required: bool,
}

pub struct Fleet<'a> {
    members: &'a [Member<'a>],
    /// How many nodes have each trace.
    holders: BTreeMap<&'a Trace, usize>,
}

impl<'a> Fleet<'a> {
    pub fn new(members: &'a [Member<'a>]) -> Self {
        let mut holders = BTreeMap::new();
        for trace in members.iter().flat_map(|member| member.traces.keys()) {
            *holders.entry(trace).or_default() += 1;
        }
        Self { members, holders }
    }

    /// None where no other node has anything to learn from.
    pub fn checklist(&self, node: &Member, like: Option<&'a Member<'a>>) -> Option<Checklist<'a>> {
        let siblings = like.map_or_else(|| self.siblings(node), |like| vec![like]);
        let nearest = *siblings.first().filter(|nearest| !nearest.traces.is_empty())?;
        let is_lone = siblings.len() == 1 && like.is_none();
        let is_generated = nearest.traces.keys().any(is_generator_input);
        let item = |trace: &'a Trace| {
            let others = self.holders[trace] - usize::from(node.traces.contains_key(trace));
            // With one node to go by, only what an ApplicationSet feeds on is surely meant for each.
            let is_sure = is_generator_input(trace)
                || is_generated
                    && !matches!(trace, Trace::Entry { .. })
                    && shares_pattern_with_generator(trace, nearest);
            Item { trace, is_required: !is_lone || others > 1 || is_sure }
        };
        let shared =
            nearest.traces.keys().filter(|trace| siblings.iter().all(|sibling| sibling.traces.contains_key(trace)));
        let items: Vec<Item> = shared.map(item).collect();
        (!items.is_empty()).then_some(Checklist { siblings, items })
    }

    /// The onboarded nodes of the same family; failing that, of the same role; failing that, all.
    fn siblings(&self, node: &Member) -> Vec<&'a Member<'a>> {
        let mut others: Vec<&Member> =
            self.members.iter().filter(|other| other.name != node.name && !other.traces.is_empty()).collect();
        // A node that is itself half onboarded, or only has a workload pinned to it, teaches too little.
        let is_common = |trace: &Trace| self.holders[trace] > 1;
        narrow(&mut others, |other| other.traces.keys().any(is_common));
        narrow(&mut others, |other| {
            other.traces.keys().any(|trace| matches!(trace, Trace::Application { .. }) && is_common(trace))
        });
        let own_family = family(node.name);
        if !narrow(&mut others, |other| family(other.name) == own_family) {
            narrow(&mut others, |other| other.roles == node.roles);
        }
        // Among equals, the one just before it was probably added last.
        others.sort_by_key(|other| {
            (
                (other.name.len(), other.name) > (node.name.len(), node.name),
                std::cmp::Reverse((other.name.len(), other.name)),
            )
        });
        others
    }
}

/// Keeps those that pass the test, unless none does. Says whether any did.
fn narrow<T>(items: &mut Vec<T>, test: impl Fn(&T) -> bool) -> bool {
    let any = items.iter().any(&test);
    items.retain(|item| !any || test(item));
    any
}

fn is_generator_input(trace: &Trace) -> bool {
    matches!(trace, Trace::Entry { object, collection, .. } if object.starts_with("ApplicationSet ") && collection.starts_with("spec.generators"))
}

/// Whether a file is one that a generator's entry names. An Application follows from any entry.
fn shares_pattern_with_generator(trace: &Trace, sibling: &Member) -> bool {
    let Trace::File { pattern: file } = trace else { return true };
    sibling.traces.keys().any(|entry| {
        is_generator_input(entry) && matches!(entry, Trace::Entry { pattern, .. } if file.starts_with(pattern.as_str()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(patterns: &[&str]) -> Traces {
        patterns.iter().map(|pattern| (Trace::File { pattern: (*pattern).to_owned() }, None)).collect()
    }

    /// The siblings' names, and each pattern with whether it is required.
    type Learned = (Vec<String>, Vec<(String, bool)>);

    fn learned(nodes: &[(&str, Traces)]) -> Option<Learned> {
        let members: Vec<Member> =
            nodes.iter().map(|(name, traces)| Member { name, roles: Vec::new(), traces }).collect();
        let checklist = Fleet::new(&members).checklist(&members[0], None)?;
        let item = |item: &Item| match item.trace {
            Trace::File { pattern } => (pattern.clone(), item.is_required),
            other => panic!("{other:?}"),
        };
        Some((
            checklist.siblings.iter().map(|sibling| sibling.name.to_owned()).collect(),
            checklist.items.iter().map(item).collect(),
        ))
    }

    #[test]
    fn what_the_whole_family_has_is_required_and_nothing_else() {
        let nodes = [
            ("ovh-3", files(&[])),
            ("ovh-1", files(&["values", "pinned"])),
            ("ovh-2", files(&["values"])),
            ("ovh-4", files(&[])),
            ("ws-1", files(&["values", "desk"])),
        ];
        assert_eq!(learned(&nodes), Some((vec!["ovh-2".into(), "ovh-1".into()], vec![("values".into(), true)])));
    }

    #[test]
    fn what_only_a_lone_sibling_has_is_not_required() {
        let nodes = [("ws-2", files(&[])), ("ws-1", files(&["desk", "values"])), ("ovh-1", files(&["values"]))];
        assert_eq!(learned(&nodes).unwrap().1, [("desk".into(), false), ("values".into(), true)]);
    }

    #[test]
    fn nodes_with_nothing_in_common_teach_nothing() {
        assert_eq!(learned(&[("a-1", files(&[])), ("a-2", files(&[]))]), None);
        assert_eq!(learned(&[("a-1", files(&[])), ("a-2", files(&["x"])), ("a-3", files(&["y"]))]), None);
    }
}
