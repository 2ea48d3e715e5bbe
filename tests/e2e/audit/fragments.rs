//! Repositories and live objects from the short form that the rules' examples use.

use gitops_shared::object::{Object, set};
use gitops_shared::yaml;
use gitops_tests::git::Repository;
use gitops_tests::lab::{application, project};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

pub const IN_THE_CLUSTER: &str = "in the cluster";

const GIVEN: &str = "\
# root.yaml
kind: Application
metadata: {name: root}
spec: {source: {path: apps}, destination: {namespace: argocd}}
# apps/web.yaml
kind: Application
metadata: {name: web}
spec: {source: {path: web}}
# web/page.yaml
kind: ConfigMap
metadata: {name: page}
";

/// A root over one app, with the files of the fragment on top.
pub fn repository(fragment: &str) -> Repository {
    let repository = Repository::default();
    write(&repository, GIVEN);
    write(&repository, fragment);
    repository
}

/// Each part under a line that begins with `# `.
pub fn sections(fragment: &str) -> Vec<(String, String)> {
    let ago = |minutes| (Timestamp::now() - SignedDuration::from_mins(minutes)).strftime("%FT%TZ").to_string();
    let text = format!("\n{fragment}")
        .replace("(300 KiB)", &"x".repeat(300 << 10))
        .replace("(a day ago)", &ago(24 * 60))
        .replace("(a minute ago)", &ago(1));
    text.split("\n# ")
        .skip(1)
        .map(|part| part.split_once('\n').unwrap_or((part, "")))
        .map(|(title, body)| (title.to_owned(), format!("{body}\n")))
        .collect()
}

pub fn write(repository: &Repository, fragment: &str) {
    for (file, body) in sections(fragment).into_iter().filter(|(title, _)| !title.contains(' ')) {
        match objects(&body).as_slice() {
            [first, ..] if first.kind().is_empty() => repository.write(&file, body),
            all => repository.write(
                &file,
                all.iter()
                    .map(|object| format!("---\n{}", yaml::to_string(&completed(object, &repository.url))))
                    .collect::<String>(),
            ),
        }
    }
}

pub fn objects(body: &str) -> Vec<Value> {
    yaml::documents(body).iter().map(|document| document.parse("the example").unwrap()).collect()
}

/// The object with the fields that examples leave out.
pub fn completed(fragment: &Value, url: &str) -> Value {
    let app = application("", "default", url, "web", "web");
    let pods = json!({"selector": {"matchLabels": {"app": "a"}}, "template": {"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [{"name": "a", "image": "a"}]}}});
    let mut object = match fragment.kind() {
        "Application" => app,
        "ApplicationSet" => {
            json!({"apiVersion": app["apiVersion"], "metadata": {"namespace": "argocd"}, "spec": {"template": {"spec": app["spec"]}}})
        }
        "AppProject" => project(""),
        "Deployment" => json!({"apiVersion": "apps/v1", "spec": pods}),
        "Job" => json!({"apiVersion": "batch/v1"}),
        "HorizontalPodAutoscaler" => json!({"apiVersion": "autoscaling/v2"}),
        "RoleBinding" => {
            json!({"apiVersion": "rbac.authorization.k8s.io/v1", "roleRef": {"apiGroup": "rbac.authorization.k8s.io"}})
        }
        "EndpointSlice" => json!({"apiVersion": "discovery.k8s.io/v1", "addressType": "IPv4"}),
        "ValidatingWebhookConfiguration" => json!({"apiVersion": "admissionregistration.k8s.io/v1"}),
        "PersistentVolumeClaim" => {
            json!({"apiVersion": "v1", "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}})
        }
        "CustomResourceDefinition" => json!({"apiVersion": "apiextensions.k8s.io/v1", "spec": {
            "group": "example.com", "scope": "Namespaced", "names": {"kind": "Page", "plural": fragment.name().split('.').next()},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
        }}),
        _ => json!({"apiVersion": "v1"}),
    };
    json_patch::merge(&mut object, fragment);
    let mut fill = |list: &str, defaults: Value, only_with: &str| {
        for item in object
            .pointer_mut(list)
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
            .filter(|item| !item.at(only_with).is_null())
        {
            let own = std::mem::replace(item, defaults.clone());
            json_patch::merge(item, &own);
        }
    };
    fill("/spec/generators", json!({"git": {"repoURL": url, "revision": "main"}}), "/git");
    fill("/spec/template/spec/containers", json!({"name": "a"}), "");
    fill("/webhooks", json!({"sideEffects": "None", "admissionReviewVersions": ["v1"]}), "");
    if fragment.at("/spec/syncPolicy") == &json!({}) {
        set(&mut object, &["spec", "syncPolicy"], json!({}));
    }
    if fragment.at("/spec/template/spec/destination/name").is_string() {
        gitops_shared::object::remove(&mut object, &["spec", "template", "spec", "destination", "server"]);
    }
    object
}
