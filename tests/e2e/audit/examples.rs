//! Every rule finds its own bad example, and nothing in its good one.

use std::collections::BTreeMap;

use gitops_shared::cluster::{Patch, Write};
use gitops_shared::object::{Object, set};
use gitops_tests::git::Repository;
use gitops_tests::lab::{ArgoCd, Lab, Version};
use gitops_tests::plugins::{Gitops, Outcome};
use gitops_tests::proxy::Proxy;
use gitops_tests::wait_until;
use serde_json::{Value, json};

use super::audit;
use super::fragments::{self, IN_THE_CLUSTER};

fn rules(needs: &str) -> Vec<Value> {
    let all = Gitops::new("audit explain").json().exits(0).document["data"]["rules"].take();
    all.list("").iter().filter(|rule| rule["needs"] == needs).cloned().collect()
}

#[track_caller]
fn assert_found(rule: &Value, outcome: &Outcome) {
    let found = outcome.results(if rule["level"] == "fail" { "fail" } else { "warn" });
    assert!(
        found.iter().any(|finding| finding["id"] == rule["id"] && finding["hint"].is_string()),
        "{}: {outcome}",
        rule["id"]
    );
    assert_eq!(outcome.code, Some(i32::from(rule["level"] == "fail")), "{outcome}");
}

#[track_caller]
fn assert_clean(rule: &Value, outcome: &Outcome) {
    assert_eq!((outcome.code, outcome.ids("pass")), (Some(0), vec![(rule.text("/id"), "")]), "{outcome}");
}

#[test]
fn of_the_repository() {
    let rules = rules("repository");
    assert_eq!(rules.len(), 26);
    for rule in &rules {
        let repository = fragments::repository(rule.text("/bad"));
        let check = || audit(&repository, &format!("--offline --root root.yaml --rule {}", rule.text("/id"))).json();
        let outcome = check();
        assert_found(rule, &outcome);
        assert!(outcome.document.text("/results/0/file").ends_with(".yaml"), "{outcome}");
        fragments::write(&repository, rule.text("/good"));
        assert_clean(rule, &check());
    }
}

#[test]
fn of_the_remote() {
    let [rule] = &rules("remote")[..] else { panic!("one rule needs only the remote") };
    let repository = fragments::repository("");
    repository.push("apps");
    let (colleague, check) = (repository.cloned(), || audit(&repository, "--no-cluster --rule stale-checkout").json());
    fragments::write(&colleague, &rule.text("/bad").replace("pushed by a colleague: ", ""));
    colleague.push("one more");
    assert_found(rule, &check());
    repository.git(&["pull", "--quiet"]);
    assert_clean(rule, &check());
}

/// Live objects by kind and name. An example's object is merged into the one of its name.
struct Cluster<'a> {
    lab: &'a Lab,
    objects: BTreeMap<(String, String), Value>,
}

impl Cluster<'_> {
    fn add(&mut self, fragment: &Value, repository: &Repository) {
        let object = self.objects.entry((fragment.kind().into(), fragment.name().into())).or_insert_with(|| json!({}));
        json_patch::merge(object, fragment);
        let mut whole = fragments::completed(object, &repository.url);
        if whole.name() == "argocd-cm" {
            set(&mut whole, &["metadata", "labels", "app.kubernetes.io/part-of"], "argocd");
        }
        let address = self.lab.cluster.address_of(&whole, "web").unwrap().unwrap();
        self.lab.cluster.patch::<Value>(&address, Patch::Apply(&whole), Write::REAL).unwrap();
        if whole.kind() == "Deployment" && whole["status"].is_object() {
            self.lab
                .cluster
                .patch::<Value>(
                    &address.subresource("status"),
                    Patch::Merge(
                        &json!({"status": {"replicas": 1, "readyReplicas": whole.at("/status/readyReplicas")}}),
                    ),
                    Write::REAL,
                )
                .unwrap();
        }
    }

    fn take_in(&mut self, example: &str, repository: &Repository) {
        fragments::write(repository, example);
        repository.push("example");
        for (_, body) in fragments::sections(example).iter().filter(|(title, _)| title == IN_THE_CLUSTER) {
            fragments::objects(body).iter().for_each(|object| self.add(object, repository));
        }
    }

    fn clear(self, repository: &Repository) {
        for object in self
            .objects
            .values()
            .filter(|object| object.name() != "argocd-cm")
            .map(|object| fragments::completed(object, &repository.url))
        {
            let address = self.lab.cluster.address_of(&object, "web").unwrap().unwrap();
            self.lab.delete(
                &address.resource,
                if address.namespace.is_empty() { "web" } else { &address.namespace },
                &address.name,
            );
        }
    }
}

/// No controller runs here, so a status stays as the example has it. `incidents` has the real ones.
#[test]
fn of_the_cluster() {
    let (lab, rules) = (Lab::start(Version::preferred(), ArgoCd::Idle), rules("cluster"));
    assert_eq!(rules.len(), 17);
    lab.create_namespace("web");
    let proxy = Proxy::watching(&lab);
    for rule in &rules {
        let (repository, mut cluster) = (fragments::repository(""), Cluster { lab: &lab, objects: BTreeMap::new() });
        let web = json!({"group": "argoproj.io", "kind": "Application", "namespace": "argocd", "name": "web", "status": "Synced"});
        let healthy = json!({"sync": {"status": "Synced"}, "health": {"status": "Healthy"}, "reconciledAt": lab.cluster.now().strftime("%FT%TZ").to_string()});
        cluster.add(&json!({"kind": "Application", "metadata": {"name": "web"}, "status": healthy}), &repository);
        cluster.add(&json!({"kind": "Application", "metadata": {"name": "root"}, "spec": {"source": {"path": "apps"}, "destination": {"namespace": "argocd"}}, "status": healthy}), &repository);
        cluster.add(
            &json!({"kind": "Application", "metadata": {"name": "root"}, "status": {"resources": [web]}}),
            &repository,
        );
        let mut check = |example: &str, is_settled: fn(&Outcome) -> bool| {
            // The real CRD demands the request that an operation answers.
            cluster.take_in(
                &example.replace("operationState: {", "operationState: {operation: {}, startedAt: (a day ago), "),
                &repository,
            );
            let run = || {
                audit(&repository, &format!("--rule {}", rule.text("/id"))).env("KUBECONFIG", &proxy.kubeconfig).json()
            };
            // Reports read the API server's cache, which may be a moment old.
            let (mut outcome, mut tries) = (run(), 0..3);
            wait_until("the cache is current", || {
                is_settled(&outcome) || tries.next().is_none() || {
                    outcome = run();
                    false
                }
            });
            outcome
        };
        assert_found(rule, &check(rule.text("/bad"), |outcome| outcome.ids("pass").is_empty()));
        assert_clean(rule, &check(rule.text("/good"), |outcome| !outcome.ids("pass").is_empty()));
        cluster.clear(&repository);
    }
    assert_eq!(proxy.writes(), [""; 0]);
}
