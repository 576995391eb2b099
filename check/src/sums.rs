//! Which totals a correct sum over pixels may give.

use rayon::prelude::*;
use tileconv_model::conv::View;
use tileconv_model::sums::{Sum, Summand};
use tileconv_model::{Operand, Problem};

use crate::interval::{Interval, LEAST_NORMAL};
use crate::tensor::{Index, index_at};

/// The relative error of one fp32 addition, which rounds to nearest.
const ROUNDING: f64 = f32::EPSILON as f64 / 2.0;

/// What is known of some summands, each of which lies in an interval.
#[derive(Clone, Copy, Default)]
struct Tally {
    /// The sums of the lower and of the upper ends.
    low: f64,
    high: f64,
    /// The sum of the finite magnitudes.
    magnitudes: f64,
    may_be_nan: bool,
    has_fractions: bool,
}

impl Tally {
    fn of(Interval { low, high, nan }: Interval) -> Self {
        let finite = |end: f64| if end.is_finite() { end.abs() } else { 0.0 };
        let has_fractions = low != high || finite(low).fract() != 0.0;
        let magnitudes = finite(low).max(finite(high));
        Self { low, high, magnitudes, may_be_nan: nan, has_fractions }
    }

    fn plus(self, other: Self) -> Self {
        let meet = |a: Self, b: Self| a.low == f64::NEG_INFINITY && b.high == f64::INFINITY;
        // Where infinities of both signs make one end NaN, the other end is all that is left.
        let (low, high) = (self.low + other.low, self.high + other.high);
        Self {
            low: if low.is_nan() { high } else { low },
            high: if high.is_nan() { low } else { high },
            magnitudes: self.magnitudes + other.magnitudes,
            may_be_nan: self.may_be_nan | other.may_be_nan | meet(self, other) | meet(other, self),
            has_fractions: self.has_fractions | other.has_fractions,
        }
    }
}

/// The shape of the elements that one total of `sum` adds up.
pub fn summands(sum: Sum, problem: &Problem) -> View {
    let is_gradient = sum.summand == Summand::Gradient;
    let tensor = problem.view(if is_gradient { Operand::Y } else { problem.op().output() });
    let [images, _, depth, height, width] = tensor.shape;
    View { shape: [if sum.per_image { 1 } else { images }, 1, depth, height, width], ..tensor }
}

/// The total at `[image, channel]` of the `summand` at each of the `elements`. It is exact on
/// integers whose magnitudes add up to at most 2^24.
pub fn total(
    elements: &View,
    [image, channel, ..]: Index,
    summand: impl Fn(Index) -> Interval + Sync,
) -> Interval {
    let tally = |position| {
        let [first, _, d, h, w] = index_at(elements, position);
        Tally::of(summand([first + image, channel, d, h, w]))
    };
    let count = elements.elements();
    let Tally { low, high, magnitudes, may_be_nan, has_fractions } =
        (0..count).into_par_iter().map(tally).reduce(Tally::default, Tally::plus);
    // Squaring and the last rounding count as two more additions. Hopper adds to memory without
    // subnormals, in the addend and in the result.
    let additions = (count.min(Sum::MOST_ADDITIONS) + 2) as f64;
    let error = match has_fractions || magnitudes * ROUNDING > 1.0 {
        true => magnitudes * additions * ROUNDING + 2.0 * count as f64 * LEAST_NORMAL,
        false => 0.0,
    };
    Interval { low: low - error, high: high + error, nan: may_be_nan }
}

/// The squares of all of `values`.
pub fn squares(values: Interval) -> Interval {
    let (a, b) = (values.low * values.low, values.high * values.high);
    Interval { low: if values.contains(0.0) { 0.0 } else { a.min(b) }, high: a.max(b), ..values }
}
