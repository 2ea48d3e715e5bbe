//! `cargo demo`: the procedures on the example homelab, with real Kubernetes and Argo CD.

use std::io::IsTerminal;
use std::process::{ExitCode, ExitStatus};

use clap::Parser;
use gitops_shared::cluster::Resource;
use gitops_shared::object::Object;
use gitops_tests::git::Repository;
use gitops_tests::lab::{ArgoCd, Lab, Version, tools, write_kubeconfig};
use gitops_tests::{example, plugins, wait_until};

/// Builds the plugins, starts a lab, and runs each procedure on the example repository
#[derive(Parser)]
#[command(bin_name = "cargo demo")]
struct Arguments {
    /// Keep the lab up afterwards, until Ctrl-C
    #[arg(long)]
    keep: bool,
    /// Only bootstrap the example, and leave the other procedures to you
    #[arg(long, requires = "keep")]
    bootstrap_only: bool,
    /// The version of Argo CD
    #[arg(long, value_enum, default_value = "3.4.3")]
    argocd: Version,
}

struct Demo {
    lab: Lab,
    repository: Repository,
    path: std::ffi::OsString,
    is_guided: bool,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let programs = tools::path(arguments.argocd);
    let path =
        std::env::join_paths(std::iter::once(plugins::folder().to_owned()).chain(std::env::split_paths(&programs)))
            .unwrap();
    println!("Starting Kubernetes and Argo CD {} on loopback...", arguments.argocd.number());
    let lab = Lab::start(arguments.argocd, ArgoCd::Running);
    example::join_nodes(&lab, str::to_owned);
    let repository = example::publish(&lab);
    repository.git(&["config", "user.name", "operator"]);
    repository.git(&["config", "user.email", "operator@example.com"]);
    let crd = include_str!("../../demo/backups.yaml");
    for (file, text) in [
        ("installed", crd),
        ("nightly", include_str!("../../demo/nightly.yaml")),
        ("harmful", &crd.replace("keepDays", "retention")),
        ("harmless", &format!("{crd}                paused: {{type: boolean}}\n")),
    ] {
        repository.write(&format!("../crds/{file}.yaml"), text);
    }
    let demo =
        Demo { repository, lab, path, is_guided: std::io::stdin().is_terminal() && std::io::stderr().is_terminal() };

    let outcome = demo.lab.with_rollouts(|| {
        let outcome = if arguments.bootstrap_only { demo.bootstrap() } else { demo.procedures() };
        match &outcome {
            Ok(()) => println!("\nThat is the demo."),
            Err(reason) => eprintln!("\nThe demo stopped: {reason}"),
        }
        if arguments.keep {
            demo.stay();
        }
        outcome
    });
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

impl Demo {
    fn procedures(&self) -> Result<(), String> {
        self.bootstrap()?;
        self.show_apps()?;
        self.onboard_node()?;
        self.pause()?;
        self.push_during_pause()?;
        self.resume()?;
        self.roll_back()?;
        self.upgrade_crds()?;
        self.onboard_cluster()?;
        self.audit()?;
        self.rebuild()?;
        self.keep_hotfix()?;
        self.rename()?;
        self.explain()
    }

    fn bootstrap(&self) -> Result<(), String> {
        self.chapter("1. Bootstrap: the steps outside GitOps, then the root app and each of its children.");
        self.change("bootstrap apply")?;
        self.kubectl("gitops bootstrap verify", 0)
    }

    fn show_apps(&self) -> Result<(), String> {
        self.chapter("2. The tree of apps: checkout, remote and cluster side by side.");
        self.kubectl("gitops audit apps", 0)
    }

    fn onboard_node(&self) -> Result<(), String> {
        self.chapter("3. Every app is green, yet one node was forgotten. Finding it exits 1.");
        self.kubectl("gitops onboard-node check", 1)?;
        self.change("onboard-node add ovh-node-4 --set address=192.0.2.14 --commit")?;
        self.push("Onboard ovh-node-4");
        self.change("onboard-node add ovh-node-4 --wait")
    }

    fn pause(&self) -> Result<(), String> {
        self.chapter("4. A hotfix: pause self-heal, and scale the wiki by hand.");
        self.change("pause-heal pause wiki --for 1h --reason overloaded")?;
        self.kubectl("-n wiki scale deployment wiki --replicas 5", 0)
    }

    fn push_during_pause(&self) -> Result<(), String> {
        self.chapter("5. Someone pushes a commit. It deploys to gitea; the hotfix stays.");
        let file = "services/gitea/gitea.yaml";
        self.repository.write(file, self.repository.read(file).replace("replicas: 1", "replicas: 2"));
        let commit = self.repository.push("Run two of gitea");
        wait_until("Argo CD has seen the commit", || {
            ["wiki", "gitea"].iter().for_each(|app| self.lab.refresh(app));
            self.replicas("gitea") == 2 && self.lab.app("wiki").status.sync.revisions() == [commit.clone()]
        });
        self.kubectl(
            "get deployments -A -l tier=service -o custom-columns=NAME:.metadata.name,REPLICAS:.spec.replicas",
            0,
        )?;
        self.expect_wiki_at(5)?;
        self.kubectl("gitops pause-heal status", 0)
    }

    fn resume(&self) -> Result<(), String> {
        self.chapter("6. Resume: see what will be reverted, keep a copy, and let Argo CD heal.");
        let resume = self.asking("pause-heal resume wiki");
        let status = self.run(&resume)?;
        if self.repository.git(&["status", "--porcelain"]).is_empty() {
            expect_exit(&resume, status, 0)?;
            self.expect_wiki_at(1)?;
            println!("\n(The wiki is back at 1 replica, as git has it.)");
            return Ok(());
        }
        expect_exit(&resume, status, 1)?;
        println!("\n(The hotfix is in the checkout now. The wiki stays paused until that is pushed.)");
        println!("\n$ git commit --all --message 'Run five of the wiki'");
        self.push("Run five of the wiki");
        self.kubectl(&resume, 0)?;
        self.expect_wiki_at(5)?;
        println!("\n(The wiki stays at 5 replicas, as git now has it.)");
        Ok(())
    }

    fn roll_back(&self) -> Result<(), String> {
        self.chapter("7. That commit to gitea was a bad release. Roll it back, and freeze everything meanwhile.");
        self.change("pause-heal freeze --for 1h --reason incident")?;
        self.change("pause-heal rollback gitea")?;
        self.kubectl("gitops pause-heal status", 0)?;
        self.change("pause-heal thaw")?;
        let file = "services/gitea/gitea.yaml";
        self.repository.write(file, self.repository.read(file).replace("replicas: 2", "replicas: 1"));
        self.push("Run one of gitea again");
        self.change("pause-heal resume gitea")
    }

    fn upgrade_crds(&self) -> Result<(), String> {
        self.chapter("8. A CRD upgrade that would drop a field in use is refused. A harmless one goes through.");
        self.kubectl("apply -f ../crds/installed.yaml", 0)?;
        wait_until("the CRD is served", || {
            self.lab.command("kubectl").args(["get", "backups"]).output().is_ok_and(|output| output.status.success())
        });
        self.kubectl("apply -f ../crds/nightly.yaml", 0)?;
        self.kubectl("gitops upgrade-crds --from ../crds/harmful.yaml --dry-run", 1)?;
        self.change("upgrade-crds --from ../crds/harmless.yaml")
    }

    fn onboard_cluster(&self) -> Result<(), String> {
        self.chapter("9. A second cluster: see what its labels would deploy, then set them.");
        let edge = Lab::bare();
        self.lab.register("edge", edge);
        write_kubeconfig(&self.lab.kubeconfig, &[self.lab.context("lab"), edge.context("edge")]);
        self.repository.write(
            "apps/edge-storage.yaml",
            include_str!("../../demo/edge-storage.yaml").replace(example::WRITTEN_URL, &self.repository.url),
        );
        self.push("Give edge clusters their storage");
        self.lab.refresh("root");
        self.lab.wait_until_synced("root");
        self.change("onboard-cluster add edge --label role=edge")
    }

    fn audit(&self) -> Result<(), String> {
        self.chapter("10. Audit the repository and the cluster, and see what a careless commit would delete.");
        // There is no kubelet to do this.
        for service in self.lab.list(&Resource::SERVICES, "") {
            self.lab.add_ready_endpoint(service.namespace(), service.name());
        }
        self.kubectl("gitops audit", 0)?;
        self.repository.write(
            "platform/namespaces/namespaces.yaml",
            self.repository.read("platform/namespaces/namespaces.yaml").replace("name: ingress", "name: gateway"),
        );
        println!("\n(The namespace ingress is renamed in the work tree.)");
        self.kubectl("gitops audit impact", 1)?;
        self.repository.git(&["checkout", "--quiet", "."]);
        Ok(())
    }

    fn rebuild(&self) -> Result<(), String> {
        self.chapter("11. Could it be built again? Find what was made by hand, and rehearse from nothing.");
        self.kubectl("-n wiki create ingress wiki --rule=wiki.example.com/*=wiki:8080", 0)?;
        self.kubectl("gitops bootstrap capture --write --yes", 0)?;
        self.kubectl("gitops bootstrap rehearse --no-cluster", 0)?;
        self.push("Capture what was made by hand");
        Ok(())
    }

    fn keep_hotfix(&self) -> Result<(), String> {
        self.chapter("12. A hotfix to a Helm app goes into its values file.");
        self.change("pause-heal pause grafana")?;
        self.kubectl("-n monitoring scale deployment grafana --replicas 3", 0)?;
        self.change("pause-heal keep grafana --commit")?;
        self.push("Run three of grafana");
        self.change("pause-heal resume grafana")
    }

    fn rename(&self) -> Result<(), String> {
        self.chapter("13. Rename an app, with none of its objects deleted.");
        let file = "apps/postgres.yaml";
        self.repository.write(file, self.repository.read(file).replacen("name: postgres", "name: database", 1));
        println!("\n(The Application postgres is renamed to database in the work tree.)");
        self.kubectl("gitops migrate plan", 0)?;
        self.change("migrate apply")?;
        self.push("Rename postgres to database");
        self.change("migrate apply")
    }

    fn explain(&self) -> Result<(), String> {
        self.chapter("14. A commit does not deploy. Why?");
        let file = "services/wiki/wiki.yaml";
        self.repository.write(file, self.repository.read(file).replace("port: 8080", "port: 80800"));
        self.push("Move the wiki to another port");
        self.lab.refresh("wiki");
        wait_until("its sync is refused", || self.lab.app("wiki").complaint().is_some());
        self.kubectl("gitops audit why wiki", 1)
    }

    fn push(&self, message: &str) {
        println!("\n$ git push");
        self.repository.push(message);
    }

    fn replicas(&self, name: &str) -> u64 {
        self.lab.get(&Resource::DEPLOYMENTS, name, name).at("/spec/replicas").as_u64().unwrap_or(0)
    }

    fn expect_wiki_at(&self, expected: u64) -> Result<(), String> {
        let replicas = self.replicas("wiki");
        if replicas == expected { Ok(()) } else { Err(format!("the wiki has {replicas} replicas, not {expected}")) }
    }

    fn chapter(&self, title: &str) {
        let columns = rustix::termios::tcgetwinsize(std::io::stdout()).map_or(0, |size| usize::from(size.ws_col));
        let layout = textwrap::Options::new(if columns == 0 { 80 } else { columns }).subsequent_indent("   ");
        println!("\n{}", textwrap::fill(title, layout));
        if self.is_guided {
            println!("(Enter goes on)");
            std::io::stdin().read_line(&mut String::new()).ok();
        }
    }

    fn change(&self, arguments: &str) -> Result<(), String> {
        self.kubectl(&self.asking(arguments), 0)
    }

    /// A command that asks before it writes, unless there is nobody to ask.
    fn asking(&self, arguments: &str) -> String {
        format!("gitops {arguments}{}", if self.is_guided { "" } else { " --yes" })
    }

    fn kubectl(&self, arguments: &str, expected: i32) -> Result<(), String> {
        expect_exit(arguments, self.run(arguments)?, expected)
    }

    fn run(&self, arguments: &str) -> Result<ExitStatus, String> {
        println!("\n$ kubectl {arguments}");
        let mut kubectl = self.lab.command("kubectl");
        kubectl.env("PATH", &self.path).current_dir(&self.repository.checkout).args(arguments.split(' '));
        kubectl.status().map_err(|cause| cause.to_string())
    }

    fn stay(&self) {
        let file = self.lab.folder().join("env");
        let settings = format!(
            "export KUBECONFIG='{}' PATH='{}'\ncd '{}'\n",
            self.lab.kubeconfig.display(),
            self.path.display(),
            self.repository.checkout.display()
        );
        std::fs::write(&file, settings).unwrap();
        println!("\nThe lab stays up until Ctrl-C. In another terminal:\n  source {}", file.display());
        loop {
            std::thread::park();
        }
    }
}

fn expect_exit(arguments: &str, status: ExitStatus, expected: i32) -> Result<(), String> {
    if status.code() == Some(expected) { Ok(()) } else { Err(format!("`kubectl {arguments}` ended with {status}")) }
}
