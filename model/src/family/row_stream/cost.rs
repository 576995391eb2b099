//! The time of an instance, and the arrangement of the batch that makes it least.

use super::mosaic::{Images, Layout};
use crate::family::common::cost::{
    BlockCost, CACHE_BYTES_PER_CLOCK, ISSUE_PER_CLOCK, LDS_BYTES_PER_CLOCK, MEMORY_LATENCY_CLOCKS,
    overlapped,
};
use crate::family::common::output::Split;
use crate::schedule::Request;
use crate::{Instance, Op, Rejection};

/// More images than this in a band waste no less of its last tile.
const MOST_ACROSS: u64 = 512;

/// The best layout that fits the workspace limit, and its time.
pub fn best_layout(images: &Images<'_>, request: &Request<'_>) -> Result<(Layout, f64), Rejection> {
    let (batch, units) = (images.conv.batch(), u64::from(request.arch.card.units));
    let row = row_cost(images, request);
    let resident = u64::from(row.resident);
    let most_parts = match images.conv.op {
        Op::BwdWeight => Split::most_parts(request),
        _ => u64::MAX,
    };

    let narrowest = images.arrange(1)?;
    let divisors = (1..=batch.min(MOST_ACROSS)).filter(|across| batch % across == 0);
    let layouts = divisors.filter_map(|across| images.arrange(across).ok()).flat_map(|whole| {
        // Enough strips to give each unit so many blocks.
        (1..=resident).chain([2, 3, 4].map(|rounds| rounds * resident)).map(move |blocks| {
            let strips = (blocks * units / whole.blocks_across).max(1);
            Layout { strip_rows: whole.rows.div_ceil(strips), ..whole }
        })
    });
    let timed = |layout: Layout| (layout, time_us(images, request, row, &layout));
    let best = layouts.filter(|layout| layout.parts() <= most_parts).map(timed);
    Ok(best.min_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_else(|| timed(narrowest)))
}

fn time_us(images: &Images<'_>, request: &Request<'_>, row: BlockCost, layout: &Layout) -> f64 {
    let (stencil, tile) = (&images.geometry.stencil, images.geometry.instance.tile);
    let steps = (layout.strip_rows + u64::from(stencil.window[0])) as f64;
    // Loading the weights, or storing their gradient, an element at a time.
    let weights = f64::from(stencil.weighted_terms * tile.n);
    let block = BlockCost {
        busy: 400.0 + 1.5 * weights + steps * row.busy,
        alone: 3.0 * MEMORY_LATENCY_CLOCKS + 1.5 * weights + steps * row.alone,
        ..row
    };
    // A strip reads the first rows of the next one long before that block does.
    let reread = (layout.strips() - 1) * u64::from(stencil.window[0] - 1);
    let input_bytes = 2.0 * images.views[0].elements() as f64;
    let bytes = images.conv.bytes() as f64 + 0.5 * input_bytes * reread as f64 / layout.rows as f64;
    let fold = match images.conv.op {
        Op::BwdWeight => Split::cost_us(request, layout.parts()),
        _ => 0.0,
    };
    fold + block.launch_us(request.arch, layout.blocks(), bytes)
}

/// The cost of one row of a block.
fn row_cost(images: &Images<'_>, request: &Request<'_>) -> BlockCost {
    let geometry = images.geometry;
    let Instance { tile, wave, op, .. } = *geometry.instance;
    let stencil = &geometry.stencil;
    let lanes = f64::from(request.arch.wave_size);
    let row_bytes = |pixels: u32| f64::from(2 * pixels * tile.n);
    let (input, output) = (row_bytes(stencil.input_pixels), row_bytes(stencil.output_pixels));

    let products = f64::from(tile.m * tile.n) * f64::from(8 * stencil.weighted_terms);
    let fragments = f64::from(tile.m * wave.n.max(geometry.slices())) * f64::from(stencil.terms.div_ceil(2) * 32);
    let staged = if op == Op::BwdWeight { 2.0 } else { 4.0 } * output;

    let [input_vector, output_vector] = images.vectors.map(f64::from);
    let accesses = (input / input_vector + output / output_vector) / (2.0 * lanes);
    let multiplies = products / f64::from(geometry.mma.shape.volume());
    let instructions = if geometry.aligned { 45.0 } else { 60.0 } * f64::from(wave.volume())
        + 10.0 * accesses
        + (staged + fragments) / (8.0 * lanes)
        + multiplies;

    let busy = geometry.footprint.spill_clocks()
        + overlapped([
            products / f64::from(geometry.mma.rate),
            (input + fragments + staged) / LDS_BYTES_PER_CLOCK + 4.0 * accesses,
            (input + output) / CACHE_BYTES_PER_CLOCK,
            instructions / ISSUE_PER_CLOCK,
        ]);
    let own = 300.0 + busy * (8.0 / f64::from(wave.volume())).max(1.0).sqrt();
    let alone = overlapped([own, MEMORY_LATENCY_CLOCKS / f64::from(geometry.stages - 1)]);
    BlockCost { busy, alone, resident: geometry.footprint.resident_blocks }
}
