//! A sync that fails, or that never starts.

use gitops_shared::cluster::Resource;
use gitops_shared::object::Object;
use gitops_tests::http::{Server, response};
use gitops_tests::lab::{Version, project};
use gitops_tests::{on_both_versions, unique, wait_until};
use serde_json::{Value, json};

use super::case::Case;
use super::manifests::*;

on_both_versions!(ending_the_retries_of_an_old_commit_lets_the_new_one_in, a_failed_sync_is_not_tried_again);

fn settings(theme: &str) -> Value {
    config_map("settings", json!({"theme": theme}))
}

fn ending_the_retries_of_an_old_commit_lets_the_new_one_in(version: Version) {
    let case = Case::on(version);
    // Argo CD can lose a termination that comes during an attempt, so the next one is far off.
    let seldom = json!({"duration": "1h", "maxDuration": "1h"});
    let for_ever = json!({"spec": {"syncPolicy": {"retry": {"limit": -1, "backoff": seldom}}}});
    case.deploy_with(for_ever, &[config_map("settings", json!({"no spaces allowed": ""}))]);
    case.wait_for_sync("Running", "Retrying attempt");
    case.update(&[settings("dark")]);

    let cause = case.is_explained_as("old-commit", &[]);
    case.run_command_of(&cause);
    case.wait_until_well();

    // Pasted too late, the patch must not be left there to end the next sync.
    gitops_tests::wait_until("the sync has ended", || case.lab.app(&case.name).sync_in_progress().is_none());
    let late = case.lab.command("sh").args(["-c", cause["termination"].as_str().unwrap()]).output().unwrap();
    assert!(!late.status.success(), "{late:?}");
}

fn a_failed_sync_is_not_tried_again(version: Version) {
    let case = Case::without_namespace(version);
    case.deploy(&[settings("dark")]);
    case.wait_for_sync("Failed", "not found");
    case.wait_for_condition("sync attempt");
    case.is_explained_as("missing-object", &[&format!("Namespace {}", case.name)]);

    case.lab.create_namespace(&case.name);
    case.lab.refresh(&case.name);
    let cause = case.is_explained_as("not-retried", &[]);
    case.run_command_of(&cause);
    case.wait_until_well();
}

#[test]
fn the_api_server_refuses_a_value() {
    let case = Case::new();
    case.deploy(&[service("web").with(json!({"spec": {"ports": [{"port": 70_000}]}}))]);
    case.wait_for_sync("Failed", "must be between");

    let cause = case.is_explained_as("sync-refused", &[&case.named("Service", "web"), "70000"]);
    assert_eq!(cause.text("/file"), "work/service-web.yaml");
}

#[test]
fn nobody_has_started_a_manual_sync() {
    let case = Case::new();
    case.deploy_with(json!({"spec": {"syncPolicy": null}}), &[settings("dark")]);
    case.wait_for_app("the app is out of sync", |app| app.text("/status/sync/status") == "OutOfSync");

    let cause = case.is_explained_as("manual-sync", &[]);
    case.run_command_of(&cause);
    case.wait_until_well();
}

#[test]
fn a_prune_waits_for_confirmation() {
    // Argo CD 2.12 has no such option.
    let case = Case::on(Version::V3);
    case.deploy(&[settings("dark").annotated("argocd.argoproj.io/sync-options", "Prune=confirm"), service("web")]);
    case.wait_until_well();
    case.repository.git(&["rm", "work/configmap-settings.yaml"]);
    case.update(&[]);
    case.wait_for_sync("Running", "confirmation");

    let cause = case.is_explained_as("needs-confirmation", &["settings"]);
    case.run_command_of(&cause);
    case.wait_until_well();
}

#[test]
fn a_window_denies_the_sync() {
    let case = Case::new();
    let team = unique("team");
    let always = json!({"kind": "deny", "schedule": "* * * * *", "duration": "24h", "applications": ["*"]});
    case.lab.apply_object(&project(&team).with(json!({"spec": {"syncWindows": [always]}})));
    case.deploy_with(json!({"spec": {"project": team}}), &[settings("dark")]);
    case.wait_for_app("the app is out of sync", |app| app.text("/status/sync/status") == "OutOfSync");

    case.is_explained_as("sync-window", &[&team]);
    assert!(case.live("ConfigMap", "settings").is_null());
}

#[test]
fn a_pause_holds_a_commit_back() {
    let case = Case::new();
    let team = unique("team");
    case.lab.apply_object(&project(&team));
    case.deploy_with(json!({"spec": {"project": team}}), &[settings("dark")]);
    case.wait_until_well();
    case.gitops(&format!("pause-heal pause {} --reason stocktaking --yes", case.name)).run().exits(0);
    case.update(&[settings("light")]);
    case.wait_for_status("OutOfSync", "Healthy");

    case.is_explained_as("paused", &["stocktaking"]);
}

#[test]
fn a_project_does_not_permit_the_destination() {
    let case = Case::new();
    let team = unique("team");
    let elsewhere = json!({"spec": {"destinations": [{"server": "*", "namespace": "elsewhere"}]}});
    case.lab.apply_object(&project(&team).with(elsewhere));
    case.deploy_with(json!({"spec": {"project": team}}), &[settings("dark")]);
    case.wait_for_condition("allowed destinations");

    case.is_explained_as("project", &[&team]);
}

#[test]
fn a_repository_does_not_answer() {
    let case = Case::new();
    let server = Server::start(|_| None);
    let url = format!("{}/shop.git", server.url());
    case.deploy_with(json!({"spec": {"source": {"repoURL": url}}}), &[settings("dark")]);
    case.wait_for_condition("failed to list refs");

    case.is_explained_as("repository-unreachable", &[&url]);
}

#[test]
fn a_cluster_does_not_answer() {
    let case = Case::new();
    let server = Server::start_tls(case.lab.certificate(), |_| Some(response(503, Vec::new())));
    let url = format!("https://{}", server.address);
    let cluster = object("v1", "Secret", &case.name).with(json!({
        "metadata": {"labels": {"argocd.argoproj.io/secret-type": "cluster"}},
        "stringData": {"name": case.name, "server": url, "config": r#"{"tlsClientConfig": {"insecure": true}}"#},
    }));
    case.lab.apply_object(&cluster);
    case.deploy_with(json!({"spec": {"destination": {"server": url}}}), &[settings("dark")]);
    case.wait_for_condition("failed to get server version");

    case.is_explained_as("cluster-unreachable", &[&url]);
    // Argo CD would otherwise call the port after the server has given it up.
    case.lab.delete(&Resource::SECRETS, "argocd", &case.name);
}

#[test]
fn a_kustomization_names_a_file_that_is_not_there() {
    let case = Case::new();
    case.repository.write("work/kustomization.yaml", "resources: [configmap-settings.yaml, ingress.yaml]\n");
    case.deploy(&[settings("dark")]);
    case.wait_for_condition("ingress.yaml");

    case.is_explained_as("render-failed", &["ingress.yaml"]);
}

#[test]
fn the_apps_folder_is_committed_but_not_pushed() {
    let case = Case::new();
    let app = case.app_of(&case.name, "work");
    case.repository.write_object("app.yaml", &app);
    case.repository.push("Declare the shop");
    case.write("work", &[settings("dark")]);
    case.repository.commit("Add the shop's settings");
    case.lab.apply_object(&app);
    case.wait_for_condition("app path does not exist");

    case.is_explained_as("not-pushed", &["git push"]);
}

#[test]
fn a_mend_is_committed_but_not_pushed() {
    let case = Case::new();
    case.deploy(&[settings("dark")]);
    case.wait_until_well();
    case.write("work", &[settings("light")]);
    case.repository.commit("Lighten the theme");

    case.is_explained_as("not-pushed", &["git push"]);
}

#[test]
fn a_rolling_sync_waits_for_an_earlier_step() {
    let case = Case::new();
    let canary = unique("canary");
    case.write(&canary, &[deployment("web", "absent")]);
    case.write(&case.name, &[settings("dark")]);
    let template = case.app_of("{{app}}", "{{app}}").with(json!({
        "apiVersion": null, "kind": null, "metadata": {"labels": {"step": "{{app}}"}}, "spec": {"syncPolicy": null},
    }));
    let step = |app: &str| json!({"matchExpressions": [{"key": "step", "operator": "In", "values": [app]}]});
    let set =
        object("argoproj.io/v1alpha1", "ApplicationSet", &case.name).in_namespace("argocd").with(json!({"spec": {
            "generators": [{"list": {"elements": [{"app": canary}, {"app": case.name}]}}],
            "strategy": {"type": "RollingSync", "rollingSync": {"steps": [step(&canary), step(&case.name)]}},
            "template": template,
        }}));
    case.repository.write_object("set.yaml", &set);
    case.repository.push("Roll the shop out in steps");
    case.lab.apply_object(&set);
    case.wait_for_pod("ImagePullBackOff");
    wait_until("the second step waits", || {
        let set = case.lab.get(&Resource::APPLICATION_SETS, "argocd", &case.name);
        let mut steps = set.list("/status/applicationStatus").iter();
        steps.any(|step| step["application"] == case.name && step["status"] == "Waiting")
    });

    case.is_explained_as("image-pull", &[&image("absent")]);
    case.is_explained_with(&[&canary, "step 2"]);
    case.lab.delete(&Resource::APPLICATION_SETS, "argocd", &case.name);
}

#[test]
fn an_object_left_git_and_pruning_is_off() {
    let case = Case::new();
    let no_pruning = json!({"spec": {"syncPolicy": {"automated": {"prune": false}}}});
    case.deploy_with(no_pruning, &[settings("dark"), service("web")]);
    case.wait_until_well();
    case.repository.git(&["rm", "work/configmap-settings.yaml"]);
    case.update(&[]);
    case.wait_for_status("OutOfSync", "Healthy");

    case.is_explained_as("manual-sync", &["settings", "prun"]);
}

#[test]
fn the_destination_names_no_known_cluster() {
    let case = Case::new();
    case.deploy_with(json!({"spec": {"destination": {"server": null, "name": "retired"}}}), &[settings("dark")]);
    case.wait_for_condition("retired");

    case.is_explained_as("cluster-unreachable", &["retired"]);
}

#[test]
fn a_newer_commit_that_mends_nothing_is_not_blamed() {
    let case = Case::new();
    case.deploy(&[job("migrate", "absent").in_phase("PreSync"), service("web")]);
    case.wait_for_pod("ImagePullBackOff");
    case.repository.write("README.md", "The shop.\n");
    case.update(&[]);
    case.wait_for_sync("Running", "waiting for completion of hook");

    case.is_explained_as("image-pull", &[&image("absent")]);
}
