//! How far Argo CD has come with the pushed change, as its apps and sets tell. Nothing here does I/O.

use gitops_shared::argocd::{AppKind, AppName, Application, LiveApps, Owner, SetPolicy, Settings};
use gitops_shared::migration::{Arrival, Departure, Item, Transfer, Work};
use gitops_shared::{secret, words};

/// What comes next.
#[derive(Debug, PartialEq)]
pub enum Next {
    /// No app can delete the objects any more, and their new apps declare them.
    HandOver,
    /// For Argo CD, or for the rest of the push.
    Wait(String),
    /// The parent does not sync this child by itself.
    AskForSync { parent: AppName, child: Owner, prunes: bool },
    /// The parent has synced this commit, and does not heal.
    Sync { parent: AppName, child: Owner },
    /// Its parent has dropped it, and leaves it.
    Delete(Owner),
    /// Its set has dropped it, and still owns it.
    Disown(AppName),
}

pub struct Landing<'a> {
    pub work: &'a Work,
    pub live: &'a LiveApps,
    pub settings: &'a Settings,
}

fn listed(transfer: &Transfer) -> impl Iterator<Item = &Item> {
    transfer.objects.iter().filter(|item| !item.hook)
}

impl Landing<'_> {
    /// Whether any part of the change has reached Argo CD.
    pub fn has_begun(&self) -> bool {
        let has_left = |departure: &Departure| {
            !self.exists(&departure.owner)
                || departure.parent.as_ref().is_some_and(|parent| self.drops(parent, &departure.owner))
        };
        let has_come = |arrival: &Arrival| {
            let app = Owner::app(arrival.app.clone());
            let is_claimed = arrival.parent.as_ref().is_some_and(|parent| self.claims(parent, &app));
            let is_new = arrival.former_parent.is_none();
            is_claimed || self.exists(&app) == is_new
        };
        let has_moved = |transfer: &Transfer| match &transfer.to {
            Some(to) if *to == transfer.from => false,
            Some(to) => self.live.app(to).is_some_and(|to| listed(transfer).any(|item| to.declares(&item.id()))),
            None => !self.departs(&transfer.from) && self.still_declared(transfer).is_none(),
        };
        self.work.departures.iter().any(has_left)
            || self.work.arrivals.iter().any(has_come)
            || self.work.transfers.iter().any(has_moved)
    }

    pub fn next(&self) -> Next {
        let arrivals = self.work.arrivals.iter().filter_map(|arrival| self.before_arrival(arrival));
        let departures = self.work.departures.iter().filter_map(|departure| self.before_departure(departure));
        let transfers = self.work.transfers.iter().filter_map(|transfer| self.before_transfer(transfer));
        let open = arrivals.chain(departures).chain(transfers);
        // What we can do comes first, then what a person must do.
        let urgency = |next: &Next| match next {
            Next::Sync { .. } | Next::Delete(_) | Next::Disown(_) => 0,
            Next::AskForSync { .. } => 1,
            Next::Wait(_) | Next::HandOver => 2,
        };
        open.min_by_key(urgency).unwrap_or(Next::HandOver)
    }

    fn exists(&self, owner: &Owner) -> bool {
        self.live.metadata(owner).is_some_and(|metadata| metadata.deletion_timestamp.is_none())
    }

    fn departs(&self, app: &AppName) -> bool {
        self.work.departures.iter().any(|departure| departure.owner == Owner::app(app.clone()))
    }

    fn as_app(&self, owner: &Owner) -> Option<&Application> {
        self.live.app(&owner.name).filter(|_| owner.kind == AppKind::Application)
    }

    fn claims(&self, parent: &Owner, child: &Owner) -> bool {
        match parent.kind {
            AppKind::Application => self.as_app(parent).is_some_and(|parent| parent.declares(&child.object_id())),
            AppKind::ApplicationSet => {
                self.as_app(child).and_then(Application::generator).as_ref() == Some(&parent.name)
            }
        }
    }

    fn drops(&self, parent: &Owner, child: &Owner) -> bool {
        let listed = self.as_app(parent).and_then(|parent| parent.resource(&child.object_id()));
        listed.is_some_and(|listed| listed.requires_pruning)
    }

    fn leaves_its_apps(&self, set: &AppName) -> bool {
        let deletes = |spec| SetPolicy::of(&serde_json::json!({"spec": spec}), self.settings).deletes;
        self.live.listed_set(set).is_some_and(|set| !deletes(&set.spec))
    }

    /// What Argo CD says is wrong with it, in brackets.
    fn complaint(&self, owner: &Owner) -> String {
        let said = match owner.kind {
            AppKind::Application => self.live.app(&owner.name).and_then(Application::complaint),
            AppKind::ApplicationSet => self.live.listed_set(&owner.name).and_then(|set| set.complaint()),
        };
        said.map(|words| format!(" ({})", secret::quoted(words, 200))).unwrap_or_default()
    }

    /// A sync that is under way may be of an older commit.
    fn await_sync(&self, owner: &Owner) -> Option<Next> {
        let app = self.as_app(owner).filter(|app| app.operation.is_some())?;
        Some(Next::Wait(format!("the sync of {} to end", app.metadata.name)))
    }

    fn before_arrival(&self, arrival: &Arrival) -> Option<Next> {
        let child = Owner::app(arrival.app.clone());
        let name = &arrival.app.name;
        let Some(parent) = &arrival.parent else {
            return (!self.exists(&child)).then(|| Next::Wait(format!("{name} to be created")));
        };
        let wait = || Some(Next::Wait(format!("{} to take up {name}{}", parent.name.name, self.complaint(parent))));
        if !self.claims(parent, &child) {
            return wait();
        }
        match (self.as_app(parent), self.live.app(&arrival.app)) {
            (Some(parent), None) if parent.operation.is_none() => {
                let parent_name = parent.name();
                Some(match parent.spec.automation() {
                    Some(_) => Next::Sync { parent: parent_name, child },
                    None => Next::AskForSync { parent: parent_name, child, prunes: false },
                })
            }
            _ if !self.exists(&child) => wait(),
            (Some(_), Some(app)) if let Some(set) = app.generator() => {
                let is_going = self.work.departures.iter().any(|departure| departure.owner.name == set);
                if self.leaves_its_apps(&set) && !is_going { Some(Next::Disown(app.name())) } else { wait() }
            }
            _ => self.await_sync(arrival.former_parent.as_ref()?),
        }
    }

    fn before_departure(&self, departure: &Departure) -> Option<Next> {
        let Departure { owner, parent, is_replaced } = departure;
        self.live.metadata(owner)?;
        let wait = Some(Next::Wait(format!(
            "{} {} to be deleted{}",
            owner.kind.name(),
            owner.name.name,
            self.complaint(owner)
        )));
        let has_successors = self.work.arrivals.iter().all(|arrival| self.exists(&Owner::app(arrival.app.clone())));
        if !self.exists(owner) || !has_successors {
            return wait;
        }
        let is_left = match parent {
            None => true,
            Some(parent) if self.live.metadata(parent).is_none() => {
                self.as_app(owner).is_none_or(|app| app.generator().is_none())
            }
            Some(parent) if parent.kind == AppKind::ApplicationSet => {
                self.exists(parent) && self.leaves_its_apps(&parent.name)
            }
            Some(parent) => self.drops(parent, owner) && self.await_sync(parent).is_none(),
        };
        match parent {
            _ if !is_left => wait,
            _ if *is_replaced => Some(Next::Delete(owner.clone())),
            Some(parent) if self.as_app(parent).is_some() => {
                Some(Next::AskForSync { parent: parent.name.clone(), child: owner.clone(), prunes: true })
            }
            _ => Some(Next::Wait(format!("someone to delete {}, which Argo CD leaves", owner.name.name))),
        }
    }

    fn still_declared<'t>(&self, transfer: &'t Transfer) -> Option<&'t Item> {
        let from = self.live.app(&transfer.from)?;
        // An app that cannot be rendered lists its objects as it last saw them, or not at all.
        let is_unread = from.errors().any(|error| error.kind == "ComparisonError");
        listed(transfer).find(|item| is_unread || from.declares(&item.id()))
    }

    fn before_transfer(&self, transfer: &Transfer) -> Option<Next> {
        if let Some(to) = &transfer.to {
            let app = self.live.app(to);
            let lacking: Vec<_> =
                listed(transfer).map(Item::id).filter(|id| app.is_none_or(|app| !app.declares(id))).collect();
            if !lacking.is_empty() {
                let complaint = self.complaint(&Owner::app(to.clone()));
                return Some(Next::Wait(format!("{} to declare {}{complaint}", to.name, words::some(lacking, 3))));
            }
            if *to == transfer.from {
                return None;
            }
        }
        match self.still_declared(transfer) {
            Some(item) => Some(Next::Wait(format!("{} to drop {}", transfer.from.name, item.id()))),
            None => self.await_sync(&Owner::app(transfer.from.clone())),
        }
    }
}

#[cfg(test)]
mod tests {
    use gitops_shared::Reading;
    use gitops_shared::object::typed;
    use serde_json::{Value, json};

    use super::*;

    fn named(name: &str) -> AppName {
        AppName::new("argocd", name)
    }

    /// A name that begins with `-` has left git.
    fn app(name: &str, kind: &str, listed: &[&str]) -> Value {
        let group = if kind == "Application" { "argoproj.io" } else { "" };
        let resource = |name: &&str| json!({"group": group, "kind": kind, "namespace": "argocd", "name": name.trim_start_matches('-'), "requiresPruning": name.starts_with('-')});
        let status = json!({"resources": listed.iter().map(resource).collect::<Vec<_>>()});
        json!({"metadata": {"namespace": "argocd", "name": name}, "status": status})
    }

    /// Of a rename from web to shop, under a root that is synced by hand.
    fn state(apps: &[Value]) -> (bool, Next) {
        let root = Some(Owner::app(named("root")));
        let item = |name| {
            Item::of(&json!({"apiVersion": "v1", "kind": "Service", "metadata": {"namespace": "argocd", "name": name}}))
        };
        let objects = vec![item("a"), item("b")];
        let work = Work {
            transfers: vec![Transfer {
                from: named("web"),
                to: Some(named("shop")),
                destination: Default::default(),
                objects,
            }],
            departures: vec![Departure { owner: Owner::app(named("web")), parent: root.clone(), is_replaced: true }],
            arrivals: vec![Arrival { app: named("shop"), parent: root, former_parent: None }],
            ..Work::default()
        };
        let settings = Settings::default();
        let apps = apps.iter().map(|app| typed(app).unwrap()).collect();
        let live = LiveApps::new(apps, Reading::Read(Vec::new()), settings.tracking("argocd"), None);
        let landing = Landing { work: &work, live: &live, settings: &settings };
        (landing.has_begun(), landing.next())
    }

    #[test]
    fn an_app_is_left_to_a_set_that_is_being_deleted_and_taken_from_one_that_stays() {
        let next = |deleted_at: Value| {
            let metadata = json!({"namespace": "argocd", "name": "fleet", "deletionTimestamp": deleted_at});
            let set = json!({"metadata": metadata, "spec": {"syncPolicy": {"applicationsSync": "create-only"}}});
            let parent = Some(Owner { kind: AppKind::ApplicationSet, name: named("fleet") });
            let departure = Departure { owner: Owner::app(named("web")), parent, is_replaced: true };
            let work = Work { departures: vec![departure], ..Work::default() };
            let settings = Settings::default();
            let apps = vec![typed(&app("web", "Service", &[])).unwrap()];
            let sets = Reading::Read(vec![typed(&set).unwrap()]);
            let live = LiveApps::new(apps, sets, settings.tracking("argocd"), None);
            Landing { work: &work, live: &live, settings: &settings }.next()
        };
        assert_eq!(next(Value::Null), Next::Delete(Owner::app(named("web"))));
        assert_eq!(next("2026-01-01T00:00:00Z".into()), Next::Wait("Application web to be deleted".into()));
    }

    #[test]
    fn objects_are_handed_over_only_once_the_old_app_is_gone_and_the_new_one_declares_them_all() {
        let root = |listed| app("root", "Application", listed);
        let web = app("web", "Service", &["a", "b"]);
        let shop = app("shop", "Service", &["a", "b"]);
        let wait = |what: &str| Next::Wait(what.into());
        assert_eq!(state(&[root(&["web"]), web.clone()]), (false, wait("root to take up shop")));
        let ask = Next::AskForSync { parent: named("root"), child: Owner::app(named("shop")), prunes: false };
        assert_eq!(state(&[root(&["-web", "shop"]), web.clone()]), (true, ask));
        let delete = Next::Delete(Owner::app(named("web")));
        assert_eq!(state(&[root(&["-web", "shop"]), web.clone(), shop.clone()]), (true, delete));
        assert_eq!(state(&[root(&["web", "shop"]), web, shop.clone()]), (true, wait("Application web to be deleted")));
        let lacking = wait("shop to declare Service argocd/b");
        assert_eq!(state(&[root(&["shop"]), app("shop", "Service", &["a"])]), (true, lacking));
        assert_eq!(state(&[root(&["shop"]), shop]), (true, Next::HandOver));
    }
}
