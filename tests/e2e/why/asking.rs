//! Asking `audit why` about a case, and following its advice.

use gitops_shared::cluster::Resource;
use gitops_shared::object::Object;
use gitops_tests::output_of;
use gitops_tests::plugins::{Gitops, Outcome};
use serde_json::{Value, json};

use super::case::Case;
use super::manifests::Manifest;
use super::waiting::LastSeen;

impl Case {
    pub fn gitops(&self, arguments: &str) -> Gitops {
        Gitops::new(arguments).on(self.lab).in_folder(&self.repository.checkout)
    }

    pub fn why(&self) -> Gitops {
        self.gitops(&format!("audit why {}", self.name))
    }

    /// Runs the command that a cause offers, as an operator would paste it.
    #[track_caller]
    pub fn run_command_of(&self, cause: &Value) {
        let command = cause.text("/command");
        let words: Vec<_> = command.split_whitespace().collect();
        // The lab has no argocd-server, so for `argocd` this writes what that server would.
        let (app, patch) = match words[..] {
            ["kubectl", ..] => {
                output_of(self.lab.command("sh").args(["-c", command]));
                return;
            }
            ["argocd", "app", "sync", app] => (app, json!({"operation": {"sync": {}}})),
            ["argocd", "app", "terminate-op", _] => {
                output_of(self.lab.command("sh").args(["-c", cause.text("/termination")]));
                return;
            }
            ["argocd", "app", "confirm-deletion", app] => {
                (app, json!({}).annotated("argocd.argoproj.io/deletion-approved", &jiff::Timestamp::now().to_string()))
            }
            _ => panic!("no command that frees the app in {cause}"),
        };
        self.lab.edit(&Resource::APPLICATIONS, "argocd", app, patch);
    }

    /// Asks until the app's cause has this id and mentions all these words. Returns the cause.
    #[track_caller]
    pub fn is_explained_as(&self, id: &str, words: &[&str]) -> Value {
        self.app_is_explained_as(&self.name, id, words)
    }

    #[track_caller]
    pub fn app_is_explained_as(&self, app: &str, id: &str, words: &[&str]) -> Value {
        let why = || self.gitops(&format!("audit why {app}")).json();
        let outcome = self.ask_until(&format!("why names {id} with {words:?}"), why, |outcome| {
            let cause = cause_in(outcome);
            cause["id"] == id && words.iter().all(|word| cause.to_string().contains(word))
        });
        cause_in(&outcome).clone()
    }

    /// Asks until the text for an operator has all these words.
    #[track_caller]
    pub fn is_explained_with(&self, words: &[&str]) -> Outcome {
        let has_words = |outcome: &Outcome| words.iter().all(|word| outcome.stdout.contains(word));
        self.ask_until(&format!("why says {words:?}"), || self.why().run(), has_words)
    }

    /// The controllers may still be settling, so one answer proves nothing against `why`.
    #[track_caller]
    pub fn ask_until(&self, what: &str, ask: impl Fn() -> Outcome, is_right: impl Fn(&Outcome) -> bool) -> Outcome {
        let mut last = LastSeen::default();
        let mut right = None;
        self.refresh_until(what, || {
            let outcome = ask();
            last.0 = format!("{outcome}{}", outcome.document.at("/data"));
            right = Some(outcome).filter(&is_right);
            right.is_some()
        });
        right.unwrap()
    }
}

pub fn cause_in(outcome: &Outcome) -> &Value {
    outcome.document.at("/data/diagnoses/0/cause")
}
