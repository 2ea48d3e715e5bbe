//! The `main` of every plugin: parse, run, write the report, exit.

mod completion;
mod flags;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use clap::{ArgMatches, Parser};
use console::Term;

pub use self::flags::*;
pub use crate::cluster::ClusterFlags;
pub use crate::deadline::duration;
pub use crate::procedure::{Waivers, WriteFlags};
use crate::report::{Format, Page, Report};
use crate::threads::STACK;
use crate::ui::{Ui, render_for, start_log};
pub use crate::words::suite;
pub use crate::workspace::{Reach, RepoFlags};
use crate::{Error, Result, interrupt};
use std::path::Path;

pub trait Plugin: Parser {
    const NAME: &'static str;
    /// The subcommand that runs when none is given.
    const DEFAULT_SUBCOMMAND: Option<&'static str> = None;

    fn output(&self) -> &OutputFlags;

    /// The ids that `--allow` takes under a subcommand, or under none.
    fn waivable(subcommand: &str) -> Vec<&'static str>;

    /// Adds to the report as it goes, so that an error loses nothing that was found before it.
    fn run(&self, ui: Ui, report: &mut Report) -> Result<()>;

    /// Whether stdout belongs to a child, so that the report must go elsewhere.
    fn lends_stdout(&self) -> bool {
        false
    }
}

pub fn main<P: Plugin>() -> ExitCode {
    if let Some(code) = crate::render::stand_in_for_helm() {
        return code;
    }
    let run = || {
        // If this fails, rayon makes a default pool on first use.
        rayon::ThreadPoolBuilder::new().stack_size(STACK).build_global().ok();
        run::<P>()
    };
    match std::thread::Builder::new().stack_size(STACK).spawn(run) {
        // A panic has printed its own message.
        Ok(thread) => thread.join().unwrap_or(ExitCode::FAILURE),
        Err(cause) => {
            Ui::detect().show(Page::default().error(&Error::usage(format!("cannot start a thread: {cause}"))));
            ExitCode::from(2)
        }
    }
}

fn run<P: Plugin>() -> ExitCode {
    let ui = Ui::detect();
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let command = P::command()
        .name(P::NAME)
        .bin_name(format!("{} {}", suite(), P::NAME))
        .display_name(format!("kubectl-gitops-{}", P::NAME))
        .max_term_width(100);
    if arguments.get(1).is_some_and(|first| first == completion::REQUEST) {
        return completion::answer(command, P::waivable, &arguments[2..]);
    }

    let parsed = command
        .clone()
        .try_get_matches_from(&arguments)
        .and_then(|matches| Ok((P::from_arg_matches(&matches)?, matches)));
    let (plugin, matches) = match parsed {
        Ok(parsed) => parsed,
        Err(complaint) => return refuse_arguments::<P>(ui, &command, &arguments, &complaint),
    };
    if let Ok(flags) = <ClusterFlags as clap::FromArgMatches>::from_arg_matches(&matches) {
        flags.remember_for_hints();
    }
    start_log(plugin.output().verbosity);
    let mut report = Report::default();
    let outcome = interrupt::install()
        .map_err(|cause| Error::usage(format!("cannot handle signals: {cause}")))
        .and_then(|()| claim_output_file(plugin.output()))
        .and_then(|()| plugin.run(ui, &mut report));
    // An interruption may have been reported on the way as a mere `unknown`.
    report.error = interrupt::check().and(outcome).err();
    finish(ui, &report, &command_name::<P>(&matches), plugin.output(), plugin.lends_stdout())
}

fn command_name<P: Plugin>(matches: &ArgMatches) -> String {
    match matches.subcommand_name().or(P::DEFAULT_SUBCOMMAND) {
        Some(subcommand) => format!("{} {subcommand}", P::NAME),
        None => P::NAME.to_owned(),
    }
}

/// Finds out before the first write, not after the last, that the results have nowhere to go.
fn claim_output_file(output: &OutputFlags) -> Result<()> {
    let Some(path) = &output.output_file else { return Ok(()) };
    let opened = std::fs::File::options().create(true).append(true).open(path);
    opened.map(drop).map_err(|cause| Error::io("write", path, cause).into_usage())
}

/// Prints help or a usage error. A script that asked for JSON gets JSON even now.
fn refuse_arguments<P: Plugin>(
    ui: Ui,
    command: &clap::Command,
    arguments: &[OsString],
    complaint: &clap::Error,
) -> ExitCode {
    let words: Vec<String> = arguments
        .iter()
        .skip(1)
        .map(|word| word.to_string_lossy().into_owned())
        .take_while(|word| word != "--")
        .collect();
    let is_help = !complaint.use_stderr();
    if is_help || last_value(&words, &["--output", "-o"]) != Some("json") {
        // A reader that has gone wants no more.
        complaint.print().ok();
        return ExitCode::from(if is_help { 0 } else { 2 });
    }
    let text = complaint.to_string();
    let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    let error = Error::usage(crate::words::brief(cause, 400)).hint(format!("{} {} --help", suite(), P::NAME));
    let subcommand = words.iter().find(|word| command.find_subcommand(word).is_some());
    let name = subcommand.map_or(P::NAME.to_owned(), |subcommand| format!("{} {subcommand}", P::NAME));
    let output_file = last_value(&words, &["--output-file"]).map(Into::into);
    let output = OutputFlags { output: Format::Json, output_file, verbosity: 0 };
    finish(ui, &Report { error: Some(error), ..Report::default() }, &name, &output, false)
}

/// The value of a flag, in a command line that clap has refused.
fn last_value<'a>(words: &'a [String], spellings: &[&str]) -> Option<&'a str> {
    words.iter().enumerate().rev().find_map(|(index, word)| {
        let attached = spellings.iter().find_map(|spelling| word.strip_prefix(spelling))?;
        if attached.is_empty() {
            words.get(index + 1).map(String::as_str)
        } else if word.starts_with("--") {
            attached.strip_prefix('=')
        } else {
            Some(attached.trim_start_matches('='))
        }
    })
}

fn finish(ui: Ui, report: &Report, command: &str, output: &OutputFlags, stdout_is_lent: bool) -> ExitCode {
    let stream = if stdout_is_lent { Term::stderr() } else { Term::stdout() };
    let text = match output.output {
        Format::Json => report.to_json(command),
        Format::Markdown => report.to_markdown(command),
        Format::Sarif => report.to_sarif(),
        Format::Text if output.output_file.is_some() => report.to_page().render(false, None),
        Format::Text => render_for(&stream, &report.to_page()),
    };
    let delivered = deliver(&text, output.output_file.as_deref(), &stream);
    if let Some(error) = report.error.as_ref().or(delivered.as_ref().err()) {
        ui.show(Page::default().error(error));
    }
    ExitCode::from(report.exit_code().max(u8::from(delivered.is_err())))
}

/// Results that cannot be saved are printed instead.
fn deliver(text: &str, file: Option<&Path>, mut stream: &Term) -> Result<()> {
    let mut print = || match stream.write_all(text.as_bytes()) {
        Err(cause) if cause.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Error::failed(format!("cannot write the results: {cause}")))
        }
        _ => Ok(()),
    };
    let Some(path) = file else { return print() };
    let Err(cause) = std::fs::write(path, text) else { return Ok(()) };
    // The file's error is the one to act on.
    print().ok();
    Err(Error::io("write", path, cause))
}
