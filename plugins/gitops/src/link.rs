//! `link`: the launcher under the names that argocd, and kubectl's completion, look for on PATH.

use std::env::consts::EXE_SUFFIX;
use std::ffi::OsString;
#[cfg(unix)]
use std::os::unix::fs::symlink;
#[cfg(windows)]
use std::os::windows::fs::symlink_file as symlink;
use std::path::PathBuf;

use crate::procedures::PROCEDURES;

pub const FOR_ARGOCD: &str = "argocd-gitops";
pub const FOR_COMPLETION: &str = "kubectl_complete-gitops";

const HELP: &str = "\
Link argocd-gitops, and completion for kubectl

Usage: kubectl gitops link [DIR]

Arguments:
  [DIR]  A folder on PATH [default: the one that holds kubectl-gitops]
";

/// Returns what to print. No other file is ever replaced.
pub fn run(arguments: &[OsString]) -> Result<String, String> {
    // krew's own link outlives an upgrade, and the file behind it does not.
    let launcher = which::which("kubectl-gitops")
        .ok()
        .or_else(|| std::env::current_exe().ok())
        .ok_or("cannot find kubectl-gitops\nhint: put it on PATH")?;
    let folder = match arguments {
        [] => launcher.with_file_name(""),
        [flag] if flag == "-h" || flag == "--help" => return Ok(HELP.into()),
        [folder] if PathBuf::from(folder).is_dir() => folder.into(),
        _ => return Err("link takes one existing folder, or none\nhint: kubectl gitops link --help".into()),
    };
    // kubectl runs a plugin itself if it is on PATH, and then looks for its own completion.
    let direct = PROCEDURES.iter().filter(|procedure| {
        !procedure.name.contains('-') && which::which(format!("kubectl-gitops-{}", procedure.name)).is_ok()
    });
    let mut said = String::new();
    for name in [FOR_ARGOCD.to_owned(), FOR_COMPLETION.to_owned()]
        .into_iter()
        .chain(direct.map(|procedure| format!("{FOR_COMPLETION}-{}", procedure.name)))
    {
        let link = folder.join(format!("{name}{EXE_SUFFIX}"));
        let state = match link.symlink_metadata() {
            Ok(_) if link.canonicalize().ok() == launcher.canonicalize().ok() => "is linked already",
            Ok(_) => {
                return Err(format!(
                    "{said}{} exists, and is something else\nhint: remove it, or name another folder",
                    link.display()
                ));
            }
            Err(_) => symlink(&launcher, &link).map(|()| "is linked").map_err(|cause| {
                format!(
                    "{said}cannot link {}: {cause}\nhint: name a folder on PATH that you may write to",
                    link.display()
                )
            })?,
        };
        said += &format!("{} {state}\n", link.display());
    }
    Ok(said
        + if which::which(FOR_ARGOCD).is_ok() {
            "`argocd gitops` works with argocd 3.1 or later.\n"
        } else {
            "Add that folder to PATH.\n"
        })
}
