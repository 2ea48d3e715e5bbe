//! Installing the archive with real krew.

use gitops_krew::{Platform, binaries, pack, write_manifest};
use gitops_tests::lab::{Lab, Version, tools};
use gitops_tests::{output_of, plugins};

#[test]
fn krew_installs_the_archive_and_every_plugin_runs_from_it() {
    let (lab, home) = (Lab::shared(Version::preferred()), tempfile::tempdir().unwrap());
    let archive = pack(Platform::host().unwrap(), plugins::folder(), home.path()).unwrap();
    let manifest = write_manifest(home.path()).unwrap();
    let mut path = home.path().join(".krew/bin:").into_os_string();
    path.push(tools::path(lab.version));
    let kubectl = |arguments: &str| {
        let mut command = lab.command("kubectl");
        command
            .env("HOME", home.path())
            .env("PATH", &path)
            .env("KREW_NO_UPGRADE_CHECK", "1")
            .current_dir(home.path())
            .args(arguments.split(' '));
        command
    };
    output_of(kubectl("krew install --manifest").arg(manifest).arg("--archive").arg(archive));

    let help = output_of(&mut kubectl("gitops --help"));
    for plugin in binaries().unwrap().iter().filter_map(|binary| binary.strip_prefix("kubectl-gitops-")) {
        assert!(help.contains(plugin), "{help}");
        assert!(
            output_of(&mut kubectl(&format!("gitops {plugin} --help")))
                .contains(&format!("Usage: kubectl gitops {plugin}"))
        );
    }
    let status = kubectl("gitops pause-heal status -o json").output().unwrap();
    assert!(
        serde_json::from_slice::<serde_json::Value>(&status.stdout).unwrap()["data"]["pauses"].is_array(),
        "{status:?}"
    );
}
