//! Results as text.

use super::{Page, Report, Tone};
use crate::{Error, Finding, Status};

const INDENT: &str = "        ";

pub fn title(id: &str, subject: &str) -> String {
    if subject.is_empty() || subject == id { id.to_owned() } else { format!("{id} {subject}") }
}

impl Page {
    pub fn finding(&mut self, finding: &Finding) -> &mut Self {
        let lead = finding.status.tone().of(format!("{:<8}", finding.status.label()));
        let title = title(&finding.id, &finding.subject);
        let check = match &finding.check {
            Some(check) if finding.status <= Status::Warn => format!(" [{check}]"),
            _ => String::new(),
        };
        self.item(lead, format!("{title}: {}{check}", finding.message));
        self.place_of(finding);
        if let Some(snippet) = &finding.snippet {
            self.line([INDENT.into(), Tone::Dim.of("| "), snippet.into()]);
        }
        self.details(INDENT, &finding.details).hint(INDENT, finding.hint.as_deref())
    }

    fn place_of(&mut self, finding: &Finding) {
        if let Some(place) = &finding.place {
            self.line([INDENT.into(), Tone::Dim.of(format!("at {place}"))]);
        }
    }

    pub fn error(&mut self, error: &Error) -> &mut Self {
        self.item(Tone::Bad.of("error: "), error.to_string()).hint("", error.hint.as_deref())
    }

    pub fn hint(&mut self, indent: &str, hint: Option<&str>) -> &mut Self {
        for (index, line) in hint.unwrap_or_default().lines().enumerate() {
            let lead = Tone::Strong.of(format!("{indent}{}", if index == 0 { "hint: " } else { "      " }));
            // A command must survive being copied.
            let is_command = ["kubectl ", "argocd ", "git ", "helm "].iter().any(|program| line.starts_with(program));
            if is_command {
                self.line([lead, line.into()])
            } else {
                self.item(lead, line)
            };
        }
        self
    }
}

fn differ_only_in_place(a: &Finding, b: &Finding) -> bool {
    let is_plain = a.snippet.is_none() && a.details.is_empty();
    is_plain && a.place != b.place && *a == Finding { place: a.place.clone(), ..b.clone() }
}

impl Report {
    /// The command's own page, then each result that it does not show, then the totals.
    pub fn to_page(&self) -> Page {
        let mut page = self.page.clone();
        page.gap();
        let unshown: Vec<&Finding> = self.results.iter().filter(|finding| !finding.shown).collect();
        // What neighbours share is said once: a hint after the last of them, a message before their places.
        for with_one_hint in unshown.chunk_by(|a, b| a.hint == b.hint) {
            for repeats in with_one_hint.chunk_by(|a, b| differ_only_in_place(a, b)) {
                page.finding(&Finding { hint: None, ..repeats[0].clone() });
                repeats[1..].iter().for_each(|repeat| page.place_of(repeat));
            }
            page.hint(INDENT, with_one_hint[0].hint.as_deref());
        }
        if self.results.len() > 1 {
            page.gap().say(Tone::Strong.of(self.summary()));
        }
        page
    }
}
