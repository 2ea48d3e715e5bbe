//! Cases from a seed.

use fastrand::Rng;

use super::case::Case;

pub const SET: &str = "apps/set + {kind: ApplicationSet, metadata: {name: ID-set}, spec: {generators: [{list: {elements: \
    [{id: a, in: ID}, {id: b, in: ID-b}]}}], template: {metadata: {name: 'ID-site-{{id}}'}, spec: {source: {path: ID/site}, \
    destination: {namespace: '{{in}}'}}}}}";
pub const SITE: [&str; 2] = [
    "site/site + {kind: ConfigMap, metadata: {name: site}, data: {text: old}}",
    "site/store + {kind: PersistentVolumeClaim, metadata: {name: store}}",
];
pub const DEPLOYMENT: &str = "web/server + {kind: Deployment, metadata: {name: server}}";
pub const NEW_SELECTOR: &str =
    "web/server + {spec: {selector: {matchLabels: {app: b}}, template: {metadata: {labels: {app: b}}}}}";
pub const SERVICE: &str = "web/service + {kind: Service, metadata: {name: service}, spec: {ports: [{port: 80}]}}";
pub const CRD: &str =
    "web/crd + {kind: CustomResourceDefinition, metadata: {name: pages.ID.example.com}, spec: {group: ID.example.com}}";
pub const NAMESPACE: &str = "web/space + {kind: Namespace, metadata: {name: ID}}";
pub const STATEFUL_SET: &str = "web/db + {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {serviceName: db, \
    selector: {matchLabels: {app: db}}, template: {metadata: {labels: {app: db}}, spec: {containers: [{name: a, image: a}]}}, \
    volumeClaimTemplates: [{metadata: {name: disk}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}";
pub const LARGER_DISK: &str = "web/db + {spec: {replicas: 2, volumeClaimTemplates: [{metadata: {name: disk}, spec: \
    {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}}]}}";
pub const NEW_PAGE: &str = "web/page + {data: {text: new}}";
pub const NO_SELF_HEAL: &str = "apps/web + {spec: {syncPolicy: {automated: {selfHeal: null}}}}";
pub const IGNORED_TEXT: &str =
    "apps/web + {spec: {ignoreDifferences: [{kind: ConfigMap, jsonPointers: [/data/text]}]}}";
pub const HOTFIX: &str = "web/note + {data: {text: hotfix}}";
const UNREAD_FILE: &str = "attic/page + {kind: ConfigMap, metadata: {name: page}}";

const FINALIZERS: [&str; 2] =
    ["resources-finalizer.argocd.argoproj.io", "resources-finalizer.argocd.argoproj.io/background"];
const APP_OPTIONS: [&str; 12] = [
    "Replace=true",
    "Force=true",
    "ServerSideApply=true",
    "ApplyOutOfSyncOnly=true",
    "PruneLast=true",
    "Prune=false",
    "Delete=false",
    "Prune=confirm",
    "Delete=confirm",
    "CreateNamespace=true",
    "RespectIgnoreDifferences=true",
    "PrunePropagationPolicy=background",
];
const OBJECT_OPTIONS: [&str; 12] = [
    "Prune=false",
    "Delete=false",
    "Prune=false,Delete=false",
    "Replace=true",
    "Replace=false",
    "Force=true",
    "Replace=true,Force=true",
    "ServerSideApply=true",
    "Prune=true",
    "Prune=confirm",
    "Delete=confirm",
    "Prune=confirm,Delete=confirm",
];

struct Builder {
    rng: Rng,
    case: Case,
    /// The files of `web`.
    objects: Vec<&'static str>,
    /// The changes that the setup makes possible.
    changes: Vec<String>,
    /// Another app reads `side`.
    has_neighbour: bool,
}

pub fn case(seed: u64) -> Case {
    let objects = vec!["web/page", "web/note", "web/data"];
    let mut builder = Builder {
        rng: Rng::with_seed(seed),
        case: Case::default(),
        objects,
        changes: Vec::new(),
        has_neighbour: false,
    };
    builder.add_objects();
    builder.add_stateful_set();
    builder.add_options();
    builder.add_neighbours();
    builder.add_hotfix();
    builder.offer_changes_of_the_app();
    for _ in 0..builder.rng.usize(1..=3) {
        let index = builder.rng.usize(..builder.changes.len());
        builder.case.change.push(builder.changes.swap_remove(index));
    }
    builder.case
}

/// The change is to Argo CD's settings. What else leaves git with it is pruned or not by chance, so nothing does.
pub fn case_for_new_tracking(seed: u64) -> Case {
    let mut rng = Rng::with_seed(seed);
    let mut case = case(seed);
    case.change = Vec::from_iter(rng.bool().then(|| NEW_PAGE.to_owned()));
    for number in 0..rng.usize(..3) {
        let kind = ["PersistentVolumeClaim", "ConfigMap"][rng.usize(..2)];
        let label = ["app.kubernetes.io/instance: ID-web", "team: ID-web", "team: other"][rng.usize(..3)];
        let annotation = ["", "", "@: Prune=false"][rng.usize(..3)];
        let metadata = format!("name: stranger-{number}, labels: {{{label}}}, annotations: {{{annotation}}}");
        case.live.push(format!("undeclared + {{kind: {kind}, metadata: {{{metadata}}}}}"));
    }
    case
}

impl Builder {
    fn one_in(&mut self, odds: u8) -> bool {
        self.rng.u8(..odds) == 0
    }

    fn pick<const N: usize>(&mut self, choices: [&'static str; N]) -> &'static str {
        choices[self.rng.usize(..N)]
    }

    fn given(&mut self, edit: impl Into<String>) {
        self.case.setup.push(edit.into());
    }

    fn offer(&mut self, edits: &[&str]) {
        self.changes.extend(edits.iter().map(|edit| (*edit).to_owned()));
    }

    fn annotation_of_an_object(&mut self) -> String {
        let file = self.objects[self.rng.usize(..self.objects.len())];
        format!("{file} + {{metadata: {{annotations: {{@: '{}'}}}}}}", self.pick(OBJECT_OPTIONS))
    }

    fn options_of_the_app(&mut self) -> String {
        let mut options: Vec<&str> = (0..self.rng.usize(1..=3)).map(|_| self.pick(APP_OPTIONS)).collect();
        options.sort_unstable();
        options.dedup();
        format!("apps/web + {{spec: {{syncPolicy: {{syncOptions: [{}]}}}}}}", options.join(", "))
    }

    fn add_objects(&mut self) {
        let extras: [(&str, &str, &[&str]); 4] = [
            (DEPLOYMENT, "web/server", &[NEW_SELECTOR, NEW_SELECTOR, "web/server + {spec: {replicas: 2}}"]),
            (
                SERVICE,
                "web/service",
                &["web/service + {spec: {clusterIP: None}}", "web/service + {spec: {ports: [{port: 81}]}}"],
            ),
            (CRD, "web/crd", &["web/crd -"]),
            (NAMESPACE, "web/space", &["web/space -"]),
        ];
        for (object, file, changes) in extras {
            if self.one_in(if file == "web/crd" { 10 } else { 4 }) {
                self.given(object);
                self.objects.push(file);
                self.offer(changes);
            }
        }
        if self.one_in(3) {
            self.given("web/crd + {metadata: {namespace: ID}}");
        }
        if self.one_in(8) {
            self.given(
                "web/hook + {kind: ConfigMap, metadata: {name: hook, annotations: {argocd.argoproj.io/hook: PreSync}}}",
            );
            self.offer(&["web/hook + {data: {text: new}}"]);
        }
        self.offer(&[NEW_PAGE, NEW_PAGE, "web/note -", "web/data -", "web/data -", "web/note > web/moved"]);
        self.offer(&[
            "web/new + {kind: ConfigMap, metadata: {name: new}}",
            "web/new + {kind: ConfigMap, metadata: {name: new, annotations: {argocd.argoproj.io/hook: Skip}}}",
            "web/note + {metadata: {name: renamed}}",
            "web/data + {metadata: {name: renamed}}",
            "web/data + {spec: {accessModes: [ReadWriteMany]}}",
        ]);
    }

    /// The lab has no controller for it, so its claim is made by hand. Charts often give that the tracking label.
    fn add_stateful_set(&mut self) {
        if !self.one_in(4) {
            return;
        }
        self.given(STATEFUL_SET);
        if self.one_in(4) {
            let protection = self.pick(["Prune=false", "Delete=false"]);
            self.given(format!("web/db + {{metadata: {{annotations: {{@: {protection}}}}}}}"));
        }
        let instance = self.pick(["ID-web", "ID-web", "other"]);
        let annotation = self.pick(["", "", "@: Prune=false", "@: Delete=false"]);
        let labels = format!("app.kubernetes.io/instance: {instance}");
        let metadata = format!("name: disk-db-0, labels: {{{labels}}}, annotations: {{{annotation}}}");
        self.case.live.push(format!("undeclared + {{kind: PersistentVolumeClaim, metadata: {{{metadata}}}}}"));
        let renamed = "web/db + {metadata: {name: renamed}}";
        self.offer(&[
            "web/db -",
            "web/db -",
            "web/db -",
            renamed,
            renamed,
            LARGER_DISK,
            "web/db + {spec: {replicas: 2}}",
        ]);
    }

    fn add_options(&mut self) {
        if self.one_in(2) {
            let finalizer = self.pick(FINALIZERS);
            self.given(format!("apps/web + {{metadata: {{finalizers: [{finalizer}]}}}}"));
        }
        if self.one_in(2) {
            let options = self.options_of_the_app();
            self.given(options);
        }
        for _ in 0..self.rng.usize(..3) {
            let annotation = self.annotation_of_an_object();
            let (file, _) = annotation.split_once(' ').unwrap();
            self.changes.push(format!("{file} + {{metadata: {{annotations: null}}}}"));
            self.given(annotation);
        }
        if self.one_in(4) {
            let annotation = self.annotation_of_an_object();
            self.case.live.push(annotation);
        }
        if self.one_in(3) {
            let particular = self.pick([
                "apps/web + {spec: {syncPolicy: {automated: {prune: null}}}}",
                NO_SELF_HEAL,
                "apps/web + {metadata: {annotations: {@: Prune=false}}}",
                IGNORED_TEXT,
                "web/data + {metadata: {annotations: {helm.sh/resource-policy: keep}}}",
                "root + {spec: {syncPolicy: {automated: {prune: null}}}}",
            ]);
            self.given(particular);
        }
    }

    fn add_neighbours(&mut self) {
        // Without another child, the root refuses to prune the app.
        if !self.one_in(6) {
            self.given("apps/project + {kind: AppProject, metadata: {name: ID-project}}");
            self.offer(&["apps/web + {spec: {project: ID-project}}"]);
        }
        if self.one_in(6) {
            self.given("apps/web + {spec: {project: ID-project}}");
            self.given("apps/project + {kind: AppProject, metadata: {name: ID-project, annotations: {argocd.argoproj.io/sync-wave: '-1'}}}");
            self.changes.retain(|change| !change.contains("project"));
            self.offer(&[
                "apps/project + {spec: {sourceRepos: [other]}}",
                "apps/project + {spec: {destinations: [{server: '*', namespace: other}]}}",
            ]);
        }
        if self.one_in(6) {
            self.given("apps/side + {kind: Application, metadata: {name: ID-side}, spec: {source: {path: ID/side}, destination: {namespace: ID}}}");
            self.given("side/other + {kind: ConfigMap, metadata: {name: other}}");
            self.offer(&["web/note > side/note", "web/data > side/data", "web/data > side/data"]);
            self.has_neighbour = true;
        }
        if self.one_in(4) {
            self.given(SET);
            SITE.into_iter().for_each(|object| self.given(object));
            let policy = self.pick([
                "",
                "preserveResourcesOnDeletion: true",
                "applicationsSync: create-only",
                "applicationsSync: create-update",
                "applicationsSync: create-delete",
            ]);
            self.given(format!("apps/set + {{spec: {{syncPolicy: {{{policy}}}}}}}"));
            let fewer = "apps/set + {spec: {generators: [{list: {elements: [{id: a, in: ID}]}}]}}";
            let unpruned = "apps/set + {spec: {template: {spec: {syncPolicy: {automated: {prune: null}}}}}}";
            self.offer(&[
                fewer,
                fewer,
                fewer,
                unpruned,
                unpruned,
                "site/store -",
                "site/store -",
                "site/site + {data: {text: new}}",
            ]);
            self.offer(&["apps/set -", "apps/set -"]);
            // Where the set may delete no app, its controller races the garbage collector in a foreground deletion.
            if policy.contains("create-only") || policy.contains("create-update") {
                let propagation = self.pick(["background", "background", "orphan"]);
                self.given(format!(
                    "root + {{spec: {{syncPolicy: {{syncOptions: [PrunePropagationPolicy={propagation}]}}}}}}"
                ));
                if self.one_in(2) {
                    self.given(format!("apps/set + {{metadata: {{finalizers: [{}]}}}}", FINALIZERS[0]));
                }
                self.offer(&["apps/set -"; 6]);
            }
        }
    }

    /// A live edit that self-heal leaves alone, or that the app ignores.
    fn add_hotfix(&mut self) {
        if !self.one_in(5) {
            return;
        }
        let tolerance = self.pick([NO_SELF_HEAL, NO_SELF_HEAL, IGNORED_TEXT]);
        self.given(tolerance);
        self.case.live.push(HOTFIX.to_owned());
        self.offer(&[UNREAD_FILE; 4]);
    }

    fn offer_changes_of_the_app(&mut self) {
        let edits = [self.options_of_the_app(), self.annotation_of_an_object()];
        self.changes.extend(edits);
        // Two apps with one object take it from each other for ever.
        if !self.has_neighbour {
            self.offer(&["apps/web + {spec: {source: {path: ID/side}}}"]);
        }
        self.offer(&[
            "apps/web -",
            "apps/web -",
            "apps/web + {spec: {destination: {namespace: ID-b}}}",
            "apps/web + {spec: {destination: {name: in-cluster}}}",
            "apps/web + {spec: {source: {path: ID/gone}}}",
            "apps/web + {metadata: {name: ID-renamed}}",
            "apps/web + {spec: {syncPolicy: {automated: {prune: null}}}}",
            "apps/web + {spec: {syncPolicy: {automated: null}}}",
        ]);
    }
}
