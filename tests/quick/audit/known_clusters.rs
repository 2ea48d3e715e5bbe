//! The clusters generator with the clusters that the repository tells of.

use gitops_shared::object::Object;
use gitops_tests::git::Repository;
use gitops_tests::impact::predicted;
use gitops_tests::plugins::Outcome;

use super::clusters::{SHOP, set, shops};
use super::{audit, fragments};

const LABEL: &str = "argocd.argoproj.io/secret-type: cluster";

fn secret(folder: &str, name: &str, env: &str) -> String {
    format!(
        "# {folder}/{name}.yaml\nkind: Secret\nmetadata: {{name: {name}, namespace: argocd, labels: {{{LABEL}, env: {env}}}}}\nstringData: {{name: {name}, server: 'https://{name}.example.com', config: PLANTED}}\n"
    )
}

fn saved(hubs: &[(&str, &str, &str)]) -> String {
    let hub = |(context, roots, clusters): &(&str, &str, &str)| {
        format!("- {{context: {context}, roots: [{roots}], clusters: [{clusters}]}}\n")
    };
    format!("version: 1\nhubs:\n{}", hubs.iter().map(hub).collect::<String>())
}

fn entry(name: &str, env: &str) -> String {
    format!("{{name: {name}, server: 'https://{name}.example.com', labels: {{env: {env}}}}}")
}

fn with_shop(more: &str) -> Repository {
    fragments::repository(&[SHOP, &set("prod", "env: prod", "shop"), more].concat())
}

fn apps(outcome: &Outcome, action: &str) -> Vec<String> {
    let changes = predicted(outcome, action);
    changes.iter().filter_map(|change| change.strip_prefix("Application argocd/")).map(str::to_owned).collect()
}

#[test]
fn secrets_in_git_feed_the_generator_wherever_they_are_applied_to_argo_cd() {
    let registry = |namespace: &str, server: &str| {
        format!(
            "# apps/registry.yaml\nkind: Application\nmetadata: {{name: registry}}\nspec: {{source: {{path: registry}}, destination: {{namespace: {namespace}, server: '{server}'}}}}\n"
        )
    };
    let home = "https://kubernetes.default.svc";
    let repository =
        with_shop(&[registry("argocd", home), secret("apps", "paris", "prod"), secret("apps", "rome", "dev")].concat());
    repository.write("registry/Chart.yaml", "apiVersion: v2\nname: registry\nversion: 1.0.0\n");
    repository.write(
        "registry/templates/oslo.yaml",
        format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: oslo, labels: {{{LABEL}, env: prod}}}}\nstringData: {{name: oslo, server: 'https://oslo.example.com'}}\n"),
    );
    assert_eq!(shops(&repository, ""), ["shop-oslo", "shop-paris"]);
    let outcome = audit(&repository, "--offline").json().exits(0).never_says("PLANTED");
    assert_eq!(outcome.document.text("/data/coverage/clusters/0/from/0"), "Secrets in git");
    audit(&repository, "--offline").run().says("Clusters: oslo, paris and rome, from Secrets in git");

    for elsewhere in [registry("other", home), registry("argocd", "https://paris.example.com")] {
        fragments::write(&repository, &elsewhere);
        assert_eq!(shops(&repository, ""), ["shop-paris"]);
    }
}

#[test]
fn a_secret_that_is_applied_by_hand_counts_unless_a_root_is_picked() {
    let repository = with_shop(&[secret("setup", "paris", "prod"), secret("examples", "rome", "prod")].concat());
    assert_eq!(shops(&repository, ""), ["shop-paris"]);
    assert!(shops(&repository, "--root root.yaml")[0].starts_with("shop-stand-in"));
}

#[test]
fn a_generated_app_may_register_a_further_cluster() {
    let spokes = "# apps/spokes.yaml\nkind: ApplicationSet\nmetadata: {name: spokes}\nspec:\n  generators: [{clusters: {selector: {matchLabels: {env: hub}}}}]\n  template: {metadata: {name: 'spokes-{{name}}'}, spec: {source: {path: 'spokes/{{name}}'}}}\n";
    let repository =
        with_shop(&[spokes, &secret("apps", "hub", "hub"), &secret("spokes/hub", "paris", "prod")].concat());
    assert_eq!(shops(&repository, ""), ["shop-paris"]);
}

#[test]
fn a_selector_that_no_cluster_in_git_matches_is_still_checked() {
    let repository = with_shop(&secret("apps", "rome", "dev"));
    audit(&repository, "--offline").json().exits(0).never_says("generates no app");
    fragments::write(&repository, &set("prod", "env: prod", "shpo"));
    audit(&repository, "--offline").run().exits(1).says("the source path shpo does not exist");

    // Argo CD's own list is whole.
    repository.write("gitops-clusters.yaml", saved(&[("hub", "apps", &entry("rome", "dev"))]));
    audit(&repository, "--offline").run().exits(0).says("generates no app");
}

#[test]
fn what_a_store_holds_is_not_guessed() {
    let external = |env: &str| {
        format!(
            "# apps/paris.yaml\napiVersion: external-secrets.io/v1\nkind: ExternalSecret\nmetadata: {{name: paris}}\nspec: {{target: {{template: {{metadata: {{labels: {{{LABEL}, env: '{env}'}}}}, data: {{name: '{{{{ .name }}}}', server: '{{{{ .url }}}}'}}}}}}}}\n"
        )
    };
    let repository = fragments::repository(&[SHOP, &set("prod", "env: prod", "{{name}}"), &external("prod")].concat());
    audit(&repository, "--offline").json().exits(0).says("its source needs the cluster's name");

    repository.write("gitops.yaml", "version: 1\nregisteredClusters: [{name: shop, secret: paris}]\n");
    assert_eq!(shops(&repository, ""), ["shop-shop"]);
    audit(&repository, "--offline").json().exits(0).never_says("needs the cluster's");

    // The label may not be `prod`, so the app may not exist.
    fragments::write(&repository, &[set("prod", "env: prod", "shpo"), external("{{ .env }}")].concat());
    audit(&repository, "--offline").json().exits(0).says("if there is a cluster shop with env=prod");
    fragments::write(&repository, &external("prod"));
    audit(&repository, "--offline").json().exits(1);
}

#[test]
fn impact_follows_a_label_in_git() {
    let repository = with_shop(&[secret("apps", "paris", "prod"), secret("apps", "rome", "dev")].concat());
    repository.push("clusters");
    let impact = || audit(&repository, "impact --offline").json().never_says("PLANTED");

    fragments::write(&repository, &secret("apps", "rome", "prod"));
    assert_eq!(apps(&impact().exits(0), "created"), ["shop-rome"]);

    repository.git(&["checkout", "."]);
    fragments::write(&repository, &secret("apps", "paris", "dev"));
    let outcome = impact().exits(1);
    assert_eq!(apps(&outcome, "deleted"), ["shop-paris"]);
    assert_eq!(apps(&outcome, "created"), [""; 0]);
    assert_eq!(outcome.ids("fail")[0].0, "data-deleted");
}

#[test]
fn a_secret_that_leaves_git_takes_its_apps_along_only_if_it_is_pruned() {
    for (prunes, deleted) in [(true, &["shop-paris"][..]), (false, &[])] {
        let registry = format!(
            "# apps/registry.yaml\nkind: Application\nmetadata: {{name: registry}}\nspec: {{source: {{path: registry}}, syncPolicy: {{automated: {{prune: {prunes}}}}}}}\n"
        );
        let repository =
            with_shop(&[registry, secret("registry", "paris", "prod"), secret("registry", "rome", "dev")].concat());
        repository.write("gitops-clusters.yaml", saved(&[("hub", "apps", &entry("paris", "prod"))]));
        repository.push("clusters");
        repository.git(&["rm", "registry/paris.yaml"]);
        assert_eq!(apps(&audit(&repository, "impact --offline").json(), "deleted"), deleted);
    }
}

#[test]
fn a_list_that_comes_or_goes_changes_no_app_and_one_that_is_edited_does() {
    let in_config = |env| format!("version: 1\nregisteredClusters: [{}]\n", entry("paris", env));
    let in_saved = |env| saved(&[("hub", "apps", &entry("paris", env))]);
    let lists = [
        ("gitops.yaml", in_config("prod"), in_config("dev")),
        ("gitops-clusters.yaml", in_saved("prod"), in_saved("dev")),
    ];
    for (file, in_prod, in_dev) in lists {
        let repository = with_shop("");
        repository.push("shop");
        let impact = || audit(&repository, "impact --offline").json();
        repository.write(file, in_prod);
        assert_eq!(shops(&repository, ""), ["shop-paris"]);
        assert_eq!(impact().exits(0).document["data"]["changes"], serde_json::json!([]));

        repository.push("clusters");
        repository.write(file, in_dev);
        assert_eq!(apps(&impact().exits(1).says("no merge changes Argo CD's clusters"), "deleted"), ["shop-paris"]);
        repository.git(&["rm", "--force", file]);
        assert_eq!(apps(&impact(), "deleted"), [""; 0]);
    }
}

#[test]
fn a_hub_whose_context_is_renamed_is_the_same_hub() {
    let saved_from = |context: &str, env: &str| {
        let hub = format!("{context}, server: 'https://hub.example.com'");
        saved(&[(&hub, "apps", &entry("paris", env))])
    };
    let repository = with_shop("");
    repository.write("gitops-clusters.yaml", saved_from("mine", "prod"));
    repository.push("clusters");
    repository.write("gitops-clusters.yaml", saved_from("yours", "dev"));
    assert_eq!(apps(&audit(&repository, "impact --offline").json(), "deleted"), ["shop-paris"]);
}

/// An overlay for each of two hubs, over one set.
fn two_hubs() -> Repository {
    let repository = Repository::default();
    fragments::write(&repository, &[SHOP, &set("prod", "env: prod", "shop")].concat());
    repository.write("apps/kustomization.yaml", "resources: [fleet.yaml, prod.yaml]\n");
    for hub in ["east", "west"] {
        repository.write(
            &format!("hubs/{hub}/kustomization.yaml"),
            format!("{{resources: [../../apps], namespace: argocd-{hub}}}"),
        );
    }
    repository
}

#[test]
fn each_tree_has_only_its_own_clusters() {
    let real = |repository: &Repository, flags: &str| {
        let mut names = shops(repository, flags);
        names.retain(|name| !name.contains("stand-in"));
        names
    };
    let repository = two_hubs();
    fragments::write(&repository, &secret("hubs/east", "tokyo", "prod"));
    repository.write("hubs/east/kustomization.yaml", "{resources: [../../apps, tokyo.yaml], namespace: argocd-east}");
    assert_eq!(real(&repository, ""), ["shop-tokyo"]);
    assert_eq!(real(&repository, "--root hubs/west"), [""; 0]);

    repository.write("gitops-clusters.yaml", saved(&[("w", "hubs/west", &entry("paris", "prod"))]));
    assert_eq!(real(&repository, ""), ["shop-tokyo", "shop-paris"]);
    assert_eq!(real(&repository, "--root hubs/east"), ["shop-tokyo"]);

    // No path ties these to a tree, but `roots` does.
    let repository = two_hubs();
    repository.write("gitops-clusters.yaml", saved(&[("w", "", &entry("paris", "prod"))]));
    assert_eq!(real(&repository, ""), [""; 0]);
    audit(&repository, "--offline").run().says("No saved hub is tied to hubs/east/ and hubs/west/");
    let roots = "roots: [{path: hubs/east, cluster: e}, {path: hubs/west, cluster: w}]";
    let oslo = "registeredClusters: [{name: oslo, hub: e, labels: {env: prod}}]";
    repository.write("gitops.yaml", format!("version: 1\n{roots}\n{oslo}\n"));
    assert_eq!(real(&repository, ""), ["shop-oslo", "shop-paris"]);
    repository.write("gitops.yaml", format!("version: 1\n{oslo}\n"));
    audit(&repository, "--offline").run().exits(2).says("gitops.yaml:2: no root has the cluster e");
}

#[test]
fn charts_see_their_own_destinations_versions() {
    let repository = fragments::repository(&set("prod", "env: prod", "chart").replace("project: fleet, ", ""));
    repository.write("chart/Chart.yaml", "apiVersion: v2\nname: chart\nversion: 1.0.0\n");
    repository.write("chart/templates/other.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: other}\n");
    let page = r#"apiVersion: v1
kind: ConfigMap
metadata: {name: 'v{{ .Capabilities.KubeVersion.Minor }}-{{ .Capabilities.APIVersions.Has "a.io/v1/Widget" }}'}
"#;
    let cluster = |name: &str, versions: &str| entry(name, "prod").replacen('{', &format!("{{{versions}, "), 1);
    let clusters = [
        cluster("paris", "kubeVersion: '1.29.1', apiVersions: [a.io/v1/Widget]"),
        cluster("rome", "kubeVersion: '1.31.0', apiVersions: [v1]"),
        "{name: in-cluster, kubeVersion: '1.27.0'}".to_owned(),
    ];
    repository.write("gitops-clusters.yaml", saved(&[("hub", "apps", &clusters.join(", "))]));
    fragments::write(
        &repository,
        "# apps/own.yaml\nkind: Application\nmetadata: {name: own}\nspec: {source: {path: chart}}\n",
    );
    repository.push("clusters");
    repository.write("chart/templates/page.yaml", page);
    let created = || {
        let outcome = audit(&repository, "impact --offline").json().exits(0);
        let changes = outcome.document.list("/data/changes").iter();
        let mut created: Vec<_> =
            changes.map(|change| format!("{} {}", change.text("/app"), change.text("/name"))).collect();
        created.sort();
        created
    };
    assert_eq!(created(), ["own v27-false", "shop-paris v29-true", "shop-rome v31-false"]);
    repository.write("gitops.yaml", "version: 1\nregisteredClusters: [{name: rome, apiVersions: [a.io/v1/Widget]}]\n");
    assert_eq!(created()[2], "shop-rome v31-true");
}

#[test]
fn a_broken_saved_file_is_named_and_a_manifest_of_that_name_is_left_alone() {
    let repository = with_shop("");
    repository.write("gitops-clusters.yaml", "version: 1\nhubs:\n- context: a\n  clustres: []\n");
    audit(&repository, "--offline").run().exits(2).says("gitops-clusters.yaml:4").says("did you mean `clusters`?");
    repository.write("gitops-clusters.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n");
    audit(&repository, "--offline").run().exits(0);
}

#[test]
fn annotations_that_gitops_yaml_leaves_out_are_not_taken_for_absent() {
    let repository =
        fragments::repository(&[SHOP, &set("prod", "env: prod", "{{metadata.annotations.folder}}")].concat());
    let with = |annotations: &str| {
        let cluster = format!("{{name: paris, labels: {{env: prod}}, annotations: {{{annotations}}}}}");
        repository.write("gitops.yaml", format!("version: 1\nregisteredClusters: [{cluster}]\n"));
        audit(&repository, "--offline").json()
    };
    with("").exits(0).says("its source needs the cluster's metadata.annotations.folder");
    with("folder: shop").exits(0).never_says("needs the cluster's");
    with("fodler: shop").exits(1).says("unresolved-template");
}

#[test]
fn the_values_of_argo_cds_own_chart_register_clusters_offline() {
    let argocd = |env: &str| {
        format!(
            "# apps/argocd.yaml\nkind: Application\nmetadata: {{name: argocd}}\nspec:\n  destination: {{namespace: argocd}}\n  source: {{repoURL: 'https://charts.invalid', chart: argo-cd, targetRevision: 9.0.0, path: null, helm: {{valuesObject: {{configs: {{clusterCredentials: {{paris: {{server: 'https://paris.example.com', labels: {{env: {env}}}}}}}}}}}}}}}\n"
        )
    };
    let repository = with_shop(&argocd("prod"));
    assert_eq!(shops(&repository, ""), ["shop-paris"]);
    repository.push("clusters");
    fragments::write(&repository, &argocd("dev"));
    assert_eq!(apps(&audit(&repository, "impact --offline").json(), "deleted"), ["shop-paris"]);
}
