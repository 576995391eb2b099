//! What a test needs of the machine. One that lacks it says so, and never passes quietly.

use std::fmt::Display;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use tileconv_codegen::{Architectures, Toolchain};

/// Reports that a test cannot run. The harness would swallow `eprintln!`.
pub fn notify_skip(reason: impl Display) {
    let thread = std::thread::current();
    writeln!(std::io::stderr(), "skipped {}: {reason}", thread.name().unwrap_or("a test")).unwrap();
}

/// Reports that a tool is missing, which is a failure in CI.
fn skip(reason: impl Display) {
    assert!(std::env::var_os("TILECONV_REQUIRE_COMPILERS").is_none(), "{reason}");
    notify_skip(reason);
}

/// Whether a compiler of this kind is installed, and is new enough for the tests' targets.
pub fn has(toolchain: Toolchain) -> bool {
    let target = match toolchain {
        Toolchain::Host => "host",
        Toolchain::Amd => "gfx950",
        Toolchain::Nvidia => "sm_90a",
    };
    Architectures::builtin().target(target).unwrap().compiler_version().map_err(skip).is_ok()
}

pub fn has_program(name: &str) -> bool {
    let version = Command::new(name).arg("--version").output();
    version.map_err(|error| skip(format_args!("cannot run {name}: {error}"))).is_ok()
}

/// The folder of outside test data. Without one, the test is reported as skipped.
pub fn reference_data() -> Option<PathBuf> {
    let folder = std::env::var_os("TILECONV_REFERENCE_DATA").map(PathBuf::from);
    if folder.is_none() {
        notify_skip("TILECONV_REFERENCE_DATA is not set");
    }
    folder
}
