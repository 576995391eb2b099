//! Which instances are legal, and which of the three kernels each is.

use crate::prelude::*;
use crate::utility::total::Moments;

/// A tile with at most this many columns writes the thin side.
const FEW_COLUMNS: u32 = 16;

/// The most rows of a thin window that a lane holds in registers.
pub const STRIP_ROWS: u32 = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Reads the thin side, which has few channels, and writes the wide one.
    Widen,
    /// Reads the wide side and writes the thin one.
    Narrow,
    /// Reads both sides and writes the weight gradient.
    Wgrad,
}

impl Form {
    /// The kernel's header, and its function there.
    pub fn source(self) -> (&'static str, &'static str) {
        match self {
            Self::Widen => ("stem/widen.hpp", "stem::widen"),
            Self::Narrow => ("stem/narrow.hpp", "stem::narrow"),
            Self::Wgrad => ("stem/wgrad.hpp", "stem::wgrad"),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Geometry<'a> {
    pub instance: &'a Instance,
    pub form: Form,
    pub mma: &'a Instruction,
    /// The block's footprint without LDS, which depends on the problem.
    pub footprint: Footprint,
    /// The most pixels in a box.
    pub pixels: u32,
    /// The bytes of a row of the wide side in LDS.
    pub row_pitch: u32,
}

impl<'a> Geometry<'a> {
    pub fn new(instance: &'a Instance, arch: &'a Architecture) -> Result<Self, Illegal> {
        let Instance { tile, wave, warp, dtype, op, .. } = *instance;
        let form = match op {
            Op::BwdWeight => Form::Wgrad,
            _ if tile.n <= FEW_COLUMNS => Form::Narrow,
            _ => Form::Widen,
        };
        check_loads(instance, arch, form)?;
        let mma = rules::instruction(instance, arch)?;
        require!(
            takes(mma),
            "warp"[Field::Warp],
            "warp {warp} means the instruction {}, but stem's have at most 16 rows and columns; \
             use a smaller warp",
            mma.shape
        );
        require!(
            if form == Form::Wgrad { wave.m == 1 } else { wave.n * wave.k == 1 },
            "waves" [Field::Wave, Field::Op],
            "wave is {wave}, but stem splits only N and K in bwd_weight, and otherwise only M; set \
             the other parts to 1"
        );
        // Widening puts the channels on the instruction's rows.
        let unit = if form == Form::Widen { Triple::new(warp.n, warp.m, tile.k) } else { warp };
        require!(
            wave.times(unit).divides(tile),
            "tiling" [Field::Tile, Field::Wave, Field::Warp],
            "tile {tile} is not a multiple of {}; use a larger tile or fewer waves", wave.times(unit)
        );
        let (pixels, axis, channels) = match form {
            Form::Widen => (tile.m, "N", tile.n),
            Form::Narrow => (tile.m, "K", tile.k),
            Form::Wgrad => (tile.k, "M", tile.m),
        };
        let chunk = rules::chunk(dtype);
        require!(
            channels.is_power_of_two() && (chunk..=128).contains(&channels),
            "row length"[Field::Tile],
            "tile {axis} is {channels}, but counts the wide side's channels; use a power of two \
             from {chunk} to 128"
        );

        let accumulators = tile.m * tile.n / (wave.m * wave.n) / arch.wave_size;
        let strip = if form == Form::Narrow { 0 } else { STRIP_ROWS };
        let footprint = Footprint::new(instance, arch, 0, u64::from(accumulators + strip + 60))?;
        let geometry = Self {
            instance,
            form,
            mma,
            footprint,
            pixels,
            row_pitch: rules::odd_pitch(channels / chunk),
        };
        let lds_bytes = geometry.accumulator_bytes().max(pixels * geometry.row_pitch);
        require!(
            lds_bytes <= arch.lds_bytes,
            "lds"[Field::Tile],
            "tile {tile} needs at least {lds_bytes} bytes of LDS, above {}'s {}; use a smaller tile",
            arch.name,
            arch.lds_bytes
        );
        Ok(geometry)
    }

    /// Accumulators in one line of those that pass through LDS, padded against bank conflicts.
    fn staging_pitch(&self) -> u32 {
        if self.form == Form::Wgrad { self.instance.tile.n + 1 } else { self.pixels + 4 }
    }

    /// The LDS that accumulators pass through, from its start.
    pub fn accumulator_bytes(&self) -> u32 {
        let tile = self.instance.tile;
        match self.form {
            Form::Narrow => 4 * tile.n * self.staging_pitch(),
            Form::Wgrad => 4 * (tile.m + 1) * self.staging_pitch(),
            Form::Widen => 0,
        }
    }

    /// The most rows of moments that `stem/sums.hpp` keeps in LDS: one for each column of each
    /// wave's instruction.
    pub fn sum_rows(&self) -> u32 {
        self.instance.wave.m * self.mma.shape.n
    }

    /// The LDS that a block takes besides, if it sums its results.
    pub fn sum_bytes(&self) -> u32 {
        self.sum_rows() * (self.instance.tile.n * size_of::<Moments>() as u32 + CHUNK_BYTES)
    }

    pub fn constants(&self) -> Vec<Constant> {
        let tile = self.instance.tile;
        let mut all =
            rules::common_constants(self.instance, &self.mma.wrapper, self.footprint.threads);
        all.extend(constants! {
            Index: Value::Type("i32".into()),
            kTileM: tile.m,
            kTileN: tile.n,
            kTileK: tile.k,
            kStripRows: STRIP_ROWS,
            kRowPitch: self.row_pitch,
            kStagingPitch: self.staging_pitch(),
        });
        all
    }
}

fn check_loads(instance: &Instance, arch: &Architecture, form: Form) -> Result<(), Illegal> {
    let Instance { layout, pipeline, .. } = *instance;
    require!(
        layout == Layout::Nhwc,
        "layout" [Field::Layout, Field::Family],
        "stem serves layout nhwc, not {layout}; use implicit_gemm"
    );
    let copies = form != Form::Widen && arch.async_copy == AsyncCopy::Scattered;
    require!(
        pipeline == Pipeline::Basic || (pipeline == Pipeline::Async && copies),
        "pipeline" [Field::Pipeline, Field::Family],
        "this stem tile has no pipeline {pipeline} on {}; use basic", arch.name
    );
    rules::check_intrawave(instance)
}

/// Whether the kernels can use an instruction.
pub fn takes(mma: &Instruction) -> bool {
    mma.shape.m.max(mma.shape.n) <= 16
}
