//! Convolution as a tiled matrix product whose operands are gathered on the fly.

mod arguments;
mod cost;
mod geometry;
mod patches;
mod product;
mod tma;

use self::arguments::GemmArguments;
use self::geometry::{Geometry, STAGES, VECTOR};
use self::product::Product;
use super::common::output::{Output, Split, plain_fold};
use super::{Choices, Key, Rules, transpose};
use crate::kernel::{Entry, Kernel};
use crate::schedule::{Launch, Request, Schedule, Workspace};
use crate::{Architecture, DType, Illegal, Instance, Math, Pipeline, Rejection, Triple};

pub struct ImplicitGemm;

fn entries(geometry: &Geometry<'_>) -> [Entry; 2] {
    let main = geometry.footprint.entry("implicit_gemm::convolve", GemmArguments::layout());
    [Entry { starts_early: true, ..main }, plain_fold()]
}

impl Rules for ImplicitGemm {
    fn keys(&self) -> &'static [Key] {
        &[VECTOR, STAGES, tma::HALO]
    }

    fn choices(&self, arch: &Architecture, dtype: DType, math: Math) -> Choices {
        const SIDES: [u32; 5] = [16, 32, 64, 128, 256];
        let faces = SIDES[1..].iter().flat_map(|&m| SIDES.map(|n| (m, n)));
        let waves = [[1, 4, 1], [2, 2, 1], [4, 1, 1], [2, 4, 1], [4, 2, 1], [2, 2, 2]];
        // An instruction smaller than 16 x 16 is offered as a square of them.
        let squared = |shape: Triple| Triple::new(shape.m.max(16), shape.n.max(16), shape.k);
        Choices {
            tiles: faces
                .flat_map(|(m, n)| [16, 32, 64, 128].map(|k| Triple::new(m, n, k)))
                .collect(),
            waves: waves.map(Triple::from).into(),
            warps: arch.instructions_for(dtype, math).map(|mma| squared(mma.shape)).collect(),
            default_pipeline: arch.default_pipeline,
        }
    }

    fn kernel(&self, instance: &Instance, arch: &Architecture) -> Result<Kernel, Illegal> {
        if instance.pipeline == Pipeline::Tma {
            return tma::kernel(instance, arch);
        }
        let geometry = Geometry::new(instance, arch)?;
        let (constants, entries) = (geometry.constants(), entries(&geometry).into());
        let mut kernel = Kernel { header: "implicit_gemm/kernel.hpp", constants, entries };
        if instance.lends_transposition() {
            kernel.header = "implicit_gemm/with_transpose.hpp";
            kernel.entries.push(transpose::entry());
        }
        Ok(kernel)
    }

    fn schedule(&self, instance: &Instance, request: &Request<'_>) -> Result<Schedule, Rejection> {
        let flat = patches::flatten(request.conv).filter(|_| instance.filter.is_none());
        let request = &Request { conv: flat.as_ref().unwrap_or(request.conv), ..*request };
        if instance.pipeline == Pipeline::Tma {
            return tma::schedule(instance, request);
        }
        let geometry = Geometry::new(instance, request.arch)?;
        let product = Product::new(request.conv, instance.tile);
        geometry.check(&product)?;
        let (parts, estimate_us) = cost::best_split(&geometry, &product, request);

        let [main, fold] = entries(&geometry);
        let launch = |output| {
            let blocks = product.tiles().saturating_mul(parts);
            Launch::new(&main, blocks, GemmArguments::new(&product, parts, output))
        };
        let (launches, workspace) = if parts == 1 {
            (vec![launch(Output::direct(request.conv))?], Workspace::default())
        } else {
            let split = Split::new(request.conv, parts);
            (vec![launch(split.output())?, split.fold(&fold, |fold| fold)?], split.workspace)
        };
        Ok(Schedule { launches, workspace, estimate_us })
    }
}
