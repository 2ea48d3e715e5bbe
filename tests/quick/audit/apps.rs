//! `audit apps` from the checkout alone.

use gitops_shared::object::Object;
use gitops_tests::apps::{column, with_root};
use gitops_tests::git::Repository;
use gitops_tests::lab::application;
use gitops_tests::plugins::{Gitops, Outcome};
use serde_json::json;

fn offline(repository: &Repository) -> Gitops {
    Gitops::new("audit apps --offline").in_folder(&repository.checkout)
}

#[test]
fn files_as_people_save_them_give_the_same_tree() {
    let repository = with_root(&["web"]);
    let (clean, tree) = (repository.read("apps/web.yaml"), |outcome: &Outcome| {
        column(outcome, |app| json!([app["parent"], app["resources"]]))
    });
    let expected = json!({"root": [null, 1], "web": ["root", 1]});
    assert_eq!(tree(&offline(&repository).json().exits(0)), expected);
    repository.git(&["rm", "--quiet", "apps/web.yaml"]);
    for (file, text) in [
        ("apps/web.yml", clean.replace('\n', "\r\n")),
        ("apps/größe eins.yaml", format!("\u{feff}{clean}")),
        ("apps/web.yaml", format!("# ours\n---\n---\n{clean}---\n# nothing\n")),
        ("apps/web.yaml", format!("x-name: &name web\n{}", clean.replace("name: web", "name: *name"))),
    ] {
        repository.write(file, text);
        assert_eq!(tree(&offline(&repository).json().exits(0)), expected, "{file}");
        std::fs::remove_file(repository.checkout.join(file)).unwrap();
    }
}

#[test]
fn a_broken_file_is_named_with_its_line_and_the_rest_goes_on() {
    let repository = with_root(&["web", "db"]);
    repository.write("work/db/map.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: db\n bad: [\n");
    repository
        .write_object("attic/old.yaml", &application("old", "default", &repository.url, "no/such/path", "default"));
    let outcome = offline(&repository).json().exits(1);
    let places: Vec<_> = outcome
        .results("fail")
        .iter()
        .map(|result| json!([result["subject"], result["file"], result["line"]]))
        .collect();
    assert_eq!(places, [json!(["db", "work/db/map.yaml", 5])]);
    assert_eq!(column(&outcome, |app| app["evaluated"].clone()), json!({"root": true, "web": true, "db": false}));
    assert_eq!(outcome.document.text("/data/unreached/0/name"), "old");
}

#[test]
fn what_cannot_be_evaluated_is_unknown_for_that_app_alone() {
    let repository = with_root(&["web", "jsonnet"]);
    repository.write("work/jsonnet/main.jsonnet", "import '/opt/library.libsonnet'");
    let mut plugin = application("plugin", "default", &repository.url, "work/web", "default");
    plugin["spec"]["source"]["plugin"] = json!({"name": "vault"});
    repository.write_object("apps/plugin.yaml", &plugin);
    let template = application("x", "default", &repository.url, "work/web", "default");
    let spec = json!({"generators": [{"pullRequest": {"gitea": {}}}], "template": template});
    repository.write_object("apps/previews.yaml", &json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "metadata": {"name": "previews"}, "spec": spec}));
    let outcome = offline(&repository).json().exits(3);
    assert_eq!(outcome.ids("unknown"), ["jsonnet", "plugin", "previews"].map(|subject| ("not-evaluated", subject)));
    assert_eq!(column(&outcome, |app| app["resources"].clone())["web"], 1);
    offline(&repository).arg("--allow=not-evaluated").run().exits(0);
}

#[test]
fn a_self_managed_root_and_a_cycle_end() {
    let repository = Repository::default();
    for (file, name, path) in [("a/self.yaml", "self", "a"), ("b/one.yaml", "one", "c"), ("c/two.yaml", "two", "b")] {
        repository.write_object(file, &application(name, "default", &repository.url, path, "argocd"));
    }
    repository.push("cycles");
    assert_eq!(
        column(&offline(&repository).json().exits(0), |app| app["parent"].clone()),
        json!({"self": null, "one": null, "two": "one"})
    );
}

#[test]
fn an_app_whose_kind_is_misspelt_is_named() {
    let repository = Repository::default();
    repository.write_object("root.yaml", &application("root", "default", &repository.url, "apps", "argocd"));
    repository.write("web/README.md", "");
    repository.write_object("apps/web.yaml", &application("web", "default", &repository.url, "web", "web"));
    let mut shop = application("shop", "default", &repository.url, "web", "shop");
    shop["kind"] = "Aplication".into();
    repository.write_object("apps/shop.yaml", &shop);
    repository.push("a slip");
    let outcome = offline(&repository).json().exits(0).says("it must be Application");
    assert_eq!(outcome.ids("warn"), [("misspelled-kind", "root")]);
    offline(&repository).run().says("apps/shop.yaml");
}
