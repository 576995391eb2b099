//! The built-in kernel sets: their YAML, and the instances that this build compiled from it.
#![forbid(unsafe_code)]

use tileconv_model::embedded::EmbeddedTarget;

/// The instances of each target. `TILECONV_ARCHS` and `TILECONV_SETS` choose them at build time.
pub static TARGETS: &[EmbeddedTarget] = include!(concat!(env!("OUT_DIR"), "/registry.rs"));

/// The path and the text of every file of built-in sets, compiled or not.
pub static SETS: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sets.rs"));
