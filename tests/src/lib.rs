//! What the tests, the demo and the benchmarks stand on. Unix only.
//!
//! This is test code: where something is wrong, it panics with the reason.

pub mod apps;
pub mod charts;
pub mod example;
pub mod first_use;
pub mod http;
pub mod impact;
pub mod lab;
pub mod plugins;
pub mod proxy;
pub mod released;
pub mod samples;
pub mod turns;
pub mod upstream;

use std::time::{Duration, Instant};

pub use gitops_fixtures::{git, output_of};

/// Generous, since several tests and their labs share two cores.
const PATIENCE: Duration = Duration::from_secs(120);

/// Waits for a condition, and panics with its description if it never holds.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(30), Duration::from_millis(400)));
    }
}

/// A name that no other test in a shared lab has.
pub fn unique(stem: &str) -> String {
    format!("{stem}-{}", std::iter::repeat_with(fastrand::lowercase).take(5).collect::<String>())
}

/// One test for each version of Argo CD, from a function that takes the version. The one on 2.12.3 runs on request:
/// with all of those, CI would take longer than it may.
#[macro_export]
macro_rules! on_both_versions {
    ($($test:ident),+ $(,)?) => {$(
        $crate::always_on_both_versions!(#[ignore = "on Argo CD 2.12.3: run it with --include-ignored"] $test);
    )+};
}

/// The same for what every procedure rests on, where both tests run unasked.
#[macro_export]
macro_rules! always_on_both_versions {
    ($(#[$of_the_older:meta])? $test:ident) => {
        mod $test {
            #[test]
            fn v3() {
                super::$test($crate::lab::Version::V3);
            }

            #[test]
            $(#[$of_the_older])?
            fn v2() {
                super::$test($crate::lab::Version::V2);
            }
        }
    };
}

/// Those that `GITOPS_SEEDS` names as `FIRST..END`, or else the usual ones.
pub fn seeds(usual: std::ops::Range<u64>) -> std::ops::Range<u64> {
    let Ok(text) = std::env::var("GITOPS_SEEDS") else { return usual };
    let (first, end) = text.split_once("..").expect("GITOPS_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}
