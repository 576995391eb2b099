//! The C library, over the public API of the crate `tileconv`.
//!
//! `include/tileconv.h` is generated from this crate, so its public comments speak to C programmers.
//! The ABI only grows: operands go by name and types by number, and a struct that starts with its
//! size takes new fields at its end, where zero means what the struct meant without them.
#![allow(non_camel_case_types, reason = "these are the names in C")]
#![allow(clippy::missing_safety_doc, reason = "C callers read the header's rules for pointers")]

// The header lists things in this order.
mod arguments;
mod status;

mod dispatcher;
mod problem;
mod tensor;

mod description;
mod plan;

mod launch;
mod tuning;

#[cfg(test)]
mod tests;
