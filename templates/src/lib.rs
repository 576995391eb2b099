//! The kernel sources, as data.
#![forbid(unsafe_code)]

/// Every header, as its path below `hip/` and its text.
pub static HEADERS: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/headers.rs"));

/// The tera template of one instance's `.hip` file.
pub const INSTANCE: &str = include_str!("../tera/instance.hip.tera");
