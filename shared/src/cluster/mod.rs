//! The only code that talks to Kubernetes. Calls block; use threads to overlap them.

mod access;
mod argocd;
mod components;
mod connect;
mod discovery;
mod dry_run;
mod flags;
mod list_page;
mod login;
mod objects;
mod operations;
mod proxy;
mod reader;
mod refresh;
mod refusal;
mod resource;
mod takeover;
mod transport;
mod trust;
mod webhooks;

pub use self::argocd::ArgoCd;
pub use self::components::{Component, Role};
pub use self::connect::Connector;
pub use self::flags::{ClusterFlags, suggest, suggest_on};
pub use self::objects::{Patch, Query, Write};
pub use self::reader::Reader;
pub use self::refresh::Refreshes;
pub use self::resource::{Address, Resource};
pub use self::takeover::claims_taken_over;
pub use self::transport::Cluster;
pub use self::trust::{AccessProblem, RepositoryAccess};
pub use crate::FIELD_MANAGER;
pub use crate::webhook::{ServiceName, Webhook};
