//! The reference of a declared epilogue: interval arithmetic in f64 over its nodes.
//!
//! Each result is widened to fp32 numbers on both sides. So it holds the true value, the rounded
//! one, and whatever a compiler gets by fusing a multiply with an add. Arithmetic that fp32 does
//! exactly stays one number. The functions' bounds are those of `common/functions.hpp`.

use tileconv_model::DType;
use tileconv_model::epilogue::{Node, Primitive};

use crate::element::round;

/// The relative error of one fp32 operation. A whole last place, since matrix units truncate.
pub(crate) const FP32_STEP: f64 = f32::EPSILON as f64;
/// The absolute error of rounding a product that underflows: half the step of subnormal fp32.
pub(crate) const UNDERFLOW: f64 = f32::MIN_POSITIVE as f64 * FP32_STEP / 2.0;
const LARGEST: f64 = f32::MAX as f64;
/// A GPU's exponential flushes results below this to zero.
pub(crate) const LEAST_NORMAL: f64 = f32::MIN_POSITIVE as f64;

/// The values that a correct kernel may hold: those from `low` to `high`, and perhaps NaN.
/// A condition is 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    /// The least value; NaN if there is none.
    pub low: f64,
    /// The greatest value; NaN if there is none.
    pub high: f64,
    /// Whether the value may be NaN.
    pub nan: bool,
}

impl Interval {
    const EMPTY: Self = Self { low: f64::NAN, high: f64::NAN, nan: false };

    /// The fp32 numbers around all that lies within `error` of `value`.
    pub fn around(value: f64, error: f64) -> Self {
        let error = if value.is_finite() { error } else { 0.0 };
        let (low, high) = (value - error, value + error);
        let (below, above) = (low as f32, high as f32);
        Self {
            low: f64::from(if f64::from(below) > low { below.next_down() } else { below }),
            high: f64::from(if f64::from(above) < high { above.next_up() } else { above }),
            nan: value.is_nan(),
        }
    }

    /// One number.
    pub fn exact(value: f32) -> Self {
        Self::around(value.into(), 0.0)
    }

    /// The values after they are rounded to `dtype`.
    pub fn rounded(self, dtype: DType) -> Self {
        let [low, high] = [self.low, self.high].map(|end| round(dtype, end as f32));
        Self { low, high, ..self }
    }

    /// Whether `value` is one of the values.
    pub fn contains(self, value: f64) -> bool {
        if value.is_nan() { self.nan } else { (self.low..=self.high).contains(&value) }
    }

    /// The least interval that holds both. `min` and `max` skip the NaN of an empty one.
    fn union(self, other: Self) -> Self {
        let (low, high) = (self.low.min(other.low), self.high.max(other.high));
        Self { low, high, nan: self.nan || other.nan }
    }

    /// The ends, and the values at which an operation may turn or jump. Between two of them every
    /// primitive is monotonic, except for the sine, the cosine and equality.
    fn corners(self) -> impl Iterator<Item = f64> + Clone {
        let all = [self.low, self.high, -LARGEST, -0.0, 0.0, LARGEST, f64::NAN];
        all.into_iter().filter(move |&value| self.contains(value))
    }

    /// The results of `function`, whose `error` depends on its argument and its result.
    pub(crate) fn map(
        self,
        function: impl Fn(f64) -> f64,
        error: impl Fn(f64, f64) -> f64,
    ) -> Self {
        let results = self.corners().map(|x| Self::around(function(x), error(x, function(x))));
        results.fold(Self::EMPTY, Self::union)
    }

    /// The results of `operation` on a value of each interval.
    pub(crate) fn combine(self, other: Self, operation: fn(f64, f64) -> f64) -> Self {
        let results = self.corners().flat_map(|a| other.corners().map(move |b| operation(a, b)));
        results.map(|result| Self::around(result, 0.0)).fold(Self::EMPTY, Self::union)
    }

    /// The sine or cosine, whose slope is at most 1. Reducing the argument costs `error`.
    fn wave(self, function: fn(f64) -> f64, error: fn(f64) -> f64) -> Self {
        let nan = self.corners().any(|x| !x.is_finite());
        if !self.corners().any(f64::is_finite) {
            return Self { nan, ..Self::EMPTY };
        }
        let (low, high) = (self.low.max(-LARGEST), self.high.min(LARGEST));
        let error = (high - low) / 2.0 + error(low.abs().max(high.abs()));
        let Self { low, high, .. } = Self::around(function((low + high) / 2.0), error);
        Self { low: low.max(-1.0), high: high.min(1.0), nan }
    }
}

fn apply(primitive: Primitive, argument: impl Fn(usize) -> Interval) -> Interval {
    let (a, b) = (argument(0), || argument(1));
    let none = |_, _| 0.0;
    match primitive {
        Primitive::Neg => a.map(|x| -x, none),
        Primitive::Abs => a.map(f64::abs, none),
        Primitive::Not => a.map(|x| 1.0 - x, none),
        Primitive::Add => a.combine(b(), |a, b| a + b),
        Primitive::Sub => a.combine(b(), |a, b| a - b),
        Primitive::Mul => a.combine(b(), |a, b| a * b),
        Primitive::Div => a.combine(b(), |a, b| a / b),
        Primitive::Min | Primitive::And => {
            a.combine(b(), |a, b| if a.is_nan() || a < b { a } else { b })
        }
        Primitive::Max | Primitive::Or => {
            a.combine(b(), |a, b| if a.is_nan() || a > b { a } else { b })
        }
        Primitive::Less => a.combine(b(), |a, b| (a < b).into()),
        Primitive::Equal => {
            let may_meet = a.low <= b().high && b().low <= a.high;
            Interval { high: may_meet.into(), ..a.combine(b(), |a, b| (a == b).into()) }
        }
        Primitive::Select => {
            let branch =
                |condition, at| if a.contains(condition) { argument(at) } else { Interval::EMPTY };
            branch(1.0, 1).union(branch(0.0, 2))
        }
        Primitive::Sqrt => a.map(f64::sqrt, |_, y| FP32_STEP * y),
        Primitive::Exp => {
            a.map(f64::exp, |x, y| (4.0 + 2.0 * x.abs().min(128.0)) * FP32_STEP * y + LEAST_NORMAL)
        }
        Primitive::Ln => a.map(f64::ln, |_, y| 8.0 * FP32_STEP * y.abs()),
        Primitive::Sin => a.wave(f64::sin, |x| 8.0 * FP32_STEP * x + LEAST_NORMAL),
        Primitive::Cos => a.wave(f64::cos, |x| 8.0 * FP32_STEP * (x + 1.0)),
        Primitive::Tanh => a.map(f64::tanh, |_, y| 32.0 * FP32_STEP * y.abs()),
        Primitive::Erf => a.map(libm::erf, |_, _| 16.0 * FP32_STEP),
    }
}

/// The value of each of `nodes`, from the accumulator and the `input` at each position. The output
/// has the type `dtype`.
pub fn evaluate(
    nodes: &[Node],
    dtype: DType,
    acc: Interval,
    input: impl Fn(usize) -> f32,
) -> Vec<Interval> {
    let mut values = Vec::<Interval>::with_capacity(nodes.len());
    for node in nodes {
        values.push(match node {
            Node::Acc => acc,
            &Node::Input(position) => Interval::exact(input(position)),
            &Node::Constant(bits) => Interval::exact(f32::from_bits(bits)),
            &Node::Rounded(node) => values[node].rounded(dtype),
            Node::Apply(primitive, arguments) => apply(*primitive, |at| values[arguments[at]]),
        });
    }
    values
}
