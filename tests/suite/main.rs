//! The command's tests, in one program so that they link once.

mod driver;
mod properties;
mod reference;
mod support;
