//! The `secret` step.

use base64::prelude::*;
use gitops_shared::argocd::secret_text;
use gitops_shared::cluster::Resource;
use gitops_shared::object::Object;
use gitops_tests::git::Repository;
use gitops_tests::lab::Lab;
use gitops_tests::plugins::Outcome;
use gitops_tests::unique;
use serde_json::json;

use super::{bootstrap, steps};

const PLANTED: &str = "planted-s3cr3t-value";

#[track_caller]
fn silent(outcome: Outcome) -> Outcome {
    let grep = std::process::Command::new("grep")
        .args(["-rl", "-e", PLANTED, "-e", &BASE64_STANDARD.encode(PLANTED)])
        .arg(outcome.home.path())
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&grep.stdout), "");
    outcome.never_says(PLANTED).never_says(&BASE64_STANDARD.encode(PLANTED))
}

#[test]
fn only_missing_keys_are_filled_in_and_no_value_is_shown() {
    let (lab, repository, namespace) = (Lab::bare(), Repository::default(), unique("auth"));
    repository.write("token.txt", format!("\u{feff}{PLANTED}\r\n"));
    repository.write("manifest.yaml", format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: applied, namespace: {namespace}}}\nstringData: {{key: {PLANTED}}}\n"));
    repository.write(
        "gitops.yaml",
        format!(
            "version: 1
bootstrap:
  - name: login
    secret:
      namespace: {namespace}
      name: login
      labels: {{argocd.argoproj.io/secret-type: repository}}
      keys:
        env: {{env: TOKEN}}
        file: {{file: token.txt}}
        command: {{command: [printenv, TOKEN]}}
        random: {{generate: {{bytes: 16, encoding: hex}}}}
        url: {{value: https://git.example.com/lab.git}}
  - {{name: applied, apply: {{path: manifest.yaml}}}}
"
        ),
    );
    let run = |arguments: &str| {
        silent(bootstrap(lab, &repository, arguments).env("TOKEN", PLANTED).env("RUST_LOG", "trace").run())
    };
    let value = |key: &str| secret_text(&lab.get(&Resource::SECRETS, &namespace, "login"), key);
    run("plan").exits(0).says("+ key env: from $TOKEN");
    run("plan -o markdown").exits(0);
    run("apply --yes --allow-commands").exits(0);
    assert_eq!(["env", "file", "command"].map(value), [PLANTED; 3]);
    assert_eq!(
        lab.get(&Resource::SECRETS, &namespace, "login").label("argocd.argoproj.io/secret-type"),
        Some("repository")
    );

    let first = value("random");
    lab.edit(&Resource::SECRETS, &namespace, "login", json!({"data": {"env": null}, "stringData": {"file": "theirs"}}));
    lab.edit(&Resource::SECRETS, &namespace, "applied", json!({"stringData": {"key": format!("{PLANTED}!")}}));
    run("verify").exits(1).says("data.key: differs");
    run("apply --yes").exits(0);
    assert_eq!(["env", "file", "random"].map(value), [PLANTED, "theirs", &first]);
    run("apply --yes --rotate login:random").exits(0);
    assert!(value("random") != first && value("random").len() == 32 && value("file") == "theirs");

    std::fs::remove_file(repository.checkout.join("token.txt")).unwrap();
    bootstrap(lab, &repository, "verify").run().exits(0);
    assert_eq!(
        steps(&bootstrap(lab, &repository, "verify --only login --as nobody").json().exits(3), "unknown"),
        ["login"]
    );
}

#[test]
fn a_value_that_is_misplaced_or_refused_is_not_shown_either() {
    let (lab, repository) = (Lab::bare(), Repository::default());
    for (rest, code) in [
        (format!("keys: {{k: {PLANTED}}}"), 2),
        (format!("keys: {{k: {{prompt: {PLANTED}}}}}"), 2),
        ("keys: {k: {command: [sh, -c, 'printenv TOKEN >&2; false']}}".to_owned(), 1),
        ("type: kubernetes.io/dockerconfigjson, keys: {.dockerconfigjson: {env: TOKEN}}".to_owned(), 1),
    ] {
        repository.write(
            "gitops.yaml",
            format!("version: 1\nbootstrap:\n  - {{name: s, secret: {{namespace: default, name: refused, {rest}}}}}\n"),
        );
        silent(bootstrap(lab, &repository, "apply --yes --allow-commands").env("TOKEN", PLANTED).run()).exits(code);
    }
}
