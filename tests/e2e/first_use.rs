//! What goes wrong on first use: each gives a short message with its cause, and writes nothing.

use gitops_shared::object::Object;
use gitops_tests::git::Repository;
use gitops_tests::lab::{ArgoCd, Context, Lab, Version, application, write_kubeconfig};
use gitops_tests::plugins::{Gitops, Outcome};
use gitops_tests::proxy::Proxy;
use gitops_tests::{unique, wait_until};

const COMMANDS: [&str; 4] =
    ["bootstrap apply --root root.yaml --yes", "pause-heal pause web --yes", "onboard-node check", "audit apps"];

fn repository_with_root(name: &str) -> Repository {
    let repository = Repository::default();
    repository.write_object("root.yaml", &application(name, "default", &repository.url, "apps", "argocd"));
    repository.write("apps/README.md", "");
    repository.push("root");
    repository
}

#[track_caller]
fn could_not_start(outcome: Outcome, cause: &str) {
    let outcome = outcome.exits(2).says(cause).says("hint: ");
    assert!(outcome.stderr.lines().count() <= 3 && outcome.stdout.is_empty(), "{outcome}");
}

#[test]
fn no_kubeconfig() {
    let repository = repository_with_root("root");
    for command in COMMANDS {
        could_not_start(Gitops::new(command).in_folder(&repository.checkout).run(), "no kubeconfig found");
    }
}

#[test]
fn an_unreachable_server() {
    let repository = repository_with_root("root");
    let closed = format!("https://{}", std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let kubeconfig = repository.checkout.join("kubeconfig");
    write_kubeconfig(&kubeconfig, &[Context { name: "gone", server: &closed, authority: None, token: "none" }]);
    for command in COMMANDS {
        could_not_start(
            Gitops::new(command).env("KUBECONFIG", &kubeconfig).in_folder(&repository.checkout).run(),
            &format!("cannot reach {closed}"),
        );
    }
}

#[test]
fn a_cluster_without_argo_cd() {
    let (repository, proxy) = (repository_with_root("root"), Proxy::watching(Lab::bare()));
    for command in COMMANDS {
        could_not_start(
            Gitops::new(command).env("KUBECONFIG", &proxy.kubeconfig).in_folder(&repository.checkout).run(),
            "Argo CD is not installed",
        );
    }
    assert!(!proxy.calls().is_empty() && proxy.writes().is_empty());
}

#[test]
fn a_mistyped_app_and_a_missing_yes() {
    let (lab, name) = (Lab::shared(Version::preferred()), unique("grafana"));
    let (repository, proxy) = (repository_with_root(&unique("root")), Proxy::watching(lab));
    lab.apply_object(&application(&name, "default", &repository.url, "apps", "default"));
    lab.wait_until_synced(&name);
    let gitops =
        |arguments: &str| Gitops::new(arguments).env("KUBECONFIG", &proxy.kubeconfig).in_folder(&repository.checkout);
    could_not_start(
        gitops(&format!("pause-heal pause {} --yes", name.replace("grafana", "grafnaa"))).run(),
        &format!("did you mean {name}?"),
    );
    could_not_start(gitops(&format!("pause-heal pause {name}")).run(), "add --yes");
    could_not_start(gitops("bootstrap apply --root root.yaml").run(), "add --yes");
    gitops(&format!("pause-heal pause {name} --dry-run")).run().exits(0).says("pending");
    assert_eq!(proxy.writes(), [""; 0]);
    gitops(&format!("pause-heal pause {name} --yes")).run().exits(0);
    assert!(!proxy.writes().is_empty());
    gitops(&format!("pause-heal resume {name} --yes")).run().exits(0);
}

#[test]
fn json_is_one_document_on_errors_too() {
    for command in ["pause-heal status", "pause-heal status --bogus", "puase-heal status"] {
        let outcome = Gitops::new(command).json().exits(2);
        assert_eq!((&outcome.document["version"], &outcome.document["ok"]), (&1.into(), &false.into()), "{outcome}");
        assert!(!outcome.document.text("/results/0/message").is_empty());
    }
}

#[test]
fn a_lab_leaves_no_process_behind_after_a_panic() {
    let (sender, receiver) = std::sync::mpsc::channel();
    let owner = std::thread::spawn(move || {
        let lab = Lab::start(Version::preferred(), ArgoCd::Running);
        sender.send((lab.process_ids(), lab.folder().to_owned())).unwrap();
        std::panic::resume_unwind(Box::new("a test fails"));
    });
    let (ids, folder) = receiver.recv().unwrap();
    assert_eq!(ids.len(), 7);
    assert!(owner.join().is_err());
    let is_alive = |id: &u32| {
        rustix::process::test_kill_process(rustix::process::Pid::from_raw(id.cast_signed()).unwrap()).is_ok()
    };
    wait_until("the lab is gone", || !ids.iter().any(is_alive) && !folder.exists());
}
