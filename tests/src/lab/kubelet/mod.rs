//! A stand-in for the kubelet of one Node. It runs no container, and reports what the real one would.
//!
//! It shares no code with the plugins, so that it cannot share a mistake with them about what a pod needs.

mod images;
mod needs;
mod provisioner;
mod status;

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Write;
use std::net::Ipv4Addr;
use std::path::Path;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Event, EventSource, Node, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{DeleteParams, ListParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;

pub use self::provisioner::PROVISIONER;

pub const NODE: &str = "worker";

const BETWEEN_ROUNDS: Duration = Duration::from_millis(300);

/// An event that the kubelet records about a pod.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Warning {
    reason: &'static str,
    message: String,
}

/// Registers the Node, and then looks after its pods and claims until this process ends.
pub(super) fn start(kubeconfig: &Path, log: &Path) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let client = runtime.block_on(connect(kubeconfig));
    runtime.block_on(register_node(&client)).unwrap();
    let mut log = File::create(log).unwrap();
    let mut kubelet = Kubelet { client, addresses: HashMap::new(), recorded: HashSet::new() };
    std::thread::spawn(move || {
        runtime.block_on(async {
            loop {
                // The next round tries again whatever failed, such as a write that met another.
                if let Err(cause) = kubelet.round(&mut log).await {
                    writeln!(log, "{cause}").ok();
                }
                tokio::time::sleep(BETWEEN_ROUNDS).await;
            }
        })
    });
}

async fn connect(kubeconfig: &Path) -> Client {
    let kubeconfig = Kubeconfig::read_from(kubeconfig).unwrap();
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
    config.proxy_url = None;
    Client::try_from(config).unwrap()
}

fn now() -> Time {
    Time(jiff::Timestamp::from_second(jiff::Timestamp::now().as_second()).unwrap())
}

/// As the real kubelet's view, this may lag.
fn from_the_cache() -> ListParams {
    ListParams::default().match_any()
}

fn as_kubelet() -> PostParams {
    PostParams { field_manager: Some("kubelet".into()), ..PostParams::default() }
}

async fn register_node(client: &Client) -> kube::Result<()> {
    let room = json!({"cpu": "16", "memory": "64Gi", "ephemeral-storage": "500Gi", "pods": "250"});
    let node = json!({
        "metadata": {
            "name": NODE,
            "labels": {"kubernetes.io/hostname": NODE, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"},
        },
        "status": {
            "capacity": room,
            "allocatable": room,
            "conditions": [{
                "type": "Ready", "status": "True", "reason": "KubeletReady", "message": "kubelet is posting ready status",
                "lastHeartbeatTime": now(), "lastTransitionTime": now(),
            }],
        },
    });
    let nodes = Api::<Node>::all(client.clone());
    nodes.create(&as_kubelet(), &serde_json::from_value(node).unwrap()).await?;
    // Admission taints a new Node as not ready, and the lab has no node controller to lift that.
    nodes.patch(NODE, &PatchParams::default(), &Patch::Merge(json!({"spec": {"taints": null}}))).await?;
    Ok(())
}

struct Kubelet {
    client: Client,
    /// By the pod's UID.
    addresses: HashMap<String, Ipv4Addr>,
    /// Each warning is recorded once for a pod's UID.
    recorded: HashSet<(String, Warning)>,
}

impl Kubelet {
    async fn round(&mut self, log: &mut File) -> kube::Result<()> {
        let on_this_node = from_the_cache().fields(&format!("spec.nodeName={NODE}"));
        for pod in Api::<Pod>::all(self.client.clone()).list(&on_this_node).await? {
            if let Err(cause) = self.look_after(&pod).await {
                writeln!(log, "{}: {cause}", pod.name_any()).ok();
            }
        }
        provisioner::provision(&self.client).await
    }

    async fn look_after(&mut self, pod: &Pod) -> kube::Result<()> {
        if pod.metadata.deletion_timestamp.is_some() {
            return self.remove(pod).await;
        }
        if status::has_ended(pod) {
            return Ok(());
        }
        let unmet = needs::unmet(&self.client, pod).await?;
        let report = status::report(pod, &unmet, self.address_of(pod));
        // Events first, so that whoever sees the status finds them too.
        for warning in report.warnings {
            self.record(pod, warning).await?;
        }
        if pod.status.as_ref() != Some(&report.status) {
            self.write_status(&Pod { status: Some(report.status), ..pod.clone() }).await?;
        }
        Ok(())
    }

    /// Ends the containers, and confirms the deletion. A finalizer may still hold the pod after that.
    async fn remove(&self, pod: &Pod) -> kube::Result<()> {
        if !status::has_ended(pod) {
            self.write_status(&Pod { status: Some(status::killed(pod)), ..pod.clone() }).await?;
        }
        if pod.metadata.deletion_grace_period_seconds != Some(0) {
            // A StatefulSet's next pod has the same name.
            let this_one = Preconditions { uid: pod.uid(), resource_version: None };
            let at_once = DeleteParams::default().grace_period(0).preconditions(this_one);
            self.pods_beside(pod).delete(&pod.name_any(), &at_once).await?;
        }
        Ok(())
    }

    async fn write_status(&self, pod: &Pod) -> kube::Result<()> {
        self.pods_beside(pod).replace_status(&pod.name_any(), &as_kubelet(), pod).await?;
        Ok(())
    }

    async fn record(&mut self, pod: &Pod, warning: Warning) -> kube::Result<()> {
        let key = (pod.uid().unwrap(), warning.clone());
        if self.recorded.contains(&key) {
            return Ok(());
        }
        let event = Event {
            metadata: ObjectMeta { generate_name: Some(format!("{}-", pod.name_any())), ..ObjectMeta::default() },
            involved_object: pod.object_ref(&()),
            type_: Some("Warning".into()),
            reason: Some(warning.reason.into()),
            message: Some(warning.message),
            source: Some(EventSource { component: Some("kubelet".into()), host: Some(NODE.into()) }),
            count: Some(1),
            first_timestamp: Some(now()),
            last_timestamp: Some(now()),
            ..Event::default()
        };
        Api::namespaced(self.client.clone(), &pod.namespace().unwrap()).create(&as_kubelet(), &event).await?;
        self.recorded.insert(key);
        Ok(())
    }

    /// An endpoint may not be on loopback, so this is from a range set aside for documentation.
    fn address_of(&mut self, pod: &Pod) -> Ipv4Addr {
        let next = Ipv4Addr::new(192, 0, 2, (self.addresses.len() % 254 + 1) as u8);
        *self.addresses.entry(pod.uid().unwrap()).or_insert(next)
    }

    fn pods_beside(&self, pod: &Pod) -> Api<Pod> {
        Api::namespaced(self.client.clone(), &pod.namespace().unwrap())
    }
}
