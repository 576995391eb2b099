//! The manifest of a bundle: a build output on disk, loaded at run time.
//!
//! A bundle is a folder with [`MANIFEST_FILE`], the code objects, and all that they were built
//! from but tileconv itself. Every path in the manifest is relative to that folder.

use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::kernel::Resources;
use crate::{Architecture, DType, Instance, Shard};

/// The name of the manifest, a JSON [`Manifest`], inside a bundle.
pub const MANIFEST_FILE: &str = "manifest.json";

/// The version of the manifest's format.
pub const MANIFEST_VERSION: u32 = 3;

/// The oldest version that is read. Its [`Recipe`] has copies of the built-in sets and entries, and
/// lacks edited headers and the sets that were made with the builders.
pub const OLDEST_MANIFEST_VERSION: u32 = 2;

/// What a bundle holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// [`MANIFEST_VERSION`] when the manifest was written.
    pub version: u32,
    /// How to build the bundle again.
    pub recipe: Recipe,
    /// The code, for each target.
    pub targets: Vec<BundledTarget>,
}

/// The part of a [`Manifest`] that every version keeps, so that any bundle can be rebuilt.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Preamble {
    /// The version of the manifest's format.
    pub version: u32,
    /// How to build the bundle again.
    pub recipe: Recipe,
}

/// The arguments of the `tileconv build` that made a bundle.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Recipe {
    /// The bundle's copies of its kernel-set files. Sets made with the builders are written as YAML.
    pub sources: Vec<String>,
    /// A digest of the built-in sets, if the bundle was built from them. A rebuild takes the sets
    /// of the version that rebuilds it.
    pub builtin_sets: Option<String>,
    /// The bundle's copy of the architecture entries that are not built in, for `--arch-file`.
    pub arch_file: Option<String>,
    /// The headers of `--templates` that differ from the built-in ones.
    pub headers: Vec<EditedHeader>,
    /// The values of `--arch`, such as `gfx942` or `host:sm_80`.
    pub archs: Vec<String>,
    /// The value of `--sets`.
    pub sets: Option<String>,
    /// The values of `--only`.
    pub only: Vec<String>,
    /// The value of `--spills`.
    pub spills: Option<String>,
    /// The value of `--shard`.
    pub shard: Option<Shard>,
}

/// A kernel header that a user changed or added.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EditedHeader {
    /// The header's path below `templates/hip`.
    pub name: String,
    /// The bundle's copy of the edited header.
    pub edited: String,
    /// The bundle's copy of the built-in header that it replaced, if there was one.
    pub original: Option<String>,
}

impl Recipe {
    /// The bundle's copies of its inputs.
    pub fn files(&self) -> impl Iterator<Item = &String> {
        let headers = self.headers.iter().flat_map(|h| h.original.iter().chain([&h.edited]));
        self.sources.iter().chain(&self.arch_file).chain(headers)
    }
}

/// The shell command that rebuilds the bundle in `folder` from the files that it carries.
pub fn rebuild_command(folder: &Path) -> String {
    let folder = folder.to_string_lossy();
    // A leading `./` keeps a folder whose name starts with a dash from reading as an option.
    let prefix = if folder.is_empty() || folder.starts_with('-') { "./" } else { "" };
    format!("tileconv build --rebuild {}", quoted(&format!("{prefix}{folder}")))
}

/// `text` as one word of a POSIX shell.
fn quoted(text: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-./:,+".contains(c);
    match !text.is_empty() && text.chars().all(plain) {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

/// The code of a bundle for one target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BundledTarget {
    /// The architecture entry that the instances were built against.
    pub arch: Architecture,
    /// Whether the code emulates that architecture on the CPU.
    pub host: bool,
    /// A hash of all that launches and its code objects must agree on.
    pub interface: String,
    /// The instances.
    pub instances: Vec<BundledInstance>,
    /// The utility kernels, for each element type that an instance has. Version 2 lacks them.
    #[serde(default)]
    pub utilities: Vec<BundledUtility>,
}

impl BundledTarget {
    /// The target's name as `--arch` takes it.
    pub fn name(&self) -> String {
        target_name(&self.arch.name, self.host)
    }
}

/// The name of a target: `gfx942`, or `host:gfx942` where the CPU emulates it.
pub fn target_name(arch: &str, host: bool) -> String {
    if host { format!("host:{arch}") } else { arch.to_owned() }
}

/// One instance of a bundle.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BundledInstance {
    /// What was compiled.
    pub instance: Instance,
    /// The file of the instance's code object.
    pub code_object: String,
    /// What the instance uses of a GPU; none on the host.
    pub resources: Option<Resources>,
    /// The major and minor version of the nvcc that compiled it, which a driver must match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nvcc: Option<[u32; 2]>,
    /// The [`code_digest`] of the code object.
    pub sha256: String,
}

/// The utility kernels of a bundle for one element type.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BundledUtility {
    /// The element type.
    pub dtype: DType,
    /// The file of the utility kernels' code object.
    pub code_object: String,
    /// The [`code_digest`] of that file.
    pub sha256: String,
}

/// The SHA-256 of a code object, as `sha256sum` prints it.
pub fn code_digest(code: &[u8]) -> String {
    base16ct::lower::encode_string(&Sha256::digest(code))
}
