//! Which results a correct kernel may give.
//!
//! A kernel sums in fp32, applies the epilogue in fp32, and rounds once. So its fp32 value lies
//! within an error bound of the reference, and its result between the two rounded ends of that
//! interval. On small integers the bound is zero, and exactly one result passes, except on
//! an architecture that adds them inexactly.

use std::fmt;

use tileconv_model::sums::{self, Summand};
use tileconv_model::{Architecture, DType, DeclaredEpilogue, Math, Operand};

use crate::inputs::{Inputs, Scalars};
use crate::interval::{FP32_STEP, Interval, UNDERFLOW, evaluate};
use crate::reference::{Sum, convolve, has_idle_non_finite_weight};
use crate::standard;
use crate::sums::{squares, summands, total};
use crate::tensor::Index;

/// The relative error of a product of two operands cut to TF32's 10 fraction bits.
const TF32_PRODUCT: f64 = 2.0 / 1024.0;
/// The fewest products that a truncating matrix instruction adds in one step.
const PRODUCTS_A_STEP: f64 = 8.0;
/// What RDNA3 may add to the error of a sum, relative to each product. A step of it cuts three
/// terms to a grid 24 bits below a product, and rounds once more.
const INEXACT_ADDITION: f64 = 2.0 * FP32_STEP;
/// The most that inexact additions may lose on integers, far below one dropped product. Rounding wipes the
/// errors out as soon as a sum is a few times larger than its products, so they do not pile up.
const MOST_INTEGER_ERROR: f64 = 1.0 / 256.0;

/// The results accepted for one output: an interval, which is empty if its ends are NaN, and
/// perhaps NaN.
#[derive(Clone, Copy, Debug)]
pub struct Accepted {
    low: f64,
    high: f64,
    nan: bool,
    /// Whether the output is an integer, in which NaN is stored as 0.
    is_integer: bool,
}

impl Accepted {
    /// Whether `result` passes.
    pub fn contains(self, result: f64) -> bool {
        let is_nan = result.is_nan() || self.is_integer && result == 0.0;
        self.nan && is_nan || (self.low..=self.high).contains(&result)
    }
}

/// An element in as few digits as its type needs. Only an int32 may have more than fp32 holds.
pub(crate) fn printed(value: f64) -> String {
    let is_whole = value.fract() == 0.0 && value.abs() <= -f64::from(i32::MIN);
    if is_whole { value.to_string() } else { (value as f32).to_string() }
}

impl fmt::Display for Accepted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", printed(self.low))?;
        if self.low < self.high {
            write!(f, " to {}", printed(self.high))?;
        }
        if self.nan && !self.low.is_nan() {
            write!(f, " or NaN")?;
        }
        Ok(())
    }
}

/// Works out which results are accepted for each output of one problem.
pub struct Tolerance<'a> {
    inputs: &'a Inputs,
    /// Whether a search for idle weights that are not finite could find any.
    has_non_finite_weights: bool,
    /// The error that the architecture's additions cost, relative to each product.
    addition: f64,
}

impl<'a> Tolerance<'a> {
    pub fn new(inputs: &'a Inputs, arch: &Architecture) -> Self {
        let mut weights = inputs.tensors.get(&Operand::W).into_iter().flat_map(|w| &w.block);
        let has_non_finite_weights = weights.any(|weight| !weight.is_finite());
        let is_exact = arch.adds_exactly(inputs.problem.dtype());
        Self {
            inputs,
            has_non_finite_weights,
            addition: if is_exact { 0.0 } else { INEXACT_ADDITION },
        }
    }

    /// Evaluates the reference at `index` of a `written` operand.
    pub fn accepted(&self, written: Operand, index: Index) -> Accepted {
        let problem = &self.inputs.problem;
        let dtype = problem.operand(written).dtype;
        let Interval { low, high, nan } = match problem.conv().sum(written) {
            Some(sum) => self.total(sum, index).rounded(dtype),
            None if self.stores_whole_sums() => {
                let sum = convolve(self.inputs, index).value;
                Interval { low: sum, high: sum, nan: false }
            }
            None => self.unrounded(written, index).rounded(dtype),
        };
        Accepted { low, high, nan, is_integer: dtype.is_integer() }
    }

    /// Whether the sums of int8 reach the output as they are, and never pass through fp32.
    fn stores_whole_sums(&self) -> bool {
        let conv = self.inputs.problem.conv();
        (conv.dtype, conv.output_dtype) == (DType::Int8, DType::Int32)
            && (conv.epilogue, self.inputs.scalars) == Default::default()
    }

    /// What `sum` may add up to at `index`.
    fn total(&self, sum: sums::Sum, index: Index) -> Interval {
        let Inputs { problem, scalars: Scalars { alpha, beta }, tensors, .. } = self.inputs;
        let stored = |at| self.unrounded(problem.op().output(), at).rounded(problem.dtype());
        let total = total(&summands(sum, problem), index, |at| match sum.summand {
            Summand::Output => stored(at),
            Summand::Square => squares(stored(at)),
            Summand::Gradient => Interval::exact(tensors[&Operand::Y].at(at)),
            Summand::Node(_) => self.unrounded(sum.operand, at),
        });
        if sum.summand != Summand::Gradient {
            return total;
        }
        /// The operations that round: two products and a sum.
        const STEPS: u8 = 3;
        let old = tensors.get(&sum.operand).map_or(0.0, |old| old.at(index));
        let middle = (total.low + total.high) / 2.0;
        let addends = [f64::from(*alpha) * middle, f64::from(*beta) * f64::from(old)];
        let error = standard::argument_error((*alpha).into(), total.high - middle, &addends, STEPS);
        let value = addends[0] + addends[1];
        let error = if value.is_finite() { error } else { 0.0 };
        Interval { low: value - error, high: value + error, nan: value.is_nan() }
    }

    /// What the epilogue may compute for `written` at `index` of the output. For a declared sum, that
    /// is its summand.
    fn unrounded(&self, written: Operand, index: Index) -> Interval {
        let inputs = self.inputs;
        let sum = convolve(inputs, index);
        let may_be_nan = self.has_non_finite_weights && has_idle_non_finite_weight(inputs, index);
        match inputs.problem.epilogue() {
            Some(epilogue) => {
                let acc = Interval::around(sum.value, self.summation_error(sum));
                self.declared(
                    epilogue,
                    Interval { nan: acc.nan || may_be_nan, ..acc },
                    written,
                    index,
                )
            }
            None => {
                let error = self.summation_error(sum);
                let stored = standard::evaluate(inputs, written, index, sum.value, error);
                Interval { nan: stored.nan || may_be_nan, ..stored }
            }
        }
    }

    /// What a declared epilogue may store in `written`.
    fn declared(
        &self,
        epilogue: DeclaredEpilogue,
        acc: Interval,
        written: Operand,
        index: Index,
    ) -> Interval {
        let (definition, operands) = (epilogue.definition(), Vec::from_iter(epilogue.operands()));
        let input = |position: usize| self.inputs.tensors[&operands[position]].at(index);
        let outputs = definition.outputs.iter().map(|output| (&output.name, &output.value));
        let mut named = outputs.chain(definition.sums.iter().map(|sum| (&sum.name, &sum.value)));
        let stored = named.find(|(name, _)| *name == written.name());
        let node = stored.map_or(&definition.output, |(_, value)| value).node;
        evaluate(&definition.nodes, self.inputs.problem.dtype(), acc, input)[node]
    }

    /// How far an fp32 sum of the products, in any order, may lie from the true one.
    fn summation_error(&self, sum: Sum) -> f64 {
        let conv = self.inputs.problem.conv();
        if conv.dtype == DType::Int8 {
            // The sum is exact, and is rounded once on its way into the epilogue.
            return (f64::from(sum.value as f32) - sum.value).abs();
        }
        let terms = conv.terms() as f64;
        let product = if conv.math == Math::Tf32 { TF32_PRODUCT } else { 0.0 };
        let worst_case = sum.magnitudes * (product + (terms + 1.0) * FP32_STEP);
        let inexact = sum.magnitudes * self.addition;
        let relative = match self.inputs.data {
            Some(data) if data.is_exact() && sum.magnitudes * FP32_STEP <= 2.0 => {
                inexact.min(MOST_INTEGER_ERROR)
            }
            // The worst case would pass anything on a long reduction. With random signs a partial
            // sum stays within three deviations; truncations add up, and roundings add in quadrature.
            Some(_) => {
                let partial_sum = sum.value.abs() + 3.0 * sum.squares.sqrt();
                let steps = terms / PRODUCTS_A_STEP + terms.sqrt() + 1.0;
                inexact + worst_case.min(partial_sum * (product + steps * FP32_STEP))
            }
            None => inexact + worst_case,
        };
        // A sum that is subnormal is exact, so only products lose anything to underflow.
        relative + sum.underflows as f64 * UNDERFLOW
    }
}
