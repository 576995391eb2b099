//! The time of an instance with each split of its reduction.

use super::geometry::Geometry;
use super::pointwise::{is_pointwise, walked_dims};
use super::product::Product;
use crate::prelude::*;

coefficients! {
    GemmCosts {
        launch: LaunchCosts,
        /// Clocks of a unit to issue a wave's load: for each dimension and one more, and with 64-bit
        /// indices; and to issue its share of a matrix instruction, and of a plain multiply-add.
        load: [f64; 2] = [1.8, 0.8],
        wide_indices: f64 = 1.3,
        multiply: [f64; 2] = [0.57, 2.1],
        /// Clocks to issue a register tile's 64 multiply-adds and its reads of LDS; and a lone block's
        /// step over its busy clocks then.
        register_tile as "square": f64 = 17.0,
        lone_register_tile as "lone_square": f64 = 1.3,
        /// Clocks of a unit for a wave's step, whatever it does.
        step: f64 = 4.2,
        /// Multiplies and LDS take this much longer than at their sustained rates.
        matrix: f64 = 1.0,
        lds: f64 = 1.0,
        /// Clocks of the cache for a wave's load: with lanes along pixels, adjacent or not, and with
        /// 1, 2, 4 or 8 adjacent channels in each lane.
        along_pixels: [f64; 2] = [15.0, 3.4],
        along_channels: [f64; 4] = [10.0, 4.7, 4.3, 8.0],
        /// Clocks of the cache for each byte.
        byte: f64 = 0.019,
        /// A lone block: its step over its busy clocks, each barrier, and a round trip to memory.
        lone: f64 = 1.7,
        barrier: f64 = 56.0,
        latency: f64 = 1300.0,
        /// Clocks to find a block's work, of the unit and of a lone block, for each dimension.
        setup: [f64; 2] = [150.0, 830.0],
        locate: [f64; 2] = [2.7, 69.0],
        /// Clocks for each accumulator of a tile: to stage it, to store it 1, 2, 4 or 8 at a time,
        /// and to store it as a partial sum.
        stage: f64 = 0.063,
        store: [f64; 4] = [0.38, 0.099, 0.078, 0.029],
        store_partial as "store_part": f64 = 0.073,
        /// A lone block's time to store, over the unit's clocks for that.
        lone_store: f64 = 2.4,
        /// What memory time gains from runs shorter than a cache line, and from each byte loaded.
        short_runs: f64 = 0.11,
        reread: f64 = 0.023,
    }
}

/// The fewest tiles of the output, and steps in each, if channels come in runs of `run`.
pub fn tiles_and_steps(instance: &Instance, work: &Work, run: u32) -> [f64; 2] {
    let (tile, products) = (instance.tile, work.products);
    let gathered = covering(products.widths[0], run) * f64::from(run) * products.taps;
    let [m, n, k] = match instance.op {
        Op::BwdWeight => [products.widths[1], gathered, products.pixels],
        _ => [products.pixels, products.widths[1], gathered],
    };
    [products.batches * covering(m, tile.m) * covering(n, tile.n), k / f64::from(tile.k)]
}

impl Estimator for Geometry<'_> {
    fn instance_constants(&self, costs: &Coefficients) -> InstanceConstants {
        let costs = costs.get::<GemmCosts>();
        let (step, tile) = (step_cost(self, costs, 0.0), self.instance.tile);
        let setup = costs.stage * f64::from(tile.m * tile.n);
        let alone = costs.setup[1] + costs.lone_store * setup + step.alone;
        InstanceConstants { setup, step: costs.launch.crowded(step), alone }
    }

    fn bound(&self, request: &Request<'_>, constants: InstanceConstants) -> Option<Breakdown> {
        let (work, costs) = (request.work, request.costs.get::<GemmCosts>());
        let [tiles, steps] = tiles_and_steps(self.instance, work, 1);
        let reducing = costs.launch.reduction_us / work.clock_us;
        let alone = constants.alone + ((steps - 1.0) * constants.step).clamp(0.0, reducing);
        Some(costs.launch.bound(work, tiles * (constants.setup + steps * constants.step), alone))
    }

    /// Offers the numbers of splits that fill the device.
    fn search(&self, request: &Request<'_>, search: &mut Search) -> Result<(), Rejection> {
        let product = &Product::new(request.conv, self.instance.tile);
        self.check(product)?;
        let (costs, conv) = (request.costs.get::<GemmCosts>(), product.conv);
        let launcher = Launcher::new(&costs.launch, request.work, request.conv);
        let (&Instance { tile, dtype, .. }, dims) = (self.instance, walked_dims(self.instance));
        let (tiles, steps, filled) = (product.tiles(), product.mean_steps(), product.filled());
        let is_planar = conv.inputs()[0].is(Layout::Nchw);
        let apart = if is_planar { (conv.axes[2].stride.min(4) - 1) as f64 / 4.0 } else { 1.0 };
        let step = step_cost(self, costs, apart);
        let located = f64::from(dims * (tile.m + tile.n) * tile.k)
            / f64::from(self.vector * self.footprint.threads);
        let setup = |per_accumulator: f64| {
            let storing = f64::from(tile.m * tile.n)
                * (costs.stage + per_accumulator * filled[0] * filled[1]);
            let clocks = |side: usize| costs.setup[side] + costs.locate[side] * located;
            let (busy, alone) = (clocks(0), clocks(1));
            BlockCost { busy: busy + storing, alone: alone + costs.lone_store * storing, ..step }
        };
        let stored = match self.stores_from_registers() && product.pixel_vector() == 4 {
            true => 4,
            false if dtype.is_byte() => 1,
            false if is_pointwise(self.instance) && conv.op != Op::BwdWeight => self.vector,
            false => product.output_vector(),
        };
        let whole = setup(by_vector(costs.store, stored * dtype.bytes() / 2));

        let run_bytes = (product.channels * u64::from(dtype.bytes())) as f64;
        let loaded = (f64::from(tile.m) * filled[0] + f64::from(tile.n) * filled[1])
            * f64::from(tile.k * dtype.bytes());
        let memory_us = launcher.tensors_us
            * (1.0 + costs.short_runs * (32.0 / run_bytes).min(2.0))
            + costs.reread * loaded * steps * tiles as f64 * launcher.work.byte_us;
        let breakdown = |setup: BlockCost, splits: u64| {
            let longest = product.steps.div_ceil(splits) as f64 / product.steps.max(1) as f64;
            let block = setup.then(steps * longest, step);
            launcher.breakdown(launcher.clocks(block, tiles.saturating_mul(splits)), memory_us)
        };
        search.offer(Split::whole(0), || Some(breakdown(whole, 1)));
        let grids = Grids::new(request.arch, step.resident, &[2, 3]);
        if tiles > grids.largest() / 2 || dtype.is_byte() {
            return Ok(());
        }

        let in_chunks = product.partial_vector() == chunk(dtype);
        let split_setup = setup(if in_chunks { costs.store_partial } else { costs.store[0] });
        let least =
            launcher.least_clocks(tiles.saturating_mul(2), split_setup, tiles as f64 * steps, step);
        if search.rules_out(launcher.breakdown(least, memory_us).plus(launcher.reduction_us(2))) {
            return Ok(());
        }
        let most = split_k::most_splits(request);
        search.offer_parts(
            0,
            (grids, tiles),
            |splits| product.even_splits(splits.min(most)),
            |splits| {
                (splits > 1)
                    .then(|| breakdown(split_setup, splits).plus(launcher.reduction_us(splits)))
            },
        );
        Ok(())
    }
}

/// The cost of one tile of the reduction. Lanes along pixels read elements that are `apart`, from 0
/// to 1.
fn step_cost(geometry: &Geometry<'_>, costs: &GemmCosts, apart: f64) -> BlockCost {
    let Instance { tile, wave, dtype, layout, op, pipeline, .. } = *geometry.instance;
    let dims = walked_dims(geometry.instance);
    let (m, n, k, waves) =
        (f64::from(tile.m), f64::from(tile.n), f64::from(tile.k), f64::from(wave.volume()));
    let (loaded, read) = ((m + n) * k, (m * f64::from(wave.n) + n * f64::from(wave.m)) * k);
    let gathered = k * if op == Op::BwdWeight { n } else { m };
    let per_load = waves / f64::from(geometry.vector * geometry.footprint.threads);
    let wide = if layout == Layout::Strided { costs.wide_indices } else { 1.0 };
    let multiply = match geometry.mma.holds_register_tile() {
        true => costs.register_tile,
        false => costs.multiply[usize::from(geometry.mma.is_plain())],
    };
    let issue =
        per_load * wide * (costs.load[0] * f64::from(dims) * gathered + costs.load[1] * loaded)
            + multiply * m * n * k / f64::from(geometry.mma.shape.volume())
            + costs.step * waves;
    // A narrow load touches as many cache lines as a wide one, unless its lanes are adjacent.
    let lines = match geometry.loads_runs() {
        true => by_vector(costs.along_channels, geometry.vector),
        false => costs.along_pixels[0] + costs.along_pixels[1] * apart,
    };
    let element = f64::from(dtype.bytes());
    let busy = geometry.footprint.spill_clocks()
        + overlapped([
            costs.matrix * m * n * k / f64::from(geometry.mma.rate),
            costs.lds * element * (loaded + read) / LDS_BYTES_PER_CLOCK,
            loaded * per_load * lines,
            loaded * element * costs.byte,
            issue,
        ]);
    let (in_flight, barriers) = match pipeline {
        Pipeline::Async => (geometry.stages - 1, 1.0),
        Pipeline::Compv4 => (1, 1.5),
        _ => (geometry.stages, 2.0),
    };
    // One wave's multiply-adds can keep a quarter of a unit busy, and its matrix instructions cannot.
    let lone = match geometry.mma.holds_register_tile() {
        true => costs.lone_register_tile * (4.0 / waves).max(1.0),
        false => costs.lone * (8.0 / waves).max(1.0).sqrt(),
    };
    let own = lone * busy + costs.barrier * barriers;
    let alone = overlapped([own, costs.latency / f64::from(in_flight)]);
    BlockCost { busy, alone, resident: geometry.footprint.resident_blocks }
}
