//! Why the buffers of a launch are refused.

use strum::Display;

use crate::{DType, DeclaredEpilogue, Operand};

/// What a buffer is to a launch.
///
/// See the example of [`BindingError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub enum Role {
    /// One of the problem's tensors.
    #[strum(transparent)]
    Operand(Operand),
    /// Scratch memory.
    #[strum(to_string = "the workspace")]
    Workspace,
}

/// Why a launch was refused. Nothing was launched or written.
///
/// ```
#[doc = example_setup!()]
/// use tileconv::{BindingError, Error, Operand, Role};
///
/// let refused = plan.launch(Bindings::new(&x, &w, &x).workspace(&workspace));
/// let Err(Error::Binding(BindingError::Overlap { other, .. })) = refused else { panic!() };
/// assert_eq!(other, Role::Operand(Operand::X));
/// # Ok::<(), tileconv::Error>(())
/// ```
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum BindingError {
    #[error("{role} is not bound; bind a buffer of {needed} bytes")]
    Missing { role: Role, needed: u64 },
    #[error("a {0} is bound, but the problem has none; add it to the problem or leave it out")]
    Unused(Operand),
    #[error(
        "alpha, beta and terms such as `bias` belong to the standard epilogue, but the problem \
         has `{0}`; declare them as its inputs, and bind those with `Problem::operand_named`"
    )]
    NotStandard(DeclaredEpilogue),
    #[error("the buffer for {operand} holds {found}, but the problem is in {needed}; convert it")]
    ElementType { operand: Operand, found: DType, needed: DType },
    #[error("the buffer for {role} has {size} bytes, but the plan needs {needed}")]
    Short { role: Role, size: u64, needed: u64 },
    #[error("{role} is at {address:#x}, which is not a multiple of {alignment} bytes")]
    Misaligned { role: Role, address: u64, alignment: u64 },
    #[error(
        "{what} belongs to another device, {owner}; make it with the same `Device`, {device}, or \
         a clone of that"
    )]
    OtherDevice { what: String, owner: String, device: String },
    #[error("{written} is written, but it overlaps {other}; give it memory of its own")]
    Overlap { written: Role, other: Role },
    #[error(
        "{operand} is at {address:#x}, but the plan is for tensors at multiples of {planned} \
         bytes; align it, or plan with `PlanOptions::alignment` set to {}",
        1_u64 << address.trailing_zeros()
    )]
    BelowPlannedAlignment { operand: Operand, address: u64, planned: u64 },
}
