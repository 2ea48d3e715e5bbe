//! The same sources and sets are given to our model and to Argo CD, and the results must be equal.

use std::collections::BTreeSet;

use gitops_shared::argocd::SyncState;
use gitops_shared::cluster::Resource;
use gitops_shared::object::{Object, is_empty};
use gitops_shared::yaml;
use gitops_tests::charts::Charts;
use gitops_tests::git::Repository;
use gitops_tests::lab::{ArgoCd, Lab, Version, application};
use gitops_tests::plugins::Gitops;
use gitops_tests::{always_on_both_versions, wait_until};
use serde_json::{Value, json};

/// `files.txt` holds a repository: each `=== PATH` line begins a file.
fn files() -> impl Iterator<Item = (&'static str, &'static str)> {
    include_str!("files.txt").split("=== ").skip(1).map(|file| file.split_once('\n').unwrap())
}

fn publish(repository: &Repository, charts: &Charts, fill_in: &dyn Fn(&str) -> String) {
    let shop: Vec<_> = files()
        .filter_map(|(path, text)| {
            Some((path.strip_prefix("charts/shop/").filter(|file| *file != "Chart.yaml")?, text))
        })
        .collect();
    ["1.0.0", "1.2.0", "2.0.0"].iter().for_each(|version| drop(charts.publish("shop", version, &shop)));
    let map = |name: &str| format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n");
    // Before 3.1, Argo CD takes a file that begins with a brace for JSON.
    let lead = |path: &str, text: &str| if path.ends_with(".yaml") && text.starts_with('{') { "---\n" } else { "" };
    files().for_each(|(path, text)| repository.write(path, lead(path, text).to_owned() + &fill_in(text)));
    repository.write("saved/größe eins.yml", format!("\u{feff}{}", map("marked").replace('\n', "\r\n")));
    std::os::unix::fs::symlink("../plain/a.yaml", repository.checkout.join("saved/link.yaml")).unwrap();
    for tag in ["v1.0.0", "v1.1.0", "v2.0.0"] {
        repository.write("tagged/map.yaml", map(tag));
        repository.commit(tag);
        repository.git(&["tag", tag]);
    }
    repository.write("tagged/map.yaml", map("untagged"));
}

/// Without what Go's `omitempty` drops.
fn lean(value: &Value) -> Value {
    match value {
        Value::Object(map) => {
            map.iter().filter(|(_, value)| !is_empty(value)).map(|(key, value)| (key.clone(), lean(value))).collect()
        }
        Value::Array(items) => items.iter().map(lean).collect(),
        other => other.clone(),
    }
}

fn ids(objects: &[Value]) -> BTreeSet<[&str; 4]> {
    objects
        .iter()
        .filter(|object| object["hook"] != true)
        .map(|object| ["/group", "/kind", "/namespace", "/name"].map(|field| object.text(field)))
        .collect()
}

fn the_model_equals_argo_cd(version: Version) {
    let lab = Lab::start(version, ArgoCd::Running);
    let (repository, other, charts) = (Repository::default(), Repository::default(), Charts::new(&lab));
    other.write("values.yaml", "word: other-repository");
    other.push("values");
    let fill_in = |text: &str| {
        text.replace("REPO_URL", &repository.url).replace("OTHER_URL", &other.url).replace("CHARTS_URL", &charts.url())
    };
    publish(&repository, &charts, &fill_in);
    let registry = charts.registry("shop", &["1.0.0", "1.2.0"]);
    let fill_in = |text: &str| fill_in(text).replace("REGISTRY", &registry.address.to_string());
    lab.apply(&fill_in(include_str!("settings.yaml")));

    // A case whose name ends in `-v3` uses what 2.12.3 lacks.
    let cases = |text: &str| {
        let all = yaml::parse(&fill_in(text)).unwrap();
        all.entries("")
            .filter(|(name, _)| version == Version::V3 || !name.ends_with("-v3"))
            .map(|(name, case)| (name.clone(), case.clone()))
            .collect::<Vec<_>>()
    };
    let (sources, sets) = (cases(include_str!("sources.yaml")), cases(include_str!("sets.yaml")));
    assert!(sources.len() + sets.len() >= 30);
    for (name, source) in &sources {
        let mut app = application(name, "default", &repository.url, "", name);
        match source {
            Value::Array(_) => json_patch::merge(&mut app["spec"], &json!({"source": null, "sources": source})),
            _ => json_patch::merge(&mut app["spec"]["source"], source),
        }
        lab.create_namespace(name);
        repository.write_object(&format!("cases/{name}.yaml"), &app);
    }
    for (name, spec) in &sets {
        let mut template = application(name, "default", &repository.url, "plain", "default");
        json_patch::merge(
            &mut template,
            &json!({"apiVersion": null, "kind": null, "metadata": {"namespace": null}, "spec": {"syncPolicy": null}}),
        );
        let mut set = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "metadata": {"name": name, "namespace": "argocd"}, "spec": {"template": template}});
        json_patch::merge(&mut set["spec"], spec);
        repository.write_object(&format!("cases/{name}.yaml"), &set);
    }
    repository.push("cases");
    lab.apply_object(&application("root", "default", &repository.url, "cases", "argocd"));
    lab.wait_until_synced("root");
    for (name, _) in &sets {
        wait_until(&format!("set {name} has generated its apps"), || {
            let set = lab.get(&Resource::APPLICATION_SETS, "argocd", name);
            assert!(!set.has_condition("ErrorOccurred"), "{name}: {}", set.condition("ErrorOccurred"));
            set.has_condition("ResourcesUpToDate")
        });
    }
    for (name, _) in &sources {
        wait_until(&format!("{name} is compared"), || lab.app(name).status.sync.status != SyncState::NotCompared);
        assert_eq!(lab.app(name).complaint(), None, "{name}");
        lab.wait_until_synced(name);
    }
    wait_until("every app is compared", || {
        lab.list(&Resource::APPLICATIONS, "argocd").iter().all(|app| app.at("/status/sync/status").is_string())
    });

    let gitops = |arguments: &str| {
        Gitops::new(arguments).on(&lab).env("SSL_CERT_FILE", lab.certificate().0).in_folder(&repository.checkout).json()
    };
    let (model, live) = (gitops("audit apps --detail").exits(0), lab.list(&Resource::APPLICATIONS, "argocd"));
    let rows = model.document.list("/data/applications");
    assert_eq!(
        rows.iter().filter(|row| row["evaluated"] == true).map(|row| row.text("/name")).collect::<BTreeSet<_>>(),
        live.iter().map(Object::name).collect()
    );
    for (name, _) in &sets {
        assert!(rows.iter().any(|row| row["parent"] == *name), "set {name} generates nothing");
    }
    let mut differences = Vec::new();
    for (app, row) in live.iter().map(|app| (app, rows.iter().find(|row| row["name"] == app.name()).unwrap())) {
        let mut compare = |what: &str, ours: Value, theirs: Value| {
            differences.extend(
                (ours != theirs).then(|| format!("{} {what}:\n  ours    {ours}\n  Argo CD {theirs}", app.name())),
            )
        };
        compare("spec", lean(row.at("/declared/spec")), lean(&app["spec"]));
        compare("resources", json!(ids(row.list("/declared/objects"))), json!(ids(app.list("/status/resources"))));
        for field in
            ["labels", "annotations", "finalizers"].into_iter().filter(|_| row["parentKind"] == "ApplicationSet")
        {
            compare(field, row["declared"][field].clone(), app["metadata"][field].clone());
        }
    }
    // What Argo CD has applied must equal our render field by field, too.
    for (name, _) in &sources {
        let diff = gitops(&format!("pause-heal diff {name}"));
        differences.extend(
            (diff.ids("pass") != [("diff", name.as_str())] || !diff.ids("warn").is_empty()).then(|| diff.to_string()),
        );
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

always_on_both_versions!(the_model_equals_argo_cd);
