//! Kills, colleagues, late and different pushes, and giving up.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use gitops_shared::object::Object;
use gitops_tests::lab::Version;
use gitops_tests::plugins::{Gitops, Outcome};
use gitops_tests::proxy::{Call, Fault, Proxy};
use gitops_tests::wait_until;

use super::recreation::{database, size_of};
use super::scene::{ELASTIC, Scene, workload};

fn is_lasting_write(call: &Call) -> bool {
    call.is_write() && !call.body.contains("refresh")
}

/// Runs `apply` again and again. Each run is killed after its first write that no earlier run has made. Returns how many
/// were killed.
fn apply_with_kills(scene: &Scene) -> usize {
    let mut made: Vec<Call> = Vec::new();
    loop {
        let is_same = |a: &Call, b: &Call| (&a.method, &a.uri) == (&b.method, &b.uri);
        let (earlier, has_written) = (made.clone(), Arc::new(AtomicBool::new(false)));
        let flag = has_written.clone();
        let proxy = Proxy::injecting(scene.lab, move |calls| {
            let call = calls.last()?;
            if flag.load(Ordering::SeqCst) {
                return Some(Fault::Status(400));
            }
            let is_new = is_lasting_write(call) && !earlier.iter().any(|other| is_same(call, other));
            flag.store(is_new, Ordering::SeqCst);
            is_new.then_some(Fault::CutAfter)
        });
        let Gitops { mut command, home } =
            scene.gitops("migrate apply --yes -o json").env("KUBECONFIG", &proxy.kubeconfig);
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        wait_until("it has written or ended", || {
            has_written.load(Ordering::SeqCst) || child.try_wait().unwrap().is_some()
        });
        child.kill().unwrap();
        let outcome = Outcome::of(child.wait_with_output().unwrap(), home);
        let is_new = |call: &Call| is_lasting_write(call) && !made.iter().any(|other| is_same(call, other));
        match proxy.calls().into_iter().find(is_new) {
            Some(call) => made.push(call),
            None => {
                outcome.exits(0);
                return made.len();
            }
        }
    }
}

#[test]
fn it_begins_although_another_migration_takes_the_empty_config_map_away() {
    let scene = Scene::on(Version::preferred());
    scene.add("web");
    scene.deploy(1);
    scene.declare("web", &scene.app("shop", "web"));
    // The first write of the record finds it gone, and so does the read after that.
    let proxy = Proxy::injecting(scene.lab, |calls| {
        let is_of_the_record = |call: &&Call| call.uri.contains("kubectl-gitops-migrations");
        let since_the_write = calls.iter().filter(is_of_the_record).skip_while(|call| !call.is_write()).count();
        (is_of_the_record(&calls.last()?) && (1..=2).contains(&since_the_write)).then_some(Fault::Status(404))
    });
    scene.gitops("migrate apply --yes").env("KUBECONFIG", &proxy.kubeconfig).json().exits(0).says("push now");
    scene.repository.push("Rename");
    scene.migrate("apply --yes").exits(0);
    scene.assert_no_trace();
}

#[test]
fn a_kill_at_each_write_loses_nothing() {
    let scene = Scene::on(Version::preferred());
    scene.add("web");
    scene.declare("db", &scene.app("db", "db"));
    scene.write("db", &[database(&scene, "db", ELASTIC, "1Gi")]);
    let before = scene.deploy(2);
    scene.declare("web", &scene.app("shop", "web"));
    scene.write("db", &[database(&scene, "db", ELASTIC, "2Gi")]);

    assert!(apply_with_kills(&scene) >= 6);
    scene.repository.push("Migrate");
    assert!(apply_with_kills(&scene) >= 8);
    assert_eq!((scene.lost(&before), size_of(&scene, "data-db-0")), (vec!["StatefulSet/db".into()], "2Gi".into()));
    scene.assert_no_trace();
    scene.assert_tracks("shop", "web", "web");
}

#[test]
fn a_colleague_without_a_checkout_finishes_it_after_other_commits() {
    let scene = Scene::on(Version::preferred());
    scene.add("web");
    let before = scene.deploy(1);
    scene.declare("web", &scene.app("shop", "web"));
    let prepared = scene.migrate("apply --yes").exits(0);
    let id = prepared.document.text("/data/migrations/0/id");
    let audited = scene.gitops("audit --rule migration-unfinished").json();
    assert!(audited.ids("warn").contains(&("migration-unfinished", id)), "{audited}");
    scene.gitops("audit impact").run().exits(0);
    let finish = || Gitops::new(&format!("migrate apply --yes --id {id}")).on(scene.lab).json().exits(0);
    assert_eq!(finish().ids("pending")[0].0, "finish");

    let colleague = scene.repository.cloned();
    for object in workload("later") {
        colleague.write_object(&format!("web/later-{}.yaml", object.kind()), &object);
    }
    colleague.push("Add to the old app");
    scene.lab.refresh(&scene.app_name("web"));
    scene.repository.commit("Rename");
    scene.repository.git(&["pull", "--quiet", "--rebase"]);
    scene.repository.git(&["push", "--quiet"]);
    scene.lab.refresh(&scene.name);
    wait_until("the old app is gone, with nobody watching", || !scene.has_app("web"));

    finish().says("as the UIDs show");
    assert_eq!(scene.lost(&before), [""; 0]);
    assert!(scene.uids().contains_key("PersistentVolumeClaim/later"));
    scene.assert_no_trace();
}

#[test]
fn a_different_push_loses_nothing_and_the_migration_is_abandoned() {
    let scene = Scene::on(Version::preferred());
    scene.add("web");
    let before = scene.deploy(1);
    scene.declare("web", &scene.app("shop", "web"));
    scene.migrate("apply --yes").exits(0);
    scene.declare("web", &scene.app("store", "web"));
    assert_eq!(scene.migrate("apply --yes").exits(1).ids("fail")[0].0, "migration-open");
    scene.migrate("abandon --yes").exits(0);
    scene.assert_no_trace();

    scene.migrate("apply --yes").exits(0);
    scene.delete("apps/web.yaml");
    scene.repository.push("Remove it instead");
    scene.gitops("migrate apply --yes --timeout 10s").run().exits(1).says("migrate abandon");
    wait_until("the old app is gone", || !scene.has_app("web"));
    scene.migrate("abandon --yes").exits(0);
    assert_eq!(scene.lost(&before), [""; 0]);
    scene.assert_no_trace();
}

#[test]
fn it_is_not_abandoned_while_only_a_guard_keeps_an_object() {
    let scene = Scene::on(Version::preferred());
    scene.add("web");
    scene.add("wiki");
    let before = scene.deploy(2);
    scene.repository.git(&["mv", "web/persistentvolumeclaim-web.yaml", "wiki"]);
    scene.migrate("apply --yes").exits(0);
    scene.delete("wiki/persistentvolumeclaim-web.yaml");
    scene.repository.push("Drop it instead");
    assert_eq!(
        scene.migrate("abandon --yes").exits(1).ids("fail"),
        [("data-deleted", &*format!("{}/web", scene.name))]
    );
    assert_eq!(scene.lost(&before), [""; 0]);
}

#[test]
fn on_a_terminal_it_asks_once_and_waits_for_the_push() {
    let scene = Scene::on(Version::preferred());
    scene.add("web");
    let before = scene.deploy(1);
    scene.declare("web", &scene.app("shop", "web"));
    scene.gitops("migrate apply").run().exits(2).says("--yes");
    let (mut terminal, _home) = scene.gitops("migrate apply --wait").on_terminal();
    terminal.exp_string("Go ahead?").unwrap();
    terminal.send_line("y").unwrap();
    terminal.exp_string("push now").unwrap();
    scene.repository.push("Rename");
    terminal.exp_string("UID").unwrap();
    terminal.exp_eof().unwrap();
    assert_eq!(scene.lost(&before), [""; 0]);
    scene.assert_no_trace();
}
