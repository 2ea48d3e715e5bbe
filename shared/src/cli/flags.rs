//! Flags that mean the same in every plugin.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum, ValueHint};

use crate::report::{Finding, Format, Status};
use crate::{Error, Result, words};

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterFlags {
    /// Path of the kubeconfig file
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context of the cluster that Argo CD runs in
    #[arg(long, global = true, value_name = "NAME", action = clap::ArgAction::Set)]
    pub context: Vec<String>,
    /// Argo CD's namespace [default: the one that holds argocd-cm]
    #[arg(short, long, global = true, value_name = "NAME")]
    pub namespace: Option<String>,
    /// The context of the cluster that holds the workloads, if it is another
    #[arg(long, global = true, value_name = "NAME")]
    pub destination_context: Option<String>,
    /// User to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    pub as_user: Option<String>,
    /// Group to impersonate; repeatable
    #[arg(long, global = true, value_name = "GROUP", requires = "as_user")]
    pub as_group: Vec<String>,
    /// How long one request may go unanswered; 0 leaves it to --timeout
    #[arg(long, global = true, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    pub request_timeout: Duration,
    /// How long any one wait may take
    #[arg(long, global = true, value_name = "DURATION", default_value = "5m", value_parser = duration)]
    pub timeout: Duration,
}

#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Repository")]
pub struct RepoFlags {
    /// A git checkout; repeatable [default: the one around the working directory]
    #[arg(long, global = true, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub checkout: Vec<PathBuf>,
    /// The configuration [default: gitops.yaml at the top of the checkout]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

/// What a command may reach.
#[derive(Debug, Clone, Copy, Default, Args)]
#[command(next_help_heading = "Repository")]
pub struct Reach {
    /// Check the repository only; charts and other repositories are still fetched
    #[arg(long, global = true)]
    pub no_cluster: bool,
    /// Use no cluster and no network; what needs them is skipped
    #[arg(long, global = true)]
    pub offline: bool,
}

impl Reach {
    pub fn uses_cluster(self) -> bool {
        !self.no_cluster && !self.offline
    }
}

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Output")]
pub struct OutputFlags {
    /// Format of the results
    #[arg(short, long, global = true, value_name = "FORMAT", default_value = "text", value_parser = formats(&["text", "json"]))]
    pub output: Format,
    /// Write the results to a file instead of stdout
    #[arg(long, global = true, value_name = "PATH")]
    pub output_file: Option<PathBuf>,
}

/// The parser of `--output`, for a plugin that offers these formats.
pub fn formats(names: &'static [&'static str]) -> impl TypedValueParser<Value = Format> {
    PossibleValuesParser::new(names).try_map(|name| Format::from_str(&name, false))
}

#[derive(Debug, Clone, Copy, Default, Args)]
#[command(next_help_heading = "Safety")]
pub struct WriteFlags {
    /// Answer ordinary confirmations; never overrides a safety refusal
    #[arg(short, long, global = true)]
    pub yes: bool,
    /// Show what would change, and change nothing
    #[arg(long, global = true)]
    pub dry_run: bool,
}

#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Safety")]
pub struct Waivers {
    /// Waive one named safety refusal, or accept a known unknown; repeatable
    #[arg(long, global = true, value_name = "ID[:SUBJECT]")]
    pub allow: Vec<String>,
}

impl Waivers {
    fn parts(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.allow
            .iter()
            .map(|waiver| waiver.split_once(':').map_or((waiver.as_str(), None), |(id, subject)| (id, Some(subject))))
    }

    pub fn allows(&self, id: &str, subject: &str) -> bool {
        self.parts().any(|(allowed, only)| allowed == id && only.is_none_or(|only| only == subject))
    }

    /// Without the waivers of what no waiver may get past.
    pub fn without(&self, ids: &[&str]) -> Self {
        let kept = self.allow.iter().zip(self.parts()).filter(|(_, (id, _))| !ids.contains(id));
        Self { allow: kept.map(|(waiver, _)| waiver.clone()).collect() }
    }

    /// Refuses a mistyped id, which would otherwise waive nothing without a word.
    pub fn check_ids(&self, known: &[&str]) -> Result<()> {
        let Some((id, _)) = self.parts().find(|(id, _)| !known.contains(id)) else { return Ok(()) };
        let hint = match words::nearest(id, known.iter().copied()) {
            Some(near) => format!("did you mean {near}?"),
            None => format!("the ids are {}", words::some(known, 12)),
        };
        Err(Error::usage(format!("--allow {id}: there is no such check to waive")).hint(hint))
    }

    /// Turns a refusal that was waived into a warning.
    pub fn waive(&self, finding: Finding) -> Finding {
        let id = finding.check.as_ref().unwrap_or(&finding.id);
        if !matches!(finding.status, Status::Fail | Status::Unknown) || !self.allows(id, &finding.subject) {
            return finding;
        }
        let message = format!("{} (allowed by --allow {id})", finding.message);
        Finding { status: Status::Warn, message, hint: None, ..finding }
    }

    /// Turns each accepted `unknown` into a `skip`.
    pub fn accept_unknowns(&self, findings: &mut [Finding]) {
        for finding in findings {
            if finding.status == Status::Unknown
                && self.allows(finding.check.as_ref().unwrap_or(&finding.id), &finding.subject)
            {
                *finding = self.waive(finding.clone()).with_status(Status::Skip);
            }
        }
    }
}

#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Safety")]
pub struct BackupFlags {
    /// Where saved edits and backups go [default: your state folder]
    #[arg(long, global = true, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub backup_dir: Option<PathBuf>,
}

/// "90s", "1h30m", "2d". A bare number has no unit, so only 0 is accepted.
pub fn duration(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_hours(24 * 365 * 10);
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    let span = text.parse::<jiff::Span>().ok();
    span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok())
        .and_then(|duration| Duration::try_from(duration).ok())
        .filter(|duration| *duration <= LONGEST)
        .ok_or_else(|| "expected a duration with its unit, such as 90s, 30m, 2h or 1d".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_need_a_unit() {
        assert_eq!(duration("1h30m"), Ok(Duration::from_mins(90)));
        assert_eq!(duration("2d"), Ok(Duration::from_hours(48)));
        assert_eq!(duration("0"), Ok(Duration::ZERO));
        for bad in ["30", "-5m", "soon", "", "1mo", "999999d"] {
            assert!(duration(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_waiver_covers_its_id_and_subject_only() {
        let waivers = Waivers { allow: vec!["downgrade:a.example.com".into(), "running-hook".into()] };
        assert!(waivers.allows("downgrade", "a.example.com"));
        assert!(!waivers.allows("downgrade", "b.example.com"));
        assert!(waivers.allows("running-hook", "any"));
        let error = waivers.check_ids(&["downgrade", "running-hooks"]).unwrap_err();
        assert_eq!(error.hint.as_deref(), Some("did you mean running-hooks?"));
    }
}
