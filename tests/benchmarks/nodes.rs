//! `onboard-node check`.

use gitops_shared::cluster::Resource;
use gitops_tests::git::Repository;
use gitops_tests::lab::{ArgoCd, Lab, Version};
use serde_json::json;

use crate::measure::{Bench, Target};
use crate::seed::seed;

pub fn check(bench: &mut Bench) {
    let (lab, repository, mut seeded, mut usual) =
        (Lab::start(Version::preferred(), ArgoCd::Idle), Repository::default(), 0, None);
    let node = |number| json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": format!("node-{number}"), "labels": {"kubernetes.io/hostname": format!("node-{number}")}}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    for scale in bench.scales {
        let count = 1000 * scale;
        let new = std::mem::replace(&mut seeded, count)..count;
        seed(&lab, &Resource::NODES, new.clone(), node);
        // Each node has a file and two list entries, and nine other files stand beside it. The first was forgotten.
        for number in new.filter(|number| *number > 0) {
            repository.write(&format!("values/nodes/node-{number}.yaml"), format!("node: node-{number}\n"));
            for part in 0..9 {
                repository.write(
                    &format!("services/s{number}/part{part}.yaml"),
                    format!(
                        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: part{part}\ndata:\n  greeting: hello\n"
                    ),
                );
            }
        }
        repository.write(
            "catalog.yaml",
            format!(
                "nodes:\n{}",
                (1..count).map(|number| format!("  - name: node-{number}\n    site: home\n")).collect::<String>()
            ),
        );
        repository.write(
            "files.yaml",
            (1..count).map(|number| format!("- path: values/nodes/node-{number}.yaml\n")).collect::<String>(),
        );
        repository.push("nodes");
        let here = bench.place(Some(&lab), Some(&repository.checkout));
        let ours = here.median(3, || {
            here.gitops("onboard-node check", 1).saying("values/nodes/node-0.yaml is missing").saying("3 fail")
        });
        let kubectl = here.median(3, || here.kubectl("get nodes -o json"));
        let paged = usual
            .replace(ours.requests)
            .map(|usual| Target::at_most(ours.requests as f64, (usual + count / 500) as f64, " requests"));
        let targets: Vec<Target> =
            [Target::at_most(ours.seconds, 3.0 * *scale as f64, " s")].into_iter().chain(paged).collect();
        bench.report(
            &format!("`onboard-node check`, {count} nodes and {} files", count * 10),
            &ours,
            Some(("`get nodes -o json`", &kubectl)),
            &targets,
        );
    }
}
