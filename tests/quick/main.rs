//! The real binaries, where they need no cluster.

mod audit;
mod bootstrap;
mod first_use;
mod interface;
mod limits;
#[cfg(target_os = "linux")]
mod linking;
mod log;
mod manual;
mod onboarding;
mod prompts;
mod removing;
