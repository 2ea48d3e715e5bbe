//! The `resource` and `promql` items of `gitops.yaml`.

use std::collections::HashSet;
use std::sync::Arc;

use gitops_shared::cluster::{Cluster, Query};
use gitops_shared::config::NAME;
use gitops_shared::memo::Memo;
use gitops_shared::object::Named;
use gitops_shared::onboard::Sheet;
use gitops_shared::report::{Finding, Status};
use gitops_shared::{Error, Result};

use crate::prometheus::Prometheus;

/// The objects of one kind, by namespace and name.
type Listed = Arc<HashSet<(String, String)>>;

pub struct Extras {
    cluster: Cluster,
    prometheus: Result<Prometheus>,
    /// One list serves every node.
    listed: Memo<String, Result<Listed>>,
}

impl Extras {
    pub fn new(cluster: &Cluster, prometheus: Result<Prometheus>) -> Self {
        Self { cluster: cluster.clone(), prometheus, listed: Memo::default() }
    }

    fn exists(&self, named: &str) -> Result<bool> {
        let mut parts = named.rsplit('/').map(str::to_owned);
        let (name, kind, namespace) =
            (parts.next().unwrap_or_default(), parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let list = || {
            let resource = self
                .cluster
                .resource_named(&kind)?
                .ok_or_else(|| Error::failed(format!("the cluster has no kind {kind}")))?;
            let found =
                self.cluster.list_map(&resource, &Query::default().cached().metadata_only(), |object: Named| {
                    Some((object.metadata.namespace, object.metadata.name))
                })?;
            Ok(Arc::new(found.into_iter().collect()))
        };
        Ok(self.listed.get(kind.clone(), list)?.contains(&(namespace, name)))
    }

    pub fn check(&self, sheet: &mut Sheet) {
        let name = &sheet.member.name;
        for item in sheet.checklist.extras.clone() {
            let (layer, what, holds) = match (&item.resource, &item.promql) {
                (Some(resource), _) => ("resource", sheet.fill_in(resource), self.exists(&sheet.fill_in(resource))),
                (_, Some(promql)) => {
                    // The name stands inside a string, and must not end it.
                    let query = promql.replace(NAME, &name.replace(['"', '\'', '`'], ""));
                    (
                        "metrics",
                        query.clone(),
                        self.prometheus
                            .as_ref()
                            .map_err(Clone::clone)
                            .and_then(|prometheus| prometheus.query(&query))
                            .map(|series| !series.is_empty()),
                    )
                }
                _ => continue,
            };
            let why = item.why.as_ref().map(|why| format!(" ({why})")).unwrap_or_default();
            let finding = match holds {
                Ok(true) => sheet.finding(Status::Pass, layer, format!("there is {what}")),
                Ok(false) => sheet.finding(Status::Fail, layer, format!("there is no {what}{why}")),
                Err(error) => Finding::from_error(layer, name, &error),
            };
            sheet.add(what, finding);
        }
    }
}
