//! Narrow groups at memory speed: each input row streams once past weights held in registers.

mod arguments;
mod arrangements;
mod block_cost;
mod coefficients;
mod cost;
mod geometry;
mod mosaic;
mod stencil;
mod sums;
mod tiling;

use self::arguments::RowStreamArguments;
use self::coefficients::RowStreamCosts;
use self::geometry::{Geometry, STAGES, VECTOR};
use self::mosaic::Images;
use crate::common::block_diagonal;
use crate::prelude::*;

pub struct RowStream;

fn main_entry(geometry: &Geometry<'_>, arch: &Architecture, blocks: u64) -> Entry {
    let function = match geometry.instance.op {
        Op::BwdWeight => "row_stream::wgrad",
        _ => "row_stream::convolve",
    };
    geometry.footprint.spread_entry(function, RowStreamArguments::layout(), arch, blocks)
}

impl Rules for RowStream {
    fn keys(&self) -> &'static [Key] {
        &[VECTOR, STAGES]
    }

    fn wildcards(&self, arch: &Architecture, dtype: DType, math: Math) -> Wildcards {
        let channels = [(64, 8), (64, 16), (96, 24), (64, 32), (48, 48), (64, 64)];
        let tiles = channels.iter().flat_map(|&(n, k)| [16, 32, 64].map(|m| Triple::new(m, n, k)));
        let waves = [[1, 2, 1], [1, 3, 1], [1, 4, 1], [1, 8, 1], [2, 4, 1], [1, 4, 2]];
        let scattered = arch.async_copy == AsyncCopy::Scattered;
        let default_pipeline = if scattered { Pipeline::Async } else { Pipeline::Basic };
        if dtype == DType::Fp32 {
            let tiles = [4, 8, 16].map(|k| [16, 32].map(|m| Triple::new(m, arch.wave_size, k)));
            let (tiles, waves) = (tiles.concat(), vec![Triple::new(4, 1, 1)]);
            return Wildcards {
                tiles,
                waves,
                warps: vec![rules::NO_INSTRUCTION],
                default_pipeline,
            };
        }
        Wildcards {
            tiles: tiles.collect(),
            waves: waves.map(Triple::from).into(),
            warps: block_diagonal::warps(arch, dtype, math),
            default_pipeline,
        }
    }

    fn planner<'a>(&self, instance: &'a Instance, arch: &'a Architecture) -> Verdict<'a> {
        Ok(Box::new(Geometry::new(instance, arch)?))
    }

    fn coefficients(&self, scale: Scale) -> Vec<Section> {
        let mut costs = RowStreamCosts::default();
        scale.apply(&mut [&mut costs.issue, &mut costs.scalar[0]], &mut [&mut costs.lds]);
        vec![Section::new("row_stream", costs)]
    }
}

impl Planner for Geometry<'_> {
    fn kernel(&self, arch: &Architecture) -> Kernel {
        let header = match self.instance.op {
            Op::BwdWeight => "row_stream/wgrad.hpp",
            _ => "row_stream/convolve.hpp",
        };
        Kernel { header, constants: self.constants(), entries: vec![main_entry(self, arch, 0)] }
    }

    fn estimator(&self) -> Option<&dyn Estimator> {
        Some(self)
    }

    fn adds_sums(&self, request: &Request<'_>) -> bool {
        sums::are_served(self, request.conv)
    }

    fn launches(&self, request: &Request<'_>, split: Split) -> Result<Launches, Rejection> {
        let (conv, images) = (request.conv, Images::new(self, request.conv)?);
        let layout = images.arrange(split.arrangement)?.in_strips(split.parts);
        let splits = (conv.op == Op::BwdWeight).then(|| layout.splits());
        let partials = splits.unwrap_or(0).saturating_mul(conv.w.elements());
        Rejection::at_most("the number of partial sums", partials, NARROW_OFFSET)?;
        let own = sums::own(&images, &layout).filter(|own| own.fit(request));
        crate::sums::launches(request, own, |moments| {
            split_k::launches(conv, splits, self.reduces_runs(), |output| {
                let arguments = RowStreamArguments::new(&images, &layout, output, moments);
                let blocks = layout.blocks();
                Launch::new(&main_entry(self, request.arch, blocks), blocks, arguments)
            })
        })
    }
}
