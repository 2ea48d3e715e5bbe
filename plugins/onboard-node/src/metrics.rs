//! The `metrics` layer. `up == 0` does not show a target that was never made, so each node's
//! series are held against its siblings'.

use std::collections::HashMap;

use gitops_shared::Result;
use gitops_shared::object::Object;
use gitops_shared::onboard::{PLACEHOLDER, Roll, Sheet, Spot, Trace};
use gitops_shared::report::{Finding, Status};
use serde_json::Value;

use crate::prometheus::Prometheus;

const LAYER: &str = "metrics";
const TARGETS_PAGE: &str = "see the target's error on Prometheus's Targets page";

pub struct Metrics {
    /// By node and trace: whether any such target is up.
    up: HashMap<(String, Trace), bool>,
}

impl Metrics {
    pub fn gather(prometheus: &Prometheus, roll: &mut Roll) -> Result<Self> {
        let addresses = roll.members.iter().enumerate().flat_map(|(index, member)| {
            member
                .live
                .iter()
                .flat_map(|live| &live.facts)
                .filter(|(fact, _)| fact.contains("alIP"))
                .map(move |(_, address)| (address.clone(), index))
        });
        let (addresses, mut up): (HashMap<String, usize>, HashMap<_, bool>) = (addresses.collect(), HashMap::new());
        for series in prometheus.query("up")? {
            let Some((member, label)) = carrier(&series["metric"], roll, &addresses) else { continue };
            let job = roll.names.replace(series.text("/metric/job"), &roll.members[member].name, PLACEHOLDER);
            let (member, trace) = (
                &mut roll.members[member],
                Trace::Live { layer: LAYER, scope: "series".into(), pattern: format!("up{{job=\"{job}\",{label}}}") },
            );
            member.traces.insert(trace.clone(), Spot::default());
            *up.entry((member.name.clone(), trace)).or_default() |= series.text("/value/1") == "1";
        }
        Ok(Self { up })
    }

    pub fn check(&self, sheet: &mut Sheet) {
        let (member, name) = (sheet.member, &sheet.member.name);
        let is_shared = |trace: &Trace| sheet.checklist.items.iter().any(|item| item.trace == *trace);
        // A target that is down is a fault whether or not the siblings have its like.
        let own: Vec<&Trace> =
            member.traces.keys().filter(|trace| trace.layer() == LAYER && !is_shared(trace)).collect();
        for trace in own.iter().filter(|trace| self.up.get(&(name.clone(), (**trace).clone())) == Some(&false)) {
            let finding = sheet.finding(
                Status::Fail,
                LAYER,
                format!("series {} exists, but its target is down", trace.spelled(name)),
            );
            sheet.add(trace.spelled("NAME"), finding.hint(TARGETS_PAGE));
        }
        if own.is_empty()
            && sheet.sibling().is_some()
            && sheet.checklist.items.iter().all(|item| item.trace.layer() != LAYER)
        {
            let finding = sheet.finding(Status::Unknown, LAYER, "Prometheus has no `up` series that its siblings share, so the label that carries a node cannot be learned");
            return sheet.add("up", finding.hint("add a `promql` item to gitops.yaml, and --allow metrics"));
        }
        let judge = |trace: &Trace, finding: Finding| match self.up.get(&(name.clone(), trace.clone())) {
            Some(false) => Finding {
                status: Status::Fail,
                message: format!("{}, but its target is down", finding.message),
                ..finding
            }
            .hint(TARGETS_PAGE),
            _ => Finding { message: format!("{}, and is up", finding.message), ..finding },
        };
        sheet.compare(LAYER, judge, |_, finding| finding);
    }
}

/// The node of a series, and the label that carries it as a pattern: by its name, or else by its address.
fn carrier(labels: &Value, roll: &Roll, addresses: &HashMap<String, usize>) -> Option<(usize, String)> {
    let named = labels.entries("").filter_map(|(label, value)| {
        roll.names
            .patterns(value.as_str()?)
            .pop()
            .map(|(member, pattern)| (pattern != PLACEHOLDER, label, pattern, member))
    });
    // A pod's name holds a suffix of its own, and so is alike for no two nodes.
    if let Some((_, label, pattern, member)) =
        named.filter(|(is_partial, label, ..)| !is_partial || *label != "pod").min()
    {
        return Some((member, format!("{label}=\"{pattern}\"")));
    }
    let (host, _port) = labels.text("/instance").rsplit_once(':')?;
    addresses.get(host.trim_matches(['[', ']'])).map(|member| (*member, format!("instance=ADDRESS of {PLACEHOLDER}")))
}
