//! The only code that runs git or touches a checkout.

mod checkout;
mod git;
mod remote;
mod repositories;
mod tree;

pub use self::checkout::{Checkout, Standing};
pub use self::repositories::{Commit, Repositories, View};
pub use self::tree::{Tree, file_name, is_manifest_file, is_shelved, join, parent};
