//! `init`: what was learned, as a section of `gitops.yaml` for people to add to.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::names::family;
use super::{Fleet, Member, Roll, Trace};
use crate::config::NAME;
use crate::report::{Finding, Place, Report, Status};
use crate::{Error, Result, Workspace, folders, words, yaml};

fn line(trace: &Trace, indent: &str) -> Option<String> {
    let value = trace.spelled(NAME);
    let (key, value) = match trace {
        Trace::File { .. } => ("file", json!(value)),
        Trace::Entry { file, collection, .. } => ("entry", json!({"file": file, "in": collection, "value": value})),
        Trace::Live { layer: "application", .. } => ("application", json!(value)),
        Trace::Live { .. } | Trace::Mention { .. } => return None,
    };
    Some(format!("{indent}- {key}: {}\n", yaml::flow(&value)))
}

fn text(roll: &Roll) -> Option<(String, usize)> {
    let fleet = Fleet::new(&roll.members, roll.config);
    let mut families: BTreeMap<String, Vec<&Member>> = BTreeMap::new();
    roll.members
        .iter()
        .filter(|member| !member.traces.is_empty())
        .for_each(|member| families.entry(family(&member.name)).or_default().push(member));
    // What a newcomer to each family would be asked for.
    let required = |members: &Vec<&Member>| {
        let newcomer =
            Member { name: format!("{}0", members[0].name), live: members[0].live.clone(), ..Member::default() };
        let items = fleet.checklist(&newcomer, None).items;
        items
            .into_iter()
            .filter(|item| item.is_required && line(&item.trace, "").is_some())
            .map(|item| item.trace)
            .collect::<BTreeSet<Trace>>()
    };
    let lists: Vec<(&Vec<&Member>, BTreeSet<Trace>)> =
        families.values().map(|members| (members, required(members))).filter(|(_, list)| !list.is_empty()).collect();
    let common = lists.iter().map(|(_, list)| list.clone()).reduce(|a, b| &a & &b)?;
    let (word, mut count) = (roll.noun.word(), common.len());
    let mut text = format!(
        "# What every {word} needs, besides what its siblings have. {NAME} stands for its name.\n{word}s:\n  checklist:\n"
    );
    text.extend(common.iter().filter_map(|trace| line(trace, "    ")));
    text += "    # - label: topology.kubernetes.io/zone\n    # - promql: 'node_uname_info{nodename=\"{name}\"}'\n    # - manual: Add {name} to the backup plan.\n  groups:\n";
    for (members, list) in lists.iter().filter(|(_, list)| *list != common) {
        let glob = members[0]
            .name
            .split(|c: char| c.is_ascii_digit())
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join("*")
            + "*";
        text += &format!(
            "    - name: {}\n      names: {}\n      checklist:\n",
            yaml::flow(&json!(family(&members[0].name).trim_matches(['-', '.']))),
            yaml::flow(&json!([glob]))
        );
        text.extend(list.difference(&common).filter_map(|trace| line(trace, "        ")));
        count += list.len() - common.len();
    }
    text += "    # - {name: gpu, selector: {gpu: \"true\"}, checklist: [{file: \"values/gpu/{name}.yaml\"}]}\n  exceptions:\n    # - {name: \"control-*\", skip: [metrics], reason: Not scraped.}\n";
    Some((text, count))
}

/// Appends the section, and changes no byte that is there.
pub fn init(roll: &Roll, workspace: &Workspace, is_dry_run: bool, report: &mut Report) -> Result<()> {
    let (file, key) = (&workspace.config.file, format!("{}s", roll.noun.word()));
    let nothing = || {
        Error::failed(format!("no two {key} have anything in common in this repository, so there is nothing to learn"))
    };
    let (section, count) = text(roll).ok_or_else(nothing)?;
    let finding =
        |status, message: String| Finding::new(status, "init", &file.name, message).at(Place::file(&file.name));
    if is_dry_run || file.has_section(&key) || !file.exists && file.path.exists() {
        report.page.verbatim(&section);
        report.push(match is_dry_run {
            true => finding(Status::Pending, format!("would get the section `{key}`")),
            false => finding(
                Status::Fail,
                format!("has a section `{key}` already, or is another tool's file; it is never overwritten"),
            )
            .hint("copy what you want from above"),
        });
        return Ok(());
    }
    let old = if file.exists {
        std::fs::read(&file.path).map_err(|cause| Error::io("read", &file.path, cause))?
    } else {
        b"version: 1\n".to_vec()
    };
    let editor = yaml::Editor::open(&old)?;
    let added = format!("{}\n{section}", if editor.text().ends_with('\n') { "" } else { "\n" });
    let new =
        editor.text().to_owned() + &if editor.text().contains("\r\n") { added.replace('\n', "\r\n") } else { added };
    crate::config::Config::parse(&new, file.path.clone(), file.name.clone()).map_err(|_| {
        Error::failed(format!("a section cannot be appended to {}", file.name))
            .hint("add --dry-run, and copy it in by hand")
    })?;
    let bytes = editor.with_text(new).into_bytes();
    if file.exists {
        folders::replace_file(&file.path, &bytes)?
    } else {
        std::fs::write(&file.path, bytes).map_err(|cause| Error::io("write", &file.path, cause))?
    }
    report.push(finding(Status::Changed, format!("has the new section `{key}`, with {}", words::count(count, "item"))));
    Ok(())
}
