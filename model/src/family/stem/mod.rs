//! Layers with very few channels on one side: the first of a network, and often the last.

mod arguments;
mod cost;
mod geometry;
mod layout;
mod sweep;

use self::arguments::StemArguments;
use self::geometry::{Form, Geometry};
use self::sweep::Sweeps;
use super::common::definition::Definition;
use super::common::output::{Output, Split, fold_entries};
use super::{Choices, Key, Rules};
use crate::arch::AsyncCopy;
use crate::kernel::{Entry, Kernel};
use crate::schedule::{Launch, Request, Schedule, Workspace};
use crate::{Architecture, DType, Illegal, Instance, Math, Pipeline, Rejection, Triple};

pub struct Stem;

/// A launch asks for only the LDS that its problem needs.
fn main_entry(geometry: &Geometry<'_>, lds_bytes: u32) -> Entry {
    let entry = geometry.footprint.entry(geometry.form.function(), StemArguments::layout());
    Entry { starts_early: true, lds_bytes, ..entry }
}

impl Rules for Stem {
    fn keys(&self) -> &'static [Key] {
        &[]
    }

    fn choices(&self, arch: &Architecture, dtype: DType, math: Math) -> Choices {
        let tiles = [[128, 64, 16], [256, 32, 16], [256, 16, 32], [64, 64, 128], [64, 160, 128]];
        let usable = arch.instructions_for(dtype, math).filter(|mma| mma.shape.m <= 16);
        let scattered = arch.async_copy == AsyncCopy::Scattered;
        Choices {
            tiles: tiles.map(Triple::from).into(),
            waves: [[4, 1, 1], [1, 4, 1], [1, 1, 4]].map(Triple::from).into(),
            warps: usable.map(|mma| mma.shape).max_by_key(|shape| shape.k).into_iter().collect(),
            default_pipeline: if scattered { Pipeline::Async } else { Pipeline::Basic },
        }
    }

    fn kernel(&self, instance: &Instance, arch: &Architecture) -> Result<Kernel, Illegal> {
        let geometry = Geometry::new(instance, arch)?;
        let folding = (geometry.form == Form::Correlate).then(fold_entries).into_iter().flatten();
        let entries = [main_entry(&geometry, arch.lds_bytes)].into_iter().chain(folding).collect();
        Ok(Kernel { header: geometry.form.header(), constants: geometry.constants(), entries })
    }

    fn schedule(&self, instance: &Instance, request: &Request<'_>) -> Result<Schedule, Rejection> {
        let (geometry, conv) = (Geometry::new(instance, request.arch)?, request.conv);
        let sweeps = Sweeps::new(&geometry, conv)?;
        let definition = Definition::new(conv)?;
        let (layout, blocks, estimate_us) = cost::best_layout(&geometry, &sweeps, request)?;

        let launch = |output| {
            let arguments = StemArguments::new(&sweeps, &layout, blocks, output, definition);
            Launch::new(
                &main_entry(&geometry, layout.lds_bytes),
                blocks * sweeps.slices(),
                arguments,
            )
        };
        let (launches, workspace) = if geometry.form == Form::Correlate {
            let split = Split::new(conv, blocks);
            (
                vec![launch(split.output())?, split.fold_with_repair(sweeps.backward)?],
                split.workspace,
            )
        } else {
            (vec![launch(Output::direct(conv))?], Workspace::default())
        };
        Ok(Schedule { launches, workspace, estimate_us })
    }
}
