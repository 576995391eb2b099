//! Which instances of the `tma` pipeline are legal, and how they lay out a block.

use tileconv_model::args::TensorMap;

use super::arguments::TmaArguments;
use crate::implicit_gemm::geometry::{STAGES, VECTOR, common_constants};
use crate::implicit_gemm::pointwise::is_pointwise;
use crate::prelude::*;

/// Whether taps along the width share one copy of their pixels. By default the cost model decides.
pub const HALO: Key = Key { name: "halo", values: &[0, 1] };

/// The bytes in a row of a box, and its 16-bit channels. See also [`Geometry::box_channels`].
pub const BOX_PITCH: u32 = TensorMap::ROW_BYTES;
pub const BOX: u32 = BOX_PITCH / 2;
/// Boxes start at multiples of this in LDS.
pub const BOX_ALIGNMENT: u32 = 8 * BOX_PITCH;
/// The bytes at the start of LDS that hold the mbarriers.
pub const MBARRIER_AREA_BYTES: u32 = 1024;
/// The size of one mbarrier.
pub const MBARRIER_BYTES: u32 = 8;
/// The first bytes of LDS: the mbarriers and ring positions of the consumers' ping-pong.
pub const PING_PONG_BYTES: u32 = 48;
/// The facts about Hopper that the kernels take from here, by their C++ names.
pub const HOPPER_CONSTANTS: [(&str, u32); 4] = [
    ("kBoxPitch", BOX_PITCH),
    ("kSwizzlePeriod", BOX_ALIGNMENT),
    ("kMbarrierBytes", MBARRIER_BYTES),
    ("kGroupWaves", GROUP_WAVES),
];

/// What one wave does of a warp group's instruction, per 16 columns.
const WARP: Triple = Triple::new(16, 16, 16);
const GROUP_WAVES: u32 = 4;
const MOST_GROUPS: u32 = 3;
const WIDEST_SHARE: u32 = 256;
const PRODUCER_REGISTERS: u32 = 40;
/// The registers that a consumer lane needs beside its accumulators.
const SPARE_REGISTERS: u32 = 26;

#[derive(Clone, Copy, Debug)]
pub struct Geometry<'a> {
    pub instance: &'a Instance,
    pub arch: &'a Architecture,
    pub mma: &'a Instruction,
    /// Sets of consumer warp groups: two that ping-pong between tiles, or one.
    pub tiles_at_once: u32,
    pub halo: Option<bool>,
    /// Whether the rows of the boxes of x and y run along a plane.
    pub is_pointwise: bool,
}

impl<'a> Geometry<'a> {
    pub fn new(instance: &'a Instance, arch: &'a Architecture) -> Result<Self, Illegal> {
        rules::check_pipeline(instance, arch)?;
        check_operands(instance)?;
        let geometry = Self {
            instance,
            arch,
            mma: rules::instruction(instance, arch)?,
            tiles_at_once: if instance.scheduler == Scheduler::Interwave { 2 } else { 1 },
            halo: rules::option(instance, &HALO)?.map(|value| value == 1),
            is_pointwise: is_pointwise(instance),
        };
        geometry.check_tiling()?;
        geometry.check_footprint()?;
        Ok(geometry)
    }

    /// The channels in a row of a box.
    pub fn box_channels(&self) -> u32 {
        BOX_PITCH / self.instance.dtype.bytes()
    }

    /// Whether a pass must copy the weights with the channels of y last. `wgmma` reads 32-bit
    /// elements only along k.
    pub fn transposes_weights(&self) -> bool {
        self.instance.op == Op::BwdData && self.instance.dtype == DType::Fp32
    }

    /// The direction by whose rules the kernel cuts its dense operand into boxes.
    pub fn weights_as_in(&self) -> Op {
        if self.transposes_weights() { Op::Forward } else { self.instance.op }
    }

    /// The columns of one warp group.
    pub fn share(&self) -> u32 {
        self.instance.tile.n / self.instance.wave.n
    }

    /// The warp groups that share a tile.
    pub fn groups(&self) -> u32 {
        self.instance.wave.volume() / GROUP_WAVES
    }

    fn consumer_waves(&self) -> u32 {
        self.tiles_at_once * self.instance.wave.volume()
    }

    /// Whether the kernel has the code that sums its own results.
    pub fn has_sums(&self) -> bool {
        let Instance { op, dtype, epilogue, .. } = *self.instance;
        op == Op::Forward && dtype != DType::Fp32 && epilogue.is_none() && !self.is_pointwise
    }

    fn threads(&self) -> u32 {
        (GROUP_WAVES + self.consumer_waves()) * self.arch.wave_size
    }

    fn launch_registers(&self) -> u32 {
        (self.arch.unit.registers / self.threads()).min(self.arch.registers) / 8 * 8
    }

    /// What a consuming lane has once the producers have given theirs up.
    fn consumer_registers(&self) -> u32 {
        let at_launch = self.launch_registers();
        let groups = self.consumer_waves() / GROUP_WAVES;
        (at_launch + (at_launch - PRODUCER_REGISTERS) / groups).min(self.arch.registers) / 8 * 8
    }

    /// The pitch and the bytes of a wave's 16 staged rows of half a box in fp32, and the bytes with
    /// the offset of each row after them.
    fn staging(&self) -> [u32; 3] {
        let pitch = rules::odd_pitch(BOX / 2 / 8);
        let rows = 2 * WARP.m * pitch;
        [pitch, rows, rows + 8 * self.instance.tile.m / self.instance.wave.m]
    }

    /// Where the rings start in LDS. They take all the rest.
    pub fn rings_offset(&self) -> u32 {
        (MBARRIER_AREA_BYTES + self.consumer_waves() * self.staging()[2])
            .next_multiple_of(BOX_ALIGNMENT)
    }

    pub fn main(&self) -> Entry {
        let function = "implicit_gemm::tma::convolve";
        let entry = Entry::new(function, TmaArguments::layout(), self.threads());
        Entry { lds_bytes: self.arch.lds_bytes, ..entry }
    }

    pub fn constants(&self) -> Vec<Constant> {
        let [pitch, rows, bytes] = self.staging();
        let mut all = common_constants(self.instance, self.mma, self.threads());
        all.extend(constants! {
            Index: Value::Type("i32".into()),
            kAddsSums: self.has_sums(),
            kTilesAtOnce: self.tiles_at_once,
            kTradesRegisters: self.consumer_waves() > GROUP_WAVES,
            kProducerRegisters: PRODUCER_REGISTERS,
            kConsumerRegisters: self.consumer_registers(),
            kPingPongBytes: PING_PONG_BYTES,
            kOffsetStaging: MBARRIER_AREA_BYTES,
            kStagingBytes: bytes,
            kStagingPitch: pitch,
            kOffsetRows: rows,
        });

        all
    }

    fn check_tiling(&self) -> Result<(), Illegal> {
        let Instance { tile, wave, warp, op, .. } = *self.instance;
        require!(
            warp == WARP,
            "warp" [Field::Warp, Field::Pipeline],
            "warp is {warp}, but pipeline tma gives each wave units of {WARP}; use that"
        );
        require!(
            wave.m.is_multiple_of(GROUP_WAVES)
                && wave.k == 1
                && wave.volume() <= MOST_GROUPS * GROUP_WAVES / self.tiles_at_once,
            "warp groups" [Field::Wave, Field::Pipeline, Field::Scheduler],
            "wave is {wave}, but pipeline tma has up to {MOST_GROUPS} groups of 4x1x1 along M and \
             N, and with interwave one; use 4x1x1, or 8x1x1 with intrawave"
        );
        // The compiler fits each instruction into the registers that a lane starts with.
        let widest = WIDEST_SHARE.min(2 * (self.launch_registers() - SPARE_REGISTERS));
        require!(
            wave.times(warp).divides(tile) && self.share() <= widest,
            "tiling" [Field::Tile, Field::Wave],
            "tile {tile} is not a multiple of {}, or gives a wave more than {widest} \
             columns; use another tile or wave", wave.times(warp)
        );
        let channels = self.box_channels();
        let (whole_boxes, remedy) = match self.weights_as_in() {
            Op::Forward => {
                (tile.k == channels && tile.n <= WIDEST_SHARE, "that K, and N up to 256")
            }
            Op::BwdData => (
                tile.k == BOX && (wave.n == 1 || self.share().is_multiple_of(BOX)),
                "that K, and one wave along N or a multiple of 64 for each",
            ),
            Op::BwdWeight if self.is_pointwise => (
                tile.k == BOX && self.share().is_multiple_of(BOX),
                "that K, and whole boxes for each wave along N",
            ),
            Op::BwdWeight => {
                (self.share().is_multiple_of(channels), "whole boxes for each wave along N")
            }
        };
        require!(
            whole_boxes,
            "boxes" [Field::Tile, Field::Wave, Field::Op],
            "tile {tile} with wave {wave} cuts {op}'s boxes of {channels} channels; use {remedy}"
        );
        Ok(())
    }

    fn check_footprint(&self) -> Result<(), Illegal> {
        let (&Instance { tile, wave, .. }, arch) = (self.instance, self.arch);
        let registers = tile.m / wave.m * self.share() / arch.wave_size + SPARE_REGISTERS;
        require!(
            registers <= self.consumer_registers(),
            "registers" [Field::Tile, Field::Wave],
            "tile {tile} with wave {wave} needs about {registers} registers a lane, above the {} \
             that a consumer gets; use a smaller tile", self.consumer_registers()
        );
        let lds_bytes = self.rings_offset()
            + 2 * (tile.m + tile.n.next_multiple_of(BOX)) * tile.k * self.instance.dtype.bytes();
        require!(
            lds_bytes <= arch.lds_bytes,
            "lds" [Field::Tile, Field::Pipeline],
            "two stages of tile {tile} need {lds_bytes} bytes of LDS, above {}'s {}; use a smaller \
             tile", arch.name, arch.lds_bytes
        );
        Ok(())
    }
}

fn check_operands(instance: &Instance) -> Result<(), Illegal> {
    let Instance { dtype, math, layout, filter, .. } = *instance;
    let copies_planes = layout == Layout::Nchw && filter == Some([1; 3]) && dtype.bytes() == 2;
    require!(
        layout == Layout::Nhwc || copies_planes,
        "operands" [Field::Pipeline, Field::Layout, Field::Filter, Field::Dtype],
        "pipeline tma copies layout nhwc, or nchw in 16 bits with filter 1, and this is {dtype} in \
         {layout}; use another pipeline"
    );
    require!(
        dtype.bytes() == 2 || math == Math::Tf32,
        "operands" [Field::Pipeline, Field::Dtype, Field::Math],
        "pipeline tma multiplies {dtype} only as tf32; set `math: tf32`, or use another pipeline"
    );
    for Key { name, .. } in [VECTOR, STAGES] {
        require!(
            !instance.options.contains_key(name),
            "key" [Field::Key(name), Field::Pipeline],
            "pipeline tma has no key {name}; leave it out"
        );
    }
    Ok(())
}
