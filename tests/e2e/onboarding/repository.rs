//! Checking and adding with the repository alone.

use gitops_tests::example;
use gitops_tests::git::Repository;
use gitops_tests::lab::Lab;
use gitops_tests::plugins::Gitops;

use super::gaps;

fn offline(repository: &Repository, arguments: &str) -> Gitops {
    Gitops::new(&format!("onboard-node {arguments} --offline")).in_folder(&repository.checkout)
}

#[test]
fn ci_finds_a_half_onboarded_node_with_and_without_a_written_checklist() {
    let repository = example::publish(Lab::bare());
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
    let added = added
        .env("GIT_AUTHOR_NAME", "lab")
        .env("GIT_COMMITTER_NAME", "lab")
        .env("EMAIL", "lab@example.com")
        .json()
        .exits(0);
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
    let repository = example::publish(Lab::bare());
    let (mut terminal, _home) = offline(&repository, "add ovh-node-4").on_terminal();
    for (question, answer) in [
        ("Type `keep`", ""),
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
    let repository = example::publish(Lab::bare());
    let add = |address: &str| {
        offline(&repository, &format!("add ovh-node-4 --dry-run --set address={address}")).json().exits(0)
    };
    assert_eq!(add("y").ids("warn"), [("value", "ovh-node-4")]);
    assert_eq!(add("192.0.2.99").ids("warn"), []);
}

#[test]
fn two_forgotten_nodes_do_not_hide_each_other() {
    let repository = example::publish(Lab::bare());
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
    use std::os::unix::fs::PermissionsExt;
    let repository = example::publish(Lab::bare());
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
