//! The steps and manifests that bring items back, in an order that works.

use std::collections::BTreeMap;

use gitops_shared::argocd::{AppKind, SECRET_TYPE, secret_text};
use gitops_shared::drift::{self, FieldPath};
use gitops_shared::object::{LAST_APPLIED, Object, ObjectId, is_built_in_group, typed};
use gitops_shared::secret::{Secrets, without_credentials};
use gitops_shared::{Error, FIELD_MANAGER, Result, words};
use serde_json::{Value, json};

use super::coverage::Coverage;
use super::fields::manifest_of;
use super::item::{Item, What};
use super::scan::with_helm;
use crate::authors::{Author, Writer};
use crate::blanks::blank;
use crate::init::slug;
use crate::objects::Phase;
use crate::session::Session;

/// Of a Secret of Argo CD, the keys that say what it is for, and open nothing.
const PUBLIC_KEYS: [&str; 7] = ["enableOCI", "insecure", "name", "project", "server", "type", "url"];

/// When a step runs. The first two go before the runbook's own steps, and the last three after its roots.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slot {
    Foundations,
    Secrets,
    /// Before anything starts on an empty volume.
    Backups,
    Releases,
    Objects,
    /// A webhook's Pods must be there before it.
    Extensions,
    Patches,
    Roots,
    LateObjects,
    LatePatches,
}

pub struct Draft {
    pub slot: Slot,
    pub name: String,
    pub why: String,
    /// Its kind, and what that takes. For `apply` and `root`, the path is still to come.
    pub kind: &'static str,
    pub body: Value,
    pub manifests: Vec<Value>,
    /// Variables.
    pub inputs: Vec<String>,
    pub provides: Vec<String>,
}

impl Draft {
    fn new(slot: Slot, name: &str, why: String, kind: &'static str, body: Value) -> Self {
        Self {
            slot,
            name: slug(name),
            why,
            kind,
            body,
            manifests: Vec::new(),
            inputs: Vec::new(),
            provides: Vec::new(),
        }
    }

    /// An object, or a part of one, as git may have it.
    fn without_secrets(&mut self, value: Value, secrets: &Secrets, owner: &str) -> Value {
        let masked = secrets.for_git(&value, &secrets.mask(&value));
        self.blanking(value, masked.as_value(), owner)
    }

    /// Puts a blank in the place of each value that `masked` hides.
    fn blanking(&mut self, mut value: Value, masked: &Value, owner: &str) -> Value {
        for change in drift::changes(&value, masked) {
            let mut variable = variable_for(owner, &change.path);
            while self.inputs.contains(&variable) {
                variable.push('_');
            }
            change.path.put(
                &mut value,
                change
                    .before
                    .as_ref()
                    .zip(change.after.as_ref())
                    .map(|(clear, hidden)| self.blanked(clear, hidden, &variable)),
            );
        }
        value
    }

    /// Lists without keys differ as wholes, and only some of their items are secret.
    fn blanked(&mut self, clear: &Value, hidden: &Value, variable: &str) -> Value {
        match (clear, hidden) {
            _ if clear == hidden => clear.clone(),
            (Value::Array(clear), Value::Array(hidden)) if clear.len() == hidden.len() => {
                let items = clear.iter().zip(hidden).enumerate();
                items
                    .map(|(index, (clear, hidden))| self.blanked(clear, hidden, &format!("{variable}_{index}")))
                    .collect()
            }
            _ => {
                self.inputs.push(variable.to_owned());
                blank(variable).into()
            }
        }
    }
}

fn variable(text: &str) -> String {
    let name = slug(text).replace('-', "_").to_uppercase();
    if name.starts_with(|c: char| c.is_ascii_digit()) { format!("_{name}") } else { name }
}

fn variable_for(owner: &str, path: &FieldPath) -> String {
    let spelled = path.to_string();
    // `env[name=DB_PASSWORD].value` is best known by its name.
    let telling = spelled.rsplit_once("name=").map_or(spelled.as_str(), |(_, name)| name.trim_end_matches(".value"));
    variable(&format!("{owner}-{telling}"))
}

pub fn of(session: &Session, coverage: &Coverage, secrets: &Secrets, items: &[&Item]) -> Result<Vec<Draft>> {
    let mut drafts = Vec::new();
    let mut applied: BTreeMap<(Slot, &str), Draft> = BTreeMap::new();
    for item in items {
        let id = &item.id;
        match &item.what {
            What::Object { live, .. } if !keys_filled_by_hand(live).is_empty() => {
                let mut part = manifest_of(live, &typed(&live["metadata"])?);
                part["data"] = keys_filled_by_hand(live).into_iter().map(|key| (key.clone(), "")).collect();
                drafts.push(secret(item, live, &part));
            }
            What::Object { live, .. } => {
                let slot = slot_of(session, coverage, live)?;
                let draft = applied.entry((slot, &id.namespace)).or_insert_with(|| objects(slot, &id.namespace));
                let mut manifest = manifest_of(live, &typed(&live["metadata"])?);
                if manifest.is_secret() {
                    gitops_shared::object::remove(&mut manifest, &["data"]);
                }
                // A schema describes fields such as `password`, and holds none.
                if !manifest.is_crd() {
                    manifest = draft.without_secrets(manifest, secrets, &id.name);
                }
                draft.manifests.push(manifest);
            }
            // Its Pods may need the labels, and no patch can come between an app's namespace and its Pods.
            What::Fields { part, .. } if coverage.creates_bare(id) => {
                let slot = Slot::Foundations;
                let draft = applied.entry((slot, "")).or_insert_with(|| objects(slot, ""));
                let mut manifest = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": id.name}});
                json_patch::merge(&mut manifest, part);
                let manifest = draft.without_secrets(manifest, secrets, &id.name);
                draft.manifests.push(manifest);
            }
            What::Release => drafts.push(release(session, id)?),
            What::Fields { live, part, is_of_an_app, .. } => {
                drafts.push(patch(item, live, part, *is_of_an_app, secrets))
            }
            What::Backup { loss, instructions } => {
                let mut why = format!("Only a backup brings it back: {loss}.");
                if !item.users.is_empty() {
                    why += &format!(" {} uses it.", words::some(&item.users, 3));
                }
                let draft = Draft::new(
                    Slot::Backups,
                    &format!("restore-{}", id.name),
                    why,
                    "manual",
                    json!({"instructions": instructions}),
                );
                drafts.push(Draft { provides: vec![item.subject()], ..draft });
            }
        }
    }
    for mut draft in applied.into_values() {
        draft.manifests.sort_by_key(Phase::of);
        let objects = draft.manifests.iter().map(|manifest| format!("{} {}", manifest.kind(), manifest.name()));
        draft.why = format!("Made by hand: {}.", words::some(objects, 3));
        drafts.push(draft);
    }
    drafts.sort_by_key(|draft| draft.slot);
    Ok(drafts)
}

/// Of a Secret, the keys that no program wrote, as Kubernetes does a service account's token. A key that was applied as
/// `stringData` has no manager at all.
fn keys_filled_by_hand(live: &Value) -> Vec<&String> {
    let is_of_a_program = |entry: &&Value| {
        typed::<Writer>(entry).is_ok_and(|writer| match writer.manager.as_str() {
            FIELD_MANAGER => false,
            // It adds its own keys to argocd-secret, and also writes what a person enters in its UI.
            "argocd-server" => live.label(SECRET_TYPE).is_none(),
            _ => writer.author() == Author::Program,
        })
    };
    let programs: Vec<&Value> = live.list("/metadata/managedFields").iter().filter(is_of_a_program).collect();
    let is_by_hand =
        |key: &&String| programs.iter().all(|entry| entry["fieldsV1"]["f:data"].get(format!("f:{key}")).is_none());
    live.entries("/data").map(|(key, _)| key).filter(is_by_hand).filter(|_| live.is_secret()).collect()
}

fn slot_of(session: &Session, coverage: &Coverage, live: &Value) -> Result<Slot> {
    let plural =
        session.cluster.resource(live.api_version(), live.kind())?.map(|resource| resource.plural).unwrap_or_default();
    let definition =
        ObjectId::new("apiextensions.k8s.io", "CustomResourceDefinition", "", &format!("{plural}.{}", live.group()));
    Ok(if AppKind::of(live).is_some() {
        Slot::Roots
    } else if coverage.is_of_an_app(&definition) && live.group() != gitops_shared::argocd::GROUP {
        Slot::LateObjects
    } else if !live.namespace().is_empty() {
        Slot::Objects
    } else if is_built_in_group(live.group()) && Phase::of(live) != Phase::Webhooks {
        Slot::Foundations
    } else {
        Slot::Extensions
    })
}

fn objects(slot: Slot, namespace: &str) -> Draft {
    let name = match (slot, namespace) {
        (Slot::Roots, _) => "apps".to_owned(),
        (Slot::Foundations, _) => "cluster-objects".to_owned(),
        (Slot::LateObjects, _) => format!("{namespace}-custom-objects"),
        (_, "") => "cluster-extensions".to_owned(),
        _ => format!("{namespace}-objects"),
    };
    let mut draft =
        Draft::new(slot, &name, String::new(), if slot == Slot::Roots { "root" } else { "apply" }, json!({}));
    // An app may need these before any app has made their namespace.
    if slot == Slot::Objects && namespace != "default" && !namespace.starts_with("kube-") {
        draft.body["createNamespace"] = true.into();
    }
    draft
}

/// `part` has the keys and the marks that people set.
fn secret(item: &Item, live: &Value, part: &Value) -> Draft {
    let id = &item.id;
    let source = |key: &String| {
        let text = secret_text(live, key);
        let is_public = live.label(SECRET_TYPE).is_some()
            && PUBLIC_KEYS.contains(&key.as_str())
            && without_credentials(&text) == text
            || live["data"][key] == "";
        (
            key.clone(),
            if is_public {
                json!({"value": text})
            } else {
                json!({"env": variable(&format!("{}-{}-{key}", id.namespace, id.name))})
            },
        )
    };
    let keys: Value = part.entries("/data").map(|(key, _)| source(key)).collect();
    let mut body = json!({"namespace": id.namespace, "name": id.name, "keys": keys});
    if !["", "Opaque"].contains(&live.text("/type")) {
        body["type"] = live["type"].clone();
    }
    for marks in ["labels", "annotations"] {
        let mut own = part["metadata"][marks].string_map("");
        own.retain(|key, value| {
            key != LAST_APPLIED && Secrets::held_by([live]).mask_named(key, &json!(value)).as_value() == value.as_str()
        });
        if !own.is_empty() {
            body[marks] = json!(own);
        }
    }
    let users =
        if item.users.is_empty() { String::new() } else { format!(" {} uses it.", words::some(&item.users, 3)) };
    // Keys that were added to another's Secret wait for that.
    let slot = match item.what {
        What::Fields { is_of_an_app: true, .. } => Slot::LatePatches,
        What::Fields { .. } => Slot::Patches,
        _ => Slot::Secrets,
    };
    Draft::new(
        slot,
        &format!("{}-secret", id.name.trim_end_matches("-secret")),
        format!("Made by hand, and git must not hold it.{users}"),
        "secret",
        body,
    )
}

fn patch(item: &Item, live: &Value, part: &Value, is_of_an_app: bool, secrets: &Secrets) -> Draft {
    let id = &item.id;
    if live.is_secret() && part["data"].is_object() {
        return secret(item, live, part);
    }
    if id.is("", "PersistentVolume")
        && live.annotation("pv.kubernetes.io/provisioned-by").is_some()
        && part["spec"].get("persistentVolumeReclaimPolicy").is_some()
    {
        let claim = format!("{}/{}", live.text("/spec/claimRef/namespace"), live.text("/spec/claimRef/name"));
        let policy = live.text("/spec/persistentVolumeReclaimPolicy");
        let body = json!({"instructions": format!("Set persistentVolumeReclaimPolicy to {policy} on the volume of claim {claim}.")});
        let why = "Set by hand, and a new volume has another name, so no patch can name it.".to_owned();
        return Draft {
            provides: vec![item.subject()],
            ..Draft::new(Slot::LatePatches, &format!("retain-{claim}"), why, "manual", body)
        };
    }
    let fields = drift::changes(&json!({}), part);
    let why = format!("Set by hand: {}.", words::some(fields.iter().map(|change| &change.path), 3));
    let slot = if is_of_an_app { Slot::LatePatches } else { Slot::Patches };
    let mut draft = Draft::new(
        slot,
        &format!("{}-{}-patch", id.kind, id.name),
        why,
        "patch",
        json!({"kind": id.kind, "apiVersion": live.api_version(), "name": id.name}),
    );
    // A custom kind knows no strategic merge, so its lists are given whole.
    let is_custom = !is_built_in_group(&id.group);
    let mut part = part.clone();
    for list in fields.iter().map(|change| change.path.up_to_list()).filter(|_| is_custom) {
        list.put(&mut part, list.find(live).cloned());
    }
    draft.body[if is_custom { "merge" } else { "strategic" }] = draft.without_secrets(part, secrets, &id.name);
    if !id.namespace.is_empty() {
        draft.body["namespace"] = id.namespace.as_str().into();
    }
    draft
}

fn release(session: &Session, id: &ObjectId) -> Result<Draft> {
    let (release, values, objects) =
        with_helm(session, id, |helm| Ok((helm.release()?, helm.installed_values()?, helm.installed_objects()?)))?;
    let release = release.ok_or_else(|| Error::overtaken(format!("release {}", id.name)))?;
    let repository = variable(&format!("{}-chart-repository", id.name));
    let body = json!({"release": id.name, "namespace": id.namespace, "chart": release.chart, "version": release.version, "repo": blank(&repository)});
    let why =
        "Installed by hand. Helm does not record a chart's repository, so put its URL in the place of that input, or a local chart's path in `chart`."
            .to_owned();
    let mut draft = Draft { inputs: vec![repository], ..Draft::new(Slot::Releases, &id.name, why, "helm", body) };
    if values.entries("").next().is_some() {
        let secrets = Secrets::held_by(&objects);
        let masked = Secrets::credentials_in(&objects).for_git(&values, &secrets.mask_values(&values));
        draft.body["values"] = draft.blanking(values, masked.as_value(), &id.name);
    }
    Ok(draft)
}
