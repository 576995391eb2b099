//! The kernel sources, as data.
