//! Charts.

use gitops_fixtures::tools::with_helm;
use gitops_fixtures::{REPO_URL, Scene, app};
use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{Site, report};

const TEMPLATE: &str = r#"apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  replicas: {{ .Values.replicaCount }}
  minReadySeconds: 3
  template:
    spec:
      containers:
        - name: app
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          resources: {{ toJson .Values.resources }}
          livenessProbe: {tcpSocket: {port: 80}, timeoutSeconds: {{ .Values.patience }}}
          env:
            - {name: LEVEL, value: {{ quote .Values.logging }}}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
"#;

const DEFAULTS: &str = "\
worker:
  replicas: 2
replicaCount: 2 # enough
image: {repository: shop, tag: ''}
resources: {}
patience: 1
logging: info
extraEnv: []
";

const CHART: [(&str, &str); 3] = [
    ("web/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0, appVersion: '1.9'}"),
    ("web/templates/shop.yaml", TEMPLATE),
    ("web/values.yaml", DEFAULTS),
];

fn with_options(helm: Value) -> Value {
    json!({"source": {"helm": helm}})
}

fn site(more_files: &[(&str, &str)], helm: Value) -> Site {
    Site::new(&[&CHART, more_files].concat(), &[("web", with_options(helm))])
}

#[test]
fn the_key_that_the_template_reads_is_named_and_written() {
    with_helm(|| {
        let mut site = Site::of_one_app(&CHART);
        let diff = site.scale().says("diff web");
        assert!(diff.contains("git's value is in web/values.yaml:3 (replicaCount)\n"), "{diff}");
        assert_eq!(site.kept(), "+++ web/values.yaml\n-replicaCount: 2 # enough\n+replicaCount: 5 # enough\n");
    });
}

#[test]
fn a_port_is_kept_with_what_the_api_server_fills_in_and_a_field_that_would_differ_is_named() {
    with_helm(|| {
        let renumbered = |target_port: u16| {
            let service = "apiVersion: v1\nkind: Service\nmetadata: {name: door}\nspec:\n  ports: [{port: {{ .Values.port }} }]\n";
            let mut site =
                Site::of_one_app(&[CHART[0], ("web/templates/door.yaml", service), ("web/values.yaml", "port: 80\n")]);
            site.edit("door", "spec.ports", json!([{"port": 8080, "protocol": "TCP", "targetPort": target_port}]));
            site
        };
        assert_eq!(renumbered(8080).kept(), "+++ web/values.yaml\n-port: 80\n+port: 8080\n");
        let refusal = renumbered(80).says("keep web --dry-run");
        assert!(refusal.contains("spec.ports[port=8080].targetPort of Service"), "{refusal}");
    });
}

#[test]
fn ordinary_edits_go_into_the_last_file_of_values() {
    with_helm(|| {
        let files = [("common.yaml", "replicaCount: 3\n"), ("prod.yaml", "# Production.\nlogging: warn # quiet\n")];
        let mut site = site(&files, json!({"valueFiles": ["../common.yaml", "../prod.yaml"]}));
        site.scale().edit("shop", "APP.image", json!("shop:1.10"));
        site.edit("shop", "APP.resources.limits.memory", json!("1Gi"));
        site.edit("shop", "APP.livenessProbe.timeoutSeconds", json!(9));
        site.edit("shop", "APP.env.[LEVEL].value", json!("debug"));
        site.edit("shop", "APP.env.[CACHE].value", json!("off"));
        let preview = site.says("keep web --dry-run");
        assert_snapshot!(format!("{preview}\n{}", site.kept()));
    });
}

#[test]
fn values_in_the_application_are_changed_where_they_win() {
    with_helm(|| {
        let kept = |helm| {
            let mut site = site(&[("prod.yaml", "replicaCount: 3\n")], helm);
            site.scale().kept()
        };
        let outcomes = [
            kept(json!({"valueFiles": ["../prod.yaml"], "valuesObject": {"replicaCount": 4}})),
            kept(json!({"values": "# Mine.\nlogging: warn\n"})),
            kept(json!({"valueFiles": ["../prod.yaml"], "parameters": [{"name": "replicaCount", "value": "4"}]})),
        ];
        assert_snapshot!(outcomes.join("\n"));
    });
}

#[test]
fn a_file_of_another_source_is_reached_through_its_ref() {
    with_helm(|| {
        let sources = json!([
            {"repoURL": REPO_URL, "targetRevision": "main", "path": "web", "helm": {"valueFiles": ["$own/prod.yaml"]}},
            {"repoURL": REPO_URL, "targetRevision": "main", "ref": "own"},
        ]);
        let files = [&CHART[..], &[("prod.yaml", "")]].concat();
        let mut site = Site::new(&files, &[("web", json!({"source": null, "sources": sources}))]);
        assert_eq!(site.scale().kept(), "+++ prod.yaml\n+replicaCount: 5\n");
    });
}

#[test]
fn an_image_updaters_file_wins_and_is_changed() {
    with_helm(|| {
        let overrides = "helm:\n  parameters:\n    - {name: image.tag, value: '2', forceString: true}\n";
        let mut site = site(&[("web/.argocd-source-web.yaml", overrides)], Value::Null);
        let changes = site.edit("shop", "APP.image", json!("shop:3")).kept();
        assert!(changes.starts_with("+++ web/.argocd-source-web.yaml\n") && changes.contains("'3'"), "{changes}");
    });
}

#[test]
fn an_encrypted_file_is_left_alone() {
    with_helm(|| {
        let files = [("prod.yaml", "replicaCount: 3\nsops: {mac: abc}\n")];
        let mut site = site(&files, json!({"valueFiles": ["../prod.yaml"]}));
        assert!(site.scale().says("keep web --yes").contains("the file is encrypted"));
        assert_eq!(site.changes(), "");
    });
}

#[test]
fn an_application_that_a_chart_renders_is_named_and_not_edited() {
    with_helm(|| {
        let scene = Scene::default();
        for (file, text) in CHART {
            scene.file(file, text);
        }
        let mut web = app("web", "web", "web");
        web["spec"]["source"]["helm"] = json!({"valuesObject": {"replicaCount": 3}});
        scene.file("apps/Chart.yaml", CHART[0].1).object_file("apps/templates/web.yaml", &web);
        let mut site = Site::running(scene, vec![web], "Application");
        assert_snapshot!(site.scale().outcome("keep web --yes"));
    });
}

#[test]
fn values_that_another_app_reads_are_passed_over() {
    with_helm(|| {
        let shared = with_options(json!({"valueFiles": ["../common.yaml"]}));
        let files = [&CHART[..], &[("common.yaml", "replicaCount: 3\n")]].concat();
        let mut site = Site::new(&files, &[("web", shared.clone()), ("staging", shared)]);
        assert_snapshot!(site.scale().kept());
    });
}

#[test]
fn the_template_of_a_set_is_shared_with_its_other_apps() {
    with_helm(|| {
        let scene = Scene::default();
        for (file, text) in CHART {
            scene.file(file, text);
        }
        let template = app("{{name}}", "web", "{{name}}");
        let set = json!({
            "apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet",
            "metadata": {"namespace": "argocd", "name": "fleet"},
            "spec": {
                "generators": [{"list": {"elements": [{"name": "web"}, {"name": "staging"}]}}],
                "template": {"metadata": {"name": "{{name}}"}, "spec": template["spec"]},
            },
        });
        scene.object_file("apps/fleet.yaml", &set).live(&set);
        let generated = |name| {
            let mut app = app(name, "web", name);
            app["metadata"]["ownerReferences"] = json!([{"kind": "ApplicationSet", "name": "fleet"}]);
            app
        };
        let mut site = Site::running(scene, vec![generated("web"), generated("staging")], "ApplicationSet");
        assert_snapshot!(site.scale().outcome("keep web --yes"));
    });
}

#[test]
fn what_else_a_value_changes_is_shown() {
    with_helm(|| {
        let worker = TEMPLATE.replace("{name: shop}", "{name: worker}");
        let mut site = site(&[("web/templates/worker.yaml", &worker)], Value::Null);
        assert_snapshot!(site.edit("shop", "APP.image", json!("shop:2")).outcome("keep web --yes"));
    });
}

#[test]
fn a_field_that_no_value_reaches_is_named_and_keeps_the_app_paused() {
    with_helm(|| {
        let mut site = Site::of_one_app(&CHART);
        site.scale().edit("shop", "spec.minReadySeconds", json!(30));
        assert_snapshot!(site.outcome("resume web --write-edits --yes"));
        assert_eq!(site.refusals("resume web --write-edits --yes"), ["not-kept"]);
    });
}

#[test]
fn a_value_that_would_remove_an_object_or_that_the_schema_refuses_is_not_written() {
    with_helm(|| {
        let claim = "{{ if lt (int .Values.replicaCount) 3 }}\n\
            apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: data}\n{{ end }}";
        let schema = r#"{"properties": {"replicaCount": {"type": "integer", "maximum": 4}}}"#;
        for (file, reason) in [
            (("web/templates/claim.yaml", claim), "it would remove PersistentVolumeClaim"),
            (("web/values.schema.json", schema), "maximum"),
        ] {
            let mut site = site(&[file], Value::Null);
            let said = site.scale().says("keep web --yes");
            assert!(said.contains("the nearest value is replicaCount") && said.contains(reason), "{said}");
            assert_eq!(site.changes(), "");
        }
    });
}

#[test]
fn a_chart_that_refuses_the_marks_is_still_read() {
    with_helm(|| {
        let guard = r#"{{ if semverCompare ">=2" (.Values.image.tag | default "1.9") }}{{ fail "too new" }}{{ end }}"#;
        let mut site = site(&[("web/templates/guard.yaml", guard)], Value::Null);
        let said = site.edit("shop", "APP.image", json!("fork:2.0")).says("keep web --yes");
        assert!(said.contains("too new") && site.changes().is_empty(), "{said}");
        let changes = site.edit("shop", "APP.image", json!("fork:1.10")).kept();
        assert!(changes.contains("+image: {repository: fork, tag: '1.10'}"), "{changes}");
    });
}

#[test]
fn a_switch_that_is_printed_as_a_word_is_flipped() {
    with_helm(|| {
        let template = TEMPLATE.replace("quote .Values.logging", r#"ternary "yes" "no" .Values.levels | quote"#);
        let files = [("web/templates/shop.yaml", template.as_str()), ("prod.yaml", "levels: false\n")];
        let mut site = site(&files, json!({"valueFiles": ["../prod.yaml"]}));
        let changes = site.edit("shop", "APP.env.[LEVEL].value", json!("yes")).kept();
        assert_eq!(changes, "+++ prod.yaml\n-levels: false\n+levels: true\n");
    });
}

#[test]
fn a_random_password_is_no_side_effect() {
    with_helm(|| {
        let random = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: seed}\ndata: {seed: x{{ randAlphaNum 12 }}}";
        let mut site = site(&[("web/templates/seed.yaml", random)], Value::Null);
        let kept = report(&site.scale().scene, "keep web --yes");
        assert!(kept.results.iter().all(|finding| finding.id != "also-changes"));
        assert!(site.changes().contains("+replicaCount: 5"));
    });
}

#[test]
fn an_uncommitted_value_is_not_overwritten() {
    with_helm(|| {
        let mut site = Site::of_one_app(&CHART);
        site.scale().scene.file("web/values.yaml", DEFAULTS.replace("2 # enough", "37"));
        assert_eq!(site.refusals("keep web --yes"), ["not-kept"]);
        assert!(site.changes().contains("+replicaCount: 37"));
    });
}

/// The user's change does not show in the edited field, since a later file overrides it.
#[test]
fn an_uncommitted_value_that_is_overridden_stays_too() {
    with_helm(|| {
        let files = [("own.yaml", "replicaCount: 3\n"), ("prod.yaml", "replicaCount: 4\n")];
        let mut site = site(&files, json!({"valueFiles": ["../own.yaml", "../prod.yaml"]}));
        site.scale().scene.file("own.yaml", "replicaCount: 37\n");
        let changes = site.kept();
        assert!(changes.contains("+replicaCount: 37") && changes.contains("+replicaCount: 5"), "{changes}");
    });
}

#[test]
fn an_uncommitted_value_that_the_template_skips_is_not_overwritten() {
    with_helm(|| {
        let tag_or_digest = "{{ with .Values.image.digest }}@{{ . }}{{ else }}:{{ .Values.image.tag }}{{ end }}";
        let template = TEMPLATE.replace(":{{ .Values.image.tag | default .Chart.AppVersion }}", tag_or_digest);
        let values = "image: {tag: '1', digest: 'sha256:ab'}\n";
        let files = [("web/templates/shop.yaml", template.as_str()), ("prod.yaml", values)];
        let mut site = site(&files, json!({"valueFiles": ["../prod.yaml"]}));
        site.edit("shop", "APP.image", json!("shop:2")).scene.file("prod.yaml", values.replace("'1'", "'37'"));
        assert!(site.says("keep web --yes").contains("an uncommitted change to image.tag would be lost"));
        assert!(site.changes().contains("'37'"));
        site.scene.file("prod.yaml", values);
        assert!(site.kept().contains("+image: {tag: '2', digest: ''}"));
    });
}

#[test]
fn a_default_is_taken_away_by_a_null_only_where_that_reaches_helm() {
    with_helm(|| {
        let defaults = DEFAULTS.replace("resources: {}", "resources: {limits: {cpu: 1, memory: 1Gi}}");
        let unlimited = |helm| {
            let mut site = site(&[("web/values.yaml", &defaults), ("prod.yaml", "")], helm);
            site.edit("shop", "APP.resources.limits.cpu", Value::Null);
            site
        };
        let changes = unlimited(json!({"valueFiles": ["../prod.yaml"]})).kept();
        assert_eq!(changes, "+++ prod.yaml\n+resources:\n+  limits:\n+    cpu: null\n");
        let inline = unlimited(json!({"valuesObject": {"logging": "warn"}}));
        assert!(inline.says("keep web --yes").contains("helm.valuesObject cannot carry"));
        assert_eq!(inline.changes(), "");
    });
}

#[test]
fn a_removed_variable_leaves_the_values() {
    with_helm(|| {
        let values = "extraEnv:\n  - {name: OLD, value: '1'}\n  # Still needed.\n  - {name: KEPT, value: '2'}\n";
        let mut site = site(&[("prod.yaml", values)], json!({"valueFiles": ["../prod.yaml"]}));
        site.edit("shop", "APP.env.[OLD]", Value::Null);
        assert_eq!(site.kept(), "+++ prod.yaml\n-  - {name: OLD, value: '1'}\n");
    });
}
