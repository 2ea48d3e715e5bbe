//! `apply`: a file, a folder, a kustomization or a URL.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use gitops_shared::argocd::AppKind;
use gitops_shared::config::{ApplyConfig, StepKind};
use gitops_shared::object::Object;
use gitops_shared::procedure::{Applying, Plan, Planning, Step};
use gitops_shared::secret::without_credentials;
use gitops_shared::{Error, Finding, Result, Status, yaml};

use super::Inputs;
use crate::blanks::Blanks;
use crate::deletions;
use crate::manifests::{self, Manifest, is_kustomization, is_url, source_of};
use crate::objects::{self, ObjectSet, WhatAppsManage, Writes};
use crate::session::Session;

pub struct Apply<'a> {
    session: &'a Session<'a>,
    config: &'a ApplyConfig,
    blanks: Blanks<'a>,
    /// A URL is fetched, and a kustomization built, once in a run.
    manifests: OnceCell<Vec<Manifest>>,
}

impl<'a> Apply<'a> {
    pub fn new(session: &'a Session<'a>, config: &'a ApplyConfig, blanks: Blanks<'a>) -> Self {
        Self { session, config, blanks, manifests: OnceCell::new() }
    }

    /// With its inputs in their places.
    fn filled(&self) -> Result<Vec<Manifest>> {
        let fill = |Manifest { object, place }: &Manifest| {
            Ok(Manifest {
                object: self.blanks.filled(object).map_err(|error| error.at(place.clone()))?,
                place: place.clone(),
            })
        };
        self.manifests()?.iter().map(fill).collect()
    }

    pub fn manifests(&self) -> Result<&[Manifest]> {
        if let Some(manifests) = self.manifests.get() {
            return Ok(manifests);
        }
        let mut manifests = self.read()?;
        if manifests.is_empty() {
            let error = Error::failed(format!("{} holds no object", self.subject()));
            let has_unread_subfolders = self.session.path(source_of(self.config)).is_dir() && !self.config.recurse;
            return Err(if has_unread_subfolders {
                error.hint("to read its subfolders, add `recurse: true`")
            } else {
                error
            });
        }
        // A root goes in last, after its own step's checks. That step also reports a file that it cannot read.
        for file in self.session.workspace.config.root_files() {
            for root in manifests::in_file(self.session, &file).unwrap_or_default() {
                if AppKind::of(&root.object).is_some() {
                    manifests.retain(|own| {
                        own.object.kind() != root.object.kind() || own.object.name() != root.object.name()
                    });
                }
            }
        }
        Ok(self.manifests.get_or_init(|| manifests))
    }

    fn read(&self) -> Result<Vec<Manifest>> {
        let session = self.session;
        let source = source_of(self.config);
        if is_url(source) || self.config.url.is_some() {
            return manifests::at_url(session, source, self.config.sha256.as_deref());
        }
        let path = session.existing_path(source)?;
        if is_kustomization(&path) {
            manifests::of_kustomization(session, &path)
        } else if path.file_stem().is_some_and(|name| name == "kustomization") {
            manifests::of_kustomization(session, path.parent().unwrap_or(&path))
        } else if path.join("Chart.yaml").is_file() {
            Err(Error::failed(format!("{source} is a chart")).hint("install it in a `helm` step"))
        } else if path.is_dir() {
            let mut manifests = Vec::new();
            for file in yaml::files_in(&path, self.config.recurse)? {
                manifests.extend(manifests::in_file(session, &file)?);
            }
            Ok(manifests)
        } else {
            manifests::in_file(session, &path)
        }
    }

    fn plan_objects(&self, context: &Planning) -> Result<Plan<Writes>> {
        let objects = ObjectSet {
            session: self.session,
            manifests: &self.filled()?,
            default_namespace: self.config.namespace.as_deref().unwrap_or(&self.session.cluster.default_namespace),
            managed: WhatAppsManage::IsLeftToThem { subject: &self.subject() },
        };
        objects.plan(context)
    }

    /// A warning of a manifest in a subfolder that no step applies.
    fn passed_over(&self) -> Option<Finding> {
        let folder = self.session.path(self.config.path.as_ref()?);
        if !folder.is_dir() || self.config.recurse || is_kustomization(&folder) {
            return None;
        }
        // The step does not read its subfolders, so one that is unreadable is no fault of it.
        let deeper = yaml::files_in(&folder, true).ok()?.into_iter().find(|file| file.parent() != Some(&folder))?;
        let applies_it = |kind| {
            let StepKind::Apply(ApplyConfig { path: Some(other), .. }) = kind else { return false };
            let other = self.session.path(other);
            other != folder && deeper.starts_with(other)
        };
        if self.session.workspace.config.step_kinds().any(applies_it) {
            return None;
        }
        let message =
            format!("its subfolders are not applied, though {} is there", deeper.strip_prefix(&folder).ok()?.display());
        Some(Finding::new(Status::Warn, "subfolders", self.subject(), message).hint("add `recurse: true`"))
    }
}

impl Inputs for Apply<'_> {
    fn check_inputs(&self) -> Vec<Error> {
        let gaps = |manifest: &Manifest| -> Vec<Error> {
            self.blanks.gaps(&manifest.object).into_iter().map(|gap| gap.at(manifest.place.clone())).collect()
        };
        match self.manifests() {
            Ok(manifests) => manifests.iter().flat_map(gaps).collect(),
            Err(error) => vec![error],
        }
    }

    fn may_start_argo_cd(&self) -> bool {
        self.manifests().map_or(true, deletions::install_argo_cd)
    }
}

impl Step for Apply<'_> {
    type Change = Writes;
    type Receipt = ();

    fn name(&self) -> &str {
        "apply"
    }

    fn subject(&self) -> String {
        without_credentials(source_of(self.config)).into_owned()
    }

    fn plan(&self, context: &Planning) -> Result<Plan<Writes>> {
        let mut plan = self.plan_objects(context)?;
        objects::check_pruning(self.session, &mut plan);
        plan.findings.extend(self.passed_over());
        Ok(plan)
    }

    fn apply(&self, writes: Writes, context: &mut Applying) -> Result<()> {
        let namespaces: BTreeSet<&str> = writes.objects.iter().map(|write| write.manifest.object.namespace()).collect();
        for namespace in
            namespaces.into_iter().filter(|namespace| self.config.create_namespace && !namespace.is_empty())
        {
            self.session.cluster.ensure_namespace(namespace)?;
        }
        writes.apply(self.session, context)
    }

    fn confirm(&self, (): (), context: &Planning) -> Result<Plan<Writes>> {
        self.plan_objects(context)
    }
}
