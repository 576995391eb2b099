//! Depthwise layers on matrix instructions: each row of a filter is a banded matrix.

mod arguments;
mod cost;
mod geometry;
mod layer;
mod tiling;

use self::arguments::ToeplitzArguments;
use self::geometry::{Geometry, ROUNDS, is_usable};
use self::layer::Layer;
use super::common::definition::Definition;
use super::common::output::{FoldWeightsArguments, Output, Split, fold_entry};
use super::{Choices, Key, Rules};
use crate::kernel::{Entry, Kernel};
use crate::schedule::{Launch, Request, Schedule, Workspace};
use crate::{Architecture, DType, Illegal, Instance, Math, Op, Pipeline, Rejection, Triple};

pub struct Toeplitz;

fn main_entry(geometry: &Geometry<'_>) -> Entry {
    let function = match geometry.instance.op {
        Op::BwdWeight => "toeplitz::correlate",
        _ => "toeplitz::convolve",
    };
    Entry { starts_early: true, ..geometry.footprint.entry(function, ToeplitzArguments::layout()) }
}

fn fold() -> Entry {
    fold_entry("fold_weights", FoldWeightsArguments::layout())
}

impl Rules for Toeplitz {
    fn keys(&self) -> &'static [Key] {
        &[ROUNDS]
    }

    fn choices(&self, arch: &Architecture, dtype: DType, math: Math) -> Choices {
        let tiles = [[32, 32, 8], [56, 16, 15], [64, 16, 16], [64, 8, 26]];
        let usable = arch.instructions_for(dtype, math).filter(|mma| is_usable(mma));
        Choices {
            tiles: tiles.map(Triple::from).into(),
            waves: [4, 8].map(|waves| Triple::new(1, waves, 1)).into(),
            warps: usable.map(|mma| mma.shape).collect(),
            default_pipeline: Pipeline::Mem,
        }
    }

    fn kernel(&self, instance: &Instance, arch: &Architecture) -> Result<Kernel, Illegal> {
        let geometry = Geometry::new(instance, arch)?;
        let (header, entries) = match instance.op {
            Op::BwdWeight => ("toeplitz/correlate.hpp", vec![main_entry(&geometry), fold()]),
            _ => ("toeplitz/convolve.hpp", vec![main_entry(&geometry)]),
        };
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

        let (conv, definition) = (&layer.conv, Definition::new(&layer.conv)?);
        let launch = |output| {
            let arguments = ToeplitzArguments::new(&layer, &choice, output, definition);
            Launch::new(&main_entry(&geometry), layer.blocks_in_part() * choice.parts, arguments)
        };
        let (launches, workspace) = if conv.op == Op::BwdWeight {
            let split = Split::new(conv, choice.parts);
            let folding = split.fold(&fold(), |fold| FoldWeightsArguments { fold, definition })?;
            (vec![launch(split.output())?, folding], split.workspace)
        } else {
            (vec![launch(Output::direct(conv))?], Workspace::default())
        };
        Ok(Schedule { launches, workspace, estimate_us: choice.time_us })
    }
}
