//! The time of a plan with each split of its reduction.

use super::coefficients::TmaCosts;
use super::gather::Gather;
use super::geometry::{BOX, BOX_PITCH, Geometry};
use super::rings::{RingLayout, Rings};
use super::{LONG_HALO, Plan, gather};
use crate::cost::Correction;
use crate::implicit_gemm::cost::tiles_and_steps;
use crate::prelude::*;

impl Estimator for Geometry<'_> {
    fn instance_constants(&self, costs: &Coefficients) -> InstanceConstants {
        let costs = costs.get::<TmaCosts>();
        let Instance { tile, op, .. } = *self.instance;
        // Other directions may keep their weights, and share gathered rows between taps.
        let rows = if op == Op::BwdWeight { tile.m * tile.k / self.box_channels() } else { 0 };
        let step = overlapped([bookkeeping(costs, self, 1), costs.dense_row[3] * f64::from(rows)]);
        let setup = costs.tile + storing_clocks(costs, self, costs.stage);
        InstanceConstants { setup, step, alone: setup }
    }

    fn bound(&self, request: &Request<'_>, constants: InstanceConstants) -> Option<Breakdown> {
        let (work, costs) = (request.work, request.costs.get::<TmaCosts>());
        let (instance, width) = (self.instance, work.products.widths[0]);
        let [tiles, steps] = tiles_and_steps(instance, work, self.box_channels());
        let depth = if instance.op == Op::BwdWeight {
            1.0
        } else {
            width / (covering(width, instance.tile.k) * f64::from(instance.tile.k))
        };
        let step = overlapped([multiply_clocks(costs, self, depth), constants.step]);
        // Whole tiles are dealt out, or else splits of K that a second launch reduces.
        let clocks = |tiles: f64| constants.alone + tiles * steps * step;
        let (mean, most) = (tiles / work.units, covering(tiles, work.units));
        let whole = clocks(most) / costs.launch.easing(1.0 - mean / most);
        let reduction_us = costs.launch.least_reduction_us(work);
        let breakdown = |clocks| costs.launch.least_breakdown(work, clocks, 1.0);
        let (whole, split_setup) = (breakdown(whole), breakdown(clocks(mean)).plus(reduction_us));
        let time_us = |breakdown| Correction::default().time_us(breakdown);
        Some(if time_us(whole) < time_us(split_setup) { whole } else { split_setup })
    }

    fn search(&self, request: &Request<'_>, search: &mut Search) -> Result<(), Rejection> {
        let conv = request.conv;
        let (plain, mut reason) = (Gather::plain(conv, self)?, None);
        for halo in search.arrangements([0, 1]) {
            let has_one_tap = conv.axes[2].filter == 1 && self.halo.is_none();
            if halo > u64::from(!has_one_tap)
                || self.halo.is_some_and(|declared| u64::from(declared) != halo)
            {
                continue;
            }
            let offered = match Gather::new(&plain, self, halo == 1) {
                Ok(ref gather) => offer_splits(self, gather, request, search),
                Err(rejection) => Err(rejection),
            };
            reason = reason.or(offered.err());
        }
        match search.is_settled() {
            true => Ok(()),
            false => Err(reason.unwrap_or(LONG_HALO)),
        }
    }
}

/// Offers the numbers of splits that fill the device. The arrangement is 1 with a halo.
fn offer_splits(
    geometry: &Geometry<'_>,
    gather: &Gather<'_>,
    request: &Request<'_>,
    search: &mut Search,
) -> Result<(), Rejection> {
    let (product, units) = (&gather.product, u64::from(request.arch.card.units));
    // Splits are stored two channels at a time.
    let most = || if product.output_vector() > 1 { split_k::most_splits(request) } else { 0 };
    if gather.needs_repair() && most() == 0 {
        return Err(Rejection::Unsupported("a halo in backward-weight without workspace"));
    }
    if product.conv.widens() && most() == 0 {
        return Err(Rejection::Unsupported("an fp32 dw without workspace, or with odd strides"));
    }
    let (model, tiles, halo) =
        (Model::new(geometry, gather, request), product.tiles(), gather.halo.into());
    if !search.rules_out(model.bound(model.rounds(tiles, units))) {
        search.offer(Split::whole(halo), || {
            Some(model.breakdown(&Plan::new(geometry, gather, 1, units)?))
        });
    }
    let grids = Grids::new(request.arch, 1, &[2, 3]);
    if tiles > grids.largest() / 2 {
        return Ok(());
    }
    let reduction_us = model.launcher.reduction_us(2);
    if !search.rules_out(model.bound(tiles as f64 / units as f64).plus(reduction_us)) {
        let (plan, most) = (Plan::new(geometry, gather, 2, units), most());

        search.offer_parts(
            halo,
            (grids, tiles),
            |splits| product.even_splits(splits.min(most)),
            |splits| {
                let plan = plan.as_ref().filter(|_| splits > 1)?;
                Some(model.breakdown(&Plan {
                    splits,
                    blocks: (tiles * splits).min(units),
                    ..*plan
                }))
            },
        );
    }
    Ok(())
}

/// The terms of the estimate that do not depend on the number of splits.
struct Model<'a> {
    geometry: &'a Geometry<'a>,
    costs: &'a TmaCosts,
    launcher: Launcher<'a>,
    /// The shares of the tiles' rows and columns that hold outputs.
    filled: [f64; 2],
    /// The steps of a tile, and the clocks of each for its multiplies.
    steps: f64,
    multiplies: f64,
    /// TMA's clocks for one stage of the gathered operand, and for one of the dense operand.
    copies: [f64; 2],
    /// The clocks of a step that neither multiply nor copy.
    bookkeeping: f64,
    /// The fewest clocks of a step, and to store a tile.
    least: [f64; 2],
    memory_us: f64,
}

impl<'a> Model<'a> {
    fn new(geometry: &'a Geometry<'a>, gather: &Gather<'_>, request: &Request<'a>) -> Self {
        let (costs, product) = (request.costs.get::<TmaCosts>(), &gather.product);
        let launcher = Launcher::new(&costs.launch, request.work, request.conv)
            .reducing_runs(split_k::suits_runs(product.conv));
        let (conv, filled, steps) = (product.conv, product.filled(), product.mean_steps());
        let depth = match conv.op {
            Op::BwdWeight => 1.0,
            _ => {
                conv.streamed_widths()[0].next_multiple_of(gather::depth(conv)) as f64
                    / product.channels as f64
            }
        };
        let multiplies = multiply_clocks(costs, geometry, depth);
        let rings = Rings::without_stages(geometry, gather);
        let copies = copy_clocks(costs, gather, &rings, filled);
        let bookkeeping = bookkeeping(costs, geometry, rings.gathered.boxes.max(rings.dense.boxes));
        // The weights may be resident.
        let copying =
            copies[0] / rings.reuse + if conv.op == Op::BwdWeight { copies[1] } else { 0.0 };
        let step = overlapped([multiplies + costs.friction * copying, copying, bookkeeping]);
        let least = [step, storing_clocks(costs, geometry, costs.stage)];
        let has_pieces = product.tiles_n * conv.groups > 1;
        let pieces =
            f64::from(has_pieces) * f64::from(BOX) / (f64::from(product.tile.n) * filled[1]);
        let factor =
            1.0 + costs.pieces * pieces + costs.columns * (1.0 - 1.0 / product.tiles_n as f64);
        let memory_us = factor * launcher.tensors_us;
        Self {
            geometry,
            costs,
            launcher,
            filled,
            steps,
            multiplies,
            copies,
            bookkeeping,
            least,
            memory_us,
        }
    }

    /// The pruning bound if the busiest block has the steps of so many `tiles`.
    fn bound(&self, tiles: f64) -> Breakdown {
        let Self { costs, launcher, .. } = self;
        let ([gathered, dense], [step, storing]) = (self.copies, self.least);
        let clocks = costs.tile + tiles * self.steps * step + storing;
        let breakdown = launcher
            .breakdown(clocks / costs.launch.easing((1.0 - tiles).max(0.0)), self.memory_us);
        breakdown.plus(costs.first_stage * (gathered + dense) * launcher.work.clock_us)
    }

    /// The rounds that the busiest of `blocks` persistent blocks takes over `items` tiles or
    /// splits.
    fn rounds(&self, items: u64, blocks: u64) -> f64 {
        let most = items.div_ceil(blocks) as f64;
        most / self.costs.launch.easing(1.0 - items as f64 / (blocks as f64 * most))
    }

    fn breakdown(&self, plan: &Plan<'_>) -> Breakdown {
        let Self { geometry, costs, launcher, filled, .. } = self;
        let (product, rings, items) = (&plan.gather.product, plan.rings, plan.items());
        let (conv, tile) = (product.conv, product.tile);
        let steps = self.steps / plan.splits as f64;
        let streamed = |gathered: f64, dense: f64| {
            gathered / rings.reuse + if rings.resident { 0.0 } else { dense }
        };
        let bytes = |ring: RingLayout| f64::from(ring.copied_bytes);
        let copied_us = streamed(bytes(rings.gathered), bytes(rings.dense))
            * steps
            * items as f64
            * launcher.work.byte_us;
        // The share of the copies that miss L2.
        let cold = (launcher.work.read_us / copied_us).min(1.0);

        let active = plan.blocks as f64 / launcher.units as f64;
        let crowded = 1.0 + costs.crowding * active;
        let (gathered, dense) = (crowded * self.copies[0], crowded * self.copies[1]);
        let step = overlapped([
            self.multiplies * (1.0 + costs.throttle * active)
                + costs.friction * streamed(gathered, dense),
            streamed(gathered, dense),
            (costs.latency + costs.cold_latency * cold * active) / rings.steps_ahead(),
            costs.cold_byte * cold * streamed(bytes(rings.gathered), bytes(rings.dense)),
            self.bookkeeping,
        ]);
        let multiplying = costs.tile + steps * step;

        let is_ragged = !(conv.streamed_widths()[1] | u64::from(tile.n)).is_multiple_of(16);
        let per_accumulator = match plan.reduces() {
            true => costs.store_partial,
            false if conv.dtype.bytes() == 2 && product.pixel_vector() >= 4 => costs.store_runs,
            false if !conv.output().is(Layout::Nhwc) => costs.store_planes,
            false if conv.dtype == DType::Fp32 && product.output_vector() > 1 => {
                costs.store_partial
            }
            false => {
                by_vector(costs.store, product.output_vector())
                    + costs.store_ragged * f64::from(is_ragged)
            }
        };
        let storing =
            storing_clocks(costs, geometry, costs.stage + per_accumulator * filled[0] * filled[1]);
        let rounds =
            self.rounds(items, plan.blocks.max(launcher.units * u64::from(!rings.resident)));
        let later = match geometry.tiles_at_once {
            1 => multiplying + storing,
            _ => {
                overlapped([multiplying + costs.ping_pong * storing, (multiplying + storing) / 2.0])
            }
        };
        let longest =
            costs.uneven * step * (product.steps as f64 / plan.splits as f64 - steps).max(0.0);
        let clocks =
            rounds.min(1.0) * (multiplying + storing) + (rounds - 1.0).max(0.0) * later + longest;

        let breakdown = launcher.breakdown(
            clocks,
            self.memory_us * (1.0 + costs.flooded * active) + costs.reread * copied_us,
        );
        let breakdown = breakdown.plus(
            costs.first_stage * (gathered + dense) * launcher.work.clock_us
                + costs.copies * copied_us,
        );
        if !plan.reduces() {
            return breakdown;
        }
        let repair_us = if plan.gather.needs_repair() { costs.repair_us } else { 0.0 };
        breakdown.plus(repair_us + launcher.reduction_us(plan.splits))
    }
}

/// The clocks of a step that neither multiplies nor copies, with so many `boxes` in a stage.
fn bookkeeping(costs: &TmaCosts, geometry: &Geometry<'_>, boxes: i32) -> f64 {
    let slabs = f64::from(geometry.instance.tile.m) / f64::from(16 * geometry.instance.wave.m);
    costs.step + costs.each_box * f64::from(boxes) + costs.slab * slabs
}

/// The clocks to store a tile, with so many for each accumulator.
fn storing_clocks(costs: &TmaCosts, geometry: &Geometry<'_>, per_accumulator: f64) -> f64 {
    let tile = geometry.instance.tile;
    f64::from(tile.m) * (costs.store_row + f64::from(tile.n) * per_accumulator)
        / f64::from(geometry.groups()).sqrt()
}

/// The clocks of a step's multiplies, which take that share of its `depth`.
fn multiply_clocks(costs: &TmaCosts, geometry: &Geometry<'_>, depth: f64) -> f64 {
    let starved = costs.matrix_wide + costs.matrix_narrow / f64::from(geometry.share());
    let Instance { tile, wave, op, dtype, .. } = *geometry.instance;
    let loads = 32.0 * f64::from(wave.m) / f64::from(tile.m) + 32.0 / f64::from(geometry.share());
    let factor = match (op, dtype) {
        (Op::BwdWeight, DType::Fp32) => costs.matrix_sync[0] + costs.matrix_sync[1] * loads,
        _ => starved.max(costs.matrix),
    };
    let gap = if geometry.groups() == 1 { costs.gap } else { 0.0 };
    f64::from(tile.volume()) * depth * factor / f64::from(geometry.mma.rate) + gap
}

/// The clocks of TMA for one stage of the gathered operand, and for one of the dense operand.
fn copy_clocks(costs: &TmaCosts, gather: &Gather<'_>, rings: &Rings, filled: [f64; 2]) -> [f64; 2] {
    let conv = gather.product.conv;
    // Widths count in units of 16 bits, whatever the element type.
    let [channels, own] = conv.streamed_widths().map(|n| n * u64::from(conv.dtype.bytes()) / 2);
    // The channels along each operand's rows, and the share of its rows that lie inside it.
    let whole = |count: u64| count as f64 / count.next_multiple_of(BOX.into()) as f64;
    let plane = conv.axes[2].input;
    let (widths, inside) = match conv.op {
        Op::BwdWeight if gather.is_pointwise => ([plane, plane], [filled[1], filled[0]]),
        _ if gather.is_pointwise => ([plane, conv.group_inputs()], [whole(channels), filled[1]]),
        Op::Forward => ([channels, channels], filled),
        Op::BwdData if conv.dtype == DType::Fp32 => ([channels, channels], filled),
        Op::BwdData => {
            ([channels, own], [filled[0], whole(channels) * (filled[1] / whole(own)).min(1.0)])
        }
        Op::BwdWeight => ([channels, own], [filled[1], (filled[0] / whole(own)).min(1.0)]),
    };
    let is_strided = conv.op != Op::BwdData && conv.axes[2].stride > 1;
    let clocks = |side: usize, ring: RingLayout, by_boundary: [f64; 4]| {
        let width = widths[side];
        let mut row = by_vector(by_boundary, 1 << ((width / 8) | 8).trailing_zeros());
        let ends_in_zeros =
            side == 1 && conv.op != Op::BwdWeight || conv.groups == 1 || gather.group_axis;
        if ends_in_zeros && !width.is_multiple_of(BOX.into()) {
            row += costs.ragged_row[side] / width.div_ceil(BOX.into()) as f64;
        }
        let row = inside[side] * row + (1.0 - inside[side]) * costs.outside_row[side];
        row * f64::from(ring.copied_bytes) / f64::from(BOX_PITCH)
    };
    let strided = if is_strided { costs.strided } else { 1.0 };
    [
        strided * clocks(0, rings.gathered, costs.gathered_row),
        clocks(1, rings.dense, costs.dense_row),
    ]
}
