//! The two ways in which a family says no: to an instance, and to a problem.

use crate::conv::View;

/// A key of a declaration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
#[strum(serialize_all = "snake_case")]
#[allow(missing_docs, reason = "each is the key of a set with the same name")]
pub enum Field {
    Op,
    Dtype,
    DtypeIn,
    DtypeWei,
    DtypeOut,
    Epilogue,
    Math,
    Layout,
    Dims,
    Groups,
    Filter,
    Stride,
    GroupWidth,
    Family,
    Tile,
    Wave,
    Warp,
    Pipeline,
    Scheduler,
    /// A key that a family adds.
    #[strum(to_string = "{0}")]
    Key(&'static str),
}

impl Field {
    /// The keys that give the types of the input, the weights and the output.
    pub const TENSOR_TYPES: [Self; 3] = [Self::DtypeIn, Self::DtypeWei, Self::DtypeOut];
}

/// Why an instance cannot be built for an architecture.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Illegal {
    /// A short name of the rule, under which expansion counts what it removed.
    pub rule: &'static str,
    /// The fields whose values broke the rule, the likeliest culprit first.
    pub fields: Vec<Field>,
    /// The value, the limit and the remedy.
    pub message: String,
}

/// Returns an [`Illegal`] unless the condition holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $rule:literal [$($field:expr),+], $($message:tt)+) => {
        if !$condition {
            let (fields, message) = (vec![$($field),+], format!($($message)+));
            return Err($crate::Illegal { rule: $rule, fields, message });
        }
    };
}
pub use require;

/// Why an instance does not serve a problem.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Rejection {
    /// The problem differs from what the instance was declared for.
    #[error("declared for another {0}")]
    Signature(Field),
    /// A quantity of the problem is larger than the instance can hold.
    #[error("{what} is {value}, above its limit of {limit}")]
    TooLarge {
        /// The quantity.
        what: &'static str,
        /// The quantity's value in the problem.
        value: u64,
        /// The largest value served.
        limit: u64,
    },
    /// The instance's memory accesses would be misaligned.
    #[error(
        "moves {needed} channels at once, but the channel counts, strides and address of \
         {operand} allow {allowed}"
    )]
    Vector {
        /// The tensor.
        operand: crate::Operand,
        /// Elements in one access.
        needed: u32,
        /// The most that the tensor allows.
        allowed: u32,
    },
    /// The family has no code for a feature of the problem.
    #[error("does not serve {0}")]
    Unsupported(&'static str),
    /// The instance needs more workspace than the caller allows.
    #[error("needs {needed} bytes of workspace, above the limit of {limit}")]
    Workspace {
        /// Bytes needed.
        needed: u64,
        /// Bytes allowed.
        limit: u64,
    },
    /// The caller asked for a split that the instance cannot take.
    #[error("cannot split this problem as {0}; leave the split out, or tune again")]
    Split(crate::Split),
    /// The instance is not legal on the device's architecture.
    #[error(transparent)]
    Illegal(#[from] Illegal),
}

impl Rejection {
    /// Rejects a `value` above `limit`.
    pub fn at_most(what: &'static str, value: u64, limit: u64) -> Result<(), Self> {
        if value <= limit { Ok(()) } else { Err(Self::TooLarge { what, value, limit }) }
    }

    /// Rejects accesses of `needed` elements to a tensor that has only `allowed` in a row.
    pub fn check_vector(view: &View, needed: u32, allowed: u32) -> Result<(), Self> {
        let operand = view.operand;
        if needed <= allowed { Ok(()) } else { Err(Self::Vector { operand, needed, allowed }) }
    }
}
