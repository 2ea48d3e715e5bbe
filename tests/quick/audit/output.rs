//! What is shown, what is silenced, and the formats.

use std::path::Path;
use std::process::Command;

use gitops_shared::object::Object;
use gitops_tests::plugins::Gitops;
use gitops_tests::{example, output_of};
use serde_json::{Value, json};

use super::{audit, fragments};

const BROKEN: &str = "# apps/shop é.yaml
kind: Application
metadata: {name: shop}
spec: {source: {path: nowhere}}
";

fn broken() -> gitops_tests::git::Repository {
    let repository = fragments::repository(&BROKEN.replace("shop é", "shop"));
    repository.git(&["add", "--all"]);
    repository.git(&["mv", "apps/shop.yaml", "apps/shop é.yaml"]);
    repository
}

#[test]
fn the_example_repository_raises_nothing() {
    let repository = example::publish_without_lab();
    let outcome = audit(&repository, "--no-cluster").json().exits(0);
    assert_eq!(
        (outcome.ids("warn"), outcome.document.text("/command")),
        (vec![("waves-do-not-wait", "root")], "audit check")
    );
    assert_eq!((outcome.ids("pass").len(), outcome.ids("skip").len()), (26, 22));
    audit(&repository, "--no-cluster --strict").run().exits(1).says("assuming the defaults");
    assert!(audit(&repository, "--no-cluster --advice").json().ids("warn").contains(&("default-project", "root")));
}

#[test]
fn a_fork_is_read_like_its_upstream_and_the_assumption_is_named() {
    let repository = example::publish_without_lab();
    let original = audit(&repository, "--offline").json().exits(0);
    repository.git(&["remote", "set-url", "origin", "https://git.example.com/fork.git"]);
    let fork = audit(&repository, "--offline").json().exits(0);
    assert_eq!((fork.ids("warn"), fork.ids("pass")), (original.ids("warn"), original.ids("pass")));
    audit(&repository, "--offline").run().exits(0).says("Assumed: the checkout is a fork or a mirror of");
    Gitops::new("bootstrap init --offline --config new.yaml").in_folder(&repository.checkout).run().exits(0);
    assert!(repository.read("new.yaml").contains("root-app.yaml"));
}

#[test]
fn a_finding_has_its_place_snippet_and_fix_and_repeats_are_grouped() {
    let repository = broken();
    let outcome = audit(&repository, "--offline").json().exits(1);
    let finding = outcome.results("fail")[0];
    let line = repository.read("apps/shop é.yaml").lines().position(|line| line.contains("nowhere")).unwrap() + 1;
    assert_eq!(
        [&finding["file"], &finding["line"], &finding["snippet"]],
        [&json!("apps/shop é.yaml"), &json!(line), &json!("path: nowhere")]
    );

    (0..30).for_each(|number| {
        fragments::write(
            &repository,
            &BROKEN
                .replace("shop é", "shop")
                .replace("shop", &format!("shop-{number}"))
                .replace("nowhere", &format!("nowhere-{number}")),
        )
    });
    let text =
        audit(&repository, "--offline").run().exits(1).says("and 25 more; --rule source-path-missing lists all 31");
    assert!(text.stdout.lines().count() < 24, "{text}");
    assert_eq!(
        audit(&repository, "--offline --rule source-path-missing").run().stdout.matches("does not exist").count(),
        31
    );
    audit(&repository, "--offline -o markdown")
        .run()
        .exits(1)
        .says("### fail: `source-path-missing`")
        .says("| and 21 more |");
    audit(&repository, "--offline --rule source-path-mising").run().exits(2).says("source-path-missing");
}

#[test]
fn a_finding_and_a_known_unknown_are_silenced_only_with_a_reason() {
    let repository = broken();
    fragments::write(
        &repository,
        "# apps/web.yaml\nkind: Application\nmetadata: {name: web}\nspec: {source: {plugin: {name: sops}}}\n",
    );
    let (check, app) = (|| audit(&repository, "--offline").json(), repository.read("apps/shop é.yaml"));
    repository.write("apps/shop é.yaml", format!("# gitops-ignore source-path-missing\n{app}"));
    check().exits(1).says("lacks its reason");
    repository.write("apps/shop é.yaml", format!("# gitops-ignore source-path-missing: it lands on Monday\n{app}"));
    assert_eq!(check().exits(3).says("(silenced: it lands on Monday)").ids("unknown"), [("not-evaluated", "web")]);

    let ignoring = |entry: &str| {
        repository.write("gitops.yaml", format!("version: 1\naudit:\n  ignore:\n    - {entry}\n"));
        check()
    };
    ignoring("{rule: not-evaluated, subject: 'w*', reason: A plugin decrypts it.}").exits(0);
    ignoring("{rule: not-evaluated, subject: other, reason: A plugin decrypts it.}").exits(3);
    ignoring("{rule: not-evaluated}").exits(2).says("missing key `reason`");
    ignoring("{rule: not-evaluatd, reason: a}").exits(2).says("did you mean not-evaluated?").says("\"line\": 4");
}

fn sarif_schema() -> Value {
    let mut cargo = Command::new(env!("CARGO"));
    let metadata: Value =
        serde_json::from_str(&output_of(cargo.args(["metadata", "--format-version=1", "--locked"]))).unwrap();
    let package = metadata.list("/packages").iter().find(|package| package["name"] == "serde-sarif").unwrap();
    serde_json::from_slice(
        &std::fs::read(Path::new(package.text("/manifest_path")).with_file_name("src/schema.json")).unwrap(),
    )
    .unwrap()
}

#[test]
fn the_sarif_is_valid() {
    let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
    compiler.enable_format_assertions();
    compiler.add_resource("sarif.json", sarif_schema()).unwrap();
    let schema = compiler.compile("sarif.json", &mut schemas).unwrap();
    let repository = broken();
    repository.push("broken");
    repository.git(&["rm", "--quiet", "web/page.yaml"]);
    for (arguments, code) in [("--offline", 1), ("impact --offline", 1), ("--offline --root absent.yaml", 2)] {
        let mut log = audit(&repository, &format!("{arguments} -o sarif")).run().exits(code).document;
        schemas.validate(&log, schema).unwrap_or_else(|fault| panic!("{fault:#}"));
        assert_eq!(log.text("/runs/0/results/0/level"), "error");
        log["runs"][0]["results"][0]["level"] = "fail".into();
        assert!(schemas.validate(&log, schema).is_err());
    }
    audit(&repository, "--offline -o sarif").run().says("apps/shop%20%C3%A9.yaml");
}

#[test]
fn explain_needs_no_checkout_and_no_cluster() {
    Gitops::new("audit explain waves-do-not-wait")
        .run()
        .exits(0)
        .says("resource.customizations.health.argoproj.io_Application");
    Gitops::new("audit explain waves").run().exits(2).says("waves-do-not-wait");
}
