//! The keys under which buffers are bound.

use std::fmt;
use std::str::FromStr;

use strum::VariantArray;

/// A buffer that the caller passes to a launch. A gradient takes the place of its tensor.
///
/// See the example of [`Problem`](crate::Problem).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operand {
    /// x or dx.
    X,
    /// w or dw.
    W,
    /// y or dy.
    Y,
    /// One value for each channel of y, adjacent in memory: the bias, or its gradient.
    Bias,
    /// A tensor with the shape and strides of the output.
    Residual,
    /// One factor for each channel of y, adjacent in memory.
    Scale,
    /// The argument of the activation, which lies like the output. Forward writes it, and
    /// backward-data reads it for the derivative.
    PreActivation,
    /// One fp32 factor for each channel of y, which follows the activation.
    PostScale,
    /// One fp32 addend for each channel of y, which follows the activation.
    PostBias,
    /// The fp32 sum of y for each channel.
    Sum,
    /// The fp32 sum of the squares of y for each channel.
    SumOfSquares,
    /// The fp32 sum of y for each image and channel, packed with the channels adjacent.
    ImageSum,
    /// An input, a further output or a sum of a declared epilogue.
    /// [`Problem::operand_named`](crate::Problem::operand_named) finds it.
    Declared(DeclaredOperand),
}

/// The place and the name of an operand in a declared epilogue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeclaredOperand(pub(crate) &'static (usize, String));

impl DeclaredOperand {
    /// The most inputs, further outputs and sums, together, of one epilogue.
    pub const MOST: usize = 8;

    /// The operand's position among the epilogue's inputs, further outputs and sums.
    pub fn position(self) -> usize {
        self.0.0
    }
}

impl Operand {
    /// The operands of the standard epilogue.
    pub const TERMS: [Self; 6] = [
        Self::Scale,
        Self::Bias,
        Self::Residual,
        Self::PreActivation,
        Self::PostScale,
        Self::PostBias,
    ];

    /// A number that differs between the operands of one problem, and is below
    /// [`MOST_OPERANDS`](crate::problem::MOST_OPERANDS).
    #[inline]
    pub fn index(self) -> usize {
        match self {
            Self::X => 0,
            Self::W => 1,
            Self::Y => 2,
            Self::Bias => 3,
            Self::Residual => 4,
            Self::Scale => 5,
            Self::PreActivation => 6,
            Self::PostScale => 7,
            Self::PostBias => 8,
            Self::Sum => 9,
            Self::SumOfSquares => 10,
            Self::ImageSum => 11,
            Self::Declared(declared) => Self::VARIANTS.len() + declared.position(),
        }
    }

    /// The operand's name, whatever the direction.
    pub fn name(self) -> &'static str {
        match self {
            Self::X => "x",
            Self::W => "w",
            Self::Y => "y",
            Self::Bias => "bias",
            Self::Residual => "residual",
            Self::Scale => "scale",
            Self::PreActivation => "pre_activation",
            Self::PostScale => "post_scale",
            Self::PostBias => "post_bias",
            Self::Sum => "sum",
            Self::SumOfSquares => "sum_of_squares",
            Self::ImageSum => "image_sum",
            Self::Declared(declared) => &declared.0.1,
        }
    }
}

/// The operands that need no declaration.
impl VariantArray for Operand {
    const VARIANTS: &'static [Self] = &[
        Self::X,
        Self::W,
        Self::Y,
        Self::Bias,
        Self::Residual,
        Self::Scale,
        Self::PreActivation,
        Self::PostScale,
        Self::PostBias,
        Self::Sum,
        Self::SumOfSquares,
        Self::ImageSum,
    ];
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Reads the name of an operand that needs no declaration, in any letter case.
impl FromStr for Operand {
    type Err = strum::ParseError;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let found = Self::VARIANTS.iter().find(|each| each.name().eq_ignore_ascii_case(name));
        found.copied().ok_or(strum::ParseError::VariantNotFound)
    }
}
