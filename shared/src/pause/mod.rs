//! The pauses in a cluster, and whether each holds. Nothing here writes.

mod record;
mod state;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

pub use self::record::*;
pub use self::state::{Foreign, State};
use crate::argocd::{AppName, Application, LiveApps, Project, Settings, SyncWindow};
use crate::cluster::{Address, ArgoCd, Query, Resource};
use crate::object::{Object, typed};
use crate::{Error, Result};

/// A pause, put together from the copies of its record.
#[derive(Debug, Clone)]
pub struct Pause {
    pub terms: Terms,
    pub copies: BTreeMap<Carrier, Entry>,
}

impl Pause {
    /// Where anything of it is or may be, the paused app's carrier first.
    pub fn carriers(&self) -> Vec<Carrier> {
        let mut carriers = self.terms.carriers();
        let left_behind: Vec<Carrier> = self.copies.keys().filter(|copy| !carriers.contains(copy)).cloned().collect();
        carriers.extend(left_behind);
        carriers
    }
}

pub struct KnownProject {
    /// With its managedFields, which tell who declares what.
    pub object: Value,
    pub project: Project,
}

/// Apps and projects at one moment, and the pauses recorded on them.
pub struct Survey {
    pub now: Timestamp,
    pub live: LiveApps,
    pub settings: Arc<Settings>,
    pub projects: BTreeMap<String, KnownProject>,
    /// Projects that apps use and the user may not read.
    pub hidden_projects: BTreeSet<String>,
    /// The oldest first.
    pub pauses: Vec<Pause>,
    /// Records that cannot be read.
    pub damaged: Vec<(Carrier, Error)>,
}

impl Survey {
    pub fn gather(argocd: &ArgoCd, live: LiveApps) -> Result<Self> {
        let mut survey = Self::of(argocd.cluster.now(), live, argocd.settings.clone(), Vec::new());
        survey.reread(argocd, &[])?;
        Ok(survey)
    }

    pub fn of(now: Timestamp, live: LiveApps, settings: Arc<Settings>, projects: Vec<Value>) -> Self {
        let mut survey = Self {
            now,
            live,
            settings,
            projects: BTreeMap::new(),
            hidden_projects: BTreeSet::new(),
            pauses: Vec::new(),
            damaged: Vec::new(),
        };
        survey.take_in(projects);
        survey
    }

    /// Reads the projects and these apps afresh.
    pub fn reread(&mut self, argocd: &ArgoCd, apps: &[AppName]) -> Result<()> {
        for name in apps {
            match argocd.cluster.get::<Application>(&argocd.address(name)) {
                Ok(app) => app.into_iter().for_each(|app| self.live.update(app)),
                Err(error) if error.is_forbidden() => {}
                Err(error) => return Err(error),
            }
        }
        let projects = match argocd.cluster.list(&Resource::PROJECTS, &Query::in_namespace(&argocd.namespace)) {
            Err(error) if error.is_forbidden() => self.projects_one_by_one(argocd)?,
            listed => listed?,
        };
        self.now = argocd.cluster.now();
        self.take_in(projects);
        Ok(())
    }

    /// A role may name the projects that it covers, and then allows no list.
    fn projects_one_by_one(&mut self, argocd: &ArgoCd) -> Result<Vec<Value>> {
        let names: BTreeSet<&str> = self.live.apps.iter().map(|app| app.spec.project()).collect();
        let mut projects = Vec::new();
        for name in names {
            if !self.hidden_projects.contains(name) {
                match argocd.cluster.get::<Value>(&argocd.project_address(name)) {
                    Err(error) if error.is_forbidden() => drop(self.hidden_projects.insert(name.to_owned())),
                    read => projects.extend(read?),
                }
            }
        }
        Ok(projects)
    }

    fn take_in(&mut self, projects: Vec<Value>) {
        let known = |object: Value| {
            (object.name().to_owned(), KnownProject { project: typed(&object).unwrap_or_default(), object })
        };
        self.projects = projects.into_iter().map(known).collect();
        let on_projects =
            self.projects.iter().map(|(name, known)| (Carrier::Project(name.clone()), &known.project.metadata));
        let recorded = self.live.apps.iter().filter(|app| app.metadata.annotations.contains_key(ANNOTATION));
        let mut pauses: BTreeMap<String, Pause> = BTreeMap::new();
        self.damaged.clear();
        for (carrier, metadata) in on_projects.chain(recorded.map(|app| (Carrier::App(app.name()), &app.metadata))) {
            let entries = entries_in(&metadata.annotations).unwrap_or_else(|error| {
                self.damaged.push((carrier.clone(), error));
                Vec::new()
            });
            for entry in entries {
                let pause = pauses
                    .entry(entry.terms.id.clone())
                    .or_insert_with(|| Pause { terms: entry.terms.clone(), copies: BTreeMap::new() });
                // The paused app's carrier is written last, so its copy promises no more than is so.
                if entry.terms.carriers().first() == Some(&carrier) {
                    pause.terms = entry.terms.clone();
                }
                pause.copies.insert(carrier.clone(), entry);
            }
        }
        self.pauses = pauses.into_values().collect();
        self.pauses.sort_by_key(|pause| pause.terms.since);
    }

    pub fn pauses_of<'a>(&'a self, app: &'a AppName) -> impl Iterator<Item = &'a Pause> {
        self.pauses.iter().filter(move |pause| pause.terms.app == *app)
    }

    pub fn pause(&self, id: &str) -> Option<&Pause> {
        self.pauses.iter().find(|pause| pause.terms.id == id)
    }

    /// The windows of a project and of the global projects that it inherits from.
    pub fn windows_of(&self, project: &str) -> Vec<&SyncWindow> {
        let Some(own) = self.projects.get(project) else { return Vec::new() };
        let globals = own.project.globals(&self.settings);
        let inherited = globals.iter().filter_map(|name| self.projects.get(name));
        std::iter::once(own).chain(inherited).flat_map(|known| &known.project.spec.sync_windows).collect()
    }

    pub fn windows_covering(&self, app: &Application) -> Vec<&SyncWindow> {
        self.windows_of(app.spec.project()).into_iter().filter(|window| window.covers(app)).collect()
    }

    pub fn is_ours(&self, window: &SyncWindow) -> bool {
        self.pauses.iter().flat_map(|pause| pause.copies.values()).any(|entry| entry.owns(window))
    }
}

impl Carrier {
    pub fn address(&self, argocd: &ArgoCd) -> Address {
        match self {
            Self::Project(name) => argocd.project_address(name),
            Self::App(app) => argocd.address(app),
        }
    }
}
