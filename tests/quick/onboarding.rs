//! `onboard-node` and `onboard-cluster` with the repository alone.

use std::os::unix::fs::PermissionsExt;

use gitops_shared::object::Object;
use gitops_tests::example;
use gitops_tests::git::Repository;
use gitops_tests::lab::application;
use gitops_tests::plugins::{Gitops, Outcome};
use serde_json::json;

/// "id subject file" for each result with this status.
fn gaps(outcome: &Outcome, status: &str) -> Vec<String> {
    outcome
        .results(status)
        .iter()
        .map(|result| ["/id", "/subject", "/file"].map(|field| result.text(field)).join(" ").trim_end().to_owned())
        .collect()
}

pub fn offline(repository: &Repository, arguments: &str) -> Gitops {
    Gitops::new(&format!("onboard-node {arguments} --offline"))
        .in_folder(&repository.checkout)
        .env("GIT_AUTHOR_NAME", "lab")
        .env("GIT_COMMITTER_NAME", "lab")
        .env("EMAIL", "lab@example.com")
}

#[test]
fn ci_finds_a_half_onboarded_node_with_and_without_a_written_checklist() {
    let repository = example::publish_without_lab();
    offline(&repository, "check --strict").run().exits(0).says("Nothing is missing for aks-node-01");
    let catalog = repository.read("catalog.yaml");
    repository.write("catalog.yaml", format!("{catalog}  - name: ovh-node-7\n"));
    let expected =
        ["repo-file ovh-node-7 values/nodes/ovh-node-7.yaml", "repo-entry ovh-node-7 apps/node-monitors.yaml"];
    assert_eq!(gaps(&offline(&repository, "check").json().exits(1), "fail"), expected);

    repository.write("catalog.yaml", &catalog);
    let before = repository.read("gitops.yaml");
    offline(&repository, "init").run().exits(0);
    let after = repository.read("gitops.yaml");
    assert!(after.starts_with(&before) && after.contains("- file: \"values/nodes/{name}.yaml\""), "{after}");
    offline(&repository, "init").run().exits(1).says("never overwritten");
    repository.write("gitops.yaml", after.replace("nodes:\n", "nodes:\n  learn: false\n"));
    repository.write("catalog.yaml", format!("{catalog}  - name: ovh-node-7\n"));
    assert_eq!(gaps(&offline(&repository, "check").json().exits(1), "fail"), expected);
}

#[test]
fn add_keeps_every_other_byte_and_copies_no_secret() {
    let repository = Repository::default();
    let hosts = "\u{feff}# Größe\r\nhosts:\r\n  'db-1': {ip: '192.0.2.1', port: 22}   # first\r\n  'db-2': {ip: '192.0.2.2', port: 22}\r\n  'db-20': {ip: '192.0.2.20', port: 22}\r\nall: [db-1, db-2, db-20]\r\n";
    repository.write("my hosts.yml", hosts);
    repository.write("README.md", "We have db-1, db-2\nand db-20.\n");
    for (node, mac) in [("db-1", "01"), ("db-2", "02"), ("db-20", "14")] {
        repository.write(
            &format!("nodes/{node}/boot.conf"),
            format!("host={node}\nmac=52:54:00:00:00:{mac}\ngateway=192.0.2.254\n"),
        );
        repository.write(&format!("nodes/{node}/key.enc.yaml"), "key: ENC[AES256_GCM,data:abc]\nsops: {}\n");
    }
    repository.commit("hosts");
    offline(&repository, "add db-3 --yes").run().exits(2).says("--set ip=VALUE").says("--set mac=VALUE");
    offline(&repository, "add db-3 --dry-run").run().exits(0).says("TO-BE-GIVEN");
    assert_eq!(repository.git(&["status", "--porcelain"]), "");

    let added =
        offline(&repository, "add db-3 --yes --commit --set ip=192.0.2.3 --set 52:54:00:00:00:02=52:54:00:00:00:03");
    let added = added.json().exits(0);
    assert_eq!(gaps(&added, "warn"), ["task db-3 nodes/db-3/key.enc.yaml", "task db-3 README.md"]);
    assert_eq!(
        repository.read("my hosts.yml"),
        hosts
            .replace("  'db-20'", "  'db-3': {ip: '192.0.2.3', port: 22}\r\n  'db-20'")
            .replace("db-2, ", "db-2, db-3, ")
    );
    assert_eq!(repository.read("nodes/db-3/boot.conf"), "host=db-3\nmac=52:54:00:00:00:03\ngateway=192.0.2.254\n");
    assert_eq!(
        (repository.git(&["log", "-1", "--format=%s"]), repository.git(&["status", "--porcelain"])),
        ("Onboard node db-3".into(), String::new())
    );
    offline(&repository, "add ../out --yes").run().exits(2);
}

#[test]
fn a_person_is_asked_for_what_is_particular_and_about_the_commit() {
    let repository = example::publish_without_lab();
    let (mut terminal, _home) = offline(&repository, "add ovh-node-4").on_terminal();
    for (question, answer) in [
        ("`keep` copies it", ""),
        ("address for ovh-node-4", "192.0.2.99"),
        ("Go ahead?", "y"),
        ("Commit these files?", "n"),
    ] {
        terminal.exp_string(question).unwrap();
        terminal.send_line(answer).unwrap();
    }
    assert!(terminal.exp_eof().unwrap().contains("nothing is committed"));
    assert!(repository.read("catalog.yaml").contains("address: 192.0.2.99\n"));
}

#[test]
fn a_value_that_is_unlike_the_siblings_address_is_doubted() {
    let repository = example::publish_without_lab();
    let add = |address: &str| {
        offline(&repository, &format!("add ovh-node-4 --dry-run --set address={address}")).json().exits(0)
    };
    assert_eq!(add("y").ids("warn"), [("value", "ovh-node-4")]);
    assert_eq!(add("192.0.2.99").ids("warn"), []);
}

#[test]
fn two_forgotten_nodes_do_not_hide_each_other() {
    let repository = example::publish_without_lab();
    let (set, catalog) = (repository.read("apps/node-monitors.yaml"), repository.read("catalog.yaml"));
    let kept = set.lines().filter(|line| !line.contains("ovh-node-2") && !line.contains("ovh-node-3"));
    repository.write("apps/node-monitors.yaml", kept.map(|line| format!("{line}\n")).collect::<String>());
    let found = || gaps(&offline(&repository, "check").json().exits(1), "fail");
    assert_eq!(found(), [2, 3].map(|number| format!("repo-entry ovh-node-{number} apps/node-monitors.yaml")));
    repository.write("apps/node-monitors.yaml", set);
    repository.write(
        "catalog.yaml",
        catalog.replace("name: ovh-node-2", "was: two").replace("name: ovh-node-3", "was: three"),
    );
    assert_eq!(found(), [2, 3].map(|number| format!("repo-entry ovh-node-{number} catalog.yaml")));
}

#[test]
fn nothing_of_the_siblings_own_is_copied_silently_and_a_pinned_workload_stays_pinned() {
    let repository = example::publish_without_lab();
    let own = "asn: 65003\nipv6: fd00::3\nbmcPassword: planted\nlabel: OVH_NODE_3 # bmc 192.0.2.103\n";
    repository.write("values/nodes/ovh-node-3.yaml", repository.read("values/nodes/ovh-node-3.yaml") + own);
    let pinned = "spec: {affinity: {nodeAffinity: {matchExpressions: [{values: [ovh-node-3]}]}}}\n";
    repository.write("services/postgres/pinned.yaml", pinned);
    for number in 1..=3 {
        let file = format!("hosts/ovh-node-{number}.sh");
        repository.write(&file, format!("SITE=rented\nexport VLAN=\"{number}0\"\n"));
        std::fs::set_permissions(repository.checkout.join(file), std::fs::Permissions::from_mode(0o755)).unwrap();
    }
    repository.commit("particulars");
    offline(&repository, "check ovh-node-4").run().exits(1).never_says("--like");
    let add = |flags: &str| {
        offline(&repository, &format!("add ovh-node-4 --like ovh-node-3 --yes --set address=192.0.2.4 {flags}")).run()
    };
    add("")
        .exits(2)
        .says("--set VLAN=VALUE --set asn=VALUE --set bmcPassword=VALUE --set ipv6=VALUE --set label=VALUE")
        .never_says("planted");
    add("--set VLAN=40 --set bmcPassword=other --set ipv6=fd00::4 --keep asn --keep label")
        .exits(0)
        .says("still has OVH_NODE_3 and 192.0.2.103")
        .says("it pins a workload");
    assert_eq!(
        [repository.read("hosts/ovh-node-4.sh"), repository.read("services/postgres/pinned.yaml")],
        ["SITE=rented\nexport VLAN=\"40\"\n", pinned]
    );
    assert_eq!(repository.checkout.join("hosts/ovh-node-4.sh").metadata().unwrap().permissions().mode() & 0o777, 0o755);
}

#[test]
fn a_folder_that_no_list_names_is_found_and_added() {
    let repository = Repository::default();
    let mut app = application("vg-{{cluster}}-exporter", "default", &repository.url, "clusters/{{cluster}}", "default");
    app["spec"]["destination"] = json!({"name": "{{cluster}}"});
    let generator = json!({"list": {"elements": [{"cluster": "edge"}, {"cluster": "core"}]}});
    let template = json!({"metadata": {"name": app.name()}, "spec": app["spec"]});
    repository.write_object(
        "fleet.yaml",
        &json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "metadata": {"name": "fleet", "namespace": "argocd"}, "spec": {"generators": [generator], "template": template}}),
    );
    for cluster in ["edge", "core", "edge-dev"] {
        repository
            .write(&format!("clusters/{cluster}/map.yaml"), "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n");
    }
    let onboard = |arguments: &str| {
        Gitops::new(&format!("onboard-cluster {arguments} --offline")).in_folder(&repository.checkout).json()
    };
    let found = onboard("check").exits(1).says("ApplicationSet fleet lists");
    assert_eq!(gaps(&found, "fail"), ["repo-entry edge-dev fleet.yaml"]);
    assert!(
        repository
            .read("fleet.yaml")
            .lines()
            .nth(found.results("fail")[0]["line"].as_u64().unwrap() as usize - 1)
            .unwrap()
            .contains("- cluster: ")
    );
    onboard("add edge-dev --yes").exits(0).says("now yields Application vg-edge-dev-exporter");
    onboard("check").exits(0);
}

#[test]
fn a_hubs_own_folder_may_list_the_spokes_and_a_word_in_a_longer_name_does_not_count() {
    let repository = Repository::default();
    for name in ["hub", "demo", "paris", "tokyo"] {
        repository.write(&format!("clusters/{name}/values.yaml"), "a: 1\n");
    }
    repository.write("clusters/hub/spokes.yaml", "spokes: [demo, paris, tokyo]\n");
    ["demo", "web"].iter().for_each(|name| repository.write(&format!("teams/{name}-team.yaml"), "a: 1\n"));
    let outcome =
        Gitops::new("onboard-cluster check oslo --like demo --offline").in_folder(&repository.checkout).json().exits(1);
    assert_eq!(
        gaps(&outcome, "fail"),
        ["repo-file oslo clusters/oslo/values.yaml", "repo-entry oslo clusters/hub/spokes.yaml"]
    );
}

/// Two nodes, each with two files and two entries in a shared file.
fn two_nodes() -> Repository {
    let repository = Repository::default();
    for number in [1, 2] {
        repository.write(&format!("nodes/db-{number}/net.yaml"), format!("ip: 192.0.2.{number}\n"));
        repository.write(&format!("nodes/db-{number}/site.yaml"), format!("node: db-{number}\n"));
    }
    repository.write("hosts.yaml", "all: [db-1, db-2]\nracks:\n  db-1: {rack: a}\n  db-2: {rack: a}\n");
    repository.push("two nodes");
    repository
}

const ADD: &str = "add db-3 --yes --set ip=192.0.2.3";
const FILES: [&str; 3] = ["nodes/db-3/net.yaml", "nodes/db-3/site.yaml", "hosts.yaml"];

fn add_and_commit(repository: &Repository) -> Outcome {
    offline(repository, &format!("{ADD} --commit")).json()
}

fn uncommitted(repository: &Repository) -> String {
    repository.git(&["status", "--porcelain", "--ignored"])
}

#[test]
fn an_add_that_was_killed_is_finished_and_committed_whole() {
    let whole = two_nodes();
    add_and_commit(&whole).exits(0);
    for written in 0..=FILES.len() {
        for is_next_empty in [false, true] {
            let repository = two_nodes();
            for file in &FILES[..written] {
                repository.write(file, whole.read(file));
            }
            if is_next_empty && written < 2 {
                repository.write(FILES[written], "");
            }
            assert!(add_and_commit(&repository).exits(0).ids("changed").contains(&("commit", "db-3")));
            assert_eq!(repository.git(&["rev-parse", "HEAD^{tree}"]), whole.git(&["rev-parse", "HEAD^{tree}"]));
            assert_eq!(uncommitted(&repository), "");
        }
    }
}

#[test]
fn a_file_that_was_committed_empty_or_edited_later_is_left_alone() {
    let repository = two_nodes();
    add_and_commit(&repository).exits(0);
    repository.write(FILES[0], "");
    repository.commit("it needs no address");
    repository.write(FILES[1], "node: db-3\nmine: true\n");
    repository.write("hosts.yaml", repository.read("hosts.yaml") + "mine: true\n");
    let before = uncommitted(&repository);
    assert_eq!(add_and_commit(&repository).exits(0).ids("changed"), []);
    assert_eq!(repository.read(FILES[0]), "");
    assert_eq!(uncommitted(&repository), before);
}

#[test]
fn after_a_hook_has_failed_the_same_command_commits() {
    let repository = two_nodes();
    let hook = repository.checkout.join(".git/hooks/pre-commit");
    repository.write(".git/hooks/pre-commit", "#!/bin/sh\nexit 1\n");
    std::fs::set_permissions(&hook, std::fs::Permissions::from_mode(0o755)).unwrap();
    assert_eq!(add_and_commit(&repository).exits(1).ids("fail"), [("commit", "db-3")]);
    assert_eq!(add_and_commit(&repository).exits(1).ids("changed"), []);

    std::fs::remove_file(hook).unwrap();
    offline(&repository, &format!("{ADD} --commit --dry-run")).run().exits(0).says("commit 3 files");
    assert_eq!(offline(&repository, ADD).json().exits(0).ids("changed"), []);
    assert_eq!(repository.git(&["log", "--format=%s"]), "two nodes");
    add_and_commit(&repository).exits(0);
    assert_eq!(uncommitted(&repository), "");
    assert_eq!(add_and_commit(&repository).exits(0).ids("changed"), []);
    assert_eq!(repository.git(&["log", "--format=%s"]), "Onboard node db-3\ntwo nodes");
}

#[test]
fn a_persons_own_changes_and_a_clear_secret_are_not_committed() {
    let mine = ("hosts.yaml", "mine: true\n", "hosts.yaml had changes of yours");
    let secret = (FILES[1], "---\n{apiVersion: v1, kind: Secret, metadata: {name: a}}\n", "not encrypted");
    for (file, more, why) in [mine, secret] {
        let repository = two_nodes();
        offline(&repository, ADD).run().exits(0);
        repository.write(file, repository.read(file) + more);
        assert_eq!(add_and_commit(&repository).exits(0).says(why).ids("warn"), [("commit", "db-3")]);
        assert_eq!(repository.git(&["log", "--format=%s"]), "two nodes");
    }
}

#[test]
fn a_file_that_changes_during_the_preview_is_previewed_again() {
    let repository = two_nodes();
    let (mut terminal, _home) = offline(&repository, "add db-3 --set ip=192.0.2.3").on_terminal();
    terminal.exp_string("Go ahead?").unwrap();
    repository.write("hosts.yaml", repository.read("hosts.yaml").replace("rack: a", "rack: b"));
    terminal.send_line("y").unwrap();
    terminal.exp_string("Something changed since that preview").unwrap();
    terminal.exp_string("Go ahead?").unwrap();
    terminal.send_line("y").unwrap();
    terminal.exp_eof().unwrap();
    assert!(repository.read("hosts.yaml").ends_with("  db-2: {rack: b}\n  db-3: {rack: b}\n"));
}

#[test]
fn what_is_no_name_is_refused() {
    let repository = two_nodes();
    for plugin in ["onboard-node", "onboard-cluster"] {
        let add = |name: &str| {
            let arguments = format!("{plugin} add {name} --like db-2 --set ip=192.0.2.3 --yes --offline");
            Gitops::new(&arguments).in_folder(&repository.checkout)
        };
        for name in ["*", "db-[3]", "db-3'", "{name}"] {
            add(name).run().exits(2).says("cannot be the name of a");
        }
        add("db-3").arg("--dry-run").run().exits(0).says("nodes/db-3/net.yaml (new)");
    }
    assert_eq!(uncommitted(&repository), "");
}

#[test]
fn no_format_shows_a_token_or_a_password_that_is_copied() {
    let repository = Repository::default();
    for node in ["db-1", "db-2"] {
        let shared = "token: PLANTED\nrepoURL: http://me:PLANTED@git.invalid/x\nsite: rented\n";
        repository.write(
            &format!("nodes/{node}.yaml"),
            format!("{shared}bmc: http://me:PLANTED{}@bmc.invalid\n", &node[3..]),
        );
        repository.write(&format!("nodes/{node}.conf"), "API_TOKEN=PLANTED\n");
    }
    let entries = "nodes:\n  - {name: db-1, token: PLANTED}\n  - {name: db-2, token: PLANTED}\nrepoURL: http://me:PLANTED@git.invalid/x\n";
    repository.write("hosts.yaml", entries);
    repository.commit("two nodes");
    for format in ["text", "json"] {
        offline(&repository, &format!("add db-3 --dry-run -o {format}")).run().exits(0).never_says("PLANTED");
        offline(&repository, &format!("add db-3 --yes -o {format}")).run().exits(2).never_says("PLANTED");
    }
    offline(&repository, "add db-3 --yes --keep bmc").json().exits(0).says("site: rented").never_says("PLANTED");
    assert!(repository.read("nodes/db-3.yaml").starts_with("token: PLANTED\nrepoURL: http://me:PLANTED@"));
}

#[test]
fn a_page_that_every_sibling_has_is_a_warning_and_a_gitkeep_is_nothing() {
    let repository = Repository::default();
    for node in ["db-1", "db-2", "db-3"] {
        repository.write(&format!("legacy-billing/nodes/{node}/values.yaml"), "disks: 2\n");
    }
    for node in ["db-1", "db-2"] {
        repository.write(&format!("legacy-billing/nodes/{node}/.gitkeep"), "");
        repository.write(&format!("docs/nodes/{node}.md"), "It stands in the cellar.\n");
    }
    for arguments in ["check db-3", "check db-3 --like db-1"] {
        let outcome = offline(&repository, arguments).json().exits(0).never_says(".gitkeep");
        assert_eq!(gaps(&outcome, "warn"), ["repo-file db-3 docs/nodes/db-3.md"]);
    }
    let missing = gaps(&offline(&repository, "check db-4 --like db-1").json().exits(1), "fail");
    assert_eq!(missing, ["repo-file db-4 legacy-billing/nodes/db-4/values.yaml"]);
}
