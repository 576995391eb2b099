//! The last step of every sum: adding up the partial sums that a kernel has left in the workspace.

use tileconv_model::args::{Late, Pointer, Source, kernel_struct};
use tileconv_model::kernel::Entry;
use tileconv_model::schedule::Launch;
use tileconv_model::sums::{Sum, Summand};
use tileconv_model::{DType, Rejection};

use super::THREADS;
use crate::common::index::Divisor;

/// The partial sum of some values of one channel, and that of their squares.
pub type Moments = [f32; 2];
/// The rows that one reduction lane loads at once.
const IN_FLIGHT: u64 = 8;
/// With this many reduction lanes, a block still reads whole sectors of each row.
const MOST_LANES: u64 = 64;
const RESIDENT_BLOCKS: u32 = 4;

kernel_struct! {
    /// The arguments of `utility/total.hpp`.
    TotalArguments {
        partials: Late<Pointer>,
        /// Where the totals go, and those of the squares. Either may be null.
        sums: Late<Pointer>,
        squares: Late<Pointer>,
        /// The number of totals, and the rows of partial sums that each adds up.
        totals: i64,
        rows: i64,
        channels: Divisor,
        /// The totals of one block, and the reduction lanes of each.
        width: Divisor,
        lanes: i32,
        /// Whether `sums` is fp32, and not of the instance's type.
        is_fp32: u32,
        alpha: Late<f32>,
        beta: Late<f32>,
    }
}

pub(super) fn entry() -> Entry {
    let lds_bytes = THREADS * size_of::<[f64; 2]>() as u32;
    super::entry("_total", TotalArguments::layout(), RESIDENT_BLOCKS, lds_bytes)
}

/// Rows in the workspace, each with the [`Moments`] of every channel.
#[derive(Clone, Copy, Debug)]
pub struct Partials {
    /// The offset of the first row.
    pub offset: u64,
    /// The number of rows. Where a sum is for each image, all images have equally many, in order.
    pub rows: u64,
}

/// The launches that make `sums` from `partials`, for a tensor of so many images and channels. A
/// bias gradient has the type `gradient`.
pub fn launches(
    sums: &[Sum],
    partials: Partials,
    [images, channels]: [u64; 2],
    gradient: DType,
) -> Result<Vec<Launch>, Rejection> {
    let mut launches = Vec::new();
    for (per_image, segments) in [(false, 1), (true, images)] {
        let (squares, plain): (Vec<&Sum>, Vec<&Sum>) = (sums.iter())
            .filter(|sum| sum.per_image == per_image && segments > 0)
            .partition(|sum| sum.summand == Summand::Square);
        for at in 0..plain.len().max(squares.len()) {
            let address = |sums: &[&Sum]| match sums.get(at) {
                Some(sum) => Late::From(Source::Buffer(sum.operand)),
                None => Late::Fixed(Pointer(0)),
            };
            let is_gradient = plain.get(at).is_some_and(|sum| sum.summand == Summand::Gradient);
            let factor = |source, otherwise| match is_gradient {
                true => Late::From(source),
                false => Late::Fixed(otherwise),
            };
            let (totals, rows) = (segments * channels, partials.rows / segments);
            let lanes = rows.div_ceil(IN_FLIGHT).next_power_of_two().min(MOST_LANES);
            let width = u64::from(THREADS) / lanes;
            let arguments = TotalArguments {
                partials: Late::From(Source::Workspace(partials.offset)),
                sums: address(&plain),
                squares: address(&squares),
                totals: totals as i64,
                rows: rows as i64,
                channels: Divisor::new(channels),
                width: Divisor::new(width),
                lanes: lanes as i32,
                is_fp32: (!is_gradient || gradient == DType::Fp32).into(),
                alpha: factor(Source::Alpha, 1.0),
                beta: factor(Source::Beta, 0.0),
            };
            launches.push(Launch::new(&entry(), totals.div_ceil(width), arguments)?);
        }
    }
    Ok(launches)
}
