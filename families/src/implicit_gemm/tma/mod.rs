//! The `tma` pipeline. It cuts a product into the same tiles as the others, but TMA
//! gathers the operands, in boxes of 64 channels.

mod arguments;
mod coefficients;
mod cost;
mod gather;
mod geometry;
mod rings;

use self::arguments::TmaArguments;
use self::gather::Gather;
use self::rings::Rings;
use crate::prelude::*;
use crate::sums::{self, OwnSums};
use crate::utility::total::Rows;
use crate::utility::{pad, transpose};

pub use self::coefficients::TmaCosts;
pub use self::geometry::{Geometry, HALO, HOPPER_CONSTANTS};

const LONG_HALO: Rejection = Rejection::Unsupported("so long a halo");

/// One way in which an instance can compute a problem.
#[derive(Clone, Copy, Debug)]
struct Plan<'a> {
    gather: &'a Gather<'a>,
    rings: Rings,
    splits: u64,
    blocks: u64,
}

impl<'a> Plan<'a> {
    /// The plan with one block on each of up to `units` compute units, if its rings fit LDS.
    fn new(
        geometry: &Geometry<'_>,
        gather: &'a Gather<'a>,
        splits: u64,
        units: u64,
    ) -> Option<Self> {
        let product = &gather.product;
        let items = product.tiles() * splits;
        // A block keeps its weights if it meets no others, and that must not idle many units.
        let columns = product.tiles_n * product.conv.groups;
        let even = units - units % columns;
        let keeps =
            splits == 1 && product.phases() == 1 && items > units && 16 * even >= 15 * units;
        let rings = Rings::new(geometry, gather, keeps)?;
        let blocks = if rings.resident { even } else { items.min(units) };
        Some(Self { gather, rings, splits, blocks })
    }

    /// The plan whose blocks keep their columns and sum their own results, if there is one.
    fn with_sums(self, geometry: &Geometry<'_>) -> Option<(Self, OwnSums)> {
        let (product, Instance { tile, wave, .. }) = (&self.gather.product, geometry.instance);
        let columns = product.tiles_n * product.conv.groups;
        let blocks = self.blocks - self.blocks % columns;
        if self.reduces() || blocks == 0 {
            return None;
        }
        let rows = blocks / columns * u64::from(geometry.tiles_at_once * wave.m);
        let additions = u64::from(tile.m / wave.m) + self.items().div_ceil(blocks);
        Some((
            Self { blocks, ..self },
            OwnSums { rows: Rows::packed(rows), additions, has_redo: false },
        ))
    }

    /// Tiles times splits.
    fn items(&self) -> u64 {
        self.gather.product.tiles() * self.splits
    }

    /// Whether the accumulators go to the workspace, for a split-K reduction.
    fn reduces(&self) -> bool {
        self.splits > 1 || self.gather.needs_repair() || self.gather.product.conv.widens()
    }
}

/// The rewrite that makes the inputs channels-last, and the output too unless [`stores_planes`].
fn transpose_as_needed(passes: &mut Passes<'_>) -> Result<(), Rejection> {
    let kept = stores_planes(&passes.conv).then(|| passes.conv.output().operand);
    transpose::all_but(passes, kept)
}

/// Whether the kernel should store a channels-first output where that lies, and not through a copy.
fn stores_planes(conv: &Conv) -> bool {
    // A small output with a long reduction wants split-K, whose reduction writes only
    // channels-last well.
    const MANY_ELEMENTS: u64 = 1 << 20;
    const SHORT_REDUCTION: u64 = 1 << 10;
    let pixels_are_adjacent = match conv.op {
        Op::Forward => true,
        Op::BwdData => conv.axes[2].stride == 1 && !pad::helps(conv),
        Op::BwdWeight => false,
    };
    let is_short = conv.taps() * conv.streamed_widths()[0] <= SHORT_REDUCTION;
    pixels_are_adjacent && (is_short || conv.output().elements() >= MANY_ELEMENTS)
}

impl Planner for Geometry<'_> {
    fn kernel(&self, _: &Architecture) -> Kernel {
        let (constants, entries) = (self.constants(), vec![self.main()]);
        Kernel { header: "implicit_gemm/tma/kernel.hpp", constants, entries }
    }

    fn rewrites(&self, _: Vec<Rewrite>) -> Vec<Rewrite> {
        let layout = (!self.is_pointwise).then_some(transpose_as_needed as Rewrite);
        let weights = self.transposes_weights().then_some(transpose::weights as Rewrite);
        layout.into_iter().chain(super::widening_rewrites(self.instance)).chain(weights).collect()
    }

    fn estimator(&self) -> Option<&dyn Estimator> {
        Some(self)
    }

    fn adds_sums(&self, request: &Request<'_>) -> bool {
        let (conv, units) = (request.conv, u64::from(request.arch.card.units));
        // Blocks that keep their columns must not idle many units.
        let columns = || pieces(conv.group_outputs(), self.instance.tile.n.into()) * conv.groups;
        self.has_sums()
            && sums::are_statistics(conv)
            && conv.vector(&conv.y, conv.group_outputs()) == chunk(conv.dtype)
            && 8 * (units % columns()) <= units
    }

    fn launches(&self, request: &Request<'_>, split: Split) -> Result<Launches, Rejection> {
        let conv = request.conv;
        let gather = Gather::new(&Gather::plain(conv, self)?, self, split.arrangement == 1)?;
        let units = request.arch.card.units.into();
        let plan = Plan::new(self, &gather, split.parts, units).ok_or(LONG_HALO)?;
        let summing =
            plan.with_sums(self).filter(|(_, own)| self.adds_sums(request) && own.fit(request));
        let (plan, own) = summing.map_or((plan, None), |(plan, own)| (plan, Some(own)));
        sums::launches(request, own, |moments| {
            split_k::launches(conv, plan.reduces().then_some(plan.splits), true, |output| {
                Launch::new(&self.main(), plan.blocks, TmaArguments::new(&plan, output, moments))
            })
        })
    }
}
