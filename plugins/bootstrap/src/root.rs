//! The root step: apply the root's file, then wait for the root and for each child.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gitops_shared::argocd::{AppKind, AppName, Owner};
use gitops_shared::cluster::ArgoCd;
use gitops_shared::deadline::{Poll, TIMED_OUT};
use gitops_shared::object::{Named, Object};
use gitops_shared::procedure::{Context, Inspection, State, Step};
use gitops_shared::render::Manifest;
use gitops_shared::report::{Finding, Page, Place, Status, Tone};
use gitops_shared::{Result, words};

use crate::apply::Apply;
use crate::rollout::{self, Member, Stage};

/// How long the same complaints may stand, with nothing else under way, before waiting ends.
/// It outlasts Argo CD's first retries, which cure a resource that came before its CRD.
const PATIENCE_WITH_COMPLAINTS: Duration = Duration::from_secs(45);

const NUDGE_INTERVAL: Duration = Duration::from_secs(5);

pub struct RootStep<'a> {
    argocd: &'a ArgoCd,
    name: &'a str,
    why: Option<&'a str>,
    manifests: Vec<Arc<Manifest>>,
    roots: Vec<Owner>,
    needed: Vec<Apply>,
}

impl<'a> RootStep<'a> {
    pub fn new(argocd: &'a ArgoCd, name: &'a str, why: Option<&'a str>, mut manifests: Vec<Arc<Manifest>>) -> Self {
        // What a root needs, such as its project, goes in before it.
        manifests
            .sort_by_key(|manifest| (manifest.object.kind() != "Namespace", AppKind::of(&manifest.object).is_some()));
        let root = |manifest: &Arc<Manifest>| {
            let id = manifest.id_in(&argocd.namespace);
            Some(Owner { kind: AppKind::of(&manifest.object)?, name: AppName::new(&id.namespace, &id.name) })
        };
        Self { argocd, name, why, roots: manifests.iter().filter_map(root).collect(), manifests, needed: Vec::new() }
    }

    fn members(&self) -> Result<Vec<Member>> {
        Ok(rollout::members(&self.argocd.live_tree()?, &self.roots))
    }

    fn label(&self, member: &Member) -> String {
        member.id.name.short(&self.argocd.namespace)
    }

    /// Argo CD accepts a root whose project is missing, and then does nothing with it.
    fn missing_projects(&self) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for manifest in self.manifests.iter().filter(|manifest| manifest.object.kind() == "Application") {
            let project = manifest.object.text("/spec/project");
            let is_in_file = self
                .manifests
                .iter()
                .any(|other| other.object.kind() == "AppProject" && other.object.name() == project);
            match self.argocd.cluster.get::<Named>(&self.argocd.project_address(project)) {
                Ok(None) if !is_in_file && !project.is_empty() => findings.push(
                    Finding::new(
                        Status::Fail,
                        self.name,
                        manifest.object.name(),
                        format!("its AppProject {project} does not exist"),
                    )
                    .at(manifest.place_of("/spec/project"))
                    .hint("add the AppProject to the root's file, or apply it first"),
                ),
                Err(error) if !error.is_forbidden() => return Err(error),
                _ => {}
            }
        }
        Ok(findings)
    }

    fn wait(&self, context: &Context) -> Result<()> {
        let (mut announced, mut nudged) = (HashSet::new(), Instant::now());
        let mut unchanged_since = (Instant::now(), Vec::new());
        let waited = context.progress.wait(context.deadline, || {
            let members = self.members()?;
            for member in
                members.iter().filter(|member| member.stage == Stage::Ready && announced.insert(member.id.clone()))
            {
                let wave =
                    if self.roots.contains(&member.id) { "root".to_owned() } else { format!("wave {}", member.wave) };
                context.ui.show(Page::default().line([
                    Tone::Good.of("  ready  "),
                    self.label(member).into(),
                    Tone::Dim.of(format!(" ({wave})")),
                ]));
            }
            let open: Vec<&Member> = members.iter().filter(|member| !member.is_settled()).collect();
            let stages: Vec<Stage> = open.iter().map(|member| member.stage.clone()).collect();
            if stages != unchanged_since.1 {
                unchanged_since = (Instant::now(), stages);
            }
            // Argo CD can miss a status that changes right after a sync, until its next round.
            if unchanged_since.0.elapsed().min(nudged.elapsed()) > NUDGE_INTERVAL {
                nudged = Instant::now();
                let apps = open.iter().filter(|member| member.id.kind == AppKind::Application).take(20);
                apps.for_each(|member| drop(self.argocd.request_refresh(&member.id.name)));
            }
            let is_hopeless = open.iter().all(|member| matches!(member.stage, Stage::Stuck(_)))
                && unchanged_since.0.elapsed() > PATIENCE_WITH_COMPLAINTS;
            Ok(match open.is_empty() || is_hopeless {
                true => Poll::Ready(()),
                false => Poll::Waiting(format!(
                    "{} of {}: {}",
                    open.len(),
                    members.len(),
                    words::some(open.iter().map(|member| self.describe(member)), 3)
                )),
            })
        });
        // The look that follows says who is late, and why.
        waited.or_else(|error| if error.id == Some(TIMED_OUT) { Ok(()) } else { Err(error) })
    }

    fn describe(&self, member: &Member) -> String {
        match &member.stage {
            Stage::Coming(words) | Stage::Stuck(words) => format!("{} ({words})", self.label(member)),
            Stage::Ready | Stage::AwaitsManualSync => self.label(member),
        }
    }
}

impl Step for RootStep<'_> {
    fn name(&self) -> &str {
        self.name
    }

    fn subject(&self) -> String {
        words::some(self.roots.iter().map(|root| root.name.short(&self.argocd.namespace)), 3)
    }

    fn why(&self) -> Option<&str> {
        self.why
    }

    fn place(&self) -> Option<Place> {
        self.manifests.last().and_then(|manifest| manifest.place())
    }

    fn inspect(&mut self, _: &Context) -> Result<Inspection> {
        let previews = self
            .manifests
            .iter()
            .map(|manifest| Apply::preview(&self.argocd.cluster, manifest, &self.argocd.namespace));
        self.needed = previews.collect::<Result<_>>()?;
        self.needed.retain(Apply::is_needed);
        let mut inspection = Inspection::new(State::Todo, "the cluster differs from the root's file");
        if self.argocd.settings.is_unlabelled {
            let message = "argocd-cm lacks the label app.kubernetes.io/part-of=argocd, so Argo CD cannot see it";
            let fix = format!(
                "kubectl -n {} label configmap argocd-cm app.kubernetes.io/part-of=argocd",
                self.argocd.namespace
            );
            inspection.findings.push(Finding::new(Status::Fail, self.name, "argocd-cm", message).hint(fix));
        }
        inspection.findings.extend(self.missing_projects()?);
        if !self.needed.is_empty() {
            return Ok(Inspection { details: self.needed.iter().flat_map(Apply::describe).collect(), ..inspection });
        }

        let members = self.members()?;
        let manual = members.iter().filter(|member| member.stage == Stage::AwaitsManualSync).map(|member| {
            Finding::new(Status::Warn, self.name, self.label(member), "waits for a person to sync it")
                .hint(format!("argocd app sync {}", self.label(member)))
        });
        inspection.findings.extend(manual);
        let open: Vec<String> =
            members.iter().filter(|member| !member.is_settled()).map(|member| self.describe(member)).collect();
        let ready = members.iter().filter(|member| member.stage == Stage::Ready).count();
        let summary = format!("applied; {ready} of {} apps and sets are ready", members.len());
        let hint =
            (!open.is_empty()).then(|| "mend what Argo CD complains of, or wait longer with --timeout".to_owned());
        Ok(Inspection {
            state: if open.is_empty() { State::Done } else { State::Settling },
            summary,
            details: open,
            hint,
            ..inspection
        })
    }

    fn act(&mut self, context: &Context) -> Result<Vec<Finding>> {
        self.needed.iter().try_for_each(|apply| apply.run(&self.argocd.cluster))?;
        if !self.needed.is_empty() {
            // Until it is refreshed, a changed root still shows the state of its old spec.
            let apps: Vec<AppName> = self
                .roots
                .iter()
                .filter(|root| root.kind == AppKind::Application)
                .map(|root| root.name.clone())
                .collect();
            self.argocd.refresh(&apps, context.progress, context.deadline)?;
        }
        self.wait(context).map(|()| Vec::new())
    }
}
