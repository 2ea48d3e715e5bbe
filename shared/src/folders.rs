//! Where the suite keeps things on the user's machine.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::{Error, Result};

const PRODUCT: &str = "kubectl-gitops";

fn home() -> Result<impl BaseStrategy> {
    etcetera::choose_base_strategy().map_err(|cause| Error::unknown(cause.to_string()).hint("set HOME"))
}

/// A folder for fetched repositories or charts. All of it can be deleted at any time.
pub fn cache(kind: &str) -> Result<PathBuf> {
    let folder = home()?.cache_dir().join(PRODUCT).join(kind);
    create_private(&folder)?;
    Ok(folder)
}

pub fn temporary() -> Result<TempDir> {
    TempDir::with_prefix(format!("{PRODUCT}-"))
        .map_err(|cause| Error::io("create a folder in", &std::env::temp_dir(), cause))
}

/// A file name that stands for some text, whatever characters that holds.
pub fn digest(text: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(text)[..12])
}

fn create_private(folder: &Path) -> Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder).map_err(|cause| Error::io("create", folder, cause))
}

/// A new folder, readable by the user alone, for what a command is about to overwrite.
pub struct Backup {
    pub folder: PathBuf,
}

impl Backup {
    /// Creates the folder under `--backup-dir`, or else under the user's state folder.
    pub fn create(under: Option<&Path>, label: &str) -> Result<Self> {
        let advice = "give a folder that you can write to with --backup-dir";
        let parent = match under {
            Some(folder) => folder.to_owned(),
            None => {
                let home = home().map_err(|error| error.hint(advice))?;
                home.state_dir().unwrap_or_else(|| home.data_dir()).join(PRODUCT)
            }
        };
        create_private(&parent).map_err(|error| error.hint(advice))?;
        let prefix = format!("{}-{}-", file_name(label), jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ"));
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix(&prefix).rand_bytes(4).tempdir_in(&parent);
        Ok(Self { folder: folder.map_err(|cause| Error::io("write to", &parent, cause).hint(advice))?.keep() })
    }

    pub fn save_once(&self, name: &str, content: &[u8]) -> Result<()> {
        if self.folder.join(file_name(name)).exists() { Ok(()) } else { self.save(name, content).map(drop) }
    }

    /// Writes a file whole, and to disk, before returning.
    pub fn save(&self, name: &str, content: &[u8]) -> Result<PathBuf> {
        let path = self.folder.join(file_name(name));
        replace_file(&path, content)?;
        Ok(path)
    }
}

/// Writes a file so that a kill leaves the old content or the new, never a part. An existing
/// file keeps its permissions; a new one is private.
pub fn replace_file(path: &Path, content: &[u8]) -> Result<()> {
    let write = || -> std::io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
        file.write_all(content)?;
        if let Ok(existing) = fs::metadata(path) {
            file.as_file().set_permissions(existing.permissions())?;
        }
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(|cause| Error::io("write", path, cause))
}

/// Object names may hold `:` or `/`, which some file systems refuse.
fn file_name(text: &str) -> String {
    text.replace(|c: char| !c.is_alphanumeric() && !"-_.".contains(c), "_")
}
