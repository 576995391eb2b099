//! Channels-last workspace copies of channels-first tensors, with which a channels-last instance of
//! any family serves them.

use tileconv_model::args::{Late, Pointer, kernel_struct};
use tileconv_model::conv::View;
use tileconv_model::kernel::Entry;
use tileconv_model::schedule::Launch;
use tileconv_model::{DType, Layout, Operand, Rejection};

use super::{CopyCosts, MOST_COPIES, THREADS, described};
use crate::common::index::{Divisor, NARROW_COORDINATE, NARROW_OFFSET, pieces};
use crate::cost::overlapped;
use crate::passes::{CopyKernel, Passes, WorkspaceCopy};

pub const TILE_ELEMENTS: u64 = 4096;
const RESIDENT_BLOCKS: u32 = 6;

kernel_struct! {
    /// A batch of matrices whose rows are contiguous.
    Matrices {
        data: Late<Pointer>,
        matrix_pitch: i64,
        row_pitch: i32,
    }
}

kernel_struct! {
    /// Element (r, c) of each matrix of `from` goes to (c, r) of `to`.
    Transposition {
        from: Matrices,
        to: Matrices,
        tiles_across: Divisor,
        tiles_down: Divisor,
        tiles: i32,
        rows: i32,
        columns: i32,
        /// A tile is 2 to this power wide.
        width_bits: i32,
        /// Whether the elements have 32 bits, and not 16.
        is_fp32: u32,
        /// The copy is skipped if this is zero.
        wanted: Late<f32>,
    }
}

kernel_struct! {
    /// The arguments of `utility/transpose.hpp`.
    TransposeArguments {
        copies: [Transposition; MOST_COPIES],
        count: i32,
        blocks: i32,
    }
}

pub(super) fn entry() -> Entry {
    let lds_bytes = 4 * (TILE_ELEMENTS as u32 + THREADS);
    super::entry("_transpose", TransposeArguments::layout(), RESIDENT_BLOCKS, lds_bytes)
}

/// The rewrite that makes every tensor channels-last.
pub fn all(passes: &mut Passes<'_>) -> Result<(), Rejection> {
    all_but(passes, None)
}

/// Makes the tensors channels-last, but for one that is `kept` where it lies.
pub fn all_but(passes: &mut Passes<'_>, kept: Option<Operand>) -> Result<(), Rejection> {
    let foreign = passes.conv.views().map(|view| Some(view).filter(|view| !view.is(Layout::Nhwc)));
    foreign.into_iter().flatten().try_for_each(check)?;
    let moved = foreign.map(|view| view.filter(|view| Some(view.operand) != kept));
    let packed = moved.map(|view| view.map(|view| View::channels_last(view.operand, view.shape)));
    passes.copy(&Transpose, packed)
}

/// The rewrite that copies w with the channels of y last. The problem's view of w still describes
/// the original, and [`outputs_last`] gives that of the copy.
pub fn weights(passes: &mut Passes<'_>) -> Result<(), Rejection> {
    let w = passes.conv.w;
    if w.strides[1..] != View::channels_last(w.operand, w.shape).strides[1..] {
        return Err(Rejection::Unsupported("gaps within a filter"));
    }
    Rejection::at_most("the span of w", w.span().max(w.elements()), NARROW_OFFSET / 2)?;
    // The filters are the channels of one channels-first image.
    let shape = [1, w.shape[0], 1, 1, w.elements() / w.shape[0]];
    passes.conv.w = View { shape, strides: [0, w.strides[0], 0, 0, 1], ..w };
    passes.copy(&Transpose, [None, Some(View::channels_last(w.operand, shape)), None])?;
    passes.conv.w = w;
    Ok(())
}

/// The copy that [`weights`] makes of `w`.
pub fn outputs_last(w: &View) -> View {
    let mut copy = View::channels_last(w.operand, w.shape);
    copy.strides = copy.strides.map(|stride| stride * w.shape[0]);
    copy.strides[0] = 1;
    copy
}

/// Rejects a tensor that is not a batch of matrices, channels by pixels, or is too large.
fn check(view: &View) -> Result<(), Rejection> {
    let [_, channels, depth, height, width] = view.shape;
    if view.elements() == 0 || !view.has_packed_planes() {
        return Err(Rejection::Unsupported("an empty batch, or gaps in a channel, in this layout"));
    }
    // A thread's rows are at most this many apart.
    let step = u64::from(THREADS).pow(2) / TILE_ELEMENTS;
    let pitch = channels.max(view.strides[1]).max(depth * height * width);
    Rejection::at_most("the span of a channel to transpose", pitch, NARROW_OFFSET / step)?;
    Rejection::at_most("the number of pixels to transpose", view.pixels(), NARROW_COORDINATE)?;
    Rejection::at_most(
        "the number of channels to transpose",
        view.shape[0] * channels,
        NARROW_COORDINATE,
    )
}

/// The width of a tile of a matrix, and how many tiles lie across and down the matrix.
fn tiling(rows: u64, columns: u64) -> [u64; 3] {
    // Tiles are square, unless a side of the matrix is shorter.
    let (shortest, longest) = (TILE_ELEMENTS / u64::from(THREADS), TILE_ELEMENTS.isqrt());
    let side = |extent: u64| extent.next_power_of_two().clamp(shortest, longest);
    let width = if columns < rows { side(columns) } else { TILE_ELEMENTS / side(rows) };
    [width, pieces(columns, width), pieces(rows, TILE_ELEMENTS / width)]
}

/// The images of a tensor, and the channels and pixels of each.
fn sizes(View { shape: [images, channels, depth, height, width], .. }: View) -> [u64; 3] {
    [images, channels, depth * height * width]
}

impl Transposition {
    fn new(each: &WorkspaceCopy) -> Self {
        let ((view, source), [images, channels, pixels]) = (each.original, sizes(each.original.0));
        let matrices = |source, matrix_pitch: u64, row_pitch: u64| Matrices {
            data: Late::From(source),
            matrix_pitch: matrix_pitch as i64,
            row_pitch: row_pitch as i32,
        };
        let [(from, rows), (to, columns)] = each.in_order([
            (matrices(source, view.strides[0], view.strides[1]), channels),
            (matrices(each.copy.1, pixels * channels, channels), pixels),
        ]);
        let [width, across, down] = tiling(rows, columns);
        Self {
            from,
            to,
            tiles_across: Divisor::new(across),
            tiles_down: Divisor::new(down),
            tiles: (images * across * down) as i32,
            rows: rows as i32,
            columns: columns as i32,
            width_bits: width.ilog2() as i32,
            is_fp32: (each.dtype == DType::Fp32).into(),
            wanted: each.wanted(),
        }
    }
}

#[derive(Debug)]
struct Transpose;

impl CopyKernel for Transpose {
    fn time_us(&self, passes: &Passes<'_>, copies: &[WorkspaceCopy]) -> f64 {
        let (card, costs) = (passes.arch.card, passes.costs.get::<CopyCosts>());
        let mut tiles = 0;
        for [images, channels, pixels] in copies.iter().map(|each| sizes(each.original.0)) {
            let [_, across, down] = tiling(pixels, channels);
            tiles += images * across * down;
        }
        let bytes = 2.0 * WorkspaceCopy::bytes(copies) as f64 * costs.transposed;
        let clocks = tiles.div_ceil(card.units.into()) as f64 * costs.tile_clocks;
        let times = [passes.arch.memory_us(bytes), clocks / f64::from(card.clock_mhz)];
        costs.start_us + overlapped(times)
    }

    fn launch(&self, passes: &Passes<'_>, copies: &[WorkspaceCopy]) -> Result<Launch, Rejection> {
        let (count, copies) = (copies.len(), described(copies, Transposition::new));
        let tiles: u64 = copies[..count].iter().map(|copy| copy.tiles as u64).sum();
        let blocks = tiles.min(u64::from(passes.arch.card.units) * u64::from(RESIDENT_BLOCKS));
        let arguments = TransposeArguments { copies, count: count as i32, blocks: blocks as i32 };
        Launch::new(&entry(), blocks, arguments)
    }
}
