//! Changes that are easy to forecast wrongly, where git alone tells what happens.

use std::process::Command;

use gitops_fixtures::fragments;
use gitops_fixtures::tools::HELM;
use gitops_tests::git::Repository;
use gitops_tests::impact::predicted;
use gitops_tests::lab::tools;
use gitops_tests::plugins::Outcome;

use super::audit;

const DATABASE: &str = "# web/db.yaml\napiVersion: apps/v1\nkind: StatefulSet\nmetadata: {name: db}\n\
    spec: {serviceName: db, volumeClaimTemplates: [{metadata: {name: disk}}]}\n";
pub const CLAIM: &str = "# web/data.yaml\nkind: PersistentVolumeClaim\nmetadata: {name: data}\n";

pub fn web(spec: &str) -> String {
    format!("# apps/web.yaml\nkind: Application\nmetadata: {{name: web}}\nspec: {{source: {{path: web}}, {spec}}}\n")
}

pub fn pushed(fragment: &str) -> Repository {
    let repository = fragments::repository(fragment);
    repository.push("before");
    repository
}

pub fn impact_of(before: &str, change: &str) -> Outcome {
    let repository = pushed(before);
    fragments::write(&repository, change);
    audit(&repository, "impact --offline").json()
}

#[test]
fn data_that_is_left_under_an_old_name_is_stranded() {
    let renamed = DATABASE.replace("{name: db}", "{name: postgres}");
    assert_eq!(impact_of(DATABASE, &renamed).exits(1).ids("fail"), [("data-stranded", "web/db")]);
    let moved = web("destination: {namespace: shop}");
    assert_eq!(
        impact_of(DATABASE, &moved).exits(1).says("shop/db starts empty").ids("fail"),
        [("data-stranded", "web/db")]
    );

    let protected =
        CLAIM.replace("{name: data}", "{name: data, annotations: {argocd.argoproj.io/sync-options: Prune=false}}");
    let repository = pushed(&protected);
    fragments::write(&repository, &protected.replace("name: data", "name: files"));
    assert_eq!(audit(&repository, "impact --offline").json().exits(1).ids("fail"), [("data-stranded", "web/data")]);
    audit(&repository, "impact --offline --allow data-stranded:web/data").run().exits(0);

    // A second one beside the first strands nothing.
    impact_of(DATABASE, &renamed.replace("db.yaml", "postgres.yaml")).exits(0);
}

#[test]
fn no_hint_advises_a_new_name_for_what_holds_data() {
    let changed = DATABASE.replace("serviceName: db", "serviceName: other");
    impact_of(DATABASE, &changed).exits(1).says("--cascade=orphan").never_says("new name");
    impact_of(CLAIM, &format!("{CLAIM}spec: {{accessModes: [ReadWriteMany]}}\n"))
        .exits(1)
        .says("copy the data")
        .never_says("new name");
}

#[test]
fn a_service_cannot_become_headless() {
    let service = "# web/service.yaml\nkind: Service\nmetadata: {name: web}\n";
    let outcome = impact_of(service, &format!("{service}spec: {{clusterIP: None}}\n")).exits(1);
    assert_eq!(outcome.ids("fail"), [("immutable-field", "web")]);
}

#[test]
fn an_exclamation_mark_does_not_negate_a_class_of_folders() {
    let set = |pattern: &str| {
        format!(
            "# apps/set.yaml\nkind: ApplicationSet\nmetadata: {{name: set}}\nspec:\n  generators: [{{git: {{directories: [{{path: '{pattern}'}}]}}}}]\n  \
             template: {{metadata: {{name: '{{{{path.basename}}}}'}}, spec: {{source: {{path: '{{{{path}}}}'}}}}}}\n"
        )
    };
    let before = set("sites/*") + &CLAIM.replace("web/", "sites/blog/");
    assert!(
        predicted(&impact_of(&before, &set("sites/[!_]*")).exits(1), "deleted").contains("Application argocd/blog")
    );
    impact_of(&before, &set("sites/[^_]*")).exits(0);
}

#[test]
fn a_folder_whose_name_no_application_can_have_stops_its_set() {
    let set = "# apps/set.yaml\nkind: ApplicationSet\nmetadata: {name: set}\nspec:\n  \
        generators: [{git: {directories: [{path: 'sites/*'}]}}]\n  \
        template: {metadata: {name: '{{path.basename}}'}, spec: {source: {path: '{{path}}'}}}\n";
    let site =
        |name: &str| format!("# sites/{name}/map.yaml\nkind: ConfigMap\nmetadata: {{name: map-{}}}\n", name.len());
    let before = format!("{set}{}", site("blog"));
    assert_eq!(impact_of(&before, &site("My_Shop")).exits(1).says("lower-case").ids("fail"), [("sync-refused", "set")]);
    impact_of(&before, &site("my-shop")).exits(0);
}

#[test]
fn a_lock_file_that_was_not_updated_stops_the_sync() {
    let list =
        |version: &str| format!("dependencies: [{{name: part, version: {version}, repository: 'file://../part'}}]");
    let chart =
        |version: &str| format!("# web/Chart.yaml\n{{apiVersion: v2, name: web, version: 1.0.0, {}}}\n", list(version));
    let part = |version: &str| format!("# part/Chart.yaml\n{{apiVersion: v2, name: part, version: {version}}}\n");
    let lock = |version: &str| format!("# web/Chart.lock\n{}\n", list(version));
    let before = chart("1.0.0") + &part("1.0.0") + &lock("1.0.0");
    let bump = chart("2.0.0") + &part("2.0.0");
    impact_of(&before, &bump).exits(1).says("helm dependency update");
    impact_of(&before, &(bump + &lock("2.0.0"))).exits(0);
}

#[test]
fn values_cannot_come_from_another_revision_of_the_charts_repository() {
    let repository = pushed(
        "# web/Chart.yaml\n{apiVersion: v2, name: web, version: 1.0.0}\n# values.yaml\na: b\n# web/templates/page.yaml\nkind: ConfigMap\nmetadata: {name: page}\n",
    );
    let first = repository.git(&["rev-parse", "HEAD"]);
    let with_values_at = |revision: &str| {
        let url = &repository.url;
        let chart = format!(
            "{{repoURL: '{url}', targetRevision: main, path: web, helm: {{valueFiles: [$values/values.yaml]}}}}"
        );
        let spec = format!(
            "spec: {{source: null, sources: [{chart}, {{repoURL: '{url}', targetRevision: '{revision}', ref: values}}]}}"
        );
        fragments::write(
            &repository,
            &format!("# apps/web.yaml\nkind: Application\nmetadata: {{name: web}}\n{spec}\n"),
        );
        audit(&repository, "impact --offline").json()
    };
    with_values_at("main").exits(0);
    with_values_at(first.trim()).exits(1).says("at another revision");
}

#[test]
fn a_secret_for_a_project_permits_its_repository() {
    let project = "# apps/project.yaml\nkind: AppProject\nmetadata: {name: shop}\nspec: {sourceRepos: [other]}\n";
    let repository = pushed(project);
    fragments::write(&repository, &web("project: shop"));
    assert_eq!(audit(&repository, "impact --offline").json().exits(1).ids("fail"), [("project-denies-app", "web")]);
    let secret = format!(
        "# apps/login.yaml\nkind: Secret\nmetadata: {{name: login, labels: {{argocd.argoproj.io/secret-type: repository}}}}\n\
         stringData: {{project: shop, url: '{}'}}\n",
        repository.url
    );
    fragments::write(&repository, &secret);
    audit(&repository, "impact --offline").json().exits(0);
}

#[test]
fn a_chart_under_kustomize_sees_its_clusters_versions() {
    let repository = fragments::repository(
        "# web/kustomization.yaml\nhelmCharts: [{name: db, releaseName: db}]\nresources: [page.yaml]\n\
         # web/charts/db/Chart.yaml\n{apiVersion: v2, name: db, version: 1.0.0}\n# web/charts/db/values.yaml\na: b\n\
         # gitops.yaml\nversion: 1\nregisteredClusters: [{name: in-cluster, server: 'https://kubernetes.default.svc', apiVersions: [example.com/v1]}]\n",
    );
    let claim = "{{ if .Capabilities.APIVersions.Has \"example.com/v1\" }}\napiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: data}\n{{ end }}\n";
    repository.write("web/charts/db/templates/claim.yaml", claim);
    repository.push("before");
    repository.write("web/charts/db/templates/claim.yaml", "");
    assert_eq!(audit(&repository, "impact --offline").json().exits(1).ids("fail"), [("data-deleted", "web/data")]);
}

#[test]
fn a_lock_file_is_judged_by_the_digest_that_helm_wrote() {
    let chart = |more: &str| {
        let dependency = format!("{{name: part, version: '>=1.0.0', repository: 'file://../part', tags: [a]{more}}}");
        format!("# web/Chart.yaml\n{{apiVersion: v2, name: web, version: 1.0.0, dependencies: [{dependency}]}}\n")
    };
    let repository =
        fragments::repository(&(chart("") + "# part/Chart.yaml\n{apiVersion: v2, name: part, version: 1.0.0}\n"));
    let lock = || {
        let mut helm = Command::new(tools::program(HELM, "helm"));
        let helm = helm.args(["dependency", "update", "web"]).env("HOME", repository.checkout.join(".git"));
        assert!(helm.current_dir(&repository.checkout).output().unwrap().status.success());
        std::fs::remove_dir_all(repository.checkout.join("web/charts")).unwrap();
    };
    lock();
    repository.push("before");
    fragments::write(&repository, &chart(", alias: other"));
    audit(&repository, "impact --offline").run().exits(1).says("helm dependency update");
    lock();
    audit(&repository, "impact --offline").run().exits(0);
}

#[test]
fn a_rolling_sync_prunes_an_app_until_it_is_empty() {
    let set = |strategy: &str| {
        format!(
            "# apps/set.yaml\nkind: ApplicationSet\nmetadata: {{name: set}}\nspec:\n  strategy: {strategy}\n  \
             generators: [{{list: {{elements: [{{a: b}}]}}}}]\n  \
             template: {{metadata: {{name: db}}, spec: {{source: {{path: db}}}}}}\n{}",
            CLAIM.replace("web/", "db/")
        )
    };
    let emptied = |strategy: &str| {
        let repository = pushed(&set(strategy));
        repository.write("db/data.yaml", "");
        audit(&repository, "impact --offline").json().exits(1)
    };
    assert_eq!(emptied("{}").ids("fail"), [("sync-refused", "db")]);
    assert_eq!(emptied("{type: RollingSync, rollingSync: {steps: [{}]}}").ids("fail"), [("data-deleted", "web/data")]);
}

#[test]
fn a_namespace_that_is_no_longer_managed_is_pruned_if_it_is_marked() {
    let managed =
        |annotations: &str| web(&format!("syncPolicy: {{managedNamespaceMetadata: {{annotations: {annotations}}}}}"));
    let marked = managed("{argocd.argoproj.io/tracking-id: 'web:/Namespace:/web'}");
    assert_eq!(impact_of(&marked, &web("")).exits(1).ids("fail"), [("data-deleted", "web")]);
    impact_of(&managed("{a: b}"), &web("")).exits(0);
}

#[test]
fn an_object_of_another_app_stops_a_sync_that_minds_that() {
    let shop = |options: &str| {
        web(&format!("syncPolicy: {{syncOptions: [{options}]}}")).replace("web", "shop")
            + &CLAIM.replace("web/", "shop/")
    };
    let page = "# shop/page.yaml\nkind: ConfigMap\nmetadata: {name: page}\n";
    impact_of(&shop("FailOnSharedResource=true"), page).exits(1).says("belongs to web");
    impact_of(&shop(""), page).exits(0);
}

#[test]
fn a_field_that_is_not_modelled_is_unknown_when_the_change_brings_it() {
    for (field, named) in [
        ("syncOptions: [Prune=false]", "spec.syncOptions"),
        ("syncPolicy: {syncOptions: [Keep=true]}", "the sync option Keep"),
    ] {
        impact_of("", &web(field)).exits(3).says(named);
        impact_of(&web(field), CLAIM).exits(0);
    }
    impact_of("", &web("").replace("path: web", "path: web, tagPrefix: web/")).exits(3).says("tagPrefix");
}

#[test]
fn a_cluster_that_is_spelled_otherwise_may_be_the_same() {
    let by_server = web("destination: {server: 'https://edge'}");
    impact_of(&by_server, &web("destination: {server: null, name: edge}")).exits(3).says("https://edge may be edge");
}

fn project(spec: &str) -> String {
    format!("# apps/project.yaml\nkind: AppProject\nmetadata: {{name: shop}}\nspec: {{{spec}}}\n")
}

#[test]
fn a_sync_window_puts_a_change_off() {
    let window = |app: &str| {
        project(&format!("syncWindows: [{{kind: deny, schedule: '0 22 * * *', duration: 8h, applications: [{app}]}}]"))
            + &web("project: shop")
    };
    impact_of(&window("web"), CLAIM).exits(0).says("when the sync windows of project shop allow it");
    impact_of(&window("other"), CLAIM).exits(0).never_says("sync windows");
}

#[test]
fn signatures_are_unknown_for_the_apps_that_a_change_reaches() {
    let signed = project("signatureKeys: [{keyID: 4AEE18F83AFDEB23}]");
    let app = web("project: shop");
    assert_eq!(impact_of(&(signed.clone() + &app), CLAIM).exits(3).ids("unknown"), [("not-evaluated", "web")]);
    assert_eq!(impact_of(&(project("") + &app), &signed).exits(3).ids("unknown"), [("not-evaluated", "web")]);
    impact_of(&(signed + &app), "# README.md\nHello\n").exits(0);
}

#[test]
fn a_denial_that_is_lifted_may_free_leftovers_and_a_new_destination_is_no_noise() {
    let app = web("project: shop");
    let denying = project("namespaceResourceBlacklist: [{group: '', kind: PersistentVolumeClaim}]");
    impact_of(&(denying + &app), &project("")).exits(3).says("what it left behind");
    let narrow = project("destinations: [{server: '*', namespace: web}]");
    assert_eq!(impact_of(&(narrow + &app), &project("")).exits(0).ids("warn"), []);
}

#[test]
fn a_cluster_secret_bounds_the_namespaces_of_its_apps() {
    let secret = |more: &str| {
        format!(
            "# apps/edge.yaml\nkind: Secret\nmetadata: {{name: edge, labels: {{argocd.argoproj.io/secret-type: cluster}}}}\n\
             stringData: {{name: edge, server: 'https://edge', {more}}}\n"
        ) + &web("destination: {server: 'https://edge'}")
    };
    let namespace = "# web/space.yaml\nkind: Namespace\nmetadata: {name: web}\n";
    impact_of(&secret("namespaces: web"), CLAIM).exits(0);
    impact_of(&secret("namespaces: web"), namespace).exits(1).says("set clusterResources to true");
    impact_of(&secret("namespaces: web, clusterResources: 'true'"), namespace).exits(0);
    // The app reads no changed file.
    assert_eq!(impact_of(&secret(""), &secret("namespaces: shop")).exits(1).ids("fail"), [("sync-refused", "web")]);
}

#[test]
fn an_app_that_is_reconciled_again_may_prune_what_piled_up() {
    let skipped =
        web("").replace("{name: web}", "{name: web, annotations: {argocd.argoproj.io/skip-reconcile: 'true'}}");
    impact_of(&skipped, CLAIM).exits(0).says("once web no longer has skip-reconcile");
    impact_of(&skipped, &web("")).exits(3).says("whatever earlier commits left behind");
}

#[test]
fn no_annotation_is_advised_where_none_protects() {
    let scaled = |replicas: u8| {
        let policy = "persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}";
        DATABASE.replace("serviceName: db", &format!("serviceName: db, replicas: {replicas}, {policy}"))
    };
    impact_of(&scaled(2), &scaled(1)).exits(1).says("whenScaled: Retain").never_says("Prune=false");
    let hook = CLAIM.replace("{name: data}", "{name: data, annotations: {argocd.argoproj.io/hook: Sync}}");
    impact_of(CLAIM, &hook).exits(1).says("take its hook annotation off").never_says("Prune=false");
}
