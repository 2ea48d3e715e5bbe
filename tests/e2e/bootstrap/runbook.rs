//! A runbook with every kind of step, from an empty cluster.

use std::process::Stdio;

use gitops_shared::cluster::Resource;
use gitops_shared::object::Object;
use gitops_shared::yaml;
use gitops_tests::charts::Charts;
use gitops_tests::git::Repository;
use gitops_tests::http::{Server, response};
use gitops_tests::lab::{ArgoCd, Lab, Version, application, light_argocd_crds, project};
use gitops_tests::proxy::{Fault, Proxy};
use gitops_tests::wait_until;
use serde_json::{Value, json};

use super::{bootstrap, checks, steps};

const STEPS: [&str; 10] = [
    "argocd-crds",
    "argocd",
    "behind-ingress",
    "server-up",
    "traefik",
    "operator-crds",
    "oauth",
    "label-namespace",
    "dns",
    "root",
];
const UNATTENDED: &str = "apply --yes --allow-commands --confirm dns";

const ARGO_CD_CHART: &str = r#"
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm, labels: {app.kubernetes.io/part-of: argocd}}, data: {url: "{{ .Values.url }}"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cmd-params-cm}, data: {server.insecure: "false"}}
---
{apiVersion: v1, kind: Secret, metadata: {name: argocd-secret, labels: {app.kubernetes.io/part-of: argocd}}, stringData: {server.secretkey: lab}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: argocd-server}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: server}}
  template: {metadata: {labels: {app: server}}, spec: {containers: [{name: server, image: argocd}]}}
"#;

fn crd(kind: &str, release: &str) -> String {
    let (plural, schema) = (
        format!("{}s", kind.to_lowercase()),
        json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}),
    );
    yaml::to_string(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.example.com"), "labels": {"app.kubernetes.io/version": release}},
        "spec": {"group": "example.com", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]},
    }))
}

fn operator(charts: &Charts, version: &str) -> Value {
    let mut app = application("operator", "platform", &charts.url(), "", "default");
    json_patch::merge(
        &mut app["spec"]["source"],
        &json!({"path": null, "chart": "operator", "targetRevision": version, "helm": {"skipCrds": true}}),
    );
    app
}

/// The root's project is one that only the root itself would create.
fn publish(charts: &Charts, server: &Server) -> Repository {
    let repository = Repository::default();
    charts.publish("argo-cd", "1.0.0", &[("templates/all.yaml", ARGO_CD_CHART)]);
    for version in ["1.0.0", "1.1.0"] {
        charts.publish(
            "operator",
            version,
            &[
                ("crds/crd.yaml", &crd("Widget", version)),
                ("templates/one.yaml", "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: one}"),
            ],
        );
    }
    repository.write(
        "gitops.yaml",
        include_str!("runbook.yaml").replace("SERVER", &server.url()).replace("CHARTS", &charts.url()),
    );
    repository.write("bootstrap/values.yaml", "url: https://argocd.example.com\nreplicas: 1\n");
    repository.write("bootstrap/traefik/kustomization.yaml", "resources: [config.yaml, crd.yaml, namespace.yaml]\n");
    repository.write("bootstrap/traefik/config.yaml", "apiVersion: example.com/v1\nkind: HelmChartConfig\nmetadata: {name: traefik, namespace: edge}\nspec: {trust: all}\n");
    repository.write("bootstrap/traefik/crd.yaml", crd("HelmChartConfig", "1.0.0"));
    repository.write("bootstrap/traefik/namespace.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {name: edge}\n");
    repository.write_object("root.yaml", &application("root", "platform", &repository.url, "apps", "argocd"));
    repository.write_object("apps/project.yaml", &project("platform"));
    repository.write_object("apps/operator.yaml", &operator(charts, "1.0.0"));
    repository.push("runbook");
    repository
}

/// Kills a run as soon as its first real write has been carried out. False if it made none.
fn killed_after_one_write(lab: &Lab, repository: &Repository, only: &str) -> bool {
    let proxy = Proxy::injecting(lab, |calls| match calls.iter().filter(|call| call.is_write()).count() {
        0 => None,
        1 if calls[calls.len() - 1].is_write() => Some(Fault::CutAfter),
        _ => Some(Fault::CutBefore),
    });
    let mut run =
        bootstrap(lab, repository, &format!("{UNATTENDED} --only {only}")).env("KUBECONFIG", &proxy.kubeconfig);
    let mut child = run.command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the run ends or is cut", || child.try_wait().unwrap().is_some() || proxy.writes().len() > 1);
    child.kill().and_then(|()| child.wait()).unwrap();
    !proxy.writes().is_empty()
}

#[test]
fn every_kind_of_step_runs_resumes_and_is_verified() {
    let mut lab = Lab::start(Version::preferred(), ArgoCd::Absent);
    let crds: String = light_argocd_crds(lab.version).iter().map(|crd| format!("---\n{crd}\n")).collect();
    let (charts, server) =
        (Charts::new(Lab::bare()), Server::start(move |_| Some(response(200, crds.clone().into_bytes()))));
    let repository = publish(&charts, &server);

    let proxy = Proxy::watching(&lab);
    let watched =
        |lab: &Lab, arguments: &str| bootstrap(lab, &repository, arguments).env("KUBECONFIG", &proxy.kubeconfig).json();
    assert_eq!(steps(&watched(&lab, "plan --allow-commands").exits(0), "pending"), STEPS);
    assert_eq!(steps(&watched(&lab, "plan").exits(3), "unknown"), ["label-namespace"]);
    watched(&lab, "apply --yes").exits(2).says("--allow-commands");
    assert_eq!(proxy.writes(), [""; 0]);

    // Each step is killed at its first write, and the next run goes on from there.
    for step in STEPS {
        if step == "root" {
            lab.start_controllers();
        }
        if !["argocd", "server-up", "label-namespace"].contains(&step) {
            assert!(killed_after_one_write(&lab, &repository, step), "{step}");
        }
        let flags = if step == "root" { String::new() } else { format!("--only {step}") };
        lab.with_rollouts(|| bootstrap(&lab, &repository, &format!("{UNATTENDED} {flags}")).run().exits(0));
    }
    let argocd_server = lab.get(&Resource::DEPLOYMENTS, "argocd", "argocd-server");
    assert_eq!(
        (argocd_server.at("/spec/replicas"), argocd_server.at("/metadata/generation")),
        (&json!(2), &json!(2)),
        "restarted once"
    );
    assert!(lab.app("operator").is_synced());
    assert_eq!(steps(&watched(&lab, UNATTENDED).exits(0), "pass"), STEPS);
    assert_eq!(steps(&watched(&lab, "verify --allow-commands").exits(0).says("confirmed by admin"), "pass"), STEPS);
    assert_eq!(proxy.writes(), [""; 0]);

    for (step, damage, named) in [
        (
            "argocd-crds",
            r#"patch crd appprojects.argoproj.io --type=merge -p {"spec":{"names":{"shortNames":["p"]}}}"#,
            "shortNames",
        ),
        ("argocd", r#"-n argocd patch cm argocd-cm -p {"data":{"url":"other"}}"#, "data.url"),
        (
            "behind-ingress",
            r#"-n argocd patch cm argocd-cmd-params-cm -p {"data":{"server.insecure":"no"}}"#,
            "server.insecure",
        ),
        (
            "server-up",
            r#"-n argocd patch deploy argocd-server --subresource=status --type=merge -p {"status":{"observedGeneration":1}}"#,
            "latest spec",
        ),
        ("traefik", r#"-n edge patch helmchartconfig traefik --type=merge -p {"spec":{"trust":"none"}}"#, "spec.trust"),
        (
            "operator-crds",
            "label --overwrite crd widgets.example.com app.kubernetes.io/version=0.9.0",
            "0.9.0 -> 1.0.0",
        ),
        ("oauth", r#"-n auth patch secret oauth2-proxy -p {"data":{"cookie":null}}"#, "key cookie"),
        ("label-namespace", "label namespace auth tier-", "its check"),
        ("dns", "-n kube-system delete cm kubectl-gitops-confirmations", "nobody has confirmed"),
        (
            "root",
            r#"-n argocd patch app root --type=merge -p {"spec":{"source":{"directory":{"recurse":true}}}}"#,
            "spec.source.directory.recurse",
        ),
    ] {
        lab.kubectl(&damage.split(' ').collect::<Vec<_>>());
        let verified = bootstrap(&lab, &repository, "verify --allow-commands").json().exits(1).says(named);
        assert!(verified.ids("fail").iter().all(|(id, _)| *id == step), "{step}: {verified}");
        lab.with_rollouts(|| bootstrap(&lab, &repository, UNATTENDED).run().exits(0));
    }

    repository.write_object("apps/operator.yaml", &operator(&charts, "1.1.0"));
    assert_eq!(
        steps(&bootstrap(&lab, &repository, "plan --allow-commands").json().exits(0), "pending"),
        ["operator-crds"]
    );

    // Once an app has the release, the step leaves it alone, and the patch is in danger.
    let mut own = application("argocd", "platform", &charts.url(), "", "argocd");
    json_patch::merge(
        &mut own["spec"],
        &json!({"syncPolicy": null, "source": {"path": null, "chart": "argo-cd", "targetRevision": "1.0.0", "helm": {"values": "replicas: 1"}}}),
    );
    lab.apply_object(&own);
    wait_until("the app is compared", || !lab.app("argocd").status.resources.is_empty());
    repository.write("bootstrap/values.yaml", "url: changed\n");
    let planned = bootstrap(&lab, &repository, "plan --only argocd --only behind-ingress")
        .json()
        .exits(0)
        .says("app argocd manages this release now");
    assert_eq!((steps(&planned, "pass").len(), checks(&planned, "warn")), (2, vec!["app-reverts"]));
}

#[test]
fn every_broken_input_is_named_before_the_first_write() {
    let (lab, repository) = (Lab::bare(), Repository::default());
    repository.write("fine.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {name: never-made}\n");
    repository.write("broken.yaml", "kind: A\n b: [\n");
    repository.write(
        "gitops.yaml",
        "version: 1
bootstrap:
  - {name: fine, apply: {path: fine.yaml}}
  - {name: absent, apply: {path: absent.yaml}}
  - {name: broken, apply: {path: broken.yaml}}
  - {name: unset, secret: {namespace: a, name: b, keys: {k: {env: UNSET}}}}
  - {name: unquoted, patch: {kind: ConfigMap, name: c, merge: {data: {flag: true}}}}
  - name: blanks
    patch: {kind: ConfigMap, name: c, merge: {data: {a: (input ONE), b: (input TWO)}}}
    inputs: {ONE: {env: FIRST}, TWO: {env: SECOND}}
",
    );
    let outcome = bootstrap(lab, &repository, "apply --yes").json().exits(2).says("UNSET").says("FIRST").says("SECOND");
    assert_eq!(steps(&outcome, "fail"), ["absent", "broken", "unset", "unquoted", "blanks", "blanks", "error"]);
    assert!(lab.get(&Resource::NAMESPACES, "", "never-made").is_null());
    bootstrap(lab, &repository, "apply --yes --only fine").run().exits(0);
    assert_eq!(lab.get(&Resource::NAMESPACES, "", "never-made").name(), "never-made");
}

#[test]
fn a_person_is_guided_and_yes_confirms_nothing() {
    let (lab, repository, name) = (Lab::bare(), Repository::default(), gitops_tests::unique("guided"));
    repository.write("namespace.yaml", format!("apiVersion: v1\nkind: Namespace\nmetadata: {{name: {name}}}\n"));
    repository.write(
        "gitops.yaml",
        format!(
            "version: 1
bootstrap:
  - {{name: space, why: Things need a home., apply: {{path: namespace.yaml}}}}
  - {{name: {name}, manual: {{instructions: Plug the cable in.}}}}
  - {{name: token, secret: {{namespace: {name}, name: token, keys: {{value: {{prompt: true}}}}}}}}
"
        ),
    );
    bootstrap(lab, &repository, &format!("apply --yes --only {name}"))
        .run()
        .exits(1)
        .says("Plug the cable in.")
        .says("--yes does not confirm it");
    let (mut terminal, _home) = bootstrap(lab, &repository, "apply").on_terminal();
    let mut screen = String::new();
    for (question, answer) in [
        ("why: Things need a home.", None),
        ("quit", Some("")),
        ("Have you done this?", Some("y")),
        ("quit", Some("")),
        ("Value of value", Some("typed-secret")),
    ] {
        screen += &terminal.exp_string(question).unwrap();
        if let Some(answer) = answer {
            terminal.send_line(answer).unwrap();
        }
    }
    screen += &terminal.exp_eof().unwrap();
    assert!(screen.contains("3 changed") && !screen.contains("typed-secret"), "{screen}");
    assert_eq!(
        gitops_shared::argocd::secret_text(&lab.get(&Resource::SECRETS, &name, "token"), "value"),
        "typed-secret"
    );
}
