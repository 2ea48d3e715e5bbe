//! Running other programs: with a deadline, without a shell, and with their output captured.

use std::io::{Read, Write};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use wait_timeout::ChildExt;

use crate::deadline::Deadline;
use crate::{Error, Result, interrupt, words};

pub struct Output {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

/// helm and kustomize quote a Secret, or a generator's input, when they complain of one.
fn without_secrets(complaint: &str) -> std::borrow::Cow<'_, str> {
    static QUOTE: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        regex::Regex::new(r#"(?s)(with kind Secret|Kind=Secret|Secret "[^"]*" is invalid|loading KV pairs(?:: (?:env source files|file sources): \[[^\]]*\])?).*"#).expect("a valid pattern")
    });
    QUOTE.replace(complaint, "$1 (the rest is withheld, since it may quote a secret value)")
}

impl Output {
    /// Standard output, or the program's own complaint as the error.
    pub fn success(self) -> Result<Vec<u8>> {
        match (self.status.success(), self.stderr.trim()) {
            (true, _) => Ok(self.stdout),
            (false, "") => Err(Error::failed(self.status.to_string())),
            (false, complaint) => Err(Error::failed(words::brief(&without_secrets(complaint), 1200))),
        }
    }

    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.success()?).trim_end().to_owned())
    }
}

/// A command for a program on `PATH`.
pub fn find(name: &str) -> Result<Command> {
    which::which(name).map(Command::new).map_err(|_| {
        Error::unknown(format!("the program `{name}` is not installed"))
            .hint(format!("install {name} and put it on PATH"))
    })
}

pub fn run(command: &mut Command, timeout: Duration) -> Result<Output> {
    run_with_input(command, &[], timeout)
}

/// Standard input is how secrets reach a child: arguments are visible to every user.
pub fn run_with_input(command: &mut Command, input: &[u8], timeout: Duration) -> Result<Output> {
    let program = std::path::Path::new(command.get_program());
    let name = program.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let cannot_run = |cause| Error::unknown(format!("cannot run {name}: {cause}"));
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().map_err(cannot_run)?;
    if let Some(mut stdin) = child.stdin.take().filter(|_| !input.is_empty()) {
        let input = input.to_vec();
        // A child that does not read its input says so through its exit status.
        std::thread::spawn(move || stdin.write_all(&input));
    }
    let (stdout, stderr) = (drain(child.stdout.take()), drain(child.stderr.take()));

    let deadline = Deadline::after(timeout);
    let status = finish(&mut child, &name, deadline)?;
    // A daemon that the child left behind, such as an SSH master, may keep a pipe open for ever.
    let grace = Duration::from_secs(5);
    let stdout = stdout.recv_timeout(deadline.remaining().max(grace)).map_err(|_| missed(&name, deadline))?;
    let stderr = stderr.recv_timeout(if status.success() { grace / 100 } else { grace }).unwrap_or_default();
    Ok(Output { status, stdout, stderr: String::from_utf8_lossy(&stderr).into_owned() })
}

/// Runs a command that may talk to the user. What it prints goes to stderr, since stdout is the report's.
pub fn run_attached(command: &mut Command, timeout: Duration) -> Result<ExitStatus> {
    let name = command.get_program().display().to_string();
    let mut child = command
        .stdout(std::io::stderr())
        .spawn()
        .map_err(|cause| Error::unknown(format!("cannot run {name}: {cause}")))?;
    finish(&mut child, &name, Deadline::after(timeout))
}

fn missed(name: &str, deadline: Deadline) -> Error {
    deadline.missed(&format!("{name} to finish")).into_kind(crate::ErrorKind::Unknown)
}

fn finish(child: &mut std::process::Child, name: &str, deadline: Deadline) -> Result<ExitStatus> {
    let cannot_wait = |cause| Error::unknown(format!("cannot wait for {name}: {cause}"));
    loop {
        let finished = child.wait_timeout(Duration::from_millis(100)).map_err(cannot_wait)?;
        let stop = interrupt::check()
            .err()
            .or_else(|| (finished.is_none() && deadline.has_passed()).then(|| missed(name, deadline)));
        if let Some(error) = stop {
            child.kill().and_then(|()| child.wait()).map_err(cannot_wait)?;
            return Err(error);
        }
        if let Some(status) = finished {
            return Ok(status);
        }
    }
}

fn drain(pipe: Option<impl Read + Send + 'static>) -> Receiver<Vec<u8>> {
    let (sender, receiver) = channel();
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        if let Some(mut pipe) = pipe {
            pipe.read_to_end(&mut bytes).ok();
        }
        sender.send(bytes).ok();
    });
    receiver
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_complaint_about_a_secret_does_not_quote_it() {
        for (complaint, kept) in [
            (
                "Error: cannot patch \"a\" with kind Secret: \"\" is invalid: patch: Invalid value: PLANTED",
                "cannot patch \"a\"",
            ),
            ("apply failed for object ns/a /v1, Kind=Secret: expected string,\n got PLANTED", "ns/a"),
            ("loading KV pairs: env source files: [a.env]: invalid utf8 bytes : A=PLANTED", "[a.env]"),
            ("loading KV pairs: literal sources [PLANTED]: invalid literal source", "loading KV pairs"),
        ] {
            let shown = without_secrets(complaint);
            assert!(shown.contains(kept) && !shown.contains("PLANTED"), "{shown}");
        }
    }
}
