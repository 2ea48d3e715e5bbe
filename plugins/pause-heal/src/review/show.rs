//! A review in words, as refusals, and as JSON.

use gitops_shared::drift::{Change, Segment};
use gitops_shared::report::{Finding, Report, Status};
use gitops_shared::words;
use serde_json::{Value, json};

use super::{AppReview, Effect, Fate, IMMUTABLE_FIELD, ObjectReview, Review, SECRET_EDIT};
use crate::session::Session;

const MOST_FIELDS: usize = 25;
const MOST_COMMITS: usize = 10;

impl Review {
    pub fn describe(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for app in &self.apps {
            match (app.describe(), app.is_owner) {
                (own, false) if own.is_empty() && app.gaps.is_empty() => {
                    lines.push("There is no live edit, and no commit is waiting.".into())
                }
                (own, true) if !own.is_empty() => {
                    lines.push(format!("In {}, which is held too:", app.label));
                    lines.extend(own.into_iter().map(|line| format!("  {line}")));
                }
                (own, _) => lines.extend(own),
            }
        }
        lines
    }

    pub fn findings(&self, session: &Session) -> Vec<Finding> {
        let mut findings = Vec::new();
        for app in &self.apps {
            findings.extend(app.gaps.iter().cloned());
            // An app that only people sync reverts nothing when it is resumed.
            let is_automated =
                session.survey.borrow().is_automated(&app.app) || app.app.spec.sync_policy.automated.is_some();
            let refusals = app.objects.iter().flat_map(|object| object.refusals(&app.label));
            findings
                .extend(refusals.map(|refusal| if is_automated { refusal } else { refusal.with_status(Status::Warn) }));
            let unpushed: Vec<String> = app
                .objects
                .iter()
                .flat_map(|object| object.fields.iter().filter(|field| field.is_unpushed))
                .map(|field| field.change.path.to_string())
                .collect();
            if !unpushed.is_empty() {
                let message = format!(
                    "your checkout has the fix ({}), but it is not pushed, so Argo CD will revert it",
                    words::some(unpushed, 3)
                );
                findings.push(
                    Finding::new(Status::Warn, super::NOT_PUSHED, &app.label, message)
                        .hint("commit and push first, then resume"),
                );
            }
            let unchecked: Vec<_> =
                app.objects.iter().filter(|object| object.lacks_dry_run).map(|object| &object.id).collect();
            if !unchecked.is_empty() {
                let message = format!(
                    "you may not make a dry run on {}, so only well-known immutable fields were looked for",
                    words::some(unchecked, 3)
                );
                findings.push(Finding::new(Status::Warn, "dry-run", &app.label, message));
            }
        }
        findings
    }

    pub fn add_data(&self, report: &mut Report) {
        let object = |(app, object): (&AppReview, &ObjectReview)| {
            let shown = |value: &Option<Value>| {
                value.as_ref().map(|value| if object.is_secret() { "(hidden)".into() } else { value.clone() })
            };
            let fields = object.fields.iter().map(|field| {
                json!({"path": field.change.path.to_string(), "effect": field.effect, "live": shown(&field.change.before), "git": shown(&field.change.after), "immutable": object.conflicts.contains(&field.change)})
            });
            json!({"app": app.label, "group": object.id.group, "kind": object.id.kind, "namespace": object.id.namespace, "name": object.id.name, "fate": object.fate, "fields": fields.collect::<Vec<_>>()})
        };
        report.set_data(
            "objects",
            self.apps
                .iter()
                .flat_map(|app| app.objects.iter().map(move |each| (app, each)))
                .map(object)
                .collect::<Vec<_>>(),
        );
        report.set_data("commits", self.apps.iter().flat_map(|app| &app.commits).collect::<Vec<_>>());
    }
}

impl AppReview {
    fn describe(&self) -> Vec<String> {
        let mut lines = Vec::new();
        let mut section = |title: &str, body: Vec<String>| {
            lines.extend((!body.is_empty()).then(|| title.to_owned()).into_iter().chain(body));
        };
        let whole = |fate| {
            self.objects
                .iter()
                .filter(move |object| object.fate == fate)
                .map(|object| format!("  {}", object.id))
                .collect()
        };
        let heals = self.app.spec.sync_policy.automated.as_ref().is_some_and(|automated| automated.self_heal);
        section(
            if heals { "Argo CD will revert (live -> git):" } else { "The next sync will revert (live -> git):" },
            self.fields(Effect::Reverted),
        );
        section("It differs from git in these, by Argo CD's status:", whole(Fate::Differs));
        section("It will create these, which are new in git or were deleted live:", whole(Fate::Created));
        section("It will DELETE, since git does not declare them:", whole(Fate::Pruned));
        section("It will deploy from git (live -> git):", self.fields(Effect::Deployed));
        section(
            "It will not notice these additions, which stay although git lacks them:",
            self.fields(Effect::Unnoticed),
        );
        section("It will leave these, by ignoreDifferences (live -> git):", self.fields(Effect::Ignored));
        let commits = self.commits.iter().map(|commit| format!("  {} {}", commit.id, commit.summary));
        section(
            &format!("Waiting: {}", words::count(self.commits.len(), "commit")),
            at_most(commits.collect(), MOST_COMMITS, "  "),
        );
        lines
    }

    fn fields(&self, effect: Effect) -> Vec<String> {
        let mut lines = Vec::new();
        for object in self.objects.iter().filter(|object| object.with(effect).next().is_some()) {
            lines.push(format!("  {}", object.id));
            let describe = |field: &super::Field| {
                let change = if effect == Effect::Unnoticed { field.change.reversed() } else { field.change.clone() };
                let place = (effect == Effect::Reverted).then(|| self.where_to_fix(object, &field.change)).flatten();
                [format!("    {}", change.describe(object.is_secret()))]
                    .into_iter()
                    .chain(place.map(|place| format!("      {place}")))
            };
            lines.extend(at_most(object.with(effect).flat_map(describe).collect(), MOST_FIELDS, "    "));
        }
        lines
    }
}

fn at_most(mut lines: Vec<String>, most: usize, indent: &str) -> Vec<String> {
    let rest = lines.len().saturating_sub(most);
    lines.truncate(most);
    lines.extend((rest > 0).then(|| format!("{indent}and {rest} more; `diff -o json` lists all")));
    lines
}

impl ObjectReview {
    fn refusals(&self, app: &str) -> Vec<Finding> {
        let mut findings = Vec::new();
        let place = || self.manifest.as_ref().and_then(|manifest| manifest.place());
        if !self.conflicts.is_empty() {
            let value = |value: &Option<Value>| match value {
                None => "absent".to_owned(),
                Some(_) if self.is_secret() => "(hidden)".to_owned(),
                Some(value) => words::brief(&value.to_string(), 120),
            };
            let describe = |change: &Change| {
                format!("{} is {} live and {} in git", change.path, value(&change.before), value(&change.after))
            };
            let message = format!(
                "{}: {}. That cannot be changed in place, so every sync would fail",
                self.id,
                words::some(self.conflicts.iter().map(describe), 4)
            );
            let remedies = "first choice: put the live value in git, push, and resume again\n\
                risky: delete the object with `kubectl delete --cascade=orphan`, and let Argo CD create it again\n\
                never use Replace=true on what holds data. To resume regardless: --allow immutable-field";
            findings.push(Finding::new(Status::Fail, IMMUTABLE_FIELD, app, message).hint(remedies).at(place()));
        }
        if let Some(refusal) = &self.refusal {
            findings.push(
                Finding::new(
                    Status::Fail,
                    super::SYNC_REFUSED,
                    app,
                    format!("the API server would refuse the sync of {}: {}", self.id, words::brief(refusal, 400)),
                )
                .at(place())
                .hint("make git and the live object agree first; or add --allow sync-refused"),
            );
        }
        if let Some(lost) = self.lost_secret_keys() {
            let message = format!("{}: {lost}. A Secret is never saved, so that would be lost", self.id);
            findings.push(
                Finding::new(Status::Fail, SECRET_EDIT, app, message)
                    .hint("put the new value where git gets it from; or give it up with --allow secret-edit"),
            );
        }
        findings
    }

    fn lost_secret_keys(&self) -> Option<String> {
        use gitops_shared::object::Object;
        let all_keys = || words::some(self.live.entries("/data").map(|(key, _)| key), 12);
        let key = |field: &super::Field| match field.change.path.0.as_slice() {
            [Segment::Field(map), Segment::Field(key)] if map == "data" => key.clone(),
            _ => field.change.path.to_string(),
        };
        match self.fate {
            _ if !self.is_secret() => None,
            Fate::Created => None,
            // A Secret that was synced and has since left git is no live edit.
            Fate::Pruned => self
                .live
                .list("/metadata/managedFields")
                .iter()
                .any(|claim| claim.text("/manager").starts_with("kubectl"))
                .then(|| format!("it was edited live, and will be deleted with its keys {}", all_keys())),
            Fate::Differs if self.live.is_null() => Some("it differs from git, and its keys cannot be read".into()),
            Fate::Differs => Some(format!("it differs from git in one of the keys {}", all_keys())),
            Fate::Compared => Some(words::some(self.with(Effect::Reverted).map(key), 12))
                .filter(|keys| !keys.is_empty())
                .map(|keys| format!("the live edit to {keys} will be reverted")),
        }
    }
}
