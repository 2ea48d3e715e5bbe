//! Changes that are easy to forecast wrongly, each with what Argo CD does.

use gitops_tests::lab::Version;

use super::case::Case;
use super::generate::{
    CRD, DEPLOYMENT, HOTFIX, IGNORED_TEXT, LARGER_DISK, NAMESPACE, NEW_PAGE, NEW_SELECTOR, NO_SELF_HEAL, SERVICE, SET,
    SITE, STATEFUL_SET,
};

pub const IN_PROJECT: [&str; 2] = [
    "apps/project + {kind: AppProject, metadata: {name: ID-project, annotations: {argocd.argoproj.io/sync-wave: '-1'}}}",
    "apps/web + {spec: {project: ID-project}}",
];

pub fn case(setup: &[&str], change: &[&str]) -> Case {
    let owned = |edits: &[&str]| edits.iter().map(|edit| (*edit).to_owned()).collect();
    Case { setup: owned(setup), live: Vec::new(), change: owned(change) }
}

pub fn cases(version: Version) -> Vec<(Case, &'static str)> {
    let by_version = |v3, v2| if version == Version::V3 { v3 } else { v2 };
    let pruned_live = Case {
        live: vec!["apps/set + {apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: ID-site-a}, spec: {syncPolicy: {automated: {prune: true}}}}".into()],
        ..case(
            &[SET, SITE[0], SITE[1], "apps/set + {spec: {ignoreApplicationDifferences: [{jsonPointers: [/spec/syncPolicy]}], template: {spec: {syncPolicy: {automated: {prune: null}}}}}}"],
            &["site/store -"],
        )
    };
    let with_live = |edit: &str, case: Case| Case { live: vec![edit.to_owned()], ..case };
    let in_a_window = |kind: &str| {
        let window = format!("{{kind: {kind}, schedule: '* * * * *', duration: 1h, applications: ['*']}}");
        with_live(&format!("apps/project + {{spec: {{syncWindows: [{window}]}}}}"), case(&IN_PROJECT, &[NEW_PAGE]))
    };
    vec![
        (with_live(HOTFIX, case(&[NO_SELF_HEAL], &[])), "changed ConfigMap note"),
        (with_live(HOTFIX, case(&[IGNORED_TEXT], &[])), ""),
        (
            with_live(
                "undeclared + {kind: PersistentVolumeClaim, metadata: {name: left, labels: {app.kubernetes.io/instance: \
                 ID-web}, annotations: {argocd.argoproj.io/tracking-id: 'ID-web:/PersistentVolumeClaim:ID/left', \
                 argocd.argoproj.io/compare-options: IgnoreExtraneous}}}",
                case(&[NO_SELF_HEAL], &[]),
            ),
            "",
        ),
        (
            case(
                &[STATEFUL_SET, "web/note + {metadata: {annotations: {@: 'Replace=true,Force=true'}}}"],
                &["apps/web + {spec: {syncPolicy: {syncOptions: [ServerSideApply=true]}}}"],
            ),
            "replaced ConfigMap note; changed Application ID-web",
        ),
        (
            with_live(HOTFIX, case(&[IGNORED_TEXT], &["web/new + {kind: ConfigMap, metadata: {name: new}}"])),
            "created ConfigMap new; changed ConfigMap note",
        ),
        (
            with_live(
                "undeclared + {kind: PersistentVolumeClaim, metadata: {name: left, labels: {app.kubernetes.io/instance: \
                 ID-web}, annotations: {argocd.argoproj.io/tracking-id: 'ID-web:/PersistentVolumeClaim:ID/left'}}}",
                case(&[NO_SELF_HEAL], &[]),
            ),
            "deleted PersistentVolumeClaim left",
        ),
        (in_a_window("deny"), ""),
        (in_a_window("allow"), "changed ConfigMap page"),
        (
            with_live(
                "apps/web + {metadata: {annotations: {argocd.argoproj.io/skip-reconcile: 'true'}}}",
                case(&[], &["web/data -"]),
            ),
            "",
        ),
        (
            with_live(
                "undeclared + {kind: Service, metadata: {name: left, labels: {app.kubernetes.io/instance: ID-web}, \
                 annotations: {argocd.argoproj.io/tracking-id: 'ID-web:/Service:ID/left'}}, spec: {ports: [{port: 80}]}}",
                case(
                    &[
                        IN_PROJECT[0],
                        IN_PROJECT[1],
                        "apps/project + {spec: {namespaceResourceBlacklist: [{group: '', kind: Service}]}}",
                    ],
                    &["apps/project + {spec: {namespaceResourceBlacklist: null}}"],
                ),
            ),
            "deleted Service left; changed AppProject ID-project",
        ),
        (
            case(
                &IN_PROJECT,
                &[
                    "apps/project + {spec: {destinations: [{server: '*', namespace: '*'}, {server: 'https://other', namespace: '!ID'}]}}",
                ],
            ),
            by_version("changed AppProject ID-project", "changed AppProject ID-project; refused ID-web"),
        ),
        (
            case(&["web/data + {metadata: {annotations: {@: Prune=confirm}}}"], &["web/data -"]),
            "deleted PersistentVolumeClaim data",
        ),
        (pruned_live, "deleted PersistentVolumeClaim store"),
        (
            case(&[CRD, "web/crd + {metadata: {namespace: ID}}"], &["web/crd -"]),
            by_version("deleted CustomResourceDefinition pages.ID.example.com", ""),
        ),
        (
            case(
                &["web/data + {metadata: {annotations: {@: 'Replace=true,Force=true'}}}"],
                &["web/data + {metadata: {annotations: null}}", NEW_PAGE],
            ),
            by_version("changed ConfigMap page; replaced PersistentVolumeClaim data", "changed ConfigMap page"),
        ),
        (
            case(
                &[],
                &[
                    "side/other + {kind: ConfigMap, metadata: {name: other}}",
                    "apps/web2 + {kind: Application, metadata: {name: ID-web}, spec: {source: {path: ID/side}, destination: {namespace: ID}}}",
                ],
            ),
            "deleted ConfigMap note; created ConfigMap other; deleted ConfigMap page; deleted PersistentVolumeClaim data; changed Application ID-web",
        ),
        (
            case(&[DEPLOYMENT, "apps/web + {spec: {syncPolicy: {syncOptions: [Force=true]}}}"], &[NEW_SELECTOR]),
            "refused ID-web",
        ),
        (
            case(&[DEPLOYMENT, "web/server + {metadata: {annotations: {@: Force=true}}}"], &[NEW_SELECTOR]),
            "replaced Deployment server",
        ),
        (
            case(&[], &["apps/web + {spec: {destination: {name: in-cluster}}}"]),
            "changed Application ID-web; refused ID-web",
        ),
        (case(&[SERVICE], &["web/service + {spec: {clusterIP: None}}"]), "refused ID-web"),
        (
            case(&["apps/web + {spec: {syncPolicy: {syncOptions: [Replace=true, Force=true]}}}"], &[NEW_PAGE]),
            "changed ConfigMap page",
        ),
        (
            case(
                &[
                    SET,
                    SITE[0],
                    SITE[1],
                    "apps/set + {metadata: {finalizers: [resources-finalizer.argocd.argoproj.io]}, spec: {syncPolicy: {applicationsSync: create-update}}}",
                    "root + {spec: {syncPolicy: {syncOptions: [PrunePropagationPolicy=background]}}}",
                ],
                &["apps/set -"],
            ),
            "deleted ApplicationSet ID-set",
        ),
        (
            case(
                &[
                    NAMESPACE,
                    "apps/web + {spec: {syncPolicy: {syncOptions: [CreateNamespace=true], managedNamespaceMetadata: {labels: {managed: by-the-app}}}}}",
                ],
                &["web/space -", NEW_PAGE],
            ),
            "changed ConfigMap page",
        ),
        (
            case(
                &[
                    STATEFUL_SET,
                    "apps/web + {spec: {ignoreDifferences: [{group: apps, kind: StatefulSet, jsonPointers: [/spec/volumeClaimTemplates]}], syncPolicy: {syncOptions: [RespectIgnoreDifferences=true]}}}",
                ],
                &[LARGER_DISK],
            ),
            "changed StatefulSet db",
        ),
        (
            case(
                &[
                    IN_PROJECT[0],
                    IN_PROJECT[1],
                    "apps/project + {spec: {namespaceResourceBlacklist: [{group: '', kind: Pod}]}}",
                ],
                &[
                    "web/test + {kind: Pod, metadata: {name: test, annotations: {helm.sh/hook: test}}, spec: {containers: [{name: a, image: a}]}}",
                    NEW_PAGE,
                ],
            ),
            "changed ConfigMap page",
        ),
        (
            case(
                &[],
                &[
                    "web/new + {kind: ConfigMap, metadata: {name: new, annotations: {argocd.argoproj.io/hook: Skip}}}",
                    NEW_PAGE,
                ],
            ),
            "changed ConfigMap page",
        ),
        (
            case(
                &[
                    "apps/side + {kind: Application, metadata: {name: ID-side}, spec: {source: {path: ID/side}, destination: {namespace: ID}}}",
                    "side/other + {kind: ConfigMap, metadata: {name: other}}",
                    "apps/web + {spec: {syncPolicy: {automated: {prune: null}}}}",
                    "web/data + {metadata: {annotations: {@: 'Replace=true,Force=true'}}}",
                ],
                &["web/data > side/data"],
            ),
            "replaced PersistentVolumeClaim data",
        ),
        (case(&[SERVICE], &["web/service + {spec: {ports: [{port: 81}]}}"]), "changed Service service"),
        (case(&[], &["apps/web + {spec: {syncPolicy: {automated: null}}}", NEW_PAGE]), "changed Application ID-web"),
        (case(&[], &["web/far + {kind: ConfigMap, metadata: {name: far, namespace: ID-missing}}"]), "refused ID-web"),
        (
            case(
                &["web/data + {metadata: {annotations: {@: Prune=false}}}"],
                &["web/data + {metadata: {annotations: {argocd.argoproj.io/hook: Sync}}}", NEW_PAGE],
            ),
            "changed ConfigMap page; deleted PersistentVolumeClaim data",
        ),
    ]
}

/// The label becomes `team`.
pub fn cases_of_a_new_label() -> Vec<(Case, &'static str)> {
    let with = |kind: &str, team: &str| Case {
        live: vec![format!("undeclared + {{kind: {kind}, metadata: {{name: disk-db-0, labels: {{team: {team}}}}}}}")],
        ..Case::default()
    };
    let of_a_stateful_set = Case { setup: vec![STATEFUL_SET.into()], ..with("PersistentVolumeClaim", "ID-web") };
    vec![
        (with("PersistentVolumeClaim", "ID-web"), "deleted PersistentVolumeClaim disk-db-0"),
        (with("ConfigMap", "ID-web"), "deleted ConfigMap disk-db-0"),
        (with("PersistentVolumeClaim", "other"), ""),
        (of_a_stateful_set, ""),
    ]
}

pub fn cases_of_labelled_claims() -> Vec<(Case, &'static str)> {
    let with = |instance: &str, setup: &[&str], change: &str| {
        let metadata = format!("name: disk-db-0, labels: {{app.kubernetes.io/instance: {instance}}}");
        Case {
            live: vec![format!("undeclared + {{kind: PersistentVolumeClaim, metadata: {{{metadata}}}}}")],
            ..case(setup, &[change])
        }
    };
    let cascading = "apps/web + {metadata: {finalizers: [resources-finalizer.argocd.argoproj.io]}}";
    vec![
        (
            with("ID-web", &[STATEFUL_SET], "web/db -"),
            "deleted PersistentVolumeClaim disk-db-0; deleted StatefulSet db",
        ),
        (with("other", &[STATEFUL_SET], "web/db -"), "deleted StatefulSet db"),
        (
            with("ID-web", &[STATEFUL_SET, cascading, IN_PROJECT[0]], "apps/web -"),
            "deleted ConfigMap note; deleted ConfigMap page; deleted PersistentVolumeClaim data; \
             deleted PersistentVolumeClaim disk-db-0; deleted StatefulSet db; deleted Application ID-web",
        ),
    ]
}
