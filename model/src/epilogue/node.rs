//! An epilogue's expressions, as a list of nodes that each refer to earlier ones.

use serde::{Deserialize, Serialize};

/// What a node's value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Type {
    /// An fp32 number.
    Number,
    /// True or false.
    Condition,
}

/// An operation that kernels and the reference each implement. The language's other operators and
/// functions are written with these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[allow(missing_docs, reason = "each is the operator or function of that name")]
pub enum Primitive {
    Neg,
    Add,
    Sub,
    Mul,
    Div,
    Less,
    Equal,
    Not,
    And,
    Or,
    /// The second argument if the first holds, and else the third.
    Select,
    Abs,
    Min,
    Max,
    Sqrt,
    Exp,
    Ln,
    Sin,
    Cos,
    Tanh,
    Erf,
}

impl Primitive {
    /// The types of the arguments, and of the result.
    pub fn signature(self) -> (&'static [Type], Type) {
        use Primitive::*;
        use Type::{Condition, Number};
        match self {
            Neg | Abs | Sqrt | Exp | Ln | Sin | Cos | Tanh | Erf => (&[Number], Number),
            Add | Sub | Mul | Div | Min | Max => (&[Number, Number], Number),
            Less | Equal => (&[Number, Number], Condition),
            Not => (&[Condition], Condition),
            And | Or => (&[Condition, Condition], Condition),
            Select => (&[Condition, Number, Number], Number),
        }
    }
}

/// One value of an epilogue.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Node {
    /// The convolution's fp32 accumulator.
    Acc,
    /// The input at this position.
    Input(usize),
    /// The finite fp32 number with these bits.
    Constant(u32),
    /// The node at this position, rounded to the output's type.
    Rounded(usize),
    /// An operation on the nodes at these positions.
    Apply(Primitive, Vec<usize>),
}

impl Node {
    /// The type of the node's value.
    pub fn ty(&self) -> Type {
        match self {
            Self::Acc | Self::Input(_) | Self::Constant(_) | Self::Rounded(_) => Type::Number,
            Self::Apply(primitive, _) => primitive.signature().1,
        }
    }

    /// Whether the node is well typed after the `earlier` ones, in an epilogue of so many `inputs`.
    pub(super) fn fits(&self, earlier: &[Self], inputs: usize) -> bool {
        match self {
            Self::Acc => true,
            Self::Input(position) => *position < inputs,
            Self::Constant(bits) => f32::from_bits(*bits).is_finite(),
            Self::Rounded(node) => earlier.get(*node).map(Self::ty) == Some(Type::Number),
            Self::Apply(primitive, arguments) => {
                let types = arguments.iter().map(|&argument| earlier.get(argument).map(Self::ty));
                types.eq(primitive.signature().0.iter().copied().map(Some))
            }
        }
    }
}
