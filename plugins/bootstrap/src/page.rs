//! The runbook as a page for people.

use std::fmt::Write;

use gitops_shared::config::StepConfig;
use gitops_shared::report::{escape_markdown, plain};

use crate::steps::{self, Equivalent};

pub fn of<'a>(steps: impl Iterator<Item = &'a StepConfig>) -> String {
    let mut page = String::from(
        "# Bootstrap\n\nThese steps are outside GitOps. `kubectl gitops bootstrap apply` does them, and `verify` checks them.\n\
         The commands under each do about the same by hand, from the folder of `gitops.yaml`, without the checks.\n",
    );
    for (step, number) in steps.zip(1..) {
        write!(page, "\n## {number}. {}\n", escape_markdown(&step.name)).ok();
        let why = step.why.iter().map(|why| Equivalent::Prose(why.clone()));
        for part in why.chain(step.kind().into_iter().flat_map(steps::equivalent)) {
            let lines = |text: &str| text.trim_end().lines().map(plain).collect::<Vec<_>>().join("\n");
            match part {
                // The author's own Markdown.
                Equivalent::Prose(text) => write!(page, "\n{}\n", lines(&text)),
                Equivalent::Commands(commands) => {
                    let text = lines(&commands.join("\n"));
                    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
                    write!(page, "\n{fence}sh\n{text}\n{fence}\n")
                }
            }
            .ok();
        }
    }
    page
}
