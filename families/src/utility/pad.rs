//! Workspace copies whose groups are rounded up to whole chunks with channels of zeros, so that an
//! instance with wide loads serves any number of channels.

use tileconv_model::args::{Late, Pointer, Source, kernel_struct};
use tileconv_model::conv::View;
use tileconv_model::kernel::Entry;
use tileconv_model::schedule::Launch;
use tileconv_model::{Conv, DType, Op, Rejection};

use super::{CopyCosts, MOST_COPIES, THREADS, described};
use crate::common::index::{Divisor, NARROW_COORDINATE, NARROW_OFFSET};
use crate::common::rules::chunk;
use crate::passes::{CopyKernel, Passes, WorkspaceCopy};

/// The elements that one thread moves.
pub const BANDS: u64 = 8;
const RESIDENT_BLOCKS: u32 = 8;

kernel_struct! {
    /// Matrices whose rows are contiguous.
    Stack {
        data: Late<Pointer>,
        matrix_pitch: i32,
        row_pitch: i32,
        rows: i32,
        columns: i32,
    }
}

kernel_struct! {
    /// Fills each matrix of `to` from that of `from`, and with zeros where that is smaller.
    Padding {
        from: Stack,
        to: Stack,
        /// The rows and columns of a matrix of `to`.
        rows: Divisor,
        columns: Divisor,
        matrices: i32,
        /// The matrices in a band, and their elements.
        band: i32,
        spots: i32,
        /// Whether the elements have 32 bits, and not 16.
        is_fp32: u32,
        /// The copy is skipped if this is zero.
        wanted: Late<f32>,
    }
}

kernel_struct! {
    /// The arguments of `utility/pad.hpp`.
    PadArguments {
        copies: [Padding; MOST_COPIES],
        count: i32,
        blocks: i32,
    }
}

pub(super) fn entry() -> Entry {
    super::entry("_pad", PadArguments::layout(), RESIDENT_BLOCKS, 0)
}

/// The rewrite that pads the channels of a problem, where that [`helps`].
pub fn channels(passes: &mut Passes<'_>) -> Result<(), Rejection> {
    let conv = &passes.conv;
    if !helps(conv) {
        return Ok(());
    }
    let [outputs, inputs] = widths(conv);
    let (views, filters) = (conv.views(), conv.groups * outputs);
    let mut shapes = views.map(|view| view.shape);
    [shapes[0][1], shapes[1][0], shapes[1][1], shapes[2][1]] =
        [conv.groups * inputs, filters, inputs, filters];
    let padded = std::array::from_fn(|i| {
        (shapes[i] != views[i].shape).then(|| View::channels_last(views[i].operand, shapes[i]))
    });
    for (view, copy) in views.into_iter().zip(padded) {
        let Some(copy) = copy else { continue };
        view.pixel_pitch().ok_or(Rejection::Unsupported("odd channels with gaps between rows"))?;
        Rejection::at_most("the span of a tensor to pad", view.span(), NARROW_OFFSET / 2)?;
        Rejection::at_most("the size of a padded tensor", copy.elements(), 2 * NARROW_COORDINATE)?;
    }
    passes.copy(&Pad, padded)
}

/// Whether the problem has channels that stop wide loads, and padding them may pay. A group
/// narrower than a chunk belongs to other families.
pub fn helps(conv: &Conv) -> bool {
    let [outputs, inputs] = widths(conv);
    let pads_x = inputs != conv.group_inputs();
    // An input for each channel, such as a bias, is never copied, and in backward-data it follows
    // the channels of x.
    let biased = conv.op == Op::BwdData && conv.epilogue.follows_channels();
    (pads_x || outputs != conv.group_outputs())
        && (conv.groups == 1 || conv.group_inputs() > chunk(conv.dtype).into())
        && conv.batch() > 0
        && !(pads_x && biased)
}

/// A group's padded channels of y and of x. Forward only stores y, so it pads none of those.
fn widths(conv: &Conv) -> [u64; 2] {
    let whole = |count: u64| count.next_multiple_of(chunk(conv.dtype).into());
    let outputs = conv.group_outputs();
    [if conv.op == Op::Forward { outputs } else { whole(outputs) }, whole(conv.group_inputs())]
}

impl Stack {
    /// A tensor and its number of matrices. A matrix of x or y is a pixel, with a row for each group.
    /// One of w is a group, if filters are added to the groups, and otherwise a tap.
    fn new(conv: &Conv, (view, source): &(View, Source), adds_filters: bool) -> (Self, u64) {
        let (pitch, pixels) = (view.pixel_pitch().unwrap_or(0), view.pixels());
        let groups = if view.operand == conv.w.operand { 1 } else { conv.groups };
        let columns = view.shape[1] / groups;
        let (matrices, matrix_pitch, rows, row_pitch) = match adds_filters {
            true => (conv.groups, pixels / conv.groups * pitch, pixels / conv.groups, pitch),
            false => (pixels, pitch, groups, columns),
        };
        let [matrix_pitch, row_pitch, rows, columns] =
            [matrix_pitch, row_pitch, rows, columns].map(|value| value as i32);
        (Self { data: Late::From(*source), matrix_pitch, row_pitch, rows, columns }, matrices)
    }
}

impl Padding {
    fn new(conv: &Conv, each: &WorkspaceCopy) -> Self {
        let adds_filters = each.copy.0.shape[0] != each.original.0.shape[0];
        let sides = [each.original, each.copy].map(|side| Stack::new(conv, &side, adds_filters));
        let [(from, _), (to, matrices)] = each.in_order(sides);
        let band = matrices.div_ceil(BANDS) as i32;
        Self {
            from,
            to,
            rows: Divisor::new(to.rows as u64),
            columns: Divisor::new(to.columns as u64),
            matrices: matrices as i32,
            band,
            spots: band * to.rows * to.columns,
            is_fp32: (each.dtype == DType::Fp32).into(),
            wanted: each.wanted(),
        }
    }
}

#[derive(Debug)]
struct Pad;

impl CopyKernel for Pad {
    fn time_us(&self, passes: &Passes<'_>, copies: &[WorkspaceCopy]) -> f64 {
        let (bytes, costs) = (WorkspaceCopy::bytes(copies), passes.costs.get::<CopyCosts>());
        let bytes = 2.0 * costs.padded * bytes as f64;
        costs.start_us + passes.arch.memory_us(bytes)
    }

    fn launch(&self, passes: &Passes<'_>, copies: &[WorkspaceCopy]) -> Result<Launch, Rejection> {
        let (count, copies) = (copies.len(), described(copies, |c| Padding::new(&passes.conv, c)));
        let spots: u64 = copies[..count].iter().map(|copy| copy.spots as u64).sum();
        let most = u64::from(passes.arch.card.units * RESIDENT_BLOCKS);
        let blocks = spots.div_ceil(THREADS.into()).min(most);
        let arguments = PadArguments { copies, count: count as i32, blocks: blocks as i32 };
        Launch::new(&entry(), blocks, arguments)
    }
}
