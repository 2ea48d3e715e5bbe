//! A real Kubernetes control plane and a real Argo CD, as local processes on loopback.
//!
//! The one listener that is not on loopback is the application controller's metrics port, whose
//! address Argo CD hard-codes. There is no kubelet: whoever needs a status writes it, or uses
//! `Lab::with_workloads`.

mod clearing;
mod crds;
pub mod kubelet;
mod objects;
mod processes;
mod raw;
mod schema_cache;
mod startup;
pub mod tools;
mod workloads;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use gitops_shared::cli::ClusterFlags;
use gitops_shared::cluster::{Cluster, Connector};
use serde_json::json;

pub use self::crds::{argocd_crds, light_argocd_crds};
pub use self::objects::{application, project};
use self::processes::Processes;
pub use self::startup::expect_large_labs;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Version {
    #[value(name = "3.4.3")]
    V3,
    #[value(name = "2.12.3")]
    V2,
}

impl Version {
    pub fn number(self) -> &'static str {
        match self {
            Self::V3 => "3.4.3",
            Self::V2 => "2.12.3",
        }
    }

    /// The version for tests that ask for none: 3.4.3, unless `GITOPS_LAB_ARGOCD` names the other.
    pub fn preferred() -> Self {
        std::env::var("GITOPS_LAB_ARGOCD").map_or(Self::V3, |number| {
            clap::ValueEnum::from_str(&number, false).expect("GITOPS_LAB_ARGOCD must be 3.4.3 or 2.12.3")
        })
    }
}

/// How much of Argo CD a lab has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ArgoCd {
    Absent,
    /// CRDs and settings, but no controller to change what is written.
    Idle,
    Running,
}

/// Who gives pods and workloads their status.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Workloads {
    WrittenByTests,
    /// Kubernetes' controllers and scheduler, and the stand-in for the kubelet.
    Running,
}

/// The user whose requests the API server logs.
const COUNTED: &str = "counted";

pub struct Lab {
    pub version: Version,
    pub kubeconfig: PathBuf,
    pub server: String,
    pub token: String,
    pub cluster: Cluster,
    /// The URL of its etcd.
    pub etcd: String,
    argocd: gitops_shared::cluster::ArgoCd,
    processes: Processes,
}

impl Lab {
    /// A lab of the caller's own, for what others must not see: Nodes, settings, fixed names.
    pub fn start(version: Version, argocd: ArgoCd) -> Self {
        startup::start(version, argocd, Workloads::WrittenByTests)
    }

    /// The same, with Argo CD running and with workloads that roll out.
    pub fn start_with_workloads(version: Version) -> Self {
        startup::start(version, ArgoCd::Running, Workloads::Running)
    }

    /// For a lab without Argo CD, once its CRDs and settings have been applied: there is no kubelet
    /// to start it from its manifests.
    pub fn start_controllers(&mut self) {
        startup::start_controllers(self);
    }

    /// Starts Argo CD's plugin server for a ConfigManagementPlugin, as its sidecar would.
    pub fn start_plugin(&mut self, plugin: &serde_json::Value) {
        startup::start_plugin(self, plugin);
    }

    /// Starts a real Prometheus that scrapes these targets, each with its `node` label. Returns its URL.
    pub fn start_prometheus(&mut self, targets: &[(&str, String)]) -> String {
        let address = format!("127.0.0.1:{}", startup::free_port());
        let config = self.folder().join("prometheus.yaml");
        let targets: Vec<_> =
            targets.iter().map(|(node, target)| json!({"targets": [target], "labels": {"node": node}})).collect();
        std::fs::write(&config, json!({"global": {"scrape_interval": "1s"}, "scrape_configs": [{"job_name": "exporters", "static_configs": targets}]}).to_string()).unwrap();
        let mut command = self.command(tools::program("prometheus=2.34.0", "prometheus"));
        self.processes.spawn(
            "prometheus",
            command
                .arg("--config.file")
                .arg(config)
                .arg(format!("--web.listen-address={address}"))
                .arg("--web.route-prefix=/metrics-store"),
        );
        format!("http://{address}/metrics-store")
    }

    /// The lab that tests share. Each keeps to names of its own.
    pub fn shared(version: Version) -> &'static Self {
        static LABS: [OnceLock<Lab>; 2] = [OnceLock::new(), OnceLock::new()];
        LABS[version as usize].get_or_init(|| Self::start(version, ArgoCd::Running))
    }

    /// A shared lab in which workloads roll out by themselves, on the Node `kubelet::NODE`.
    pub fn with_workloads(version: Version) -> &'static Self {
        static LABS: [OnceLock<Lab>; 2] = [OnceLock::new(), OnceLock::new()];
        LABS[version as usize].get_or_init(|| Self::start_with_workloads(version))
    }

    /// A shared API server without Argo CD.
    pub fn bare() -> &'static Self {
        static LAB: OnceLock<Lab> = OnceLock::new();
        LAB.get_or_init(|| Self::start(Version::preferred(), ArgoCd::Absent))
    }

    /// A second API server, which the shared labs know as the cluster `edge`.
    pub fn edge(version: Version) -> &'static Self {
        static LAB: OnceLock<Lab> = OnceLock::new();
        let edge = LAB.get_or_init(|| Self::start(version, ArgoCd::Absent));
        Self::shared(version).register("edge", edge);
        edge
    }

    /// A kubeconfig with this lab as the current context, and another as the context `edge`.
    pub fn kubeconfig_with(&self, edge: &Self) -> PathBuf {
        let path = self.folder().join(crate::unique("kubeconfig"));
        write_kubeconfig(&path, &[self.context("lab"), edge.context("edge")]);
        path
    }

    /// A kubeconfig whose requests `counted_requests` counts.
    pub fn counted_kubeconfig(&self) -> PathBuf {
        let path = self.folder().join(COUNTED);
        write_kubeconfig(&path, &[Context { token: &format!("{}-{COUNTED}", self.token), ..self.context("lab") }]);
        path
    }

    pub fn counted_requests(&self) -> usize {
        std::fs::read_to_string(self.folder().join("requests.log")).unwrap_or_default().lines().count()
    }

    pub fn folder(&self) -> &Path {
        &self.processes.folder
    }

    pub fn process_ids(&self) -> Vec<u32> {
        self.processes.ids()
    }

    /// The certificate that the API server made for itself, valid for 127.0.0.1, and its key.
    pub fn certificate(&self) -> (PathBuf, PathBuf) {
        startup::certificate(self.folder())
    }

    /// A program of the lab, which knows this cluster and nothing of the user's.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        startup::isolated(program, self.version, self.folder())
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        crate::output_of(self.command("kubectl").args(arguments))
    }

    /// The entry for this lab in a kubeconfig.
    pub fn context<'a>(&'a self, name: &'a str) -> Context<'a> {
        Context { name, server: &self.server, authority: Some(self.certificate().0), token: &self.token }
    }
}

pub struct Context<'a> {
    pub name: &'a str,
    pub server: &'a str,
    pub authority: Option<PathBuf>,
    pub token: &'a str,
}

/// Writes a kubeconfig whose current context is the first.
pub fn write_kubeconfig(path: &Path, contexts: &[Context]) {
    let each = |entry: fn(&Context) -> serde_json::Value| contexts.iter().map(entry).collect::<Vec<_>>();
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": contexts[0].name,
        "clusters": each(|c| json!({"name": c.name, "cluster": {"server": c.server, "certificate-authority": c.authority}})),
        "users": each(|c| json!({"name": c.name, "user": {"token": c.token}})),
        "contexts": each(|c| json!({"name": c.name, "context": {"cluster": c.name, "user": c.name, "namespace": "argocd"}})),
    });
    gitops_shared::folders::replace_file(path, config.to_string().as_bytes()).unwrap();
}

fn connect(kubeconfig: &Path) -> gitops_shared::Result<gitops_shared::cluster::ArgoCd> {
    let flags = ClusterFlags {
        kubeconfig: Some(kubeconfig.to_owned()),
        context: Vec::new(),
        namespace: None,
        destination_context: None,
        as_user: None,
        as_group: Vec::new(),
        request_timeout: Duration::from_secs(60),
        timeout: Duration::from_secs(120),
    };
    gitops_shared::cluster::ArgoCd::to_be_installed(&Connector::new(&flags)?, "argocd")
}
