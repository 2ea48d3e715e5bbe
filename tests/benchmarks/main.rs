//! `cargo benchmarks`: release builds beside kubectl, at the usual size and at ten times that.

mod apps;
mod crds;
mod helm;
mod incident;
mod keep;
mod measure;
mod migrate;
mod nodes;
mod procedures;
mod rebuild;
mod seed;

use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use gitops_krew::{Platform, Profile};

use self::measure::{Bench, Figures, Target};

/// Prints a Markdown table, and exits 1 if a target is missed
#[derive(Parser)]
#[command(bin_name = "cargo benchmarks")]
struct Arguments {
    /// [default: all]
    #[arg(value_enum)]
    only: Vec<Group>,
    /// Leave out the runs at ten times the size, which need 16 GiB of memory
    #[arg(long)]
    quick: bool,
    /// The cargo profile to build with; the targets are set for dist
    #[arg(long, value_enum, default_value = "dist")]
    profile: Profile,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Group {
    Install,
    Offline,
    Helm,
    Apps,
    Pause,
    Latency,
    Freeze,
    Crds,
    Scan,
    Verify,
    Nodes,
    Keep,
    Rehearse,
    Capture,
    Migrate,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let binaries = match std::env::var_os("GITOPS_BINARIES") {
        Some(folder) => std::path::absolute(folder).unwrap(),
        None => gitops_krew::build(arguments.profile, None).unwrap(),
    };
    gitops_tests::lab::expect_large_labs();
    let mut bench = Bench::new(binaries, if arguments.quick { &[1] } else { &[1, 10] });
    for group in
        Group::value_variants().iter().filter(|group| arguments.only.is_empty() || arguments.only.contains(group))
    {
        match group {
            Group::Install => install(&mut bench),
            Group::Offline => apps::offline(&mut bench),
            Group::Helm => helm::five_hundred_apps(&mut bench),
            Group::Apps => apps::live(&mut bench),
            Group::Pause => incident::pause(&mut bench),
            Group::Latency => incident::over_a_slow_link(&mut bench),
            Group::Freeze => incident::freeze(&mut bench),
            Group::Crds => crds::upgrade(&mut bench),
            Group::Scan => crds::scan(&mut bench),
            Group::Verify => procedures::verify(&mut bench),
            Group::Nodes => nodes::check(&mut bench),
            Group::Keep => keep::five_fields(&mut bench),
            Group::Rehearse => rebuild::rehearse(&mut bench),
            Group::Capture => rebuild::capture(&mut bench),
            Group::Migrate => migrate::rename(&mut bench),
        }
    }
    if bench.has_missed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

fn install(bench: &mut Bench) {
    let here = bench.place(None, None);
    // In turns, or a busy fifth of a second would fall on all of our runs and on none of kubectl's.
    let (ours, kubectl) = (0..41).map(|_| (here.gitops("audit --help", 0), here.kubectl("--help"))).unzip();
    let (ours, kubectl) = (Figures::median(ours), Figures::median(kubectl));
    bench.report(
        "`audit --help` through the launcher",
        &ours,
        Some(("`--help`", &kubectl)),
        &[Target::ratio("time", ours.seconds / kubectl.seconds, 0.1)],
    );
    let out = tempfile::tempdir().unwrap();
    let archive = gitops_krew::pack(Platform::host().unwrap(), Profile::Dist, &bench.binaries, out.path()).unwrap();
    let plugins = gitops_krew::binaries().unwrap().iter().filter(|name| name.starts_with("kubectl-gitops-")).count();
    bench.row(
        "the release archive",
        ["", ""],
        &[Target::at_most(archive.metadata().unwrap().len() as f64 / 1e6 / plugins as f64, 5.5, " MB a plugin")],
    );
}
