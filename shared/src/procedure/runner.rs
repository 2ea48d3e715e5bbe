//! Taking steps from plan to confirmation.

use std::time::Duration;

use super::{Answers, Applying, Plan, Planning, State, Step, Waivers, WriteFlags, guard};
use crate::cluster::Cluster;
use crate::config::Config;
use crate::deadline::Deadline;
use crate::report::{Page, Report, Tone, title};
use crate::ui::{Progress, Ui};
use crate::{Error, ErrorKind, Finding, Result, Status};

/// How often applying may find that its plan is out of date.
const MOST_ATTEMPTS: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// What is not done is `pending`.
    Plan,
    /// What is not done is a `fail`.
    Verify,
    Apply,
}

/// When a run with no terminal and no `--yes` is stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unattended {
    StopAtOnce,
    /// For a command that is also run only to wait.
    StopBeforeWriting,
}

#[derive(Clone, Copy)]
pub struct Clusters<'a> {
    /// It is named before anything is asked.
    pub written: &'a Cluster,
    /// Argo CD's, which `gitops.yaml` may name as the only one to work through.
    pub home: &'a Cluster,
}

impl<'a> Clusters<'a> {
    pub fn only(home: &'a Cluster) -> Option<Self> {
        Some(Self { written: home, home })
    }
}

pub struct Runner<'a> {
    pub ui: Ui,
    /// None for steps that change only the checkout.
    pub clusters: Option<Clusters<'a>>,
    pub config: &'a Config,
    pub flags: WriteFlags,
    pub waivers: &'a Waivers,
    pub timeout: Duration,
    pub unattended: Unattended,
    /// Later steps rest on earlier ones, so a failure ends the run.
    pub is_ordered: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Done,
    /// Not done, by choice.
    Left,
    Failed,
    Quit,
}

/// One step on its way.
struct Turn<'a, S> {
    runner: &'a Runner<'a>,
    step: &'a S,
    mode: Mode,
    is_one_of_several: bool,
    progress: Progress,
    answers: &'a Answers,
}

impl Runner<'_> {
    /// Returns whether every step is done.
    pub fn run<S: Step>(&self, mode: Mode, steps: &[S], report: &mut Report) -> Result<bool> {
        let mode = if mode == Mode::Apply && self.flags.dry_run { Mode::Plan } else { mode };
        self.begin(mode)?;
        let answers = Answers::new(self.ui.is_interactive());
        let mut is_all_done = true;
        let mut stopped = None;
        for step in steps {
            if let Some(reason) = stopped {
                report.push(Finding::new(Status::Skip, step.name(), step.subject(), reason));
                continue;
            }
            let progress = self.ui.progress(&format!("looking at {}", step.subject()));
            let turn =
                Turn { runner: self, step, mode, is_one_of_several: steps.len() > 1, progress, answers: &answers };
            let outcome = turn.take(report).or_else(|error| turn.report_error(error, report))?;
            is_all_done &= outcome == Outcome::Done;
            if outcome == Outcome::Quit {
                stopped = Some("not run: you quit");
            } else if outcome == Outcome::Failed && mode == Mode::Apply && self.is_ordered {
                stopped = Some("not run: an earlier step did not finish");
            }
        }
        Ok(is_all_done)
    }

    /// Checks that a write may go ahead, and names the cluster.
    pub fn begin(&self, mode: Mode) -> Result<()> {
        if mode == Mode::Apply {
            if let Some(clusters) = self.clusters {
                guard::check_cluster(self.config, clusters.home)?;
            }
            if self.unattended == Unattended::StopAtOnce {
                self.require_someone_to_agree()?;
            }
        }
        if let Some(Clusters { written, .. }) = self.clusters {
            self.ui.say(Tone::Strong.of(format!("Context {} ({})", written.context, written.server)));
        }
        Ok(())
    }

    fn require_someone_to_agree(&self) -> Result<()> {
        if self.flags.yes || self.ui.is_interactive() {
            return Ok(());
        }
        let target = if self.clusters.is_some() { "cluster" } else { "checkout" };
        Err(Error::usage(format!("this would change the {target}, and there is no terminal to ask on"))
            .hint("add --yes to go ahead, or --dry-run to see the change"))
    }
}

impl<S: Step> Turn<'_, S> {
    fn take(&self, report: &mut Report) -> Result<Outcome> {
        // The terms that were last shown, and so agreed to.
        let mut agreed: Option<Vec<String>> = None;
        let mut attempts = 0;
        loop {
            let mut plan = self.plan()?;
            let can_apply = matches!(plan.state, State::Todo(_) | State::Settling(_)) && !plan.is_refused();
            if self.mode != Mode::Apply || !can_apply {
                return Ok(self.report_unapplied(plan, report));
            }
            let writes = matches!(plan.state, State::Todo(_));
            if writes {
                self.runner.require_someone_to_agree()?;
            }

            let terms = plan.terms();
            if agreed.as_ref() != Some(&terms) {
                self.preview(&plan, agreed.is_some());
                agreed = Some(terms);
                if writes && !plan.asks_itself && !self.runner.flags.yes {
                    if let Some(declined) = self.ask(plan.question.as_deref())? {
                        self.report_previewed(plan.findings, report);
                        report.push(self.finding(Status::Skip, "nothing was changed: you declined"));
                        return Ok(declined);
                    }
                    // Anything may have changed while a person read the preview.
                    continue;
                }
            }

            self.report_previewed(std::mem::take(&mut plan.findings), report);
            let (State::Todo(change) | State::Settling(change)) = plan.state else { continue };
            attempts += 1;
            match self.apply(change, report) {
                Ok(receipt) => return self.confirm(receipt, writes, report),
                Err(error) if error.kind != ErrorKind::Overtaken => return Err(error),
                Err(error) if attempts == MOST_ATTEMPTS => {
                    return Err(error.context("something else keeps writing").hint("run the command again"));
                }
                Err(_overtaken) => {}
            }
        }
    }

    fn planning(&self) -> Planning<'_> {
        Planning { progress: &self.progress, deadline: Deadline::after(self.runner.timeout), answers: self.answers }
    }

    fn plan(&self) -> Result<Plan<S::Change>> {
        let plan = self.answers.asking(self.runner.ui, || self.step.plan(&self.planning()))?;
        Ok(self.waived(plan))
    }

    fn waived(&self, mut plan: Plan<S::Change>) -> Plan<S::Change> {
        plan.findings = plan.findings.into_iter().map(|finding| self.runner.waivers.waive(finding)).collect();
        plan
    }

    fn apply(&self, change: S::Change, report: &mut Report) -> Result<S::Receipt> {
        let mut context = Applying {
            ui: self.runner.ui,
            progress: &self.progress,
            deadline: Deadline::after(self.runner.timeout),
            answers: self.answers,
            findings: &mut report.results,
        };
        self.step.apply(change, &mut context)
    }

    fn confirm(&self, receipt: S::Receipt, has_written: bool, report: &mut Report) -> Result<Outcome> {
        let mut plan = self.waived(self.step.confirm(receipt, &self.planning())?);
        plan.findings.retain(|finding| !is_reported(finding, report));
        let (status, outcome) = match plan.state {
            State::Done if has_written => (Status::Changed, Outcome::Done),
            State::Done => (Status::Pass, Outcome::Done),
            State::Todo(_) | State::Settling(_) | State::Unfinished => (Status::Fail, Outcome::Failed),
        };
        self.report_plan(plan, status, report);
        Ok(outcome)
    }

    fn preview(&self, plan: &Plan<S::Change>, is_made_again: bool) {
        let ui = self.runner.ui;
        let mut page = Page::default();
        page.line([]);
        if is_made_again {
            page.say(Tone::Warn.of("Something changed since that preview. This is the change now:"));
        }
        page.say(Tone::Strong.of(format!("{}: {}", title(self.step.name(), &self.step.subject()), plan.summary)));
        if let Some(why) = self.step.why() {
            page.item("  why: ", why);
        }
        page.details("  ", &plan.details);
        for item in plan.items.iter().filter(|item| item.status == Status::Pending) {
            page.item("  ", format!("{}: {}", item.subject, item.message)).details("    ", &item.details);
        }
        if ui.is_interactive() {
            for finding in &plan.findings {
                page.finding(finding);
            }
        }
        ui.show(&page);
    }

    /// How the operator declined, if they did.
    fn ask(&self, question: Option<&str>) -> Result<Option<Outcome>> {
        let ui = self.runner.ui;
        if question.is_some() || !self.is_one_of_several {
            return Ok(if ui.confirm(question.unwrap_or("Go ahead?"))? { None } else { Some(Outcome::Left) });
        }
        Ok(match ui.choose("This step", &["apply", "skip", "quit"])? {
            0 => None,
            1 => Some(Outcome::Left),
            _ => Some(Outcome::Quit),
        })
    }

    fn finding(&self, status: Status, message: impl Into<String>) -> Finding {
        Finding::new(status, self.step.name(), self.step.subject(), message)
    }

    fn report_previewed(&self, findings: Vec<Finding>, report: &mut Report) {
        let is_shown = self.runner.ui.is_interactive();
        for finding in findings {
            if !is_reported(&finding, report) {
                report.push(if is_shown { finding.shown() } else { finding });
            }
        }
    }

    fn report_unapplied(&self, mut plan: Plan<S::Change>, report: &mut Report) -> Outcome {
        let is_refused = plan.is_refused();
        let (status, outcome) = if plan.is_done() {
            (Status::Pass, if is_refused { Outcome::Failed } else { Outcome::Done })
        } else if self.mode == Mode::Verify {
            (Status::Fail, Outcome::Failed)
        } else if is_refused {
            (Status::Pending, Outcome::Failed)
        } else if self.mode == Mode::Apply {
            (Status::Fail, Outcome::Failed)
        } else {
            (Status::Pending, Outcome::Left)
        };
        if is_refused && self.mode == Mode::Apply && !plan.is_done() {
            plan.summary = format!("refused, and nothing was changed: {}", plan.summary);
        }
        self.report_plan(plan, status, report);
        outcome
    }

    fn report_plan(&self, plan: Plan<S::Change>, status: Status, report: &mut Report) {
        for item in plan.items {
            let is_overdue = self.mode == Mode::Verify && item.status == Status::Pending;
            report.push(if is_overdue { item.with_status(Status::Fail) } else { item });
        }
        let place = self.step.place().filter(|_| !matches!(status, Status::Pass | Status::Changed));
        let verdict = Finding { hint: plan.hint, ..self.finding(status, plan.summary) };
        report.push(verdict.details(plan.details).at(place));
        report.results.extend(plan.findings);
    }

    /// One step's trouble ends that step, and not the command.
    fn report_error(&self, error: Error, report: &mut Report) -> Result<Outcome> {
        if matches!(error.kind, ErrorKind::Interrupted | ErrorKind::Usage) {
            return Err(error);
        }
        let finding = Finding::from_error(self.step.name(), self.step.subject(), &error).at(self.step.place());
        report.push(if self.mode == Mode::Apply { finding.with_status(Status::Fail) } else { finding });
        Ok(Outcome::Failed)
    }
}

fn is_reported(finding: &Finding, report: &Report) -> bool {
    // The step's own edit may have moved it to another line.
    let file = |finding: &Finding| finding.place.as_ref().map(|place| place.file.clone());
    let says_it =
        |said: &Finding| said.id == finding.id && said.subject == finding.subject && said.message == finding.message;
    report.results.iter().any(|said| says_it(said) && file(said) == file(finding))
}
