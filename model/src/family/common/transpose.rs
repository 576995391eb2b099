//! Lets a channels-last instance of any family serve channels-first tensors.
//!
//! One launch copies what the instance reads into the workspace, the instance runs there with its
//! whole epilogue, and one launch copies the result back. Copies move bits, so rounding still
//! happens once.

use super::cost::{LAUNCH_US, memory_us, overlapped};
use super::index::{Divisor, NARROW_COORDINATE, NARROW_OFFSET};
use crate::args::{KernelArguments, KernelStruct, Late, Pointer, Source, kernel_struct};
use crate::conv::View;
use crate::kernel::Entry;
use crate::schedule::{Launch, Request, Schedule, Workspace};
use crate::{Layout, Operand, Rejection};

/// These two are also constants of `common/transpose.hpp`.
const THREADS: u32 = 256;
const TILE_ELEMENTS: u64 = 4096;
/// x or y, w, the residual and the old output.
const MOST_COPIES: usize = 4;
const RESIDENT_BLOCKS: u32 = 6;
/// What a tile occupies a compute unit for, however empty it is.
const TILE_CLOCKS: f64 = 750.0;
/// The share of the memory's bandwidth that it reaches.
const EFFICIENCY: f64 = 0.88;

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
        /// At zero nothing is copied.
        wanted: Late<f32>,
    }
}

kernel_struct! {
    /// The arguments of `common/transpose.hpp`.
    TransposeArguments {
        copies: [Transposition; MOST_COPIES],
        count: i32,
        blocks: i32,
    }
}

/// The entry point that transposes.
pub fn entry() -> Entry {
    Entry {
        suffix: "_transpose",
        function: "transpose",
        arguments: TransposeArguments::layout(),
        threads: THREADS,
        resident_blocks: RESIDENT_BLOCKS,
        lds_bytes: 4 * (TILE_ELEMENTS as u32 + THREADS),
        starts_early: true,
    }
}

/// What `schedule` makes of the request once all its tensors are channels-last, with the copies.
pub fn around(
    request: &Request<'_>,
    schedule: impl FnOnce(&Request<'_>) -> Result<Schedule, Rejection>,
) -> Result<Schedule, Rejection> {
    let original = request.conv;
    let residual = View { operand: Operand::Residual, ..*original.output() };
    let views = original.views().into_iter().chain(original.epilogue.residual.then_some(&residual));
    let mut workspace = Workspace::default();
    let mut stand_ins = Vec::new();
    for view in views.filter(|view| !view.is(Layout::Nhwc)) {
        check(view)?;
        let offset = workspace.reserve::<u8>(view.elements() * u64::from(original.dtype.bytes()));
        stand_ins.push(StandIn { view: *view, offset });
    }
    let (needed, limit) = (workspace.bytes(), request.workspace_limit);
    let workspace_limit =
        limit.checked_sub(needed).ok_or(Rejection::Workspace { needed, limit })?;

    let mut conv = original.clone();
    for view in [&mut conv.x, &mut conv.w, &mut conv.y] {
        if !view.is(Layout::Nhwc) {
            *view = channels_last(view);
        }
    }
    let inner = schedule(&Request { conv: &conv, workspace_limit, ..*request })?;
    let base = workspace.reserve::<u8>(inner.workspace.bytes());

    // The old output comes in only if the launch's beta asks for it.
    let written = stand_ins.iter().find(|copy| copy.view.operand == original.output().operand);
    let read = stand_ins.iter().filter(|&copy| Some(copy) != written);
    let inputs: Vec<_> = read.map(|copy| copy.inward(Late::Fixed(1.0))).collect();
    let old_output = written.map(|copy| copy.inward(Late::From(Source::Beta)));
    let outputs = Vec::from_iter(written.map(StandIn::outward));
    let estimate_us = time_us(request, &inputs)
        + inner.estimate_us
        + written.map_or(0.0, |_| time_us(request, &outputs));

    let mut launches =
        Vec::from_iter(launch(request, &[inputs, Vec::from_iter(old_output)].concat())?);
    launches.extend(inner.launches.into_iter().map(|launch| {
        let moved = Redirected { arguments: launch.arguments, stand_ins: stand_ins.clone(), base };
        Launch { arguments: Box::new(moved), ..launch }
    }));
    launches.extend(launch(request, &outputs)?);
    Ok(Schedule { launches, workspace, estimate_us })
}

/// Rejects a tensor that is not a batch of matrices, channels by pixels, or is too large.
fn check(view: &View) -> Result<(), Rejection> {
    let [_, channels, depth, height, width] = view.shape;
    let planar = [height * width, width, 1];
    if view.elements() == 0 || (2..5).any(|a| view.shape[a] > 1 && view.strides[a] != planar[a - 2])
    {
        return Err(Rejection::Unsupported("an empty batch, or gaps in a channel, in this layout"));
    }
    let image = channels.saturating_mul(view.strides[1].max(depth * height * width));
    Rejection::at_most("the span of an image to transpose", image, NARROW_OFFSET / 2)?;
    Rejection::at_most("the number of pixels to transpose", view.pixels(), NARROW_COORDINATE)?;
    Rejection::at_most(
        "the number of channels to transpose",
        view.shape[0] * channels,
        NARROW_COORDINATE,
    )
}

fn channels_last(view: &View) -> View {
    let [_, c, d, h, w] = view.shape;
    let packed = [d * h * w * c, 1, h * w * c, w * c, c];
    View {
        strides: std::array::from_fn(|a| if view.shape[a] > 1 { packed[a] } else { 0 }),
        ..*view
    }
}

/// One of the caller's tensors, and where its channels-last copy lies in the workspace.
#[derive(Clone, Copy, Debug, PartialEq)]
struct StandIn {
    view: View,
    offset: u64,
}

impl StandIn {
    fn inward(&self, wanted: Late<f32>) -> Transposition {
        let [caller, copy] = self.sides();
        Transposition::new(self.view.shape[0], caller, copy, wanted)
    }

    fn outward(&self) -> Transposition {
        let [caller, copy] = self.sides();
        Transposition::new(self.view.shape[0], copy, caller, Late::Fixed(1.0))
    }

    /// The caller's matrices and the copy's, each with its number of rows.
    fn sides(&self) -> [(Matrices, u64); 2] {
        let View { operand, shape: [_, channels, depth, height, width], strides } = self.view;
        let pixels = depth * height * width;
        let matrices = |source, matrix_pitch: u64, row_pitch: u64| Matrices {
            data: Late::From(source),
            matrix_pitch: matrix_pitch as i64,
            row_pitch: row_pitch as i32,
        };
        [
            (matrices(Source::Buffer(operand), strides[0], strides[1]), channels),
            (matrices(Source::Workspace(self.offset), pixels * channels, channels), pixels),
        ]
    }
}

impl Transposition {
    fn new(
        batch: u64,
        (from, rows): (Matrices, u64),
        (to, columns): (Matrices, u64),
        wanted: Late<f32>,
    ) -> Self {
        // Tiles are square, unless a side of the matrix is shorter.
        let side = |extent: u64| {
            extent
                .next_power_of_two()
                .clamp(TILE_ELEMENTS / u64::from(THREADS), TILE_ELEMENTS.isqrt())
        };
        let width = if columns < rows { side(columns) } else { TILE_ELEMENTS / side(rows) };
        let (across, down) = (columns.div_ceil(width), rows.div_ceil(TILE_ELEMENTS / width));
        Self {
            from,
            to,
            tiles_across: Divisor::new(across),
            tiles_down: Divisor::new(down),
            tiles: (batch * across * down) as i32,
            rows: rows as i32,
            columns: columns as i32,
            width_bits: width.ilog2() as i32,
            wanted,
        }
    }

    fn elements(&self) -> f64 {
        let batch = i64::from(self.tiles) / (self.tiles_across.value * self.tiles_down.value);
        batch as f64 * f64::from(self.rows) * f64::from(self.columns)
    }
}

fn time_us(request: &Request<'_>, copies: &[Transposition]) -> f64 {
    let card = request.arch.card;
    let elements: f64 = copies.iter().map(Transposition::elements).sum();
    let tiles: f64 = copies.iter().map(|copy| f64::from(copy.tiles)).sum();
    let bytes = 2.0 * elements * f64::from(request.conv.dtype.bytes()) / EFFICIENCY;
    let clocks = (tiles / f64::from(card.units)).ceil() * TILE_CLOCKS;
    LAUNCH_US + overlapped([memory_us(request.arch, bytes), clocks / f64::from(card.clock_mhz)])
}

fn launch(request: &Request<'_>, copies: &[Transposition]) -> Result<Option<Launch>, Rejection> {
    let Some(&first) = copies.first() else { return Ok(None) };
    let tiles: u64 = copies.iter().map(|copy| copy.tiles as u64).sum();
    let blocks = tiles.min(u64::from(request.arch.card.units) * u64::from(RESIDENT_BLOCKS));
    let arguments = TransposeArguments {
        copies: std::array::from_fn(|index| copies.get(index).copied().unwrap_or(first)),
        count: copies.len() as i32,
        blocks: blocks as i32,
    };
    Ok(Some(Launch { borrowed: true, ..Launch::new(&entry(), blocks, arguments)? }))
}

/// The arguments of an instance that runs on the copies, with its own workspace at `base`.
#[derive(Debug)]
struct Redirected {
    arguments: Box<dyn KernelStruct>,
    stand_ins: Vec<StandIn>,
    base: u64,
}

impl KernelStruct for Redirected {
    fn pack(&self) -> KernelArguments {
        let mut packed = self.arguments.pack();
        packed.redirect(|source| match source {
            Source::Buffer(operand) => {
                let stand_in = self.stand_ins.iter().find(|copy| copy.view.operand == operand);
                stand_in.map_or(source, |copy| Source::Workspace(copy.offset))
            }
            Source::Workspace(offset) => Source::Workspace(self.base + offset),
            Source::Alpha | Source::Beta => source,
        });
        packed
    }
}
