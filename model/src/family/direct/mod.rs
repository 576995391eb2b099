//! Depthwise layers and very narrow groups by plain multiply-adds, on patches held in registers.

mod arguments;
mod cost;
mod geometry;
mod layer;

use self::arguments::DirectArguments;
use self::geometry::{Geometry, NO_INSTRUCTION};
use self::layer::Layer;
use super::common::output::{Output, Split, plain_fold};
use super::{Choices, Key, Rules};
use crate::kernel::{Entry, Kernel};
use crate::schedule::{Launch, Request, Schedule, Workspace};
use crate::{Architecture, DType, Illegal, Instance, Math, Op, Pipeline, Rejection, Triple};

pub struct Direct;

fn main_entry(geometry: &Geometry<'_>) -> Entry {
    let function = match geometry.instance.op {
        Op::BwdWeight => "direct::correlate",
        _ => "direct::convolve",
    };
    Entry { starts_early: true, ..geometry.footprint.entry(function, DirectArguments::layout()) }
}

fn fold() -> Entry {
    plain_fold()
}

impl Rules for Direct {
    fn keys(&self) -> &'static [Key] {
        &[]
    }

    fn choices(&self, _: &Architecture, _: DType, _: Math) -> Choices {
        Choices {
            tiles: [[1, 8, 1], [2, 8, 1], [4, 4, 1]].map(Triple::from).into(),
            waves: vec![Triple::new(4, 1, 1)],
            warps: vec![NO_INSTRUCTION],
            default_pipeline: Pipeline::Basic,
        }
    }

    fn kernel(&self, instance: &Instance, arch: &Architecture) -> Result<Kernel, Illegal> {
        let geometry = Geometry::new(instance, arch)?;
        let (header, entries) = match instance.op {
            Op::BwdWeight => ("direct/correlate.hpp", vec![main_entry(&geometry), fold()]),
            _ => ("direct/convolve.hpp", vec![main_entry(&geometry)]),
        };
        Ok(Kernel { header, constants: geometry.constants(), entries })
    }

    fn schedule(&self, instance: &Instance, request: &Request<'_>) -> Result<Schedule, Rejection> {
        let geometry = Geometry::new(instance, request.arch)?;
        let layer = Layer::new(&geometry, request.conv)?;
        let (parts, estimate_us) = cost::best_split(&layer, request);

        let launch = |output| {
            let arguments = DirectArguments::new(&layer, parts, output);
            Launch::new(&main_entry(&geometry), layer.blocks() * parts, arguments)
        };
        let (launches, workspace) = if parts == 1 {
            (vec![launch(Output::direct(&layer.conv))?], Workspace::default())
        } else {
            let split = Split::new(&layer.conv, parts);
            (vec![launch(split.output())?, split.fold(&fold(), |fold| fold)?], split.workspace)
        };
        Ok(Schedule { launches, workspace, estimate_us })
    }
}
