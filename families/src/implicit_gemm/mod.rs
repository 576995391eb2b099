//! Convolution as a tiled matrix product whose operands are gathered on the fly.

mod arguments;
mod bytes;
mod cost;
mod geometry;
mod patches;
mod pixel_table;
mod pointwise;
mod product;
mod reading;
mod tma;

use self::arguments::GemmArguments;
use self::bytes::ByteArguments;
use self::cost::GemmCosts;
use self::geometry::{Geometry, STAGES, VECTOR};
use self::product::Product;
use self::tma::TmaCosts;
use crate::prelude::*;
use crate::utility::pad;

pub struct ImplicitGemm;

fn main_entry(geometry: &Geometry<'_>) -> Entry {
    match geometry.instance.dtype.is_byte() {
        true => geometry.footprint.entry("implicit_gemm::convolve_bytes", ByteArguments::layout()),
        false => geometry.footprint.entry("implicit_gemm::convolve", GemmArguments::layout()),
    }
}

/// The rewrites that let the wide loads of any pipeline read a problem.
fn widening_rewrites(instance: &Instance) -> Vec<Rewrite> {
    if pointwise::is_pointwise(instance) {
        return vec![pointwise::flatten];
    }
    let loads_chunks =
        instance.layout == Layout::Nhwc && !instance.options.contains_key(VECTOR.name);
    let flattens = instance.filter.is_none().then_some(patches::flatten as Rewrite);
    flattens.into_iter().chain(loads_chunks.then_some(pad::channels as Rewrite)).collect()
}

impl Rules for ImplicitGemm {
    fn keys(&self) -> &'static [Key] {
        &[VECTOR, STAGES, tma::HALO]
    }

    fn takes_bytes(&self) -> bool {
        true
    }

    fn wildcards(&self, arch: &Architecture, dtype: DType, math: Math) -> Wildcards {
        const SIDES: [u32; 5] = [16, 32, 64, 128, 256];
        let faces = SIDES[1..].iter().flat_map(|&m| SIDES.map(|n| (m, n)));
        let waves = [[1, 4, 1], [2, 2, 1], [4, 1, 1], [2, 4, 1], [4, 2, 1], [2, 2, 2]];
        // An instruction smaller than 16 x 16 is offered as a square of them.
        let squared = |shape: Triple| Triple::new(shape.m.max(16), shape.n.max(16), shape.k);
        Wildcards {
            tiles: faces
                .flat_map(|(m, n)| [16, 32, 64, 128].map(|k| Triple::new(m, n, k)))
                .collect(),
            waves: waves.map(Triple::from).into(),
            warps: arch.instructions_for(dtype, math).map(|mma| squared(mma.shape)).collect(),
            default_pipeline: arch.default_pipeline,
        }
    }

    fn planner<'a>(&self, instance: &'a Instance, arch: &'a Architecture) -> Verdict<'a> {
        if instance.dtype.is_byte() {
            bytes::check(instance)?;
        }
        if instance.pipeline == Pipeline::Tma {
            return Ok(Box::new(tma::Geometry::new(instance, arch)?));
        }
        Ok(Box::new(Geometry::new(instance, arch)?))
    }

    fn coefficients(&self, scale: Scale) -> Vec<Section> {
        let mut costs = GemmCosts::default();
        scale.apply(
            &mut [&mut costs.step, &mut costs.load, &mut costs.multiply],
            &mut [&mut costs.lds],
        );
        vec![Section::new("implicit_gemm", costs), Section::new("tma", TmaCosts::default())]
    }

    fn isa_constants(&self) -> Vec<(&'static str, u64)> {
        let hopper = tma::HOPPER_CONSTANTS.into_iter().map(|(name, value)| (name, value.into()));
        hopper.chain([("kDescriptorBytes", reading::DESCRIPTOR_BYTES)]).collect()
    }
}

impl Planner for Geometry<'_> {
    fn kernel(&self, _: &Architecture) -> Kernel {
        let (constants, entries) = (self.constants(), vec![main_entry(self)]);
        let header = match self.instance.dtype.is_byte() {
            true => "implicit_gemm/bytes.hpp",
            false => "implicit_gemm/kernel.hpp",
        };
        Kernel { header, constants, entries }
    }

    fn rewrites(&self, usual: Vec<Rewrite>) -> Vec<Rewrite> {
        if self.instance.dtype.is_byte() {
            return Vec::new();
        }
        usual.into_iter().chain(widening_rewrites(self.instance)).collect()
    }

    fn estimator(&self) -> Option<&dyn Estimator> {
        Some(self)
    }

    fn launches(&self, request: &Request<'_>, split: Split) -> Result<Launches, Rejection> {
        let conv = request.conv;
        let (product, splits) = (Product::new(conv, self.instance.tile), split.parts);
        let blocks = product.tiles().saturating_mul(splits);
        let chiplets = u64::from(request.arch.chiplets());
        split_k::launches(conv, (splits > 1).then_some(splits), false, |output| {
            let mut arguments = GemmArguments::new(&product, splits, output);
            arguments.chiplets = Divisor::new(chiplets);
            arguments.chiplet_blocks = (blocks / chiplets) as i64;
            match conv.dtype.is_byte() {
                true => Launch::new(&main_entry(self), blocks, ByteArguments::new(conv, arguments)),
                false => Launch::new(&main_entry(self), blocks, arguments),
            }
        })
    }
}
