//! Shell completion, in the protocol that kubectl speaks with its plugins: a candidate a line,
//! then a line that tells the shell whether to offer files too.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Arg, Command, FromArgMatches, ValueHint};

use super::ClusterFlags;
use crate::Result;
use crate::cluster::{ArgoCd, Connector, Query, Resource};
use crate::object::Named;
use crate::report::plain;

pub(super) const REQUEST: &str = "__complete";
const OFFER_FILES: &str = ":0";
const OFFER_NO_FILES: &str = ":4";

/// What an argument names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Names {
    Apps,
    Nodes,
    Clusters,
}

/// `words` are the arguments so far; the last is the one being typed.
pub(super) fn answer(mut command: Command, words: &[OsString]) -> ExitCode {
    command.build();
    let words: Vec<String> = words.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let (typing, before) = words.split_last().map_or(("", &[][..]), |(last, before)| (last, before));
    let current = before.iter().find_map(|word| command.find_subcommand(word)).unwrap_or(&command);
    let is_named = |flag: &Arg, word: &str| spellings(flag).any(|spelling| spelling == word);
    let taking_value =
        |word: &str| current.get_arguments().find(|flag| is_named(flag, word) && flag.get_action().takes_values());
    // After `--flag=`, kubectl's scripts want the bare value.
    let attached = typing.split_once('=').and_then(|(flag, value)| Some((taking_value(flag)?, value)));
    let typing = attached.map_or(typing, |(_, value)| value);
    let awaiting_value = attached.map(|(flag, _)| flag).or_else(|| taking_value(before.last()?));
    let is_a_childs = before.iter().any(|word| word == "--");

    let candidates: Vec<String> = match awaiting_value {
        _ if is_a_childs => Vec::new(),
        Some(flag) => values(flag, &command, before),
        None if typing.starts_with('-') => {
            current.get_arguments().filter(|flag| !flag.is_hide_set()).flat_map(spellings).collect()
        }
        None if current.has_subcommands() => current.get_subcommands().map(|sub| sub.get_name().to_owned()).collect(),
        None => current.get_positionals().next().map(|argument| values(argument, &command, before)).unwrap_or_default(),
    };
    let wants_path = is_a_childs
        || awaiting_value.is_some_and(|flag| {
            matches!(flag.get_value_hint(), ValueHint::AnyPath | ValueHint::DirPath | ValueHint::FilePath)
        });
    let mut lines: Vec<String> =
        candidates.iter().filter(|candidate| candidate.starts_with(typing)).map(|candidate| plain(candidate)).collect();
    lines.push(if wants_path { OFFER_FILES } else { OFFER_NO_FILES }.to_owned());
    writeln!(std::io::stdout(), "{}", lines.join("\n")).ok();
    ExitCode::SUCCESS
}

fn spellings(flag: &Arg) -> impl Iterator<Item = String> {
    flag.get_long().map(|long| format!("--{long}")).into_iter().chain(flag.get_short().map(|short| format!("-{short}")))
}

fn values(argument: &Arg, command: &Command, before: &[String]) -> Vec<String> {
    let fixed: Vec<String> = argument.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
    let connector = || {
        let typed = std::iter::once("plugin").chain(before.iter().map(String::as_str));
        let matches = command.clone().ignore_errors(true).try_get_matches_from(typed).ok()?;
        let flags = ClusterFlags::from_arg_matches(&matches).ok()?;
        // A shell that hangs on Tab is worse than one that offers nothing.
        let patience = Duration::from_secs(2);
        Connector::new(&ClusterFlags { request_timeout: patience, timeout: patience, ..flags }).ok()
    };
    let names = match argument.get_value_names().and_then(<[_]>::first).map(|name| name.as_str()) {
        _ if argument.get_id().as_str().ends_with("context") => {
            return connector().map(|connector| connector.context_names()).unwrap_or_default();
        }
        Some("APP") => Names::Apps,
        Some("NODE") => Names::Nodes,
        Some("CLUSTER") => Names::Clusters,
        _ => return fixed,
    };
    connector().and_then(|connector| live_names(&connector, names).ok()).unwrap_or_default()
}

fn live_names(connector: &Connector, names: Names) -> Result<Vec<String>> {
    if names == Names::Nodes {
        let nodes: Vec<Named> =
            connector.workloads()?.list(&Resource::NODES, &Query::default().cached().metadata_only())?;
        return Ok(nodes.into_iter().map(|node| node.metadata.name).collect());
    }
    let argocd = ArgoCd::find(connector)?;
    Ok(match names {
        Names::Clusters => argocd.clusters()?.iter().map(|cluster| cluster.name.clone()).collect(),
        _ => argocd.app_names()?.iter().map(|app| app.short(&argocd.namespace)).collect(),
    })
}
