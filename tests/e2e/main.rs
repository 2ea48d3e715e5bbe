//! The real binaries against real Kubernetes and Argo CD. One test binary, so that labs are shared.

mod apps;
mod bootstrap;
mod crds;
mod first_use;
mod homelab;
mod install;
mod model;
mod onboarding;
mod pausing;
