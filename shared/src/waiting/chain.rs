//! The answer to "why": what waits for what, down to one cause and its remedy.

use jiff::Timestamp;
use serde::Serialize;

use crate::argocd::AppName;
use crate::drift::FieldPath;
use crate::object::ObjectId;
use crate::{Error, Status, secret, words};

/// Its spelling is a result's id, so it never changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Kind {
    MissingObject,
    MissingKey,
    Deadlock,
    ImagePull,
    Unschedulable,
    Crash,
    NotReady,
    StillRunning,
    Sidecar,
    PodRefused,
    StalePod,
    Volume,
    NoAddress,
    WebhookDown,
    SyncRefused,
    NotRetried,
    OldCommit,
    Finalizer,
    InUse,
    NodeDown,
    ApiUnavailable,
    NeverInSync,
    Project,
    RepositoryUnreachable,
    ClusterUnreachable,
    RenderFailed,
    InvalidSpec,
    ArgocdDown,
    GeneratorFailed,
    NeedsConfirmation,
    LiveEdit,
    SyncWindow,
    Paused,
    RollingSync,
    ManualSync,
    NotPushed,
    NotRefreshed,
    UnderWay,
    CannotTell,
}

/// Another program's own words.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Quote {
    pub by: String,
    pub text: String,
}

impl Quote {
    pub(super) const ARGO_CD: &str = "Argo CD";
    pub(super) const KUBELET: &str = "the kubelet";
    pub(super) const KUBERNETES: &str = "Kubernetes";

    fn of(by: &str, text: &str) -> Option<Self> {
        let text = secret::quoted(text, 400);
        (!text.is_empty()).then(|| Self { by: by.to_owned(), text })
    }
}

/// One object that waits for the next.
#[derive(Debug, Clone)]
pub struct Link {
    pub object: ObjectId,
    /// A sentence without its subject: "waits for its Pod".
    pub waits_for: String,
    pub since: Option<Timestamp>,
    pub quote: Option<Quote>,
}

impl Link {
    pub(super) fn new(object: ObjectId, waits_for: impl Into<String>) -> Self {
        Self { object, waits_for: waits_for.into(), since: None, quote: None }
    }

    pub(super) fn since(self, since: Option<Timestamp>) -> Self {
        Self { since, ..self }
    }

    pub(super) fn quoting(self, by: &str, text: &str) -> Self {
        Self { quote: Quote::of(by, text), ..self }
    }

    pub(super) fn before(self, mut rest: Chain) -> Chain {
        rest.links.insert(0, self);
        rest
    }
}

/// Where to look in the manifest that is nearest to the cause.
#[derive(Debug, Clone, Default)]
pub enum Spot {
    /// Nothing in git is at fault.
    #[default]
    Nowhere,
    Whole,
    Field(FieldPath),
    /// A field of its Pod spec.
    InPod(FieldPath),
    /// Where it names an object that it needs, or one key of that.
    Need(ObjectId, Option<String>),
    /// A field of the app's own Application.
    InApp(FieldPath),
}

#[derive(Debug, Clone)]
pub struct Cause {
    pub kind: Kind,
    pub object: ObjectId,
    /// A sentence without its subject: "does not exist".
    pub fault: String,
    /// A guess, from signs that are no proof.
    pub is_likely: bool,
    /// It may yet pass by itself, or is meant.
    pub is_harmless: bool,
    pub since: Option<Timestamp>,
    pub quote: Option<Quote>,
    pub spot: Spot,
    pub fix: String,
    /// None where the fix is an edit in git.
    pub command: Option<String>,
    /// Where the fix, or what follows it, is to end a sync.
    pub termination: Option<Termination>,
    pub risk: String,
}

impl Cause {
    pub(super) fn new(kind: Kind, object: ObjectId, fault: impl Into<String>) -> Self {
        use Kind::*;
        let is_harmless = matches!(
            kind,
            NeedsConfirmation
                | LiveEdit
                | SyncWindow
                | Paused
                | RollingSync
                | ManualSync
                | NotPushed
                | NotRefreshed
                | UnderWay
        );
        Self {
            kind,
            object,
            fault: fault.into(),
            is_likely: false,
            is_harmless,
            since: None,
            quote: None,
            spot: Spot::Nowhere,
            fix: String::new(),
            command: None,
            termination: None,
            risk: String::new(),
        }
    }

    /// What was needed to go further could not be read.
    pub(super) fn unread(object: ObjectId, error: &Error) -> Self {
        let fix = error.hint.clone().unwrap_or_else(|| "run this again, with the right to read that".into());
        Self::new(Kind::CannotTell, object, format!("could not be looked into: {}", error.message)).fix(fix, READS_ONLY)
    }

    pub(super) fn likely(self) -> Self {
        Self { is_likely: true, ..self }
    }

    pub(super) fn harmless_if(self, is_harmless: bool) -> Self {
        Self { is_harmless, ..self }
    }

    pub(super) fn since(self, since: Option<Timestamp>) -> Self {
        Self { since, ..self }
    }

    pub(super) fn quoting(self, by: &str, text: &str) -> Self {
        Self { quote: Quote::of(by, text), ..self }
    }

    pub(super) fn at(self, spot: Spot) -> Self {
        Self { spot, ..self }
    }

    pub(super) fn fix(self, fix: impl Into<String>, risk: impl Into<String>) -> Self {
        Self { fix: fix.into(), risk: risk.into(), ..self }
    }

    pub(super) fn by_running(self, command: impl Into<String>) -> Self {
        Self { command: Some(command.into()), ..self }
    }

    pub(super) fn by_terminating(self, termination: Termination) -> Self {
        Self { command: Some(termination.argocd.clone()), termination: Some(termination), ..self }
    }

    pub fn status(&self) -> Status {
        match self.kind {
            Kind::CannotTell => Status::Unknown,
            _ if self.is_harmless => Status::Warn,
            _ => Status::Fail,
        }
    }

    /// The whole sentence.
    pub fn summary(&self) -> String {
        format!("{}{} {}", if self.is_likely { "likely, " } else { "" }, self.object, self.fault)
    }
}

/// Two commands, either of which ends an app's sync.
#[derive(Debug, Clone)]
pub struct Termination {
    pub argocd: String,
    /// For whoever has no login to Argo CD.
    pub kubectl: String,
}

/// The risk of a command that changes nothing.
pub(super) const READS_ONLY: &str = "none: that only reads";
/// The risk of an edit to a Pod's template.
pub(super) const NEW_PODS: &str = "the edit replaces the Pods";

#[derive(Debug, Clone)]
pub struct Chain {
    pub links: Vec<Link>,
    pub cause: Cause,
    /// The last app on the way, whose manifests hold the cause.
    pub app: Option<AppName>,
    /// What Argo CD still needs once the cause is mended.
    pub afterwards: Option<String>,
}

impl From<Cause> for Chain {
    fn from(cause: Cause) -> Self {
        Self { links: Vec::new(), cause, app: None, afterwards: None }
    }
}

impl Chain {
    /// From the first that waits to the cause.
    pub fn objects(&self) -> impl DoubleEndedIterator<Item = &ObjectId> {
        self.links.iter().map(|link| &link.object).chain([&self.cause.object])
    }

    /// Whether it says more than that there is no answer yet.
    pub fn has_answer(&self) -> bool {
        !matches!(self.cause.kind, Kind::UnderWay | Kind::CannotTell)
    }

    /// The cause in one line, for a command that waits.
    pub fn brief(&self) -> String {
        let said =
            self.cause.quote.as_ref().map(|quote| format!(" ({}: {})", quote.by, words::brief(&quote.text, 160)));
        format!("{}{}", self.cause.summary(), said.unwrap_or_default())
    }

    /// What to do, with each command on a line of its own.
    pub fn advice(&self) -> String {
        let cause = &self.cause;
        let lines = [Some(cause.fix.clone()), cause.command.clone(), self.afterwards.clone()];
        lines.into_iter().flatten().collect::<Vec<_>>().join("\n")
    }

    /// The same for a command other than `audit why`, with the way to the rest.
    pub fn advice_before(&self, why: &str) -> String {
        format!("{}\nfor the chain, the file and the risk:\n{why}", self.advice())
    }

    pub(super) fn then(self, afterwards: String) -> Self {
        if self.takes_advice() { Self { afterwards: Some(afterwards), ..self } } else { self }
    }

    pub(super) fn then_terminate(mut self, termination: Termination) -> Self {
        let advice =
            format!("a sync keeps to its commit, so after a fix in git, end this one:\n{}", termination.argocd);
        if self.takes_advice() {
            self.cause.termination = Some(termination);
        }
        self.then(advice)
    }

    /// An app further down has said what it needs itself.
    fn takes_advice(&self) -> bool {
        self.app.is_none() && self.has_answer()
    }
}

/// Each cause once, the gravest first. Beside a real cause, what is merely under way is left out.
pub(super) fn gravest_first(mut chains: Vec<Chain>) -> Vec<Chain> {
    let rank = |chain: &Chain| (chain.cause.status(), chain.cause.kind == Kind::UnderWay);
    chains.sort_by_key(rank);
    let has_failure = chains.first().is_some_and(|first| first.cause.status() == Status::Fail);
    let mut distinct: Vec<Chain> = Vec::new();
    for chain in chains.into_iter().filter(|chain| !has_failure || chain.cause.kind != Kind::UnderWay) {
        if distinct.iter().all(|known| known.cause.kind != chain.cause.kind || known.cause.object != chain.cause.object)
        {
            distinct.push(chain);
        }
    }
    distinct
}
