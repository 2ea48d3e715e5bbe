//! What `migrate` adds to a rename.

use std::time::Instant;

use gitops_shared::cluster::Resource;
use gitops_tests::git::Repository;
use gitops_tests::lab::{ArgoCd, Lab, Version, application};
use gitops_tests::wait_until;

use crate::measure::{Bench, Target};

const OBJECTS: usize = 500;

pub fn rename(bench: &mut Bench) {
    let lab = Lab::start(Version::preferred(), ArgoCd::Running);
    let repository = Repository::default();
    let map = |number| format!("---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: page-{number}}}}}\n");
    repository.write("pages/all.yaml", (0..OBJECTS).map(map).collect::<String>());
    // Without a finalizer, Argo CD alone loses nothing either, and its time is that of taking the objects over.
    let name_it = |name: &str| {
        repository.write_object("apps/app.yaml", &application(name, "default", &repository.url, "pages", "pages"))
    };
    lab.create_namespace("pages");
    name_it("first");
    repository.push("pages");
    lab.apply_object(&application("root", "default", &repository.url, "apps", "argocd"));
    lab.wait_until_synced("first");

    name_it("second");
    repository.push("rename it plainly");
    let start = Instant::now();
    lab.refresh("root");
    lab.wait_until_synced("second");
    let alone = start.elapsed().as_secs_f64();
    wait_until("the old app is gone", || lab.get(&Resource::APPLICATIONS, "argocd", "first").is_null());

    name_it("third");
    let here = bench.place(Some(&lab), Some(&repository.checkout));
    let before = here.gitops("migrate apply --yes", 0).saying("push now");
    repository.push("rename it");
    let mut both = here.gitops("migrate apply --yes", 0).saying("500 objects kept");
    wait_until("all are there", || lab.list(&Resource::CONFIG_MAPS, "pages").len() >= OBJECTS);
    both.seconds += before.seconds;
    let target = Target::at_most(both.seconds - alone, 10.0, " s more than Argo CD");
    bench.report("`migrate apply`, both halves of renaming an app of 500 objects", &both, None, &[target]);
}
