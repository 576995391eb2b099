//! Layers with very few channels on one side: the first of a network, and often the last.

mod arguments;
mod cost;
mod geometry;
mod layout;
mod sweep;

use self::arguments::StemArguments;
use self::cost::StemCosts;
use self::geometry::{Form, Geometry};
use self::layout::{BoxLimits, Layout};
use self::sweep::Sweeps;
use crate::prelude::*;
use crate::sums::{self, OwnSums};
use crate::utility::total::Rows;

pub struct Stem;

/// The kernel's entry point. A launch asks for only the LDS that its problem needs.
fn main_entry(geometry: &Geometry<'_>, lds_bytes: u32) -> Entry {
    let (_, function) = geometry.form.source();
    let entry = geometry.footprint.entry(function, StemArguments::layout());
    Entry { lds_bytes, ..entry }
}

impl Rules for Stem {
    fn wildcards(&self, arch: &Architecture, dtype: DType, math: Math) -> Wildcards {
        let tiles = [[128, 64, 16], [256, 32, 16], [256, 16, 32], [64, 64, 128], [64, 160, 128]];
        let usable = arch.instructions_for(dtype, math).filter(|mma| geometry::takes(mma));
        let scattered = arch.async_copy == AsyncCopy::Scattered;
        Wildcards {
            tiles: tiles.map(Triple::from).into(),
            waves: [[4, 1, 1], [1, 4, 1], [1, 1, 4]].map(Triple::from).into(),
            warps: usable.map(|mma| mma.shape).max_by_key(|shape| shape.k).into_iter().collect(),
            default_pipeline: if scattered { Pipeline::Async } else { Pipeline::Basic },
        }
    }

    fn planner<'a>(&self, instance: &'a Instance, arch: &'a Architecture) -> Verdict<'a> {
        Ok(Box::new(Geometry::new(instance, arch)?))
    }

    fn coefficients(&self, scale: Scale) -> Vec<Section> {
        let mut costs = StemCosts::default();
        scale.apply(&mut [], &mut [&mut costs.gathered, &mut costs.lds]);
        vec![Section::new("stem", costs)]
    }
}

impl Planner for Geometry<'_> {
    fn kernel(&self, arch: &Architecture) -> Kernel {
        let ((header, _), entries) = (self.form.source(), vec![main_entry(self, arch.lds_bytes)]);
        Kernel { header, constants: self.constants(), entries }
    }

    fn estimator(&self) -> Option<&dyn Estimator> {
        Some(self)
    }

    fn adds_sums(&self, request: &Request<'_>) -> bool {
        let conv = request.conv;
        (self.form, conv.op) == (Form::Widen, Op::Forward)
            && sums::are_statistics(conv)
            && conv.vector(&conv.y, conv.y.shape[1]) == chunk(conv.dtype)
    }

    fn launches(&self, request: &Request<'_>, split: Split) -> Result<Launches, Rejection> {
        let (conv, blocks) = (request.conv, split.parts);
        let sweeps = Sweeps::new(self, conv)?;
        let limits = BoxLimits::numbered(split.arrangement);
        let layout = Layout::new(self, &sweeps, limits, request.arch.lds_bytes);
        let layout = layout.ok_or(Rejection::Split(split))?;
        let splits = (self.form == Form::Wgrad).then_some(blocks);
        let with_sums = layout.lds_bytes + self.sum_bytes();
        // On NVIDIA a lane holds two columns of an instruction.
        let additions = layout.all_boxes(&sweeps).div_ceil(blocks)
            * u64::from(2 * self.pixels.div_ceil(self.sum_rows()))
            + u64::from(self.sum_rows());
        let own = Some(OwnSums { rows: Rows::packed(blocks), additions, has_redo: false }).filter(
            |own| {
                self.adds_sums(request) && with_sums <= request.arch.lds_bytes && own.fit(request)
            },
        );
        let entry = main_entry(self, own.map_or(layout.lds_bytes, |_| with_sums));
        sums::launches(request, own, |moments| {
            split_k::launches(conv, splits, false, |output| {
                let arguments = StemArguments::new(&sweeps, &layout, blocks, output, moments);
                Launch::new(&entry, blocks * sweeps.slices(), arguments)
            })
        })
    }
}
