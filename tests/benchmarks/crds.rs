//! `upgrade-crds`.

use std::path::Path;

use gitops_shared::cluster::Resource;
use gitops_tests::lab::{ArgoCd, Lab, Version};
use gitops_tests::{upstream, wait_until};
use serde_json::{Value, json};

use crate::measure::{Bench, Figures, Place, Target};
use crate::seed::seed;

/// A release's CRDs, once for each of several made-up API groups.
fn copy(release: &str, times: usize, to: &Path) {
    std::fs::create_dir(to).unwrap();
    for file in upstream::folder(&format!("kube-prometheus-stack/{release}")).read_dir().unwrap().map(Result::unwrap) {
        for number in 0..times {
            let text = std::fs::read_to_string(file.path())
                .unwrap()
                .replace("monitoring.coreos.com", &format!("monitoring{number}.example.com"));
            std::fs::write(to.join(format!("{number}-{}", file.file_name().display())), text).unwrap();
        }
    }
}

pub fn upgrade(bench: &mut Bench) {
    if std::env::var_os(upstream::VARIABLE).is_none() {
        bench.has_missed = true;
        return bench.row("`upgrade-crds`", [&format!("not run: set {}", upstream::VARIABLE), ""], &[]);
    }
    for scale in bench.scales {
        let (folder, runs) = (tempfile::tempdir().unwrap(), if *scale == 1 { 3 } else { 1 });
        [("66.3.1", "old"), ("88.5.3", "new")]
            .iter()
            .for_each(|(release, name)| copy(release, *scale, &folder.path().join(name)));
        // An upgrade can be made only once, so each run has a cluster of its own.
        let on_the_old_release = |work: &mut dyn FnMut(&Place) -> Figures| {
            let lab = Lab::start(Version::preferred(), ArgoCd::Idle);
            let here = bench.place(Some(&lab), Some(folder.path()));
            here.kubectl("create --field-manager=helm -f old");
            here.kubectl("wait --for=condition=Established crd --all");
            // The server is busy until it has published their schemas.
            wait_until("the server is idle", || {
                lab.kubectl(&["get", "--raw", "/openapi/v2"])
                    .contains(&format!("com.example.monitoring{}.v1.ThanosRuler", scale - 1))
            });
            work(&here)
        };
        let (mut checks, anywhere) = (None, bench.place(None, None));
        let ours = anywhere.median(runs, || {
            on_the_old_release(&mut |here| here.gitops("upgrade-crds --from new --yes", 0).saying("changed"))
        });
        let kubectl = anywhere.median(runs, || {
            on_the_old_release(&mut |here| {
                let steps = [
                    "diff --server-side --force-conflicts -f new",
                    "apply --server-side --force-conflicts -f new",
                    "wait --for=condition=Established -f new",
                ];
                let whole = steps.into_iter().fold(Figures::default(), |sum, step| sum.then(here.kubectl(step)));
                checks.get_or_insert_with(|| {
                    let diff = here.median(runs, || here.kubectl("diff --server-side -f new"));
                    (here.median(3, || here.gitops("upgrade-crds --from new --check", 0)), diff)
                });
                whole
            })
        });
        let ((check, diff), size) = (checks.unwrap(), format!("{} CRDs", 10 * scale));
        bench.report(
            &format!("`upgrade-crds`, kube-prometheus-stack 66.3.1 to 88.5.3, {size}"),
            &ours,
            Some(("`diff`, `apply` and `wait`", &kubectl)),
            &[
                Target::ratio("time", ours.seconds / kubectl.seconds, 0.7),
                Target::ratio("memory", ours.mib / kubectl.mib, 1.0),
            ],
        );
        bench.report(
            &format!("`upgrade-crds --check`, up to date, {size}"),
            &check,
            Some(("`diff`", &diff)),
            &[
                Target::ratio("time", check.seconds / diff.seconds, 0.3),
                Target::ratio("memory", check.mib / diff.mib, 1.0),
            ],
        );
    }
}

pub fn scan(bench: &mut Bench) {
    const PAGES: Resource = Resource::known("example.com/v1", "Page", "pages", true);
    let crd = |fields: Value| {
        json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "pages.example.com"}, "spec": {
            "group": "example.com", "scope": "Namespaced", "names": {"kind": "Page", "plural": "pages"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}}}}],
        }})
    };
    let (lab, mut seeded) = (Lab::start(Version::preferred(), ArgoCd::Idle), 0);
    lab.apply_object(&crd(json!({"title": {"type": "string"}, "text": {"type": "string"}})));
    lab.kubectl(&["wait", "--for=condition=Established", "crd/pages.example.com"]);
    std::fs::write(lab.folder().join("new.json"), crd(json!({"text": {"type": "string"}})).to_string()).unwrap();
    let page = |number| json!({"apiVersion": "example.com/v1", "kind": "Page", "metadata": {"name": format!("page-{number}"), "namespace": "default"}, "spec": {"title": "a", "text": "x".repeat(500)}});
    for count in bench.scales.iter().map(|scale| 50_000 * scale) {
        seed(&lab, &PAGES, std::mem::replace(&mut seeded, count)..count, page);
        let here = bench.place(Some(&lab), Some(lab.folder()));
        let ours = here.gitops("upgrade-crds --from new.json --dry-run", 1).saying(&format!("and {} more", count - 5));
        let kubectl = here.kubectl("get pages -A -o json");
        bench.report(
            &format!("`upgrade-crds --dry-run`, scanning {count} objects"),
            &ours,
            Some(("`get -o json`", &kubectl)),
            &[Target::at_most(ours.mib, 128.0, " MiB")],
        );
    }
}
