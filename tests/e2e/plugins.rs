//! The same commands run in Argo CD's plugin server and from `gitops.yaml`, and must give the same objects.

use gitops_shared::object::Object;
use gitops_tests::always_on_both_versions;
use gitops_tests::git::Repository;
use gitops_tests::lab::{ArgoCd, Lab, Version, application};
use gitops_tests::plugins::Gitops;
use serde_json::{Value, json};

/// A ConfigMap for each variable, named for it and for a checksum of its value. The lab's own
/// variables are left out, and so are those that 2.12.3 lacks or shortens. The APIs have no fixed order.
const PRINT_VARIABLES: &str = r#"
KUBE_API_VERSIONS=$(echo "$KUBE_API_VERSIONS" | tr , '\n' | grep -x -e v1 -e apps/v1/Deployment | sort | xargs)
env | grep -E '^(ARGOCD_APP_|ARGOCD_ENV_|PARAM_|KUBE_)' | grep -v -E "^($LACKING)=" | while read -r line; do
  name=$(echo "${line%%=*}" | tr A-Z_ a-z-)-$(printf %s "$line" | cksum | cut -d ' ' -f 1)
  printf -- '---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\n' "$name"
done
echo ---
cat prepared
"#;

fn names(objects: &[Value]) -> Vec<&str> {
    let mut names: Vec<&str> = objects.iter().map(|object| object.text("/name")).collect();
    names.sort_unstable();
    names
}

fn a_plugin_renders_as_in_argo_cd(version: Version) {
    let mut lab = Lab::start(version, ArgoCd::Running);
    let lacking = match version {
        Version::V3 => "NONE",
        Version::V2 => "ARGOCD_APP_PROJECT_NAME|ARGOCD_APP_REVISION_SHORT_8|ARGOCD_ENV_EMPTY|KUBE_VERSION",
    };
    let print = json!(["sh", "-c", PRINT_VARIABLES.replace("$LACKING", lacking)]);
    let prepare = json!(["cp", "../common/map.txt", "prepared"]);
    let helmfile = json!(["sh", "-c", "helmfile template --quiet --namespace \"$ARGOCD_APP_NAMESPACE\""]);
    for (name, spec) in [
        ("printer", json!({"init": {"command": prepare}, "generate": {"command": print}})),
        ("helmfile", json!({"discover": {"fileName": "helmfile.yaml*"}, "generate": {"command": helmfile}})),
    ] {
        let kind = "ConfigManagementPlugin";
        lab.start_plugin(
            &json!({"apiVersion": "argoproj.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}),
        );
    }

    let repository = Repository::default();
    let plugins = json!([
        {"name": "printer", "init": prepare, "generate": print},
        {"name": "helmfile", "discover": "helmfile.yaml*", "generate": helmfile},
    ]);
    repository.write_object("gitops.yaml", &json!({"version": 1, "plugins": plugins}));
    let map = |name: &str| format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n");
    repository.write("common/map.txt", map("prepared"));
    repository.write("named/unread.yaml", map("unread"));
    repository.write("chart/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n");
    repository.write("chart/templates/map.yaml", map("{{ .Release.Name }}-{{ .Release.Namespace }}"));
    let release = "releases:\n  - name: {{ requiredEnv \"ARGOCD_APP_NAME\" }}\n    chart: ../chart\n";
    repository.write("discovered/helmfile.yaml.gotmpl", release);
    // Discovery comes before kustomize.
    repository.write("discovered/kustomization.yaml", "resources: [../named/unread.yaml]\n");
    let apps = ["named", "discovered"];
    for name in apps {
        let mut app = application(name, "default", &repository.url, name, "default");
        if name == "named" {
            app["spec"]["source"]["plugin"] = json!({
                "name": "printer",
                "env": [{"name": "WORD", "value": "$ARGOCD_APP_NAME-${HOME}-$$5"}, {"name": "EMPTY", "value": ""}],
                "parameters": [
                    {"name": "one-text", "string": "a<b&c"},
                    {"name": "list", "array": ["x", "y"]},
                    {"name": "map", "map": {"some.key": "z"}},
                ],
            });
        }
        repository.write_object(&format!("apps/{name}.yaml"), &app);
    }
    repository.push("plugins");
    lab.apply_object(&application("root", "default", &repository.url, "apps", "argocd"));
    lab.wait_until_synced("root");
    apps.iter().for_each(|name| lab.wait_until_synced(name));

    let gitops = Gitops::new("audit apps --detail --allow-commands").on(&lab).in_folder(&repository.checkout);
    let model = gitops.json().exits(0);
    for name in apps {
        let row = model.document.list("/data/applications").iter().find(|row| row["name"] == name).unwrap();
        let live = lab.get(&gitops_shared::cluster::Resource::APPLICATIONS, "argocd", name);
        let ours = names(row.list("/declared/objects"));
        assert_eq!(ours, names(live.list("/status/resources")));
        assert!(ours == ["discovered-default"] || ours.len() >= 15, "{ours:?}");
    }
}

always_on_both_versions!(a_plugin_renders_as_in_argo_cd);
