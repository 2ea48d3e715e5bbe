//! What waits for what, and why an app is stuck. Nothing here does I/O: live objects come through [`World`].
//!
//! [`needs_of`] gives the edges that manifests alone show, and [`deadlocks`] those that a first sync cannot
//! satisfy. [`diagnose`] follows the same edges, and those of a running cluster, to a root cause.

mod apps;
mod chain;
mod comparison;
mod deadlock;
mod deletion;
mod family;
mod fields;
mod finalizers;
mod healing;
mod holds;
mod missing;
mod needs;
mod objects;
mod owners;
mod pods;
mod refusals;
mod services;
mod syncs;
mod tracer;
mod volumes;
mod workloads;
mod world;

pub use self::chain::{Cause, Chain, Kind, Link, Quote, Spot, Termination};
pub use self::deadlock::{Deadlock, cure_of_deadlock, deadlocks, is_waited_for, late_consumer};
pub use self::family::{Relatives, diagnose, diagnose_object};
pub use self::finalizers::telling_words;
pub use self::healing::heals_endlessly;
pub use self::needs::{Need, may_make, mentions, needs_of, provides, secret_made_by};
pub use self::owners::{Maker, is_claim_of, owner_of};
pub use self::world::{Objects, Unseen, World};
