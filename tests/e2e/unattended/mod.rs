//! Every command on the example homelab: under the documented roles, from a CronJob, and with a
//! failing API server.

mod faults;
mod roles;

use gitops_tests::example;
use gitops_tests::git::Repository;
use gitops_tests::lab::{ArgoCd, Lab, Version};
use gitops_tests::plugins::Gitops;
use serde_json::json;

struct Homelab {
    lab: Lab,
    repository: Repository,
}

impl Homelab {
    /// Not yet bootstrapped. Beside the example are a registered cluster and a CRD to upgrade.
    fn new() -> Self {
        let lab = Lab::start(Version::preferred(), ArgoCd::Running);
        example::join_nodes(&lab, str::to_owned);
        lab.register("edge", Lab::bare());
        let homelab = Self { repository: example::publish(&lab), lab };
        homelab.ship_crd(1);
        homelab
    }

    fn ship_crd(&self, release: u32) {
        let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "pages.example.com"}, "spec": {
            "group": "example.com", "scope": "Namespaced", "names": {"kind": "Page", "plural": "pages"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object", "properties": {format!("field{release}"): {"type": "string"}}}}}],
        }});
        std::fs::write(self.repository.checkout.join("../crd.json"), crd.to_string()).unwrap();
    }

    fn gitops(&self, arguments: &str) -> Gitops {
        Gitops::new(arguments).on(&self.lab).in_folder(&self.repository.checkout)
    }
}
