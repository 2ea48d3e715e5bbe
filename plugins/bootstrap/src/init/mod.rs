//! `init`: a first runbook, from what a repository shows to be outside GitOps.

mod drafts;
mod roots;

use std::collections::BTreeMap;
use std::path::Path;

use gitops_shared::cli::{Reach, RepoFlags};
use gitops_shared::config::{self, Config};
use gitops_shared::gather::{Scope, Snapshot};
use gitops_shared::repo::Checkout;
use gitops_shared::report::{Report, plain};
use gitops_shared::ui::Ui;
use gitops_shared::{Error, ErrorKind, Finding, Place, Result, Status, inventory, words, yaml};

pub use self::drafts::slug;
use self::drafts::{Runbook, quoted};
use crate::Bootstrap;

const HEADER: &str = "\
# The steps outside GitOps, in order. `kubectl gitops bootstrap apply` does them, and `verify` checks them.
version: 1

# To refuse writes to any other cluster:
# cluster: {context: NAME}

bootstrap:
";

pub fn run(flags: &Bootstrap, offline: bool, ui: Ui, report: &mut Report) -> Result<()> {
    let existing = RepoFlags { config: flags.repo.config.clone().filter(|path| path.exists()), ..flags.repo.clone() };
    let mut scope = Scope::open(&flags.cluster, &existing, Reach { no_cluster: true, offline })?;
    // What is drafted does not depend on a runbook that is there already.
    scope.workspace.config = Config::default().into();
    scope.root_files = flags.root.clone();
    scope.workspace.repositories.allow_assuming_mirrors();
    let checkout = scope.workspace.require_checkout()?.clone();
    let path = flags.repo.config.clone().unwrap_or_else(|| checkout.root.join(config::FILE_NAME));
    let name = name_in(&checkout, &path)
        .ok_or_else(|| Error::usage("--config must name a file in an existing folder of the checkout"))?;

    let _progress = ui.progress("reading the repository");
    let snapshot = Snapshot::new(scope);
    let declared = snapshot.declared()?;
    if declared.inventory.nodes.is_empty() {
        return Err(Error::usage("the checkout declares no Application or ApplicationSet")
            .hint("name the root with --root PATH"));
    }
    let tree = checkout.tree()?;
    inventory::check_checkout_is_known(&declared.inventory, &checkout, &tree).map_err(Error::into_usage)?;
    let runbook = Runbook::draft(declared, &tree, &name)?;
    let text = compose(&runbook);
    report.set_data("runbook", &text);

    let steps = words::count(runbook.steps.iter().filter(|draft| draft.doubt.is_none()).count(), "step");
    let finding = |status, message: &str| Finding::new(status, "init", &name, message).at(Place::file(&name));
    let exists = finding(Status::Fail, "exists already, and is never overwritten")
        .hint("copy the steps that you want from above");
    let outcome = if path.exists() && flags.write.dry_run {
        finding(Status::Skip, "exists already, so it would be left as it is")
            .hint("copy the steps that you want from above")
    } else if path.exists() {
        exists
    } else if flags.write.dry_run {
        finding(Status::Pending, &format!("would be written, with {steps}"))
    } else {
        match checkout.create(&name, text.as_bytes(), None) {
            Ok(()) => finding(Status::Changed, &format!("written, with {steps}; read it, and check the `why` of each"))
                .hint(format!(
                    "see it against the cluster, then add what was made there by hand:\n{0} bootstrap plan\n{0} bootstrap capture",
                    words::suite()
                )),
            Err(error) if error.kind == ErrorKind::Overtaken => exists,
            Err(error) => return Err(error),
        }
    };
    if outcome.status != Status::Changed {
        report.page.verbatim(&text);
    }
    report.push(outcome);
    Ok(())
}

/// The file need not exist, but its folder must.
fn name_in(checkout: &Checkout, path: &Path) -> Option<String> {
    let path = std::path::absolute(path).ok()?;
    let folder = checkout.relative(path.parent()?)?;
    Some(format!("{folder}/{}", path.file_name()?.display()).trim_start_matches('/').to_owned())
}

fn compose(runbook: &Runbook) -> String {
    let mut text = HEADER.to_owned();
    let mut uses: BTreeMap<&str, usize> = BTreeMap::new();
    for draft in &runbook.steps {
        let number = uses.entry(&draft.name).or_default();
        *number += 1;
        let name = match (draft.name.as_str(), *number) {
            ("", number) => format!("step-{number}"),
            (name, 1) => name.to_owned(),
            (name, number) => format!("{name}-{number}"),
        };
        let mut lines =
            vec![format!("- name: {}", quoted(&name)), format!("  why: {}", yaml::to_string(&draft.why).trim_end())];
        lines.extend(draft.body.lines().map(|line| format!("  {line}")));
        text.push('\n');
        let mut lead = "  ";
        if let Some(doubt) = &draft.doubt {
            text += &format!("  # Left out, since {}.\n", plain(doubt));
            lead = "  # ";
        }
        text.extend(lines.iter().map(|line| format!("{lead}{}\n", plain(line))));
    }
    if !runbook.notes.is_empty() {
        text.push('\n');
        text.extend(runbook.notes.iter().map(|note| format!("# {}\n", plain(note))));
    }
    text
}
