//! `audit check` and `audit impact`.

mod examples;
mod fragments;
mod impact;
mod incidents;
mod output;

use gitops_tests::git::Repository;
use gitops_tests::plugins::Gitops;

fn audit(repository: &Repository, arguments: &str) -> Gitops {
    Gitops::new(&format!("audit {arguments}")).in_folder(&repository.checkout)
}
