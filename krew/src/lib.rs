//! The release archive, and the manifest of the krew plugin `gitops`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use libdeflater::{CompressionLvl, Compressor};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

const VERSION: &str = concat!("v", env!("CARGO_PKG_VERSION"));
const REPOSITORY: &str = env!("CARGO_PKG_REPOSITORY");

pub fn workspace_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("")
}

/// The launcher and each plugin: one binary for each folder of `plugins/`.
pub fn binaries() -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(workspace_root().join("plugins"))? {
        let folder = entry?.file_name().to_string_lossy().into_owned();
        names.push(if folder == "gitops" { "kubectl-gitops".to_owned() } else { format!("kubectl-gitops-{folder}") });
    }
    names.sort();
    Ok(names)
}

/// A profile of the workspace's `Cargo.toml`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Profile {
    /// As the tests run it
    #[value(skip)]
    Debug,
    /// As `cargo install` builds it: quick to build, but larger and slower
    Release,
    /// As it is published
    Dist,
}

impl Profile {
    fn name(self) -> &'static str {
        match self {
            Self::Debug => "dev",
            Self::Release => "release",
            Self::Dist => "dist",
        }
    }
}

/// Builds the plugins with cargo, and returns the folder that holds them.
pub fn build(profile: Profile, target: Option<&str>) -> Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(workspace_root()).args(["build", "--message-format=json-render-diagnostics"]);
    cargo.args(["--profile", profile.name()]);
    if profile == Profile::Dist {
        // With a target named, the flags are kept from build scripts and macros, which do unwind.
        cargo.args(["--target", target.unwrap_or("host-tuple"), "--config", &without_unwind_tables()]);
    } else if let Some(target) = target {
        cargo.args(["--target", target]);
    }
    // With the whole workspace's features, a debug build shares the tests' crates. A release takes only its own.
    let selector = if profile == Profile::Debug { "--bin" } else { "--package" };
    cargo.args(binaries()?.iter().map(|name| format!("{selector}={name}")));
    // Build scripts watch these, so inheriting the outer cargo's would rebuild their crates each time.
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    let output = cargo.stderr(Stdio::inherit()).output().context("cannot run cargo")?;
    ensure!(output.status.success(), "the plugins do not build");
    let mut messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().flatten();
    messages
        .find_map(|message| Some(Path::new(message["executable"].as_str()?).parent()?.to_owned()))
        .context("cargo built no program")
}

/// A setting of cargo's, since a profile cannot pass a linker script.
fn without_unwind_tables() -> String {
    let script = workspace_root().join("krew/without-unwind-tables.ld");
    let flags = json!([format!("-Clink-arg=-T{}", script.display())]);
    format!(r#"target.'cfg(target_os = "linux")'.rustflags = {flags}"#)
}

/// An operating system and an architecture, as krew names them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Platform {
    os: &'static str,
    arch: &'static str,
}

impl Platform {
    pub fn host() -> Result<Self> {
        Self::of_target(&format!("{}-{}", std::env::consts::ARCH, std::env::consts::OS))
    }

    pub fn of_target(triple: &str) -> Result<Self> {
        let named = |names: &[(&str, &'static str)]| {
            names.iter().find(|(rust, _)| triple.contains(rust)).map(|(_, krew)| *krew)
        };
        let os = named(&[("linux", "linux"), ("darwin", "darwin"), ("macos", "darwin"), ("windows", "windows")]);
        match os.zip(named(&[("x86_64", "amd64"), ("aarch64", "arm64")])) {
            Some((os, arch)) => Ok(Self { os, arch }),
            None => bail!("{triple} is not Linux, macOS or Windows on amd64 or arm64"),
        }
    }

    fn all() -> impl Iterator<Item = Self> {
        ["linux", "darwin", "windows"].into_iter().flat_map(|os| ["amd64", "arm64"].map(|arch| Self { os, arch }))
    }

    fn archive_name(self) -> String {
        format!("kubectl-gitops-{VERSION}-{}-{}.tar.gz", self.os, self.arch)
    }

    fn executable(self, name: &str) -> String {
        if self.os == "windows" { format!("{name}.exe") } else { name.to_owned() }
    }
}

/// Packs built binaries and the licence. krew refuses links, so the archive holds none.
pub fn pack(platform: Platform, profile: Profile, built: &Path, out: &Path) -> Result<PathBuf> {
    fs::create_dir_all(out).with_context(|| format!("cannot create {}", out.display()))?;
    let path = out.join(platform.archive_name());
    let mut files: Vec<PathBuf> = binaries()?.iter().map(|name| built.join(platform.executable(name))).collect();
    files.push(workspace_root().join("LICENSE"));
    if let Some(missing) = files.iter().find(|file| !file.is_file()) {
        bail!("{} is missing; build it first", missing.display());
    }
    let effort = match profile {
        Profile::Release | Profile::Dist => CompressionLvl::best(),
        // Five times the bytes, and never shipped.
        Profile::Debug => CompressionLvl::fastest(),
    };
    let mut archive = tar::Builder::new(Vec::new());
    archive.mode(tar::HeaderMode::Deterministic);
    // krew cannot unpack a sparse entry.
    archive.sparse(false);
    for file in files {
        archive.append_path_with_name(&file, file.file_name().unwrap_or_default())?;
    }
    let compressed = gzip(&archive.into_inner()?, effort)?;
    fs::write(&path, compressed).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

/// libdeflate's best is 3% smaller than zlib's.
fn gzip(bytes: &[u8], effort: CompressionLvl) -> Result<Vec<u8>> {
    let mut compressor = Compressor::new(effort);
    let mut compressed = vec![0; compressor.gzip_compress_bound(bytes.len())];
    let length = compressor.gzip_compress(bytes, &mut compressed)?;
    compressed.truncate(length);
    Ok(compressed)
}

/// Writes the manifest for every archive of this version that is in the folder.
pub fn write_manifest(out: &Path) -> Result<PathBuf> {
    let mut platforms = Vec::new();
    for platform in Platform::all().filter(|platform| out.join(platform.archive_name()).exists()) {
        platforms.push(json!({
            "selector": {"matchLabels": {"os": platform.os, "arch": platform.arch}},
            "uri": format!("{REPOSITORY}/releases/download/{VERSION}/{}", platform.archive_name()),
            "sha256": hex::encode(Sha256::digest(fs::read(out.join(platform.archive_name()))?)),
            "bin": platform.executable("kubectl-gitops"),
        }));
    }
    ensure!(!platforms.is_empty(), "{} holds no archive of {VERSION}", out.display());
    let mut manifest: Value = serde_saphyr::from_str(include_str!("../gitops.yaml"))?;
    manifest["spec"]["version"] = VERSION.into();
    manifest["spec"]["homepage"] = REPOSITORY.into();
    manifest["spec"]["platforms"] = platforms.into();
    let path = out.join("gitops.yaml");
    fs::write(&path, serde_saphyr::to_string(&manifest)?)?;
    Ok(path)
}
