//! The launcher. krew makes one link for a plugin, and kubectl cannot reach a program whose name
//! has a dash inside a word, so `kubectl gitops PROCEDURE` comes here and is handed on.

mod completion;
mod link;
mod procedures;

use std::ffi::OsString;
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use self::procedures::{PROCEDURES, Procedure};

fn main() -> ExitCode {
    let mut arguments = std::env::args_os();
    let program = arguments
        .next()
        .map(|program| Path::new(&program).file_stem().unwrap_or_default().to_string_lossy().into_owned())
        .unwrap_or_default();
    let spelling = if program == link::FOR_ARGOCD { "argocd gitops" } else { "kubectl gitops" };
    // Under such a name, kubectl asks for completions: of the launcher, or of a plugin that it runs itself.
    let asked =
        program.strip_prefix(link::FOR_COMPLETION).map(|rest| [completion::REQUEST, rest.trim_start_matches('-')]);
    launch(
        spelling,
        asked.into_iter().flatten().filter(|word| !word.is_empty()).map(OsString::from).chain(arguments).collect(),
    )
    .unwrap_or_else(|message| {
        writeln!(std::io::stderr(), "error: {message}").ok();
        ExitCode::from(2)
    })
}

fn launch(spelling: &str, mut arguments: Vec<OsString>) -> Result<ExitCode, String> {
    // `help audit impact` is `audit impact --help`.
    if arguments.len() > 1 && ["help", "--help", "-h"].iter().any(|word| arguments[0] == *word) {
        arguments.remove(0);
        arguments.insert(arguments.iter().position(|word| word == "--").unwrap_or(arguments.len()), "--help".into());
    }
    let first = arguments.first().map(|word| word.to_string_lossy().into_owned());
    match first.as_deref() {
        None if std::io::stdin().is_terminal() && std::io::stderr().is_terminal() => return menu(spelling),
        Some(completion::REQUEST) => return completion::answer(spelling, arguments.split_off(1)),
        Some("completion") => return completion::script(&arguments[1..]).map(print),
        Some("link") => return link::run(&arguments[1..]).map(|said| print(&said)),
        None | Some("help" | "--help" | "-h") => return Ok(print(&help(spelling))),
        Some("--version" | "-V" | "version") => {
            return Ok(print(concat!("kubectl-gitops ", env!("CARGO_PKG_VERSION"), "\n")));
        }
        _ => {}
    }
    let position = procedure_position(&arguments);
    let typed = position.map(|position| arguments.remove(position).to_string_lossy().into_owned()).unwrap_or_default();
    if let Some(procedure) = PROCEDURES.iter().find(|procedure| procedure.name == typed) {
        return run(spelling, procedure, &arguments);
    }
    let likeness = |procedure: &&Procedure| strsim::jaro_winkler(&typed, procedure.name);
    let hint = match PROCEDURES
        .iter()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
        .filter(|nearest| likeness(nearest) > 0.75)
    {
        Some(nearest) => format!("did you mean {}?", nearest.name),
        None => format!("{spelling} --help"),
    };
    let message =
        if typed.is_empty() { "name a procedure".to_owned() } else { format!("there is no procedure named {typed:?}") };
    if wants_json(&arguments) {
        let result =
            serde_json::json!({"id": "error", "status": "fail", "subject": "", "message": message, "hint": hint});
        print(&format!(
            "{:#}\n",
            serde_json::json!({"version": 1, "command": typed, "ok": false, "results": [result], "data": {}})
        ));
    }
    Err(format!("{message}\nhint: {hint}"))
}

/// Flags may come first, as in `kubectl gitops --context prod audit apps`.
fn procedure_position(arguments: &[OsString]) -> Option<usize> {
    let is_procedure = |index: &usize| PROCEDURES.iter().any(|procedure| arguments[*index] == procedure.name);
    let words = (0..arguments.len())
        .take_while(|index| arguments[*index] != "--")
        .filter(|index| !arguments[*index].as_encoded_bytes().starts_with(b"-"));
    let free = words.clone().find(|index| !awaits_value(&arguments[..*index]));
    // A plugin's own switch, such as `--detail`, is not known here to take no value.
    let earlier = || words.clone().take_while(|index| Some(*index) != free).find(is_procedure);
    free.filter(is_procedure).or_else(earlier).or(free)
}

/// Whether the last word is a flag that may take the next as its value.
fn awaits_value(words: &[OsString]) -> bool {
    const SWITCHES: [&str; 8] = ["-y", "--yes", "--dry-run", "--offline", "--no-cluster", "--strict", "-h", "--help"];
    words.last().map(|word| word.to_string_lossy()).is_some_and(|word| {
        (word.starts_with("--") && !word.contains('=') || word.starts_with('-') && word.len() == 2)
            && !SWITCHES.contains(&&*word)
    })
}

fn wants_json(arguments: &[OsString]) -> bool {
    let is_pair = |pair: &[OsString]| (pair[0] == "-o" || pair[0] == "--output") && pair[1] == "json";
    arguments.windows(2).any(is_pair)
        || arguments.iter().any(|word| word == "-ojson" || word == "-o=json" || word == "--output=json")
}

fn help(spelling: &str) -> String {
    let procedures: String =
        PROCEDURES.iter().map(|procedure| format!("  {:<17}{}\n", procedure.name, procedure.about)).collect();
    format!(
        "{}\n\nUsage: {spelling} PROCEDURE [ARGUMENTS]\n\nProcedures:\n{procedures}\n\
         Setting up:\n  link [DIR]       Link argocd-gitops, and completion for kubectl\n  \
         completion SHELL Print completion for kubectl-gitops: bash, zsh or fish\n\n\
         `{spelling} PROCEDURE --help` says more about one.\nOn a terminal, `{spelling}` alone opens a menu.\n",
        env!("CARGO_PKG_DESCRIPTION")
    )
}

fn print(text: &str) -> ExitCode {
    // A reader that has gone wants no more.
    std::io::stdout().write_all(text.as_bytes()).ok();
    ExitCode::SUCCESS
}

fn menu(spelling: &str) -> Result<ExitCode, String> {
    let tasks: Vec<_> =
        PROCEDURES.iter().flat_map(|procedure| procedure.tasks.iter().map(move |task| (procedure, task))).collect();
    let labels = tasks
        .iter()
        .map(|(procedure, (task, arguments))| format!("{task:<30}{spelling} {} {arguments}", procedure.name));
    match dialoguer::Select::new()
        .with_prompt("What do you want to do? (Esc leaves)")
        .items(labels)
        .default(0)
        .report(false)
        .interact_opt()
    {
        Ok(Some(chosen)) => {
            let (procedure, (_, arguments)) = tasks[chosen];
            run(spelling, procedure, &arguments.split_whitespace().map(OsString::from).collect::<Vec<_>>())
        }
        Ok(None) => Ok(ExitCode::SUCCESS),
        Err(_) => Ok(ExitCode::from(130)),
    }
}

/// Beside the launcher's real file comes first, so that a krew install never mixes versions.
fn locate(program: &str) -> Option<PathBuf> {
    let own = std::env::current_exe().and_then(std::fs::canonicalize).ok();
    let beside = own.map(|own| own.with_file_name(format!("{program}{}", std::env::consts::EXE_SUFFIX)));
    beside.filter(|path| path.is_file()).or_else(|| which::which(program).ok())
}

fn run(spelling: &str, procedure: &Procedure, arguments: &[OsString]) -> Result<ExitCode, String> {
    let program = format!("kubectl-gitops-{}", procedure.name);
    let path = locate(&program).ok_or_else(|| {
        format!("{program} is neither beside the launcher nor on PATH\nhint: install the suite again")
    })?;
    let mut command = Command::new(&path);
    command.args(arguments).env("KUBECTL_GITOPS_SPELLING", spelling);
    // Becoming the plugin leaves signals and the exit code to it.
    #[cfg(unix)]
    let outcome = Err(std::os::unix::process::CommandExt::exec(&mut command));
    #[cfg(not(unix))]
    let outcome = command
        .status()
        .map(|status| ExitCode::from(status.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(1)));
    outcome.map_err(|cause| format!("cannot run {}: {cause}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flags_value_is_not_taken_for_the_procedure() {
        let position = |line: &str| procedure_position(&line.split(' ').map(OsString::from).collect::<Vec<_>>());
        assert_eq!(position("audit apps"), Some(0));
        assert_eq!(position("--context audit -y -ojson pause-heal status"), Some(4));
        assert_eq!(position("--context=prod -n argocd"), None);
        assert_eq!(position("--allow-commands bootstrap plan"), Some(1));
        assert_eq!(position("pause-hael pause audit"), Some(0));
    }
}
