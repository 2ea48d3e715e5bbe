//! Each way of logging in. A pause's record shows who the API server took the user for.

use std::os::unix::fs::PermissionsExt;

use gitops_shared::object::Object;
use gitops_tests::lab::{ArgoCd, Lab, Version, application};
use gitops_tests::plugins::Gitops;
use serde_json::{Value, json};

#[test]
fn a_certificate_a_credential_plugin_and_a_list_of_kubeconfigs() {
    let lab = Lab::start(Version::preferred(), ArgoCd::Idle);
    let save = |name: &str, content: String| {
        let path = lab.folder().join(name);
        std::fs::write(&path, content).unwrap();
        std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o700)).unwrap();
        path.display().to_string()
    };
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": lab.token}});
    save(
        "login",
        format!(
            "#!/bin/sh\necho '{credential}'\n[ \"$1 $REGION\" = 'token north' ] || {{ echo 'your session has expired' >&2; exit 1; }}\n"
        ),
    );
    let exec = |region: &str| json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "./login", "args": ["token"], "env": [{"name": "REGION", "value": region}], "interactiveMode": "Never"}});
    // Paths are relative to the file that holds them, and the first file to set something wins.
    let clusters = json!({"clusters": [{"name": "a", "cluster": {"server": lab.server, "certificate-authority": "certs/apiserver.crt"}}], "current-context": "other"});
    let pause_as = |app: &str, user: Value| {
        lab.apply_object(&application(app, "default", "file:///nowhere", "a", "default"));
        let users = json!({"users": [{"name": "a", "user": user}], "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}], "current-context": "a"});
        let list = [
            save("users", users.to_string()),
            "/nowhere".into(),
            String::new(),
            save("clusters", clusters.to_string()),
        ]
        .join(":");
        Gitops::new(&format!("pause-heal pause {app} --yes")).env("KUBECONFIG", list).run()
    };
    pause_as("certified", json!({"client-certificate": "client.crt", "client-key": "client.key"})).exits(0);
    pause_as("plugged", exec("north")).exits(0).never_says(&lab.token);
    pause_as("expired", exec("south")).exits(2).says("your session has expired").never_says(&lab.token);
    pause_as("stranger", json!({"token": "wrong"})).exits(2).says("log in again");

    let status = Gitops::new("pause-heal status").on(&lab).json();
    let mut pauses: Vec<_> =
        status.document.list("/data/pauses").iter().map(|pause| (pause.text("/app"), pause.text("/by"))).collect();
    pauses.sort_unstable();
    assert_eq!(pauses, [("certified", "certified"), ("plugged", "admin")]);
}
