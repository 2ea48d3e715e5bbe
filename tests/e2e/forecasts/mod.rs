//! `audit impact` beside the real controller, on many small changes at once.

mod awkward;
mod case;
mod compare;
mod generate;
mod hints;
mod live_state;
mod observe;
mod trial;

use std::collections::BTreeMap;

use gitops_tests::lab::Version;
use gitops_tests::on_both_versions;

use self::case::Case;
use self::trial::{Trial, Verdict};

/// More would make one lab slow.
const CASES_IN_A_LAB: usize = 50;
const DEFAULT: &str = "{}";
const LABEL: &str = "{application.resourceTrackingMethod: label}";
const OWN_LABEL: &str = "{application.resourceTrackingMethod: label, application.instanceLabelKey: team}";
const ANNOTATION: &str = "{application.resourceTrackingMethod: annotation}";
const BOTH: &str = "{application.resourceTrackingMethod: annotation+label}";
/// Each lab takes the next: Argo CD's settings before the change, and after it.
const SETTINGS: [[&str; 2]; 20] = [
    [DEFAULT; 2],
    [LABEL; 2],
    [BOTH; 2],
    [ANNOTATION, LABEL],
    [ANNOTATION; 2],
    [LABEL, ANNOTATION],
    [DEFAULT; 2],
    [OWN_LABEL; 2],
    [LABEL, OWN_LABEL],
    [DEFAULT; 2],
    [LABEL; 2],
    [BOTH; 2],
    [ANNOTATION, BOTH],
    [DEFAULT; 2],
    [LABEL; 2],
    [BOTH, LABEL],
    [DEFAULT; 2],
    [LABEL; 2],
    [BOTH; 2],
    [DEFAULT; 2],
];

on_both_versions!(awkward_changes_are_foreseen, generated_changes_are_foreseen);

fn awkward_changes_are_foreseen(version: Version) {
    check(&Trial { version, settings: [DEFAULT; 2] }, awkward::cases(version));
}

#[test]
fn what_a_tracking_label_takes_in_is_foreseen() {
    check(&Trial { version: Version::preferred(), settings: [LABEL, OWN_LABEL] }, awkward::cases_of_a_new_label());
}

#[test]
fn a_marker_that_is_only_dropped_starts_no_sync_of_what_was_replaced() {
    let edit = [generate::NEW_PAGE];
    let replacing = "apps/web + {spec: {syncPolicy: {syncOptions: [Replace=true]}}}";
    let cases = vec![
        (awkward::case(&[generate::IGNORED_TEXT, replacing], &edit), ""),
        (awkward::case(&[generate::IGNORED_TEXT], &edit), "changed ConfigMap page"),
    ];
    check(&Trial { version: Version::preferred(), settings: [BOTH, LABEL] }, cases);
}

#[test]
fn the_claims_of_a_stateful_set_go_with_it_under_tracking_by_label() {
    check(&Trial { version: Version::preferred(), settings: [LABEL; 2] }, awkward::cases_of_labelled_claims());
}

fn check(trial: &Trial, cases: Vec<(Case, &str)>) {
    let (cases, expected): (Vec<Case>, Vec<&str>) = cases.into_iter().unzip();
    let verdicts = trial.run(&cases);
    let mut faults = String::new();
    for ((case, expected), verdict) in cases.iter().zip(expected).zip(verdicts) {
        // Were nothing to happen, a forecast of nothing would be right too.
        let happened = verdict.happened.join("; ");
        if !verdict.mismatches.is_empty() || happened != expected {
            faults +=
                &format!("\n{case}expected: {expected}\nhappened: {happened}\n{}\n", verdict.mismatches.join("\n"));
        }
    }
    assert!(faults.is_empty(), "{faults}");
}

/// `GITOPS_SEEDS=0..1000` tries others.
fn generated_changes_are_foreseen(version: Version) {
    let seeds: Vec<u64> = gitops_tests::seeds(0..10).collect();
    let mut tally: BTreeMap<&str, usize> = BTreeMap::new();
    let mut wrong = Vec::new();
    for seeds in seeds.chunks(CASES_IN_A_LAB) {
        let settings = SETTINGS[seeds[0] as usize / CASES_IN_A_LAB % SETTINGS.len()];
        let trial = Trial { version, settings };
        let generate = if settings[0] == settings[1] { generate::case } else { generate::case_for_new_tracking };
        let cases: Vec<Case> = seeds.iter().copied().map(generate).collect();
        for ((seed, case), verdict) in seeds.iter().zip(&cases).zip(trial.run(&cases)) {
            verdict.outcomes.iter().for_each(|outcome| *tally.entry(outcome).or_default() += 1);
            if !verdict.mismatches.is_empty() {
                // Shrinking takes several labs, so only the first is shrunk.
                let shrinks = wrong.is_empty() && std::env::var_os("GITOPS_NO_SHRINK").is_none();
                let (case, verdict) =
                    if shrinks { shrunk(&trial, case.clone(), verdict) } else { (case.clone(), verdict) };
                println!("\nseed {seed}, settings {settings:?}:\n{case}{}\n", verdict.mismatches.join("\n"));
                wrong.push(seed);
            }
        }
        println!("up to seed {}: {} wrong", seeds[seeds.len() - 1], wrong.len());
    }
    println!("{} cases on Argo CD {}; cases with each outcome: {tally:?}", seeds.len(), version.number());
    assert!(wrong.is_empty(), "the forecast is wrong for the seeds {wrong:?}");
    assert!(tally.len() > 1, "the cases had no effect");
}

/// Drops one edit at a time, for as long as the forecast stays wrong.
fn shrunk(trial: &Trial, mut case: Case, mut verdict: Verdict) -> (Case, Verdict) {
    loop {
        let smaller = case.each_without_one_edit();
        let verdicts = trial.run(&smaller);
        match smaller.into_iter().zip(verdicts).find(|(_, verdict)| !verdict.mismatches.is_empty()) {
            Some(still_wrong) => (case, verdict) = still_wrong,
            None => return (case, verdict),
        }
    }
}
