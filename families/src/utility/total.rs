//! The last step of every sum: adding up the partial sums that a kernel has left in the workspace.

use tileconv_model::args::{Late, Pointer, Source, kernel_struct};
use tileconv_model::conv::View;
use tileconv_model::kernel::Entry;
use tileconv_model::schedule::Launch;
use tileconv_model::sums::{Sum, Summand};
use tileconv_model::{DType, Rejection};

use super::THREADS;
use crate::common::index::{Divisor, buffer};

/// The partial sum of some values of one channel, and that of their squares.
pub type Moments = [f32; 2];
/// The rows that one reduction lane loads at once.
const IN_FLIGHT: u64 = 16;
const MOST_LANES: u64 = 128;
/// The threads of a launch that may have to sum the whole output, if its totals have the lanes.
const THREADS_FOR_OUTPUT: u64 = 1 << 15;
const SUFFIX: &str = "_total";
const RESIDENT_BLOCKS: u32 = 3;

kernel_struct! {
    /// The channels-last output of a kernel that has summed its own results.
    StoredOutput {
        /// Null if the partial sums were read from memory, and so are never stale.
        data: Late<Pointer>,
        /// The pixels of a segment, and the elements from one to the next.
        pixels: i64,
        pitch: i64,
        beta: Late<f32>,
        /// Whether a NaN among the partial sums may have been corrected since.
        has_redo: u32,
    }
}

impl StoredOutput {
    pub const NONE: Self = Self {
        data: Late::Fixed(Pointer(0)),
        pixels: 0,
        pitch: 0,
        beta: Late::Fixed(0.0),
        has_redo: 0,
    };

    pub fn new(view: &View, has_redo: bool) -> Self {
        Self {
            data: buffer(view),
            pixels: view.pixels() as i64,
            pitch: view.pixel_pitch().expect("a kernel sums only evenly spaced pixels") as i64,
            beta: Late::From(Source::Beta),
            has_redo: has_redo.into(),
        }
    }
}

kernel_struct! {
    /// Segments along one axis, which partial sums cut further, wherever a multiple of `cut` falls.
    /// The piece of segment `s` that follows the `c`-th cut has the number `s + c`.
    Pieces {
        pitch: i64,
        extent: i64,
        cut: Divisor,
    }
}

impl Pieces {
    /// Segments of `extent` that start `pitch` apart.
    pub fn new(pitch: u64, extent: u64, cut: u64) -> Self {
        Self { pitch: pitch as i64, extent: extent as i64, cut: Divisor::new(cut) }
    }

    /// Segments that each have `count` pieces.
    fn equal(count: u64) -> Self {
        Self { pitch: count as i64 - 1, ..Self::new(0, count, 1) }
    }
}

/// How many rows of partial sums there are, and which of them belong to each image.
#[derive(Clone, Copy, Debug)]
pub struct Rows {
    /// The number of rows, of which some may be unused.
    pub count: u64,
    /// Unless all images have equally many rows, in order: the pieces down and across, the rows from
    /// one piece down to the next, and the images side by side.
    mosaic: Option<([Pieces; 2], u64, u64)>,
}

impl Rows {
    /// Rows without gaps. Where a sum is for each image, all images have equally many, in order.
    pub fn packed(count: u64) -> Self {
        Self { count, mosaic: None }
    }

    /// A row for each of `counts` pieces down and across, of images that lie `across` in a band.
    pub fn mosaic(pieces: [Pieces; 2], counts: [u64; 2], across: u64) -> Self {
        Self { count: counts[0] * counts[1], mosaic: Some((pieces, counts[1], across)) }
    }
}

kernel_struct! {
    /// The arguments of `utility/total.hpp`.
    TotalArguments {
        partials: Late<Pointer>,
        stored: StoredOutput,
        /// Where the totals go, and those of the squares. Either may be null.
        sums: Late<Pointer>,
        squares: Late<Pointer>,
        totals: i64,
        /// The rows of a segment, down and across; the rows from a piece down to the next; and the
        /// segments side by side.
        pieces: [Pieces; 2],
        band_rows: i64,
        across: Divisor,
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
    super::entry(SUFFIX, TotalArguments::layout(), RESIDENT_BLOCKS, lds_bytes)
}

/// Rows in the workspace, each with the [`Moments`] of every channel.
#[derive(Clone, Copy, Debug)]
pub struct Partials {
    /// The offset of the first row.
    pub offset: u64,
    pub rows: Rows,
    /// What is summed in their place if they are stale.
    pub stored: StoredOutput,
}

/// Whether `launch` adds up partial sums.
pub fn is_launched_by(launch: &Launch) -> bool {
    launch.suffix == SUFFIX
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
            let packed = || ([1, partials.rows.count / segments].map(Pieces::equal), 0, segments);
            let (pieces, band_rows, across) = partials.rows.mosaic.unwrap_or_else(packed);
            let (totals, rows) =
                (segments * channels, (pieces[1].extent / pieces[1].cut.value) as u64);
            let mut stored = partials.stored;
            stored.pixels /= segments as i64;
            let for_output = (THREADS_FOR_OUTPUT / totals).min(stored.pixels as u64 / IN_FLIGHT);
            let lanes =
                rows.div_ceil(IN_FLIGHT).max(for_output).next_power_of_two().min(MOST_LANES);
            let width = u64::from(THREADS) / lanes;
            let arguments = TotalArguments {
                partials: Late::From(Source::Workspace(partials.offset)),
                stored,
                sums: address(&plain),
                squares: address(&squares),
                totals: totals as i64,
                pieces,
                band_rows: band_rows as i64,
                across: Divisor::new(across),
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
