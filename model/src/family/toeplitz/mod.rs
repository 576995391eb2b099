//! Depthwise layers on matrix instructions: each row of a filter is a banded matrix.

mod arguments;
mod cost;
mod geometry;
mod layer;
mod tiling;

use self::arguments::ToeplitzArguments;
use self::geometry::{Geometry, ROUNDS};
use self::layer::Layer;
use super::common::sparse;
use super::{Choices, Key, Rules};
use crate::kernel::{Entry, Kernel};
use crate::schedule::{Launch, Request, Schedule};
use crate::{Architecture, DType, Illegal, Instance, Math, Op, Pipeline, Rejection, Triple};

pub struct Toeplitz;

fn main_entry(geometry: &Geometry<'_>, arch: &Architecture, blocks: u64) -> Entry {
    let function = match geometry.instance.op {
        Op::BwdWeight => "toeplitz::correlate",
        _ => "toeplitz::convolve",
    };
    geometry.footprint.early_entry(function, ToeplitzArguments::layout(), arch, blocks)
}

impl Rules for Toeplitz {
    fn keys(&self) -> &'static [Key] {
        &[ROUNDS]
    }

    fn choices(&self, arch: &Architecture, dtype: DType, math: Math) -> Choices {
        let tiles = [[32, 32, 8], [56, 16, 15], [64, 16, 16], [64, 8, 26]];
        Choices {
            tiles: tiles.map(Triple::from).into(),
            waves: [4, 8].map(|waves| Triple::new(1, waves, 1)).into(),
            warps: sparse::warps(arch, dtype, math),
            default_pipeline: Pipeline::Mem,
        }
    }

    fn kernel(&self, instance: &Instance, arch: &Architecture) -> Result<Kernel, Illegal> {
        let geometry = Geometry::new(instance, arch)?;
        let header = match instance.op {
            Op::BwdWeight => "toeplitz/correlate.hpp",
            _ => "toeplitz/convolve.hpp",
        };
        let entries = sparse::entries(instance.op, main_entry(&geometry, arch, 0));
        Ok(Kernel { header, constants: geometry.constants(), entries })
    }

    fn schedule(&self, instance: &Instance, request: &Request<'_>) -> Result<Schedule, Rejection> {
        layer::check(request.conv)?;
        let geometry = Geometry::new(instance, request.arch)?;
        let best_for = |turned| {
            let layer = Layer::new(&geometry, request.conv, turned)?;
            cost::best_choice(&layer, request).map(|choice| (layer, choice))
        };
        let turned = layer::may_turn(&geometry, request.conv).then(|| best_for(true));
        let (layer, choice) = match (best_for(false), turned) {
            (Ok(upright), Some(Ok(turned))) if turned.1.time_us < upright.1.time_us => turned,
            (Err(_), Some(Ok(turned))) => turned,
            (upright, _) => upright?,
        };

        let (launches, workspace) =
            sparse::launches(&layer.conv, choice.parts, |output, definition| {
                let arguments = ToeplitzArguments::new(&layer, &choice, output, definition);
                let blocks = layer.blocks_in_part() * choice.parts;
                Launch::new(&main_entry(&geometry, request.arch, blocks), blocks, arguments)
            })?;
        Ok(Schedule { launches, workspace, estimate_us: choice.time_us })
    }
}
