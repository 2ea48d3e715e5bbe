//! Every rule finds its own bad example, and nothing in its good one.

use std::collections::BTreeMap;

use gitops_fixtures::Scene;
use gitops_fixtures::fragments::{self, IN_THE_CLUSTER};
use gitops_fixtures::tools::with_helm;
use gitops_shared::Status;
use gitops_shared::object::{Object, is_built_in_cluster_scoped, set};
use gitops_shared::report::Report;
use serde_json::Value;

use super::{audit, live_apps, scene_of};
use crate::rules::{self, Level, Rule};

fn needing(need: &str) -> Vec<&'static Rule> {
    rules::ALL.into_iter().filter(|rule| rule.check.needs() == need).collect()
}

fn check(scene: &Scene, rule: &Rule, flags: &str) -> Report {
    let mut report = Report::default();
    audit(scene, &format!("--rule {} {flags}", rule.id), &mut report).unwrap();
    report
}

#[track_caller]
fn assert_found(rule: &Rule, report: &Report) {
    let (status, code) = if rule.level == Level::Fail { (Status::Fail, 1) } else { (Status::Warn, 0) };
    let is_found =
        report.results.iter().any(|found| found.id == rule.id && found.status == status && found.hint.is_some());
    assert!(is_found && report.exit_code() == code, "{}: {:#?}", rule.id, report.results);
}

#[track_caller]
fn assert_clean(rule: &Rule, report: &Report) {
    let passed: Vec<&str> =
        report.results.iter().filter(|found| found.status == Status::Pass).map(|found| found.id.as_str()).collect();
    assert!(passed == [rule.id] && report.exit_code() == 0, "{}: {:#?}", rule.id, report.results);
}

#[test]
fn of_the_repository() {
    with_helm(|| {
        let rules = needing("repository");
        assert_eq!(rules.len(), 31);
        for rule in rules {
            let scene = scene_of(rule.bad);
            let report = check(&scene, rule, "--offline --root root.yaml");
            assert_found(rule, &report);
            assert!(report.results[0].place.as_ref().unwrap().file.to_lowercase().ends_with(".yaml"), "{}", rule.id);
            fragments::write(&scene.repository, rule.good);
            assert_clean(rule, &check(&scene, rule, "--offline --root root.yaml"));
        }
    });
}

#[test]
fn of_the_remote() {
    let [rule] = needing("remote")[..] else { panic!("one rule needs only the remote") };
    let scene = scene_of("");
    scene.push();
    let colleague = scene.repository.cloned();
    fragments::write(&colleague, &rule.bad.replace("pushed by a colleague: ", ""));
    colleague.push("one more");
    assert_found(rule, &check(&scene, rule, "--no-cluster"));
    scene.repository.git(&["pull", "--quiet"]);
    assert_clean(rule, &check(&scene, rule, "--no-cluster"));
}

/// Live objects by kind and name. An example's object is merged into the one of its name.
struct Cluster {
    scene: Scene,
    fragments: BTreeMap<(String, String), Value>,
}

impl Cluster {
    fn add(&mut self, fragment: &Value) {
        let merged = self.fragments.entry((fragment.kind().into(), fragment.name().into())).or_default();
        json_patch::merge(merged, fragment);
        let mut object = fragments::completed(merged, &self.scene.repository.url);
        if object.name() == "argocd-cm" {
            set(&mut object, &["metadata", "labels", "app.kubernetes.io/part-of"], "argocd");
        }
        if object.namespace().is_empty() && !is_built_in_cluster_scoped(object.group(), object.kind()) {
            set(&mut object, &["metadata", "namespace"], "web");
        }
        self.scene.live(object);
    }

    fn take_in(&mut self, example: &str) -> &Scene {
        fragments::write(&self.scene.repository, example);
        self.scene.push();
        for (_, body) in fragments::sections(example).iter().filter(|(title, _)| title == IN_THE_CLUSTER) {
            fragments::objects(body).iter().for_each(|object| self.add(object));
        }
        &self.scene
    }
}

#[test]
fn of_the_cluster() {
    with_helm(|| {
        let rules = needing("cluster");
        assert_eq!(rules.len(), 22);
        for rule in rules {
            let mut cluster = Cluster { scene: scene_of(""), fragments: BTreeMap::new() };
            live_apps().iter().for_each(|app| cluster.add(app));
            assert_found(rule, &check(cluster.take_in(rule.bad), rule, ""));
            assert_clean(rule, &check(cluster.take_in(rule.good), rule, ""));
            assert_eq!(cluster.scene.writes(), [""; 0]);
        }
    });
}
