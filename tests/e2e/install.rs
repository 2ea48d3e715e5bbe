//! Installing the archive with real krew, and what `link` and completion add.

use gitops_krew::{Platform, Profile, binaries, pack, write_manifest};
use gitops_tests::lab::{ArgoCd, Lab, Version, application, tools};
use gitops_tests::{example, output_of, plugins};

#[test]
fn krew_installs_the_archive_and_every_plugin_runs_from_it() {
    // Plugins of argocd begin with its version 3.1.
    let lab = Lab::start(Version::V3, ArgoCd::Idle);
    let home = tempfile::tempdir().unwrap();
    let archive = pack(Platform::host().unwrap(), Profile::Debug, plugins::folder(), home.path()).unwrap();
    let manifest = write_manifest(home.path()).unwrap();
    let mut path = home.path().join(".krew/bin:").into_os_string();
    path.push(tools::path(lab.version));
    let run = |program: &str, arguments: &str| {
        let mut command = lab.command(program);
        command
            .env("HOME", home.path())
            .env("PATH", &path)
            .env("KREW_NO_UPGRADE_CHECK", "1")
            .current_dir(home.path())
            .args(arguments.split(' '));
        command
    };
    let kubectl = |arguments: &str| run("kubectl", arguments);
    output_of(kubectl("krew install --manifest").arg(manifest).arg("--archive").arg(archive));

    let help = output_of(&mut kubectl("gitops --help"));
    for plugin in binaries().unwrap().iter().filter_map(|binary| binary.strip_prefix("kubectl-gitops-")) {
        assert!(help.contains(plugin), "{help}");
        assert!(
            output_of(&mut kubectl(&format!("gitops {plugin} --help")))
                .contains(&format!("Usage: kubectl gitops {plugin}"))
        );
    }
    for topic in ["link", "completion", "audit impact"] {
        assert!(
            output_of(&mut kubectl(&format!("gitops help {topic}")))
                .contains(&format!("Usage: kubectl gitops {topic}"))
        );
    }
    let repository = example::publish(&lab);
    example::join_nodes(&lab, str::to_owned);
    let mut wiki = application("wiki", "default", &repository.url, "services/wiki", "wiki");
    wiki["status"] =
        serde_json::json!({"resources": [{"version": "v1", "kind": "Service", "namespace": "wiki", "name": "wiki"}]});
    lab.apply_object(&wiki);
    for (arguments, code) in [
        ("bootstrap plan", 0),
        ("pause-heal status", 0),
        ("upgrade-crds --from platform/monitoring-crds --check", 1),
        ("onboard-node check", 1),
        ("onboard-cluster check tokyo", 1),
        ("audit --offline", 0),
        ("audit impact --offline", 0),
        ("bootstrap capture", 0),
        ("migrate plan", 0),
    ] {
        let output =
            kubectl(&format!("gitops {arguments} -o json")).current_dir(&repository.checkout).output().unwrap();
        let document: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        assert!(
            output.status.code() == Some(code)
                && arguments.starts_with(document["command"].as_str().unwrap().trim_end_matches(" check")),
            "{output:?}"
        );
    }

    assert!(!run("argocd", "gitops audit explain").output().unwrap().status.success());
    assert!(output_of(&mut kubectl("gitops link")).contains("argocd-gitops is linked\n"));
    assert!(output_of(&mut kubectl("gitops link")).contains("argocd-gitops is linked already"));
    assert!(output_of(&mut run("argocd", "gitops audit --help")).contains("Usage: argocd gitops audit"));
    assert!(output_of(&mut run("argocd", "gitops audit apps")).contains("wiki"));
    assert_eq!(run("argocd", "gitops pause-heal pause wki").output().unwrap().status.code(), Some(2));
    std::fs::write(home.path().join("argocd-gitops"), "someone else's").unwrap();
    assert_eq!(kubectl("gitops link .").output().unwrap().status.code(), Some(2));
    assert_eq!(std::fs::read_to_string(home.path().join("argocd-gitops")).unwrap(), "someone else's");

    for (typed, offered) in [
        ("pau", "pause-heal"),
        ("pause-heal res", "resume"),
        ("pause-heal pause w", "wiki"),
        ("pause-heal pause --resource wiki/s", "wiki/service/wiki"),
        ("audit why --resource wi", "wiki/service/wiki"),
        ("onboard-node add ws", "ws-node-1"),
        ("audit explain stale", "stale-checkout"),
        ("audit impact --if-d", "--if-deleted"),
        ("audit impact --allow data-d", "data-deleted"),
        ("migrate apply --allow hook", "hook-runs-again"),
        ("pause-heal freeze --project d", "default"),
        ("pause-heal status -n arg", "argocd"),
        ("upgrade-crds --skip appp", "appprojects.argoproj.io"),
        (&format!("bootstrap apply --checkout {} --only data", repository.checkout.display()), "database-password"),
        ("audit --context l", "lab"),
        ("audit --context=l", "lab"),
        ("--context l", "lab"),
    ] {
        assert_eq!(output_of(&mut kubectl(&format!("__complete gitops {typed}"))), format!("{offered}\n:4"));
    }
    let script = r#"source <(kubectl-gitops completion bash); COMP_WORDS=(kubectl-gitops pause-heal diff ""); COMP_CWORD=3; _kubectl_gitops; echo "${COMPREPLY[@]}""#;
    assert_eq!(output_of(run("bash", "-c").arg(script)), "wiki");
}

#[test]
fn the_workflows_pass_actionlint() {
    let mut actionlint = std::process::Command::new(tools::program("actionlint=1.7.12", "actionlint"));
    output_of(
        actionlint
            .current_dir(gitops_krew::workspace_root())
            .args([".github/workflows/release.yaml", "examples/pull-request.yaml"]),
    );
}
