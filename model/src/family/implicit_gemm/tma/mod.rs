//! The `tma` pipeline. It cuts a product into the same tiles as the others, but the copy engine
//! gathers the operands, in boxes of 64 channels.

mod arguments;
mod cost;
mod fold;
mod gather;
mod geometry;
mod rings;

use self::arguments::TmaArguments;
use self::gather::Gather;
use self::geometry::Geometry;
use self::rings::Rings;
use crate::family::common::output::{Output, Split};
use crate::kernel::Kernel;
use crate::schedule::{Launch, Request, Schedule, Workspace};
use crate::{Architecture, Illegal, Instance, Op, Rejection};

pub use geometry::HALO;

/// One way in which an instance can compute a problem.
#[derive(Clone, Copy, Debug)]
struct Plan<'a> {
    gather: Gather<'a>,
    rings: Rings,
    parts: u64,
    blocks: u64,
}

impl<'a> Plan<'a> {
    /// The plan with one block on each of up to `units` compute units, if its rings fit LDS.
    fn new(geometry: &Geometry<'_>, gather: Gather<'a>, parts: u64, units: u64) -> Option<Self> {
        let product = gather.product;
        let items = product.tiles() * parts;
        // A block keeps its weights if it meets no others, and that must not idle many units.
        let columns = product.tiles_n * product.conv.groups;
        let even = units - units % columns;
        let keeps = parts == 1 && product.phases() == 1 && items > units && 16 * even >= 15 * units;
        let rings = Rings::new(geometry, &gather, keeps)?;
        let blocks = if rings.resident { even } else { items.min(units) };
        Some(Self { gather, rings, parts, blocks })
    }

    /// Tiles times parts.
    fn items(&self) -> u64 {
        self.gather.product.tiles() * self.parts
    }

    /// Whether the sums go to the workspace, for a second launch to fold.
    fn folds(&self) -> bool {
        self.parts > 1 || self.gather.needs_repair()
    }
}

pub fn kernel(instance: &Instance, arch: &Architecture) -> Result<Kernel, Illegal> {
    let geometry = Geometry::new(instance, arch)?;
    let (constants, entries) = (geometry.constants(), geometry.entries());
    let header = match instance.op {
        Op::BwdWeight => "implicit_gemm/tma/bwd_weight.hpp",
        _ => "implicit_gemm/tma/kernel.hpp",
    };
    Ok(Kernel { header, constants, entries })
}

pub fn schedule(instance: &Instance, request: &Request<'_>) -> Result<Schedule, Rejection> {
    let (geometry, conv) = (Geometry::new(instance, request.arch)?, request.conv);
    let plan = |halo| cost::best_split(&geometry, Gather::new(conv, &geometry, halo)?, request);
    let (plan, estimate_us) = match geometry.halo {
        Some(halo) => plan(halo)?,
        None => match (plan(false), plan(true)) {
            (Ok(plain), Ok(halo)) if halo.1 < plain.1 => halo,
            (plain, halo) => plain.or_else(|reason| halo.map_err(|_| reason))?,
        },
    };

    let launch =
        |output| Launch::new(&geometry.main(), plan.blocks, TmaArguments::new(&plan, output));
    if !plan.folds() {
        let launches = vec![launch(Output::direct(conv))?];
        return Ok(Schedule { launches, workspace: Workspace::default(), estimate_us });
    }
    let split = Split::new(conv, plan.parts);
    let launches = vec![launch(split.output())?, fold::launch(&plan, &split)?];
    Ok(Schedule { launches, workspace: split.workspace, estimate_us })
}
