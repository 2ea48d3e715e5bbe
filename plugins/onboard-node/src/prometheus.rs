//! Reaching a Prometheus: at a URL, or through the API server's service proxy.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use gitops_shared::cluster::{Cluster, Query, Resource, ServiceName};
use gitops_shared::object::Object;
use gitops_shared::{Error, ErrorKind, Result, web, words, yaml};
use serde_json::Value;

use crate::monitors::PROMETHEUSES;

#[derive(Args, Clone)]
#[command(next_help_heading = "Prometheus")]
pub struct PrometheusFlags {
    /// Its URL, with any path prefix [default: found in the cluster]
    #[arg(long, global = true, value_name = "URL")]
    prometheus: Option<String>,
    /// A file with its bearer token [default: the variable PROMETHEUS_TOKEN]
    #[arg(long, global = true, value_name = "FILE", requires = "prometheus")]
    prometheus_token_file: Option<PathBuf>,
    /// A PEM file of the authority that signed its certificate
    #[arg(long, global = true, value_name = "FILE", requires = "prometheus")]
    prometheus_ca: Option<PathBuf>,
}

pub enum Prometheus {
    Direct { url: String, token: Option<String>, authority: Option<PathBuf>, timeout: Duration },
    Proxied { cluster: Box<Cluster>, service: ServiceName, port: String, prefix: String },
}

const TURN_ON: &str = "to check metrics too, add --prometheus URL";

impl Prometheus {
    pub fn find(flags: &PrometheusFlags, cluster: &Cluster, timeout: Duration) -> Result<Self> {
        let Some(url) = &flags.prometheus else { return Self::in_cluster(cluster) };
        if !url.starts_with("http://") && !url.starts_with("https://") {
            return Err(Error::usage(format!("--prometheus {url}: a URL begins with http:// or https://")));
        }
        let token = flags
            .prometheus_token_file
            .as_deref()
            .map(yaml::read)
            .transpose()
            .map_err(Error::into_usage)?
            .or(std::env::var("PROMETHEUS_TOKEN").ok());
        let (url, timeout) = (
            url.trim_end_matches('/').trim_end_matches("/graph").to_owned(),
            if timeout.is_zero() { Duration::from_secs(300) } else { timeout },
        );
        Ok(Self::Direct {
            url,
            token: token.map(|token| token.trim().to_owned()),
            authority: flags.prometheus_ca.clone(),
            timeout,
        })
    }

    fn in_cluster(cluster: &Cluster) -> Result<Self> {
        let candidate = |service: Value| {
            let name = service.name();
            let is_server = ["prometheus", "prometheus-operated", "prometheus-server", "prometheus-k8s"]
                .contains(&name)
                || name.ends_with("-prometheus")
                || name.ends_with("-prometheus-server");
            let ports = service.list("/spec/ports");
            let port = ports
                .iter()
                .find(|port| port["port"] == 9090 || port["targetPort"] == 9090)
                .or(ports.first())
                .filter(|_| is_server)?;
            Some((
                name == "prometheus-operated",
                ServiceName { namespace: service.namespace().into(), name: name.into() },
                port["port"].to_string(),
            ))
        };
        let none = |why: &str| Error::skipped(format!("no Prometheus was given, and {why}")).hint(TURN_ON);
        let found = cluster
            .list_map(&Resource::SERVICES, &Query::default().cached(), candidate)
            .map_err(|error| if error.is_forbidden() { none(&error.message) } else { error })?;
        let (_, service, port) = found.into_iter().min().ok_or_else(|| none("none was found in the cluster"))?;
        let servers: Vec<Value> =
            cluster.list(&PROMETHEUSES, &Query::in_namespace(&service.namespace)).unwrap_or_default();
        let prefix =
            servers.first().map_or("", |server| server.text("/spec/routePrefix")).trim_end_matches('/').to_owned();
        Ok(Self::Proxied { cluster: Box::new(cluster.clone()), service, port, prefix })
    }

    /// The series of an instant query.
    pub fn query(&self, promql: &str) -> Result<Vec<Value>> {
        let path =
            format!("/api/v1/query?query={}", form_urlencoded::byte_serialize(promql.as_bytes()).collect::<String>());
        let answer = match self {
            Self::Direct { url, token, authority, timeout } => {
                let (status, body) = web::get(
                    &format!("{url}{path}"),
                    &web::Access { bearer_token: token.as_deref(), authority: authority.as_deref() },
                    *timeout,
                )?;
                let hint = if matches!(status, 401 | 403) {
                    "give its token with --prometheus-token-file"
                } else {
                    "check the URL and its path prefix"
                };
                let answer = serde_json::from_slice::<Value>(&body).ok().filter(|answer| answer["status"].is_string());
                answer.ok_or_else(|| {
                    Error::unknown(format!("{url} does not answer as Prometheus does (status {status})")).hint(hint)
                })?
            }
            Self::Proxied { cluster, service, port, prefix } => cluster
                .ask_service(&service.namespace, &format!("{}:{port}", service.name), &format!("{prefix}{path}"))
                .map_err(|error| match cluster.has_ready_endpoint(service) {
                    Ok(false) => {
                        Error::skipped(format!("no Prometheus was given, and {service} has no ready endpoint"))
                            .hint(TURN_ON)
                    }
                    _ => error.into_kind(ErrorKind::Unknown).hint("reach it another way with --prometheus URL"),
                })?,
        };
        match answer.at("/data/result") {
            Value::Array(series) if answer["status"] == "success" => Ok(series.clone()),
            _ => Err(Error::unknown(format!(
                "Prometheus refuses `{}`: {}",
                words::brief(promql, 100),
                words::brief(answer.text("/error"), 200)
            ))),
        }
    }
}
