//! Starting a lab's processes in order.

use std::ffi::OsStr;
use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use gitops_shared::object::Object;
use gitops_shared::yaml;
use serde_json::Value;

use super::processes::Processes;
use super::{
    ArgoCd, COUNTED, Context, Lab, Version, Workloads, connect, light_argocd_crds, raw, schema_cache, tools, workloads,
    write_kubeconfig,
};
use crate::wait_until;

pub(super) fn start(version: Version, argocd: ArgoCd, workloads: Workloads) -> Lab {
    tools::folders(version);
    let mut lab = start_kubernetes(version, workloads);
    if workloads == Workloads::Running {
        workloads::start(&mut lab);
    }
    if argocd != ArgoCd::Absent {
        install_argocd(&lab);
    }
    if argocd == ArgoCd::Running {
        start_controllers(&mut lab);
    }
    lab
}

static ARE_LABS_LARGE: AtomicBool = AtomicBool::new(false);

/// Leaves the servers of later labs at Go's own memory settings. Under the limit that suits a test, an API server
/// with 50,000 apps does little but collect garbage.
pub fn expect_large_labs() {
    ARE_LABS_LARGE.store(true, Ordering::Relaxed);
}

pub(super) fn isolated(program: impl AsRef<OsStr>, version: Version, folder: &Path) -> Command {
    let path = tools::path(version);
    // Given a bare name and a PATH of its own, `Command` forks this large process instead of spawning.
    let found = which::which_in(&program, Some(&path), folder);
    let mut command = Command::new(found.as_ref().map_or(program.as_ref(), |file| file.as_os_str()));
    command
        .env_clear()
        .env("PATH", path)
        .env("HOME", folder)
        .env("TMPDIR", folder)
        .env("KUBECONFIG", folder.join("kubeconfig"));
    if !ARE_LABS_LARGE.load(Ordering::Relaxed) {
        // The servers otherwise spend much of their time collecting garbage.
        command.envs([("GOGC", "400"), ("GOMEMLIMIT", "1500MiB")]);
    }
    command.env("TERM", "xterm").env("GIT_CONFIG_NOSYSTEM", "1").current_dir(folder);
    command
}

pub(super) fn certificate(folder: &Path) -> (PathBuf, PathBuf) {
    (folder.join("certs/apiserver.crt"), folder.join("certs/apiserver.key"))
}

/// A port below the range that the kernel hands out, so that no connection takes it meanwhile.
pub(super) fn free_port() -> u16 {
    static GIVEN: Mutex<Vec<u16>> = Mutex::new(Vec::new());
    let mut given = GIVEN.lock().unwrap();
    let port = std::iter::repeat_with(|| fastrand::u16(12_000..32_000))
        .find(|port| !given.contains(port) && TcpListener::bind(("127.0.0.1", *port)).is_ok());
    given.extend(port);
    port.unwrap()
}

fn secret() -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(32).collect()
}

fn start_kubernetes(version: Version, workloads: Workloads) -> Lab {
    let (api_server_flags, controller_manager_flags) = match workloads {
        Workloads::WrittenByTests => ("--disable-admission-plugins ServiceAccount", String::new()),
        Workloads::Running => (workloads::API_SERVER_FLAGS, workloads::controller_manager_flags()),
    };
    let mut processes = Processes::new();
    let folder = processes.folder.clone();
    let mut spawn = |program: &str, arguments: String| {
        processes.spawn(program, isolated(program, version, &folder).args(arguments.split_whitespace()))
    };

    let etcd = format!("http://127.0.0.1:{}", free_port());
    let peer = format!("http://127.0.0.1:{}", free_port());
    let port = free_port();
    let token = secret();
    let key = rcgen::KeyPair::generate().unwrap();
    let client_key = rcgen::KeyPair::generate().unwrap();
    // It signs itself, and so is its own authority.
    let mut client = rcgen::CertificateParams::default();
    client.distinguished_name.push(rcgen::DnType::CommonName, "certified");
    client.distinguished_name.push(rcgen::DnType::OrganizationName, "system:masters");
    let audited = format!(
        "---\n{{apiVersion: audit.k8s.io/v1, kind: Policy, omitStages: [ResponseStarted, ResponseComplete], rules: [{{level: Metadata, users: [{COUNTED}]}}]}}"
    );
    for (file, content) in [
        ("sa.key", key.serialize_pem()),
        ("sa.pub", key.public_key_pem()),
        (
            "tokens.csv",
            format!("{token},admin,admin,system:masters\n{token}-{COUNTED},{COUNTED},{COUNTED},system:masters\n"),
        ),
        ("client.crt", client.self_signed(&client_key).unwrap().pem()),
        ("client.key", client_key.serialize_pem()),
        ("audit.yaml", audited),
    ] {
        fs::write(folder.join(file), content).unwrap();
    }
    spawn(
        "etcd",
        format!(
            "--data-dir etcd --unsafe-no-fsync --quota-backend-bytes 8000000000 --listen-client-urls {etcd} --advertise-client-urls {etcd}
             --listen-peer-urls {peer} --initial-advertise-peer-urls {peer} --initial-cluster default={peer}"
        ),
    );
    spawn(
        "kube-apiserver",
        format!(
            "--etcd-servers {etcd} --cert-dir certs --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port {port}
             --endpoint-reconciler-type none --service-cluster-ip-range 127.64.0.0/16 --token-auth-file tokens.csv
             --authorization-mode RBAC --service-account-issuer https://lab.invalid --service-account-key-file sa.pub
             --service-account-signing-key-file sa.key {api_server_flags}
             --enable-priority-and-fairness=false --client-ca-file client.crt --audit-policy-file audit.yaml --audit-log-path requests.log"
        ),
    );
    let server = format!("https://127.0.0.1:{port}");
    let kubeconfig = folder.join("kubeconfig");
    write_kubeconfig(
        &kubeconfig,
        &[Context { name: "lab", server: &server, authority: Some(certificate(&folder).0), token: &token }],
    );
    wait_until("the API server is ready", || {
        processes.assert_alive();
        raw::get(&server, &token, "/readyz").is_ok()
    });
    // No node controllers: a Node or a Pod keeps whatever status a test writes.
    let controllers = "--kubeconfig kubeconfig --secure-port 0 --leader-elect=false --controllers garbagecollector,namespace,clusterrole-aggregation";
    processes.spawn(
        "controller-manager",
        isolated("kube-controller-manager", version, &folder)
            .args(controllers.split(' '))
            .args(controller_manager_flags.split_whitespace()),
    );
    let argocd = connect(&kubeconfig).unwrap();
    Lab { version, cluster: argocd.cluster.clone(), argocd, kubeconfig, server, token, etcd, processes }
}

fn install_argocd(lab: &Lab) {
    let crds = light_argocd_crds(lab.version);
    crds.iter().for_each(|crd| lab.apply_object(crd));
    wait_until("Argo CD's CRDs are served", || {
        lab.cluster.forget_discovery("argoproj.io/v1alpha1");
        crds.iter()
            .all(|crd| lab.cluster.resource("argoproj.io/v1alpha1", crd.text("/spec/names/kind")).unwrap().is_some())
    });
    wait_until("their schemas are served", || {
        let schemas = raw::get(&lab.server, &lab.token, "/openapi/v3/apis/argoproj.io/v1alpha1").unwrap_or_default();
        crds.iter().all(|crd| schemas.contains(&format!("v1alpha1.{}\"", crd.text("/spec/names/kind"))))
    });
    let part_of = "namespace: argocd, labels: {app.kubernetes.io/part-of: argocd}";
    lab.apply(&format!(
        "{{apiVersion: v1, kind: Namespace, metadata: {{name: argocd}}}}
---
{{apiVersion: v1, kind: ConfigMap, metadata: {{name: argocd-cm, {part_of}}}}}
---
{{apiVersion: v1, kind: ConfigMap, metadata: {{name: argocd-cmd-params-cm, {part_of}}}, data: {{application.namespaces: 'team-*'}}}}
---
{{apiVersion: v1, kind: Secret, metadata: {{name: argocd-secret, {part_of}}}, stringData: {{server.secretkey: '{}'}}}}",
        secret()
    ));
    if let Ok(method) = std::env::var("GITOPS_LAB_TRACKING") {
        lab.track_by(&method);
    }
    lab.apply_object(&super::objects::project("default"));
}

pub(super) fn start_plugin(lab: &mut Lab, plugin: &Value) {
    let name = format!("plugin-{}", plugin.name());
    let (config, sockets) = (lab.folder().join(&name), lab.folder().join("plugins"));
    fs::create_dir_all(&config).unwrap();
    fs::write(config.join("plugin.yaml"), yaml::to_string(plugin)).unwrap();
    let mut command = lab.command("argocd");
    command.env("ARGOCD_BINARY_NAME", "argocd-cmp-server").env("ARGOCD_PLUGINSOCKFILEPATH", &sockets);
    // It empties this folder as it starts.
    command.env("ARGOCD_CMP_WORKDIR", config.join("work")).arg("--config-dir-path").arg(&config);
    lab.processes.spawn(&name, &mut command);
    wait_until("the plugin listens", || {
        lab.processes.assert_alive();
        sockets.join(format!("{}.sock", plugin.name())).exists()
    });
}

pub(super) fn start_controllers(lab: &mut Lab) {
    let redis = free_port();
    let repo = free_port();
    let folder = lab.folder().to_owned();
    let mut redis_server = lab.command("redis-server");
    lab.processes
        .spawn("redis", redis_server.args(["--bind", "127.0.0.1", "--port", &redis.to_string(), "--save", ""]));

    let cache = folder.join("argocd-cache");
    schema_cache::fill(lab, &cache);

    let mut spawn = |name: &str, arguments: String| {
        // One binary holds every component. FAKE_IN_CLUSTER sends kubernetes.default.svc to KUBECONFIG.
        let mut command = lab.command("argocd");
        command
            .env("ARGOCD_BINARY_NAME", format!("argocd-{name}"))
            .env("KUBECACHEDIR", &cache)
            .envs([("ARGOCD_FAKE_IN_CLUSTER", "true"), ("ARGOCD_GPG_ENABLED", "false")]);
        for (variable, path) in
            [("ARGOCD_TLS_DATA_PATH", "tls"), ("ARGOCD_SSH_DATA_PATH", "ssh"), ("ARGOCD_PLUGINSOCKFILEPATH", "plugins")]
        {
            fs::create_dir_all(folder.join(path)).unwrap();
            command.env(variable, folder.join(path));
        }
        command.env("ARGOCD_ASK_PASS_SOCK", folder.join("askpass.sock")).args(arguments.split_whitespace());
        lab.processes.spawn(name, &mut command);
    };
    spawn(
        "repo-server",
        format!(
            "--address 127.0.0.1 --port {repo} --metrics-address 127.0.0.1 --metrics-port 0 --redis 127.0.0.1:{redis} --disable-tls --revision-cache-expiration 1s"
        ),
    );
    wait_until("the repo-server listens", || std::net::TcpStream::connect(("127.0.0.1", repo)).is_ok());
    // Argo CD's usual resync of two minutes: a quick one would hide a refresh that we forgot.
    spawn(
        "application-controller",
        format!(
            "--redis 127.0.0.1:{redis} --repo-server 127.0.0.1:{repo} --repo-server-plaintext --metrics-port 0
             --app-resync 120 --app-resync-jitter 0 --self-heal-timeout-seconds 1 --application-namespaces team-*"
        ),
    );
    spawn(
        "applicationset-controller",
        format!(
            "--argocd-repo-server 127.0.0.1:{repo} --repo-server-plaintext --enable-progressive-syncs
             --metrics-addr 127.0.0.1:0 --probe-addr 127.0.0.1:0 --webhook-addr 127.0.0.1:0"
        ),
    );
    lab.processes.assert_alive();
}
