//! Reading input files, writing files so that no reader ever sees half of one, locking folders, and
//! naming by content.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use sha2::{Digest, Sha256};
use tileconv_model::text::{decode_to_string, replace_file};

use crate::{Error, Source};

impl Source {
    /// Reads a file in UTF-8, or in the encoding that its byte-order mark names.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(Self::MOST_BYTES + 1).read_to_end(&mut bytes))
            .map_err(Error::io("read", path))?;
        if bytes.len() as u64 > Self::MOST_BYTES {
            return Err(Error::FileTooLarge(path.to_owned()));
        }
        let text = decode_to_string(&*bytes).map_err(Error::io("read", path))?;
        let mut source = Self::new(path, &text);
        source.on_disk = true;
        Ok(source)
    }
}

/// Creates or replaces a file, and the folders above it. A file that is already right is left alone.
pub(crate) fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<(), Error> {
    let bytes = bytes.as_ref();
    if fs::read(path).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder).map_err(Error::io("create", folder))?;
    replace_file(path, bytes).map_err(Error::io("write", path))
}

/// Waits for a lock on `folder`, which lasts until the result is dropped or the process ends. A
/// lock on the folder itself leaves no file behind that a second user could not open.
pub(crate) fn lock(folder: &Path, kind: fn(&File) -> io::Result<()>) -> Result<File, Error> {
    let file = File::open(folder).map_err(Error::io("open", folder))?;
    match kind(&file) {
        // Some cluster file systems are mounted without locks.
        Err(error) if error.kind() != io::ErrorKind::Unsupported => {
            Err(Error::io("lock", folder)(error))
        }
        _ => Ok(file),
    }
}

/// The characters in a [`digest`].
pub(crate) const DIGEST_LENGTH: usize = 64;

/// The characters in a [`short_digest`].
pub(crate) const SHORT_DIGEST_LENGTH: usize = 12;

/// The SHA-256, in hexadecimal, of a sequence of parts.
pub(crate) fn digest(parts: impl IntoIterator<Item: AsRef<[u8]>>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.as_ref().len() as u64).to_le_bytes());
        hash.update(part);
    }
    base16ct::lower::encode_string(&hash.finalize())
}

/// Enough of a [`digest`] to tell the versions of one file apart.
pub(crate) fn short_digest(bytes: impl AsRef<[u8]>) -> String {
    digest([bytes])[..SHORT_DIGEST_LENGTH].to_owned()
}
