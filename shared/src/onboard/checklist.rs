//! What a member should have, learned from the members that are most like it.

use std::collections::{BTreeMap, HashMap};

use super::names::{PLACEHOLDER, family};
use super::{Member, Trace};
use crate::config::{ItemConfig, MembersConfig, NAME};

pub struct Checklist<'a> {
    /// The nearest first; at most a few of them.
    pub siblings: Vec<&'a Member>,
    pub sibling_count: usize,
    /// They share a name family, a group, labels or a role with it, or were named with `--like`.
    pub is_close: bool,
    /// The one sibling was named with `--like`.
    pub is_named: bool,
    pub items: Vec<Item>,
    /// What the configuration asks besides.
    pub extras: Vec<&'a ItemConfig>,
    /// Places that hold the sibling's name inside a longer one, and likely mean something else.
    pub coincidences: Vec<&'a Trace>,
}

#[derive(Debug, PartialEq)]
pub struct Item {
    pub trace: Trace,
    /// False for what may be particular to some siblings.
    pub is_required: bool,
}

/// Members that are alike in one way, and how many of them have each trace.
#[derive(Default)]
struct Kin<'a> {
    /// In order of length and then of name, which is the order of their numbers.
    members: Vec<&'a Member>,
    holders: HashMap<&'a Trace, usize>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Likeness {
    Group(String),
    Family(String),
    Labels(String),
    Roles(String),
    Any,
}

pub struct Fleet<'a> {
    config: &'a MembersConfig,
    holders: HashMap<&'a Trace, usize>,
    kin: HashMap<Likeness, Kin<'a>>,
}

fn order(member: &Member) -> (usize, &str) {
    (member.name.len(), &member.name)
}

fn is_listing(trace: &Trace) -> bool {
    !matches!(trace, Trace::Mention { .. })
}

impl<'a> Fleet<'a> {
    pub fn new(members: &'a [Member], config: &'a MembersConfig) -> Self {
        let mut fleet = Self { config, holders: HashMap::new(), kin: HashMap::new() };
        members
            .iter()
            .flat_map(|member| member.traces.keys())
            .for_each(|trace| *fleet.holders.entry(trace).or_default() += 1);
        // One that is itself half onboarded, or only has a workload pinned to it, teaches too little.
        let mut teachers: Vec<&Member> = members
            .iter()
            .filter(|member| {
                member.traces.keys().any(|trace| {
                    is_listing(trace) && !matches!(trace, Trace::Live { layer, .. } if *layer != "application")
                })
            })
            .collect();
        let has_common = |member: &Member, test: fn(&Trace) -> bool| {
            member.traces.keys().any(|trace| test(trace) && fleet.holders[trace] > 1)
        };
        narrow(&mut teachers, |member| has_common(member, is_listing));
        narrow(&mut teachers, |member| has_common(member, |trace| trace.layer() == "application"));
        narrow(&mut teachers, |member| has_common(member, Trace::is_generator_input));
        narrow(&mut teachers, |member| member.live.is_some());
        teachers.sort_by_key(|member| order(member));
        for member in teachers {
            for likeness in fleet.likenesses(member) {
                let kin = fleet.kin.entry(likeness).or_default();
                kin.members.push(member);
                member.traces.keys().for_each(|trace| *kin.holders.entry(trace).or_default() += 1);
            }
        }
        fleet
    }

    /// The closest first.
    fn likenesses(&self, member: &Member) -> Vec<Likeness> {
        let labels = member.live.as_ref().map(|live| &live.labels);
        let group = self.config.groups.iter().find(|group| group.includes(&member.name, labels));
        let with = |keep: &dyn Fn(&str, &str) -> bool| {
            labels
                .into_iter()
                .flatten()
                .filter(|(key, value)| keep(key, value))
                .map(|(key, value)| format!("{key}={value},"))
                .collect::<String>()
        };
        let (telling, roles) = (
            with(&|key, value| {
                !value.contains(&member.name) && !key.contains("kubernetes.io/") && !key.contains("argoproj.io/")
            }),
            with(&|key, _| key.starts_with("node-role.kubernetes.io/")),
        );
        let closer = [
            group.map(|group| Likeness::Group(group.name.clone())),
            Some(Likeness::Family(family(&member.name))),
            (!telling.is_empty()).then(|| Likeness::Labels(telling + &roles)),
        ];
        closer.into_iter().flatten().chain([Likeness::Roles(roles), Likeness::Any]).collect()
    }

    /// The members that one is compared with: its closest kin that has anyone else in it.
    fn kin_of(&self, member: &Member) -> Option<(Likeness, &Kin<'a>)> {
        self.likenesses(member).into_iter().find_map(|likeness| {
            let kin =
                self.kin.get(&likeness).filter(|kin| kin.members.iter().any(|other| other.name != member.name))?;
            Some((likeness, kin))
        })
    }

    /// The others that are as like a member as any are.
    pub fn peers(&self, member: &Member) -> Vec<&'a Member> {
        self.kin_of(member)
            .into_iter()
            .flat_map(|(_, kin)| &kin.members)
            .filter(|other| other.name != member.name)
            .copied()
            .collect()
    }

    pub fn checklist(&self, member: &Member, like: Option<&'a Member>) -> Checklist<'a> {
        let mut checklist = Checklist {
            siblings: Vec::new(),
            sibling_count: 0,
            is_close: true,
            is_named: false,
            items: Vec::new(),
            extras: Vec::new(),
            coincidences: Vec::new(),
        };
        match (like.filter(|like| like.name != member.name), self.kin_of(member)) {
            (Some(like), _) => self.learn_from(like, &mut checklist),
            (None, Some((likeness, kin))) => self.learn_from_kin(member, &likeness, kin, &mut checklist),
            (None, None) => {}
        }
        if self.config.learn == Some(false) {
            checklist.items.retain(|item| matches!(&item.trace, Trace::Live { layer, .. } if *layer != "application"));
        }
        let labels = member.live.as_ref().map(|live| &live.labels);
        let of_groups = self
            .config
            .groups
            .iter()
            .filter(|group| group.includes(&member.name, labels))
            .flat_map(|group| &group.checklist);
        for item in self.config.checklist.iter().chain(of_groups) {
            match self.trace_for(item, member) {
                Some(trace) => {
                    checklist.items.retain(|learned| learned.trace != trace);
                    checklist.items.push(Item { trace, is_required: true });
                }
                None => checklist.extras.push(item),
            }
        }
        checklist.items.sort_by(|a, b| a.trace.cmp(&b.trace));
        checklist
    }

    fn learn_from(&self, like: &'a Member, checklist: &mut Checklist<'a>) {
        (checklist.siblings, checklist.sibling_count, checklist.is_named) = (vec![like], 1, true);
        // A name such as `demo` is also a word. Among many members, `tremor-demo` is the member's only
        // if another has its like.
        let is_word = like.name.chars().all(char::is_alphabetic)
            && self.kin.get(&Likeness::Any).is_some_and(|all| all.members.len() > 3);
        let is_inside_a_longer_name = |trace: &Trace| {
            !trace.pattern().split(['/', '.', ' ', ':']).any(|part| part == PLACEHOLDER)
                || matches!(trace, Trace::Mention { .. })
        };
        // Whatever shares only such longer names with it is no member.
        let whole: Vec<&Trace> = like.traces.keys().filter(|trace| !is_inside_a_longer_name(trace)).collect();
        let others = self.kin.get(&Likeness::Any).into_iter().flat_map(|all| &all.members);
        let peers: Vec<_> = others
            .filter(|other| {
                is_word
                    && other.name != like.name
                    && (whole.is_empty() || whole.iter().any(|trace| other.traces.contains_key(trace)))
            })
            .collect();
        for trace in like.traces.keys() {
            match trace {
                _ if is_word
                    && is_inside_a_longer_name(trace)
                    && peers.iter().all(|peer| !peer.traces.contains_key(trace)) =>
                {
                    checklist.coincidences.push(trace)
                }
                // A copy would let a workload that is pinned to the sibling move away from it.
                Trace::Entry { collection, .. }
                    if ["ffinity", "nodeSelector"].iter().any(|word| collection.contains(word)) =>
                {
                    let is_for_all = self.holders[trace] > 1
                        && self
                            .kin
                            .get(&Likeness::Any)
                            .is_some_and(|all| all.holders.get(trace) == Some(&all.members.len()));
                    checklist.items.push(Item { trace: trace.clone(), is_required: is_for_all })
                }
                Trace::File { .. } | Trace::Entry { .. } => {
                    checklist.items.push(Item { trace: trace.clone(), is_required: true })
                }
                _ => checklist.items.push(Item {
                    trace: trace.clone(),
                    is_required: is_listing(trace)
                        && (self.holders[trace] > 1 || follows_from_a_generator(trace, like)),
                }),
            }
        }
    }

    fn learn_from_kin(&self, member: &Member, likeness: &Likeness, kin: &Kin<'a>, checklist: &mut Checklist<'a>) {
        let position = kin.members.binary_search_by(|other| order(other).cmp(&order(member)));
        let (before, after) = (position.unwrap_or_else(|at| at), position.map_or_else(|at| at, |at| at + 1));
        // Among equals, the one just before it was probably added last.
        checklist.siblings =
            kin.members[..before].iter().rev().chain(&kin.members[after..]).take(20).copied().collect();
        let shared_labels = |other: &Member| {
            other
                .live
                .iter()
                .zip(&member.live)
                .flat_map(|(theirs, ours)| {
                    theirs.labels.iter().filter(|(key, value)| ours.labels.get(*key) == Some(value))
                })
                .count()
        };
        checklist.siblings.sort_by_cached_key(|other| std::cmp::Reverse(shared_labels(other)));
        checklist.sibling_count = kin.members.len() - usize::from(position.is_ok());
        // A control plane need not have what only workers have.
        checklist.is_close = *likeness != Likeness::Any
            || self.kin.keys().filter(|other| matches!(other, Likeness::Roles(_))).count() > 1
            || member.live.is_none();
        let (count, own) = (checklist.sibling_count, |trace: &Trace| usize::from(member.traces.contains_key(trace)));
        let candidates: BTreeMap<&Trace, &Member> = checklist
            .siblings
            .iter()
            .take(3)
            .flat_map(|sibling| sibling.traces.keys().map(move |trace| (trace, *sibling)))
            .collect();
        for (trace, holder) in candidates {
            let holding = kin.holders[trace] - if position.is_ok() { own(trace) } else { 0 };
            // With one sibling to go by, only what others have too, or a generator feeds on, is surely meant for each.
            let is_sure = count > 1 || self.holders[trace] - own(trace) > 1 || follows_from_a_generator(trace, holder);
            // What every other family has, and one of this family, the rest of it has forgotten.
            let all = &self.kin[&Likeness::Any];
            let strangers = all.members.len() - kin.members.len();
            if is_listing(trace) && strangers > 1 && all.holders[trace] - kin.holders[trace] == strangers {
                checklist.items.push(Item { trace: trace.clone(), is_required: checklist.is_close });
            } else if holding == count && (count > 1 || is_listing(trace)) || holding > 1 && holding * 2 > count {
                checklist.items.push(Item {
                    trace: trace.clone(),
                    is_required: holding == count && is_sure && is_listing(trace) && checklist.is_close,
                });
            }
        }
    }

    /// A configured item as the trace that members have for it, where it is of a kind that leaves one.
    fn trace_for(&self, item: &ItemConfig, member: &Member) -> Option<Trace> {
        let pattern = |text: &str| text.replace(NAME, PLACEHOLDER);
        let Some(entry) = &item.entry else {
            let file = item.file.as_ref().map(|file| Trace::File { pattern: pattern(file.trim_start_matches("./")) });
            return file.or_else(|| {
                Some(Trace::Live {
                    layer: "application",
                    scope: String::new(),
                    pattern: pattern(item.application.as_ref()?),
                })
            });
        };
        let (wanted, in_file) = (pattern(entry.value.as_deref().unwrap_or(NAME)), entry.file.trim_start_matches("./"));
        let is_it = |trace: &&Trace| matches!(trace, Trace::Entry { file, collection, pattern, .. } if file == in_file && *pattern == wanted && entry.collection.as_ref().is_none_or(|given| given == collection));
        let known =
            member.traces.keys().find(is_it).or_else(|| self.holders.keys().copied().filter(is_it).min()).cloned();
        Some(known.unwrap_or(Trace::Entry {
            file: in_file.to_owned(),
            object: String::new(),
            collection: entry.collection.clone().unwrap_or_default(),
            pattern: wanted,
        }))
    }
}

/// Keeps those that pass the test, unless none does.
fn narrow<T>(items: &mut Vec<T>, test: impl Fn(&T) -> bool) {
    let any = items.iter().any(&test);
    items.retain(|item| !any || test(item));
}

/// A generator's entry, a file that it names, or something live that its app would make.
fn follows_from_a_generator(trace: &Trace, holder: &Member) -> bool {
    let mut inputs = holder.traces.keys().filter(|entry| entry.is_generator_input());
    match trace {
        Trace::File { pattern } => {
            inputs.any(|entry| pattern.starts_with(entry.pattern()) || entry.pattern() == PLACEHOLDER)
        }
        Trace::Live { .. } => inputs.next().is_some(),
        Trace::Entry { .. } | Trace::Mention { .. } => trace.is_generator_input(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::onboard::{Live, Spot};

    fn member(name: &str, role: &str, patterns: &[&str]) -> Member {
        let live =
            Live { labels: [(format!("node-role.kubernetes.io/{role}"), String::new())].into(), ..Live::default() };
        Member {
            name: name.into(),
            live: Some(live),
            traces: patterns
                .iter()
                .map(|pattern| (Trace::File { pattern: pattern.replace('N', PLACEHOLDER) }, Spot::default()))
                .collect(),
        }
    }

    /// For the first member: its siblings, then each pattern, marked `?` if it is not required.
    fn learned(members: &[Member], like: Option<usize>) -> String {
        let config = MembersConfig::default();
        let checklist = Fleet::new(members, &config).checklist(&members[0], like.map(|like| &members[like]));
        let items =
            checklist.items.iter().map(|item| item.trace.spelled("N") + if item.is_required { "" } else { "?" });
        checklist.siblings.iter().map(|sibling| sibling.name.clone()).chain(items).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn what_the_whole_family_has_is_required_and_what_one_has_is_not() {
        let members = [
            member("ovh-3", "w", &[]),
            member("ovh-1", "w", &["values", "pinned"]),
            member("ovh-2", "w", &["values"]),
            member("ovh-4", "w", &[]),
            member("ws-1", "w", &["values", "desk"]),
        ];
        assert_eq!(learned(&members, None), "ovh-2 ovh-1 values");
        assert_eq!(learned(&members, Some(4)), "ws-1 desk values");
    }

    #[test]
    fn what_most_have_is_a_warning() {
        let members = [
            member("a-4", "w", &[]),
            member("a-1", "w", &["values"]),
            member("a-2", "w", &["values", "catalog"]),
            member("a-3", "w", &["values", "catalog"]),
        ];
        assert_eq!(learned(&members, None), "a-3 a-2 a-1 catalog? values");
    }

    #[test]
    fn what_only_a_lone_sibling_has_is_not_required() {
        assert_eq!(
            learned(
                &[
                    member("ws-2", "w", &[]),
                    member("ws-1", "w", &["desk", "values"]),
                    member("ovh-1", "w", &["values"])
                ],
                None
            ),
            "ws-1 desk? values"
        );
    }

    #[test]
    fn another_role_is_not_held_to_the_workers_list() {
        let with_role = |role| {
            [member("new", role, &[]), member("a-1", "worker", &["values"]), member("b-1", "worker", &["values"])]
        };
        assert_eq!(
            [learned(&with_role("worker"), None), learned(&with_role("control-plane"), None)],
            ["b-1 a-1 values", "b-1 a-1 values?"]
        );
    }

    #[test]
    fn a_word_inside_another_name_counts_only_where_others_have_its_like() {
        let others = ["rick", "zero", "smaug"].map(|name| member(name, "", &["c/N.yaml", "app-N.yaml"]));
        let members: Vec<Member> =
            [member("morty", "", &[]), member("demo", "", &["c/N.yaml", "app-N.yaml", "own/N.yaml", "tremor-N.yaml"])]
                .into_iter()
                .chain(others)
                .collect();
        assert_eq!(learned(&members, Some(1)), "demo app-N.yaml c/N.yaml own/N.yaml");
    }
}
