//! Generated source code: HIP through tera, and Rust through quote.

mod hip;
mod registry;

pub(crate) use hip::HipTemplate;
pub(crate) use registry::registry;

#[cfg(test)]
mod tests;
