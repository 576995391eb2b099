//! The time of an instance with each arrangement of the batch.

use super::coefficients::RowStreamCosts;
use super::geometry::{Geometry, has_whole_groups, is_planar};
use super::mosaic::{Images, Layout};
use crate::cost::{Load, Pace, Work, covering, overlapped};
use crate::family::common::cost::{BlockCost, LDS_BYTES_PER_CLOCK, Launcher, by_vector};
use crate::family::common::fold_runs;
use crate::family::common::output::Partials;
use crate::schedule::Request;
use crate::search::{Grids, Search};
use crate::{Instance, Op, Rejection, Split};

/// More images than this in a band waste no less of its last tile.
const MOST_ACROSS: u64 = 512;
/// The most arrangements among which the untuned choice is made.
const MOST_KEPT: usize = 12;

/// A step is one channel of one pixel.
pub fn pace(geometry: &Geometry<'_>, costs: &RowStreamCosts) -> Pace {
    let (Instance { tile, wave, .. }, stencil) = (geometry.instance, &geometry.stencil);
    let terms = f64::from(stencil.weighted_terms * tile.n);
    let instructions = costs.row + if geometry.vector > 1 { 0.0 } else { costs.unaligned };
    let row = Multiplies::new(geometry, costs)
        .clocks
        .max(costs.issue * instructions * f64::from(wave.volume()));
    let weights = costs.weight_term[usize::from(has_whole_groups(geometry.instance))] * terms;
    let steps = 1.0 + costs.lead_in * f64::from(stencil.window[0] - 1) + costs.drain;
    let alone = costs.start[1] + weights + steps * row.max(costs.wave_clocks * instructions);
    Pace { setup: 0.0, step: row / f64::from(stencil.output_pixels * tile.n), alone }
}

pub fn floor(geometry: &Geometry<'_>, work: &Work, pace: Pace, costs: &RowStreamCosts) -> Load {
    let (products, [inputs, outputs]) = (&work.products, work.products.widths);
    let steps = products.batches * products.pixels * inputs.max(outputs);
    let load = work.floor(&costs.launch, steps * pace.step, pace.alone);
    let load = Load { memory_us: load.memory_us * (1.0 + costs.least_in_flight()), ..load };
    let fold_us = costs.launch.fold_us + costs.launch.fold_passes * work.written_us;
    if geometry.instance.op == Op::BwdWeight { load.plus(fold_us) } else { load }
}

/// The multiplies of one row of a block.
struct Multiplies {
    /// Clocks of the unit that does them, and of a lone wave.
    clocks: f64,
    lone_clocks: f64,
    /// What they count as among the instructions of all waves, or else the clocks of issuing them.
    instructions: f64,
    issue_clocks: f64,
    /// The bytes for which their inputs occupy LDS.
    read_bytes: f64,
}

impl Multiplies {
    #[inline]
    fn new(geometry: &Geometry<'_>, costs: &RowStreamCosts) -> Self {
        let (&Instance { tile, wave, .. }, stencil) = (geometry.instance, &geometry.stencil);
        let products =
            f64::from(tile.m * tile.n) * f64::from(stencil.term * stencil.weighted_terms);
        let waves = f64::from(wave.volume());
        let Some(mma) = geometry.mma else {
            let count = products * waves / f64::from(geometry.footprint.threads);
            let reads = stencil.input_pixels * wave.n * stencil.width / stencil.term;
            let clocks = costs.scalar[0] * count;
            return Self {
                clocks,
                lone_clocks: costs.scalar[1] * count / waves,
                instructions: 0.0,
                issue_clocks: clocks,
                read_bytes: f64::from(reads * stencil.term.min(2)) * LDS_BYTES_PER_CLOCK,
            };
        };
        let count = products / f64::from(mma.shape.volume());
        let readers = wave.n.max(geometry.slices());
        Self {
            clocks: costs.matrix * products / f64::from(mma.rate),
            lone_clocks: costs.multiply_clocks * count / waves,
            instructions: costs.multiply * count,
            issue_clocks: 0.0,
            read_bytes: f64::from(tile.m * readers) * f64::from(stencil.terms.div_ceil(2) * 32),
        }
    }
}

impl RowStreamCosts {
    /// What too few and too many bytes in flight add to memory time at best.
    fn least_in_flight(&self) -> f64 {
        2.0 * (self.starved * self.flooded).sqrt()
    }
}

/// Offers the layouts that fit the workspace limit. The arrangement is the number of images in a
/// band, and the parts are strips.
pub fn search(
    images: &Images<'_>,
    request: &Request<'_>,
    search: &mut Search,
) -> Result<(), Rejection> {
    let (model, narrowest) = (Model::new(images, request), images.arrange(1)?);
    if search.rules_out(model.floor()) {
        return Ok(());
    }
    let most_parts = match images.conv.op {
        Op::BwdWeight => Partials::most_parts(request),
        _ => u64::MAX,
    };
    if most_parts < narrowest.tiles {
        // The caller learns how much workspace the least layout needs.
        search.offer(Split::whole(1), || Some(model.load(&narrowest)));
        return Ok(());
    }
    let batch = images.conv.batch();
    let divisors = search.arrangements(divisors(batch));
    let divisors = divisors.filter(|&across| batch.checked_rem(across) == Some(0));
    let wholes = divisors.filter_map(|across| images.arrange(across).ok());
    let wholes = wholes.filter(|whole| whole.tiles <= most_parts);
    let cut = |whole: &Layout, strips: u64| match strips.saturating_mul(whole.tiles) > most_parts {
        true => whole.in_strips(most_parts / whole.tiles),
        false => whole.in_strips(strips),
    };
    let grids = Grids::new(request.arch, model.row.resident, &[2, 3, 4, 6, 8]);

    if search.is_thorough() || search.forced_arrangement().is_some() {
        for whole in wholes {
            let load = |strips| Some(model.load(&whole.in_strips(strips)));
            search.offer_parts(
                whole.across,
                (grids, whole.blocks_across),
                |strips| cut(&whole, strips).strips(),
                load,
            );
        }
        return Ok(());
    }
    // For each number of blocks, only the arrangement that gives a unit the fewest rows.
    let mut kept = [narrowest; MOST_KEPT];
    let count = kept.iter_mut().zip(wholes).map(|(place, whole)| *place = whole).count();
    let (units, lead) = (model.launcher.units as f64, f64::from(images.geometry.stencil.window[0]));
    let pick = |all: u64| {
        let mut best = (f64::INFINITY, &narrowest);
        for whole in &kept[..count] {
            let (across, rows) =
                (f64::from(whole.blocks_across as u32), f64::from(whole.rows as u32));
            let strips = (covering(f64::from(all as u32 + 1), across) - 1.0).clamp(1.0, rows);
            let steps = (covering(rows, strips) + lead) * covering(strips * across, units);
            best = if steps < best.0 { (steps, whole) } else { best };
        }
        let whole = best.1;
        let layout = cut(whole, all / whole.blocks_across);
        (Split { arrangement: layout.across, parts: layout.strips() }, layout)
    };
    search.climb(grids, pick, |_, layout| Some(model.load(&layout)));
    Ok(())
}

/// The divisors of `batch` up to [`MOST_ACROSS`], in pairs from the outermost in.
fn divisors(batch: u64) -> impl Iterator<Item = u64> {
    let small = (1..=batch.isqrt().min(MOST_ACROSS)).filter(move |&n| batch.is_multiple_of(n));
    let pairs =
        small.flat_map(move |n| [n, batch / n].into_iter().take(1 + usize::from(n * n != batch)));
    pairs.filter(|&across| across <= MOST_ACROSS)
}

/// What all layouts of a problem share.
struct Model<'a> {
    images: &'a Images<'a>,
    costs: &'a RowStreamCosts,
    launcher: Launcher<'a>,
    /// A block before its first row of outputs, and in each such row.
    setup: BlockCost,
    row: BlockCost,
    /// The blocks that a row of the mosaic would fill if it held the whole batch without gaps.
    dense_blocks: f64,
    /// The share of the slices' channels that are in use.
    filled: f64,
    /// Memory time over that of a copy, before the layout adds to it.
    memory_factor: f64,
    /// What each row of a strip adds to that.
    drift: f64,
    /// The time to read the input again for each row that strips share, over the rows of the mosaic.
    reread_us: f64,
    memory_us: f64,
}

impl<'a> Model<'a> {
    fn new(images: &'a Images<'a>, request: &Request<'a>) -> Self {
        let (costs, geometry, conv) = (&request.costs.row_stream, images.geometry, images.conv);
        let Instance { tile, wave, op, dims, dtype, .. } = *geometry.instance;
        let stencil = &geometry.stencil;
        let (lanes, waves) = (f64::from(request.arch.wave_size), f64::from(wave.volume()));
        let filled = images.views[0].shape[1].max(images.views[1].shape[1]) as f64
            / (images.slices * u64::from(tile.k)) as f64;
        let bytes = [
            f64::from(dtype.bytes() * stencil.input_pixels * tile.n),
            f64::from(dtype.bytes() * stencil.output_pixels * tile.n),
        ];

        let multiplies = Multiplies::new(geometry, costs);
        let fragments = multiplies.read_bytes;
        let staged = if op == Op::BwdWeight { 2.0 } else { 4.0 } * bytes[1];

        let chunks =
            [covering(bytes[0], 16.0 * lanes * waves), covering(bytes[1], 16.0 * lanes * waves)];
        let planar = is_planar(geometry.instance);
        // Accesses count in units of 16 bits.
        let halves = dtype.bytes() / 2;
        let vector = |side: usize| {
            halves * if geometry.vector > 1 { geometry.vector } else { images.vectors[side] }
        };
        let moving = |side: usize| {
            let factor = by_vector(costs.unaligned_chunk, halves * images.vectors[side]);
            let factor =
                by_vector([factor, factor, costs.half_chunk, 1.0], halves * geometry.vector);
            chunks[side]
                * if planar {
                    costs.planar_chunk[side] / f64::from(halves)
                } else {
                    costs.chunk[side] * factor
                }
        };
        let accesses = |side: usize| {
            let access = if planar {
                costs.planar_access[side] / f64::from(halves)
            } else {
                costs.access[side] / f64::from(vector(side))
            };
            access * filled * bytes[side] / (2.0 * lanes)
        };
        let instructions = costs.row
            + if geometry.vector > 1 { 0.0 } else { costs.unaligned }
            + if dims == 3 { costs.volume } else { 0.0 }
            + moving(0)
            + moving(1)
            + (costs.fragment * (staged + fragments) / (16.0 * lanes) + multiplies.instructions)
                / waves;
        let busy = geometry.footprint.spill_clocks()
            + overlapped([
                multiplies.clocks,
                costs.lds * (bytes[0] + fragments + staged) / LDS_BYTES_PER_CLOCK
                    + accesses(0)
                    + accesses(1),
                costs.byte * filled * (bytes[0] + bytes[1]),
                costs.issue * instructions * waves + multiplies.issue_clocks,
            ]);
        let own = costs.wave_clocks * instructions + multiplies.lone_clocks + costs.exposed * busy;
        let alone = overlapped([own, costs.latency / f64::from(geometry.stages - 1)]);
        let row = BlockCost { busy, alone, resident: geometry.footprint.resident_blocks };

        let way = usize::from(has_whole_groups(geometry.instance));
        let terms = f64::from(stencil.weighted_terms * tile.n);
        let nonzero = (conv.taps() * conv.streamed_widths()[0]) as f64 * f64::from(tile.n);
        let weights =
            costs.weight_term[way] * terms + if way == 0 { costs.weight * nonzero } else { 0.0 };
        let lone =
            costs.lone_term[way] * terms / (8.0 * waves) + costs.start[2] * (chunks[0] + chunks[1]);
        let setup = BlockCost {
            busy: costs.start[0] * waves + weights,
            alone: costs.start[1] + lone + weights,
            ..row
        };
        let setup = setup.then(costs.lead_in * f64::from(stencil.window[0] - 1) + costs.drain, row);
        let launcher = Launcher::new(&costs.launch, request.arch, conv)
            .folding_runs(geometry.folds_runs() && fold_runs::suits(conv));

        let [height, width] = images.spans;
        let members = conv.batch() * images.views[1].shape[2] * height.dilation * width.dilation;
        let dense_blocks = (members * width.outputs) as f64 * images.slices as f64
            / f64::from(tile.m * geometry.slices());
        let mut memory_factor = 1.0
            + if geometry.vector > 1 { 0.0 } else { costs.unaligned_memory }
            + by_vector(costs.narrow[0], vector(0))
            + by_vector(costs.narrow[1], vector(1));
        let mut drift = 0.0;
        if planar {
            memory_factor += costs.planar_memory[0]
                + costs.planar_memory[1]
                    / (u64::from(halves) * width.outputs.min(tile.m.into())) as f64;
        } else if images.slices > geometry.slices().into() {
            let channels = images.views[0].shape[1] | images.views[1].shape[1] | u64::from(tile.n);
            let ragged = costs.ragged.get(channels.trailing_zeros().saturating_sub(3) as usize);
            memory_factor += (costs.pieces + ragged.unwrap_or(&0.0)) / f64::from(tile.n);
            drift = costs.drift * f64::from(stencil.output_step[0] * stencil.output_step[1])
                / f64::from(tile.n);
        }
        let (own, all) = (u64::from(geometry.slices()), images.slices);
        if !planar && !all.is_multiple_of(own) {
            let share = (own as f64 / all as f64).min(1.0);
            memory_factor += share * costs.straddling[usize::from(own.is_multiple_of(all))];
        }
        let input_us =
            f64::from(dtype.bytes()) * images.views[0].elements() as f64 * launcher.byte_us;
        let reread_us = costs.reread[0] * input_us * f64::from(stencil.window[0] - 1);
        let memory_us = launcher.tensors_us
            + costs.reread[1] * input_us * f64::from(stencil.window[1] - 1) / f64::from(tile.m);
        Self {
            images,
            costs,
            launcher,
            setup,
            row,
            dense_blocks,
            filled,
            memory_factor,
            drift,
            reread_us,
            memory_us,
        }
    }

    fn floor(&self) -> Load {
        let Self { images, costs, launcher, .. } = self;
        let rows = self.dense_blocks * images.spans[0].outputs as f64;
        let clocks = launcher.least_clocks(1, self.setup, rows, self.row);
        let in_flight = costs.least_in_flight();
        let memory_us = self.memory_us * (self.memory_factor + in_flight);
        self.with_fold(launcher.load(costs.floor * clocks, costs.floor * memory_us), 1)
    }

    fn load(&self, layout: &Layout) -> Load {
        let Self { images, costs, launcher, .. } = self;
        let strips = layout.strips();
        let blocks = layout.blocks_across * strips;
        let clocks = launcher.clocks(self.setup.then(layout.strip_rows as f64, self.row), blocks);

        let mean = blocks as f64 / launcher.units as f64;
        let at_once = mean.min(self.row.resident.into());
        let used =
            self.filled * self.dense_blocks / (layout.bands as f64 * layout.blocks_across as f64);
        let in_flight = at_once * used * f64::from(images.geometry.bytes_in_flight()) / 32768.0;
        let factor = self.memory_factor
            + costs.starved / in_flight
            + costs.flooded * in_flight
            + self.drift * layout.strip_rows.min(74) as f64
            + costs.single_round * at_once / mean
            + costs.idle * (1.0 - mean / launcher.queue(blocks) as f64);
        let memory_us = self.memory_us + self.reread_us * (strips - 1) as f64 / layout.rows as f64;
        self.with_fold(launcher.load(clocks, factor * memory_us), layout.tiles * strips)
    }

    fn with_fold(&self, load: Load, parts: u64) -> Load {
        let folds = self.images.conv.op == Op::BwdWeight;
        if folds { load.plus(self.launcher.fold_us(parts)) } else { load }
    }
}
