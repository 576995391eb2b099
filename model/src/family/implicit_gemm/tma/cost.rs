//! The time of a plan, and the split of the reduction that makes it least.

use super::Plan;
use super::gather::Gather;
use super::geometry::{BOX, Geometry};
use crate::family::common::cost::{LAUNCH_US, memory_us, overlapped};
use crate::family::common::output::Split;
use crate::schedule::Request;
use crate::{Op, Rejection};

/// Multiply-adds of a compute unit in a clock, with what the card's power limit takes away.
const RATE: f64 = 1850.0;

pub fn best_split<'a>(
    geometry: &Geometry<'_>,
    gather: Gather<'a>,
    request: &Request<'_>,
) -> Result<(Plan<'a>, f64), Rejection> {
    let (product, units) = (gather.product, u64::from(request.arch.card.units));
    // Parts are stored two channels at a time.
    let most = if product.output_vector() > 1 { Split::most_parts(request) } else { 0 };
    if gather.needs_repair() && most == 0 {
        return Err(Rejection::Unsupported("a halo in backward-weight without workspace"));
    }
    let filling = |rounds: u64| product.even_parts((rounds * units / product.tiles()).min(most));
    let plans = (0..=3).filter_map(|rounds| Plan::new(geometry, gather, filling(rounds), units));
    let timed = plans.map(|plan| (plan, time_us(geometry, &plan, request)));
    timed.min_by(|a, b| a.1.total_cmp(&b.1)).ok_or(Rejection::Unsupported("so long a halo"))
}

fn time_us(geometry: &Geometry<'_>, plan: &Plan<'_>, request: &Request<'_>) -> f64 {
    let (product, rings) = (plan.gather.product, plan.rings);
    let (conv, tile, arch) = (product.conv, product.tile, request.arch);
    let filled = match conv.op {
        Op::BwdWeight => 1.0,
        _ => conv.streamed_widths()[0].next_multiple_of(16) as f64 / product.channels as f64,
    };
    let share = f64::from(geometry.share());
    let multiplies = f64::from(tile.volume()) * filled / RATE
        * ((share + f64::from(BOX)) / (2.0 * share)).max(1.0);
    let partner = if rings.resident { 0 } else { rings.partner.copied_bytes };
    let copied = f64::from(rings.source.copied_bytes) / rings.reuse + f64::from(partner);
    let step = overlapped([multiplies, copied / 55.0, 900.0 / rings.steps_ahead()]);
    let steps = (product.mean_steps() / plan.parts as f64) * step;
    let store = 400.0 + f64::from(tile.m * tile.n) / if plan.folds() { 8.0 } else { 16.0 };
    let rounds = plan.items().div_ceil(plan.blocks) as f64;
    let clocks = match geometry.teams {
        1 => rounds * (steps + store),
        _ => rounds * steps.max((steps + store) / 2.0) + store,
    };
    let fold = if plan.folds() { Split::cost_us(request, plan.parts) } else { 0.0 };
    let busy = clocks / f64::from(arch.card.clock_mhz);
    fold + 1.5 * LAUNCH_US + overlapped([busy, memory_us(arch, conv.bytes() as f64)])
}
