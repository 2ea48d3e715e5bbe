//! The `node-ready` layer, and what a Node says of itself.

use std::collections::BTreeMap;

use gitops_shared::Result;
use gitops_shared::cluster::{Cluster, Query, Resource};
use gitops_shared::object::{Object, remove};
use gitops_shared::onboard::{Live, Row, Sheet};
use gitops_shared::report::Status;
use serde_json::Value;

pub type Nodes = BTreeMap<String, Value>;

pub fn gather(cluster: &Cluster) -> Result<Nodes> {
    let narrow = |mut node: Value| {
        // The list of images is most of a Node's size.
        [["status", "images"], ["metadata", "managedFields"], ["metadata", "annotations"]]
            .iter()
            .for_each(|path| drop(remove(&mut node, path)));
        Some((node.name().to_owned(), node))
    };
    Ok(cluster.list_map(&Resource::NODES, &Query::default().cached(), narrow)?.into_iter().collect())
}

pub fn describe(node: &Value) -> Live {
    let labels = node.string_map("/metadata/labels");
    let family = |address: &Value| if address.text("/address").contains(':') { "6" } else { "" };
    let addresses =
        node.list("/status/addresses").iter().rev().map(|address| {
            (format!("{}{}", address.text("/type"), family(address)), address.text("/address").to_owned())
        });
    let ids = [
        "/spec/providerID",
        "/spec/podCIDR",
        "/metadata/uid",
        "/status/nodeInfo/machineID",
        "/status/nodeInfo/systemUUID",
    ]
    .map(|pointer| (pointer.to_owned(), node.text(pointer).to_owned()));
    let of_labels = labels.iter().map(|(key, value)| (format!("label {key}"), value.clone()));
    Live { facts: addresses.chain(ids).chain(of_labels).filter(|(_, value)| !value.is_empty()).collect(), labels }
}

pub fn check(nodes: &Nodes, sheet: &mut Sheet) {
    let name = &sheet.member.name;
    let finding = |status, message: &str| sheet.finding(status, "node-ready", message.trim_end());
    let finding = match nodes.get(name) {
        None => match gitops_shared::words::nearest(name, nodes.keys().map(String::as_str))
            .filter(|near| near.replace(char::is_numeric, "") != name.replace(char::is_numeric, ""))
        {
            Some(near) => finding(Status::Warn, "has not joined the cluster").hint(format!("did you mean {near}?")),
            None => finding(Status::Warn, "has not joined the cluster"),
        },
        Some(node) if !node.has_condition("Ready") => {
            finding(Status::Fail, &format!("is not Ready {}", node.condition("Ready").text("/message")))
                .hint(format!("kubectl describe node {name}"))
        }
        Some(node) if node.at("/spec/unschedulable") == true => {
            finding(Status::Warn, "is Ready, but cordoned").hint(format!("kubectl uncordon {name}"))
        }
        Some(_) => finding(Status::Pass, "is Ready and schedulable"),
    };
    let theirs =
        sheet.sibling().map(|sibling| nodes.get(&sibling.name).is_some_and(|node| node.has_condition("Ready")));
    sheet.rows.push(Row { finding, what: "Ready and schedulable".into(), theirs });
}
