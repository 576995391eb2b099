//! The sums over pixels that a problem asks for beside its output.

use crate::epilogue::InputKind;
pub use crate::epilogue::Summand;
use crate::{DeclaredEpilogue, Operand};

/// The sums that need no declaration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct StandardSums {
    /// Whether y is summed for each channel.
    pub sum: bool,
    /// Whether the squares of y are summed for each channel.
    pub sum_of_squares: bool,
    /// Whether y is summed for each image and channel.
    pub image_sum: bool,
    /// Whether backward-weight sums dy for each channel, which is the gradient of the bias.
    pub bias_gradient: bool,
    /// Whether that gradient is fp32 whatever the type of dw.
    pub fp32_bias: bool,
}

/// One operand that holds a sum over all pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sum {
    /// The buffer that takes the totals.
    pub operand: Operand,
    /// What is added up.
    pub summand: Summand,
    /// Whether each image has totals of its own. Otherwise the sum runs over the batch too.
    pub per_image: bool,
}

impl Sum {
    /// The most fp32 additions that a summand passes through. The rest of a sum is added in f64, so
    /// its error has a bound that does not grow with the tensor.
    pub const MOST_ADDITIONS: u64 = 1024;
}

impl StandardSums {
    /// These sums, followed by those of a `declared` epilogue.
    pub fn with(self, declared: Option<DeclaredEpilogue>) -> impl Iterator<Item = Sum> {
        let Self { sum, sum_of_squares, image_sum, bias_gradient, fp32_bias: _ } = self;
        let standard = [
            (sum, Operand::Sum, Summand::Output, false),
            (sum_of_squares, Operand::SumOfSquares, Summand::Square, false),
            (image_sum, Operand::ImageSum, Summand::Output, true),
            (bias_gradient, Operand::Bias, Summand::Gradient, false),
        ];
        let standard = standard.into_iter().filter_map(|(wanted, operand, summand, per_image)| {
            wanted.then_some(Sum { operand, summand, per_image })
        });
        let declared = declared.into_iter().flat_map(|epilogue| {
            let definition = epilogue.definition();
            let operands = epilogue.operands().skip(definition.first_sum());
            operands.zip(&definition.sums).map(move |(operand, sum)| Sum {
                operand,
                summand: definition.summand(sum),
                per_image: sum.per == InputKind::ImageChannel,
            })
        });
        standard.chain(declared)
    }
}
