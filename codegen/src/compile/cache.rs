//! Code objects on disk, by a digest of everything that went into them.

use std::path::PathBuf;
use std::{env, fs};

use crate::Error;
use crate::files::{self, DIGEST_LENGTH};

/// The subfolder of this format: each file is the digest of a code object, then the code object.
const FORMAT: &str = "v1";

/// A folder that any number of builds may share at once.
#[derive(Clone, Debug)]
pub(crate) struct Cache(PathBuf);

impl Cache {
    pub const VARIABLE: &str = "TILECONV_CACHE_DIR";

    pub fn new(folder: PathBuf) -> Self {
        Self(folder.join(FORMAT))
    }

    /// The folder that the environment names, or else the user's cache folder.
    pub fn from_env() -> Result<Self, Error> {
        let set = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let user = || set("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let folder = set(Self::VARIABLE).or_else(|| Some(user()?.join("tileconv")));
        folder.map(Self::new).ok_or_else(|| Error::Setting {
            name: Self::VARIABLE,
            value: String::new(),
            remedy: "there is no home folder, so set it to a folder for compiled kernels"
                .to_owned(),
        })
    }

    /// The code stored under `key`. A damaged entry counts as absent.
    pub fn get(&self, key: &str) -> Option<Vec<u8>> {
        let entry = fs::read(self.0.join(key)).ok()?;
        let (digest, code) = entry.split_at_checked(DIGEST_LENGTH)?;
        (digest == files::digest([code]).as_bytes()).then(|| code.to_vec())
    }

    pub fn put(&self, key: &str, code: &[u8]) -> Result<(), Error> {
        let entry = [files::digest([code]).as_bytes(), code].concat();
        files::write(&self.0.join(key), entry).map_err(|error| Error::Setting {
            name: Self::VARIABLE,
            value: self.0.parent().unwrap_or(&self.0).display().to_string(),
            remedy: format!("set it to a folder that can be written ({error})"),
        })
    }
}
