//! Shell completion, in the protocol that kubectl speaks with its plugins: a candidate a line,
//! then a line that tells the shell whether to offer files too.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Arg, ArgMatches, Command, FromArgMatches, ValueHint};

use super::{ClusterFlags, RepoFlags};
use crate::argocd::{LiveApps, ResourceStatus};
use crate::cluster::{ArgoCd, Cluster, Connector, Query, Resource};
use crate::gather::Migrations;
use crate::object::Named;
use crate::pause::{Survey, distinct};
use crate::report::plain;
use crate::{Error, Result, Workspace};

pub(super) const REQUEST: &str = "__complete";
const OFFER_FILES: &str = ":0";
const OFFER_NO_FILES: &str = ":4";

/// The ids that `--allow` takes, by subcommand.
type Waivable = fn(&str) -> Vec<&'static str>;

struct Completion {
    candidates: Vec<String>,
    offers_files: bool,
}

/// `words` are the arguments so far; the last is the one being typed.
pub(super) fn answer(mut command: Command, waivable: Waivable, words: &[OsString]) -> ExitCode {
    command.build();
    let mut before: Vec<String> = words.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let typing = before.pop().unwrap_or_default();
    let completion = complete(&command, waivable, &before, &typing);
    let mut lines: Vec<String> = completion.candidates.iter().map(|candidate| plain(candidate)).collect();
    lines.push(if completion.offers_files { OFFER_FILES } else { OFFER_NO_FILES }.to_owned());
    // A shell that has gone wants no more.
    writeln!(std::io::stdout(), "{}", lines.join("\n")).ok();
    ExitCode::SUCCESS
}

fn complete(command: &Command, waivable: Waivable, before: &[String], typing: &str) -> Completion {
    // The rest is a child program's.
    if before.iter().any(|word| word == "--") {
        return Completion { candidates: Vec::new(), offers_files: true };
    }
    let current = before.iter().find_map(|word| command.find_subcommand(word)).unwrap_or(command);
    let taking_value = |word: &str| {
        let flag = current.get_arguments().find(|flag| spellings(flag).any(|spelling| spelling == word))?;
        flag.get_action().takes_values().then_some(flag)
    };
    let values = |argument: &Arg, typing: &str| match argument.get_id().as_str() {
        "allow" => waivable(current.get_name()).into_iter().map(str::to_owned).collect(),
        _ => values(argument, command, before, typing),
    };
    let of_flag = |flag: &Arg, typing: &str| Completion {
        candidates: starting_with(typing, values(flag, typing)),
        offers_files: matches!(flag.get_value_hint(), ValueHint::AnyPath | ValueHint::DirPath | ValueHint::FilePath),
    };
    // After `--flag=`, kubectl's scripts want the bare value.
    if let Some((name, value)) = typing.split_once('=')
        && let Some(flag) = taking_value(name)
    {
        return of_flag(flag, value);
    }
    if let Some(flag) = before.last().and_then(|word| taking_value(word)) {
        return of_flag(flag, typing);
    }
    let candidates = if typing.starts_with('-') {
        current.get_arguments().filter(|flag| !flag.is_hide_set()).flat_map(spellings).collect()
    } else if current.has_subcommands() {
        current.get_subcommands().map(|subcommand| subcommand.get_name().to_owned()).collect()
    } else {
        current.get_positionals().next().map(|positional| values(positional, typing)).unwrap_or_default()
    };
    Completion { candidates: starting_with(typing, candidates), offers_files: false }
}

fn starting_with(typing: &str, candidates: Vec<String>) -> Vec<String> {
    distinct(candidates.into_iter().filter(|candidate| candidate.starts_with(typing)))
}

fn spellings(flag: &Arg) -> impl Iterator<Item = String> {
    flag.get_long().map(|long| format!("--{long}")).into_iter().chain(flag.get_short().map(|short| format!("-{short}")))
}

/// Completion has nowhere to show an error, so what cannot be read offers nothing.
fn values(argument: &Arg, command: &Command, before: &[String], typing: &str) -> Vec<String> {
    let fixed: Vec<String> = argument.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
    if !fixed.is_empty() {
        return fixed;
    }
    let typed = std::iter::once("plugin").chain(before.iter().map(String::as_str));
    let Ok(matches) = command.clone().ignore_errors(true).try_get_matches_from(typed) else { return Vec::new() };
    names(argument, &matches, typing).unwrap_or_default()
}

fn names(argument: &Arg, matches: &ArgMatches, typing: &str) -> Result<Vec<String>> {
    // A shell that hangs on Tab is worse than one that offers nothing.
    const PATIENCE: Duration = Duration::from_secs(2);
    let untyped = |_| Error::usage("the flags are incomplete");
    let connector = || {
        let flags = ClusterFlags::from_arg_matches(matches).map_err(untyped)?;
        Connector::new(&ClusterFlags { request_timeout: PATIENCE, timeout: PATIENCE, ..flags })
    };
    let argocd = || ArgoCd::find(&connector()?);
    let listed = |cluster: Cluster, resource, query: Query| {
        cluster.list_map(&resource, &query.cached().metadata_only(), |object: Named| Some(object.metadata.name))
    };
    let survey = || {
        let argocd = argocd()?;
        Survey::gather(&argocd, || argocd.live_tree().map(Into::into))
    };
    let value_name = argument.get_value_names().and_then(<[_]>::first).map_or("", |name| name.as_str());
    Ok(match (argument.get_id().as_str(), value_name) {
        ("context" | "destination_context", _) => connector()?.context_names(),
        ("namespace", _) => listed(connector()?.home()?, Resource::NAMESPACES, Query::default())?,
        (_, "NODE") => listed(connector()?.workloads()?, Resource::NODES, Query::default())?,
        (_, "CRD") => listed(connector()?.workloads()?, Resource::CRDS, Query::default())?,
        (_, "PROJECT") => argocd()?.projects()?.into_iter().map(|project| project.metadata.name).collect(),
        (_, "CLUSTER") => argocd()?.clusters()?.iter().map(|cluster| cluster.name.clone()).collect(),
        (_, "MIGRATION") => Migrations::gather(&argocd()?)?.open.into_iter().map(|migration| migration.id).collect(),
        (_, "PAUSE") => survey()?.pauses.into_iter().map(|pause| pause.terms.id).collect(),
        ("ids", "ID") => survey()?.freezes.into_iter().map(|freeze| freeze.terms.id).collect(),
        (_, "APP") => {
            let argocd = argocd()?;
            argocd.app_names()?.iter().map(|app| app.short(&argocd.namespace)).collect()
        }
        (_, "NAMESPACE/KIND/NAME") => managed_objects(&argocd()?.live_apps()?, typing),
        (_, "STEP" | "STEP[:KEY]") => {
            let workspace = Workspace::open(&RepoFlags::from_arg_matches(matches).map_err(untyped)?, true, PATIENCE)?;
            workspace.config.bootstrap.iter().map(|step| step.name.clone()).collect()
        }
        _ => Vec::new(),
    })
}

/// As `--resource` takes them. Only those that match are kept, since there may be a hundred thousand.
fn managed_objects(live: &LiveApps, typing: &str) -> Vec<String> {
    let spelled = |listed: &ResourceStatus| {
        let path = format!("{}/{}/{}", listed.namespace, listed.kind.to_lowercase(), listed.name);
        path.trim_start_matches('/').to_owned()
    };
    let listed = live.apps.iter().flat_map(|app| &app.status.resources);
    listed.map(spelled).filter(|path| path.starts_with(typing)).collect()
}
