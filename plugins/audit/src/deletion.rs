//! What holds data, and what keeps Argo CD from deleting an object.

use gitops_shared::argocd::AppSpec;
use gitops_shared::object::Object;
use serde_json::Value;

/// Custom kinds whose deletion takes their storage along: a group, and its kinds.
const DATABASES: [(&str, &[&str]); 25] = [
    ("postgresql.cnpg.io", &["Cluster"]),
    ("acid.zalan.do", &["postgresql"]),
    ("postgres-operator.crunchydata.com", &["PostgresCluster"]),
    ("stackgres.io", &["SGCluster"]),
    ("pgv2.percona.com", &["PerconaPGCluster"]),
    ("pxc.percona.com", &["PerconaXtraDBCluster"]),
    ("psmdb.percona.com", &["PerconaServerMongoDB"]),
    ("k8s.mariadb.com", &["MariaDB", "Database"]),
    ("mysql.oracle.com", &["InnoDBCluster"]),
    ("mongodbcommunity.mongodb.com", &["MongoDBCommunity"]),
    ("clickhouse.altinity.com", &["ClickHouseInstallation"]),
    ("elasticsearch.k8s.elastic.co", &["Elasticsearch"]),
    ("opensearch.opster.io", &["OpenSearchCluster"]),
    ("cassandra.datastax.com", &["CassandraDatacenter"]),
    ("kafka.strimzi.io", &["Kafka", "KafkaNodePool", "KafkaTopic"]),
    ("rabbitmq.com", &["RabbitmqCluster"]),
    ("minio.min.io", &["Tenant"]),
    ("objectbucket.io", &["ObjectBucketClaim"]),
    ("ceph.rook.io", &["CephCluster", "CephBlockPool", "CephFilesystem", "CephObjectStore"]),
    ("longhorn.io", &["Volume"]),
    ("snapshot.storage.k8s.io", &["VolumeSnapshot"]),
    ("cdi.kubevirt.io", &["DataVolume"]),
    ("cluster.x-k8s.io", &["Cluster"]),
    ("rds.aws.upbound.io", &["Instance", "Cluster"]),
    ("sql.cnrm.cloud.google.com", &["SQLInstance", "SQLDatabase"]),
];

/// What is lost with an object. Volumes sort first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Data {
    Volume,
    Database,
    /// With all that is in it, declared or not.
    Namespace,
    /// With every object of its kind.
    Definition,
}

impl Data {
    pub fn of(object: &Value) -> Option<Self> {
        match (object.group(), object.kind()) {
            ("", "PersistentVolumeClaim") => Some(Self::Volume),
            // Without this policy, the disk behind it stays.
            ("", "PersistentVolume") => {
                (object.text("/spec/persistentVolumeReclaimPolicy") == "Delete").then_some(Self::Volume)
            }
            // Without this policy, its claims stay.
            ("apps", "StatefulSet") => (object.text("/spec/persistentVolumeClaimRetentionPolicy/whenDeleted")
                == "Delete")
                .then_some(Self::Volume),
            ("", "Namespace") => Some(Self::Namespace),
            _ if object.is_crd() => Some(Self::Definition),
            (group, kind) => DATABASES
                .iter()
                .any(|(known, kinds)| *known == group && kinds.contains(&kind))
                .then_some(Self::Database),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Removal {
    /// The object has left git.
    Prune,
    /// Its Application is deleted.
    Delete,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Protection {
    None,
    /// Argo CD deletes it once a person confirms.
    Confirmation,
    /// By this marker on the object.
    Own(String),
    /// By this option of its app, which Argo CD honours from 3.4 on.
    OfApp(String),
}

impl Removal {
    pub fn protection(self, object: &Value, spec: &AppSpec) -> Protection {
        let prefix = if self == Self::Prune { "Prune=" } else { "Delete=" };
        let own = object
            .annotation("argocd.argoproj.io/sync-options")
            .unwrap_or_default()
            .split(',')
            .find_map(|option| option.trim().strip_prefix(prefix));
        let of_app = spec.sync_policy.sync_options.iter().find_map(|option| option.strip_prefix(prefix));
        match (own, of_app) {
            _ if self == Self::Delete && object.annotation("helm.sh/resource-policy") == Some("keep") => {
                Protection::Own("helm.sh/resource-policy: keep".into())
            }
            (Some("false"), _) => Protection::Own(format!("{prefix}false")),
            (None, Some("false")) => Protection::OfApp(format!("{prefix}false")),
            (Some("confirm"), _) | (None, Some("confirm")) => Protection::Confirmation,
            _ => Protection::None,
        }
    }
}

/// A hook that looks as if it changed a database's schema.
pub fn is_migration(object: &Value) -> bool {
    let mentions =
        |text: &str| ["migrat", "flyway", "liquibase", "alembic"].iter().any(|word| text.to_lowercase().contains(word));
    let runs_one = |container: &Value| {
        container.texts("/command").chain(container.texts("/args")).chain([container.text("/image")]).any(mentions)
    };
    object.is("batch", "Job")
        && gitops_shared::argocd::is_hook(object)
        && (mentions(object.name())
            || mentions(object.text("/metadata/generateName"))
            || object.list("/spec/template/spec/containers").iter().any(runs_one))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_marker_stops_one_way_of_deleting() {
        let protects = |annotations: Value| {
            [Removal::Prune, Removal::Delete].map(|removal| {
                removal.protection(&json!({"metadata": {"annotations": annotations}}), &AppSpec::default())
                    != Protection::None
            })
        };
        assert_eq!(protects(json!({"argocd.argoproj.io/sync-options": "Replace=true, Prune=false"})), [true, false]);
        assert_eq!(protects(json!({"argocd.argoproj.io/sync-options": "Delete=false"})), [false, true]);
        assert_eq!(protects(json!({"helm.sh/resource-policy": "keep"})), [false, true]);
    }
}
