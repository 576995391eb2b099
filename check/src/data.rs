//! The kinds of generated values.

use fastrand::Rng;
use tileconv_model::conv::{Conv, View};
use tileconv_model::problem::{OperandInfo, ShapeKind};
use tileconv_model::{DeclaredOperand, Op, Operand, Problem};

use crate::element::{self, decode, encode, least_normal, round};
use crate::tensor::{Index, Tensor, index_at, offset};

const NON_FINITE: [f32; 3] = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY];

/// A kind of generated data. Each kind finds faults that the others miss.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantArray,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Data {
    /// Uniform between -1 and 1, which checks rounding.
    Random,
    /// Small integers, whose sums are exact, which checks indexing.
    Integers,
    /// Random values. Half of one factor's are subnormal, and the other factor makes up for that.
    Subnormal,
    /// Small integers with a few NaNs and infinities in x, dy, the residual and the old output.
    NonFinite,
    /// Small integers with a single NaN or infinity in x or dy.
    OneNonFinite,
    /// Small integers with whole pixels and rows of NaN in x and dy.
    Masked,
    /// Small integers and zeros, with many infinities of both signs in x and dy.
    Infinities,
    /// Small integers with many infinities in x and dy. The products of each output have one sign.
    SignedInfinities,
    /// Small integers with a few NaNs and infinities in w, and a zero and perhaps an infinity in
    /// x or dy.
    NonFiniteWeights,
    /// Positive factors, near the largest if they have 8 bits. Sums pass 2^24, and outputs saturate.
    Large,
}

impl Data {
    /// Whether the finite values are small integers.
    pub fn is_exact(self) -> bool {
        !matches!(self, Self::Random | Self::Subnormal | Self::Large)
    }
}

/// Draws the values of one operand.
pub fn draw(problem: &Problem, operand: Operand, data: Data, seed: u64) -> Tensor {
    let (conv, OperandInfo { shape, dtype, .. }) = (problem.conv(), problem.operand(operand));
    let mut rng = Rng::with_seed(seed.wrapping_mul(8) + operand.index() as u64);
    let factor = Factor::of(conv, operand, seed);
    // Few enough terms leave room for a second magnitude in bf16's 8 bits.
    let largest = 1 + u8::from(conv.terms() <= 256);
    // The argument of a derivative reaches past the corners of ReLU6 and hardswish.
    let reach = if operand == Operand::PreActivation { 7 } else { 1 };
    let largest = largest.max(reach);
    let tiny = 2.0 * least_normal(dtype);
    let scale = match factor.filter(|_| data == Data::Subnormal) {
        Some(Factor { is_chosen: true, .. }) => tiny,
        // In fp16 the other factor's scale is 32 or 4096, which take different paths on gfx90a.
        Some(_) => (if seed & 2 == 0 { 1.0 / 256.0 } else { 0.5 }) / tiny,
        None if dtype.is_integer() => 128.0,
        None => reach.into(),
    };
    let is_large = data == Data::Large && factor.is_some();
    let top = if dtype.is_byte() { element::largest(dtype) } else { 1.0 };
    let mut tensor = fill(problem.view(operand), || {
        let value = match data.is_exact() {
            true => f32::from(rng.u8(1..=largest)).copysign(f32::from(rng.i8(..))),
            false if is_large => top * (1.0 - rng.f32() / 4.0),
            false => (scale * rng.f32()).copysign(f32::from(rng.i8(..))),
        };
        round(dtype, value) as f32
    });

    if tensor.view.elements() > 0 {
        let mut spoiler = Spoiler { tensor: &mut tensor, rng };
        match factor {
            _ if data == Data::NonFinite
                && matches!(shape, ShapeKind::Input | ShapeKind::Output) =>
            {
                spoiler.plant_two(&NON_FINITE);
            }
            Some(factor) => spoiler.spoil(data, factor, conv.terms()),
            None => {}
        }
    }
    // Not every type has infinities, or NaN.
    for value in tensor.block.iter_mut().filter(|value| !value.is_finite()) {
        *value = decode(dtype, &encode(dtype, &[*value]));
    }
    tensor
}

/// One of the two tensors that a convolution multiplies.
#[derive(Clone, Copy)]
struct Factor {
    /// An axis that is never summed over.
    free_axis: usize,
    /// Whether the seed singles out this factor, and not the other.
    is_chosen: bool,
    /// Whether the other factor is w.
    meets_weights: bool,
}

impl Factor {
    fn of(conv: &Conv, operand: Operand, seed: u64) -> Option<Self> {
        let factors = match conv.op {
            Op::Forward => [(conv.x, 0), (conv.w, 0)],
            Op::BwdData => [(conv.y, 0), (conv.w, 1)],
            Op::BwdWeight => [(conv.x, 1), (conv.y, 1)],
        };
        let place = factors.iter().position(|(view, _)| view.operand == operand)?;
        Some(Self {
            free_axis: factors[place].1,
            is_chosen: seed % 2 == place as u64,
            meets_weights: factors[1 - place].0.operand == Operand::W,
        })
    }
}

/// The length at which an operand's values repeat. Distinct primes, so that no stride and no
/// other tensor keeps step with the repetition.
fn period(operand: Operand) -> u64 {
    const DECLARED: [u64; DeclaredOperand::MOST] =
        [262_109, 262_103, 262_079, 262_069, 262_051, 262_049, 262_027, 262_007];
    match operand {
        Operand::X => 262_139,
        Operand::W => 262_133,
        Operand::Y => 262_127,
        Operand::Bias => 262_121,
        Operand::Residual => 262_111,
        Operand::Scale => 261_983,
        Operand::PreActivation => 261_977,
        Operand::PostScale => 261_973,
        Operand::PostBias => 261_971,
        Operand::Sum | Operand::SumOfSquares | Operand::ImageSum => unreachable!("never read"),
        Operand::Declared(declared) => DECLARED[declared.position()],
    }
}

fn fill(view: View, value: impl FnMut() -> f32) -> Tensor {
    let (values, period) = (std::iter::repeat_with(value), period(view.operand));
    let has_gaps = view.span() != view.elements();
    if has_gaps && view.span().max(view.elements()) <= period {
        return Tensor::from_values(view, values);
    }
    Tensor { view, block: values.take(view.span().clamp(1, period) as usize).collect() }
}

/// Puts NaNs, infinities and zeros into a tensor that is not empty.
struct Spoiler<'a> {
    tensor: &'a mut Tensor,
    rng: Rng,
}

impl Spoiler<'_> {
    /// Gives a factor what `data` has beyond small integers. Each output sums up to `terms` products.
    fn spoil(&mut self, data: Data, factor: Factor, terms: u64) {
        let is_weights = self.tensor.view.operand == Operand::W;
        // An output meets from half an infinity to four, so all kinds of result are common.
        let sources = if factor.meets_weights { 1 } else { 2 };
        let rarity = (2 * sources * terms / self.rng.u64(1..=8)).max(3);
        match (data, is_weights) {
            (Data::OneNonFinite, false) if factor.meets_weights || factor.is_chosen => {
                self.plant(&NON_FINITE);
            }
            (Data::Masked, false) => self.mask(factor),
            (Data::Infinities, _) => self.map(|rng, _, value| match rng.u64(..rarity) {
                0 if !is_weights => value * f32::INFINITY,
                _ if rng.u8(..8) == 0 => 0.0,
                _ => value,
            }),
            (Data::SignedInfinities, _) => {
                let signs = self.rng.u64(..);
                self.map(|rng, index, value| {
                    let is_infinite = !is_weights && rng.u64(..rarity) == 0;
                    let magnitude = if is_infinite { f32::INFINITY } else { value.abs() };
                    let is_negative = signs >> (index[factor.free_axis] % 64) & 1 == 1;
                    if is_negative { -magnitude } else { magnitude }
                });
            }
            (Data::NonFiniteWeights, true) => {
                self.plant_two(&NON_FINITE);
                self.plant(&[f32::INFINITY, f32::NEG_INFINITY]);
            }
            (Data::NonFiniteWeights, false) => {
                self.plant(&[0.0]);
                self.plant(&[f32::NEG_INFINITY, 1.0]);
            }
            _ => {}
        }
    }

    /// Sets one pixel to NaN, and on the toss of a coin one row. Backward-weight sums over all
    /// pixels, so there some channels are spared, whose gradients must stay finite.
    fn mask(&mut self, factor: Factor) {
        let (pixel, row) = (self.anywhere(), self.anywhere());
        let masks_row = self.rng.bool();
        let spared = if factor.meets_weights { 0 } else { self.rng.u64(..) | self.rng.u64(..) };
        self.map(|_, index, value| {
            let agrees = |other: Index, axes: &[usize]| axes.iter().all(|&a| index[a] == other[a]);
            let is_masked = agrees(pixel, &[0, 2, 3, 4]) || masks_row && agrees(row, &[0, 2, 3]);
            if is_masked && spared >> (index[1] % 64) & 1 == 0 { f32::NAN } else { value }
        });
    }

    /// Puts one of `values` at one of the two ends, where clamped addresses land, and one anywhere.
    fn plant_two(&mut self, values: &[f32]) {
        let end = if self.rng.bool() { 0 } else { self.tensor.view.elements() - 1 };
        self.put(index_at(&self.tensor.view, end), values);
        self.plant(values);
    }

    fn plant(&mut self, values: &[f32]) {
        let index = self.anywhere();
        self.put(index, values);
    }

    fn put(&mut self, index: Index, values: &[f32]) {
        let place = self.tensor.place(offset(&self.tensor.view, index));
        self.tensor.block[place] = values[self.rng.usize(..values.len())];
    }

    /// Changes each element, given its coordinates and its value.
    fn map(&mut self, mut change: impl FnMut(&mut Rng, Index, f32) -> f32) {
        for position in 0..self.reach() {
            let index = index_at(&self.tensor.view, position);
            let place = self.tensor.place(offset(&self.tensor.view, index));
            self.tensor.block[place] = change(&mut self.rng, index, self.tensor.block[place]);
        }
    }

    fn anywhere(&mut self) -> Index {
        index_at(&self.tensor.view, self.rng.u64(..self.reach()))
    }

    /// The elements that are changed: all, or one period of a tensor whose values repeat.
    fn reach(&self) -> u64 {
        self.tensor.view.elements().min(period(self.tensor.view.operand))
    }
}
