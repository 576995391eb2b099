//! The utility kernels, which prepare the inputs of an instance and finish its output.
//!
//! Every build and bundle has one code object of them for each element type among its instances.
//! Their source is in `templates/hip/utility/`.

use std::collections::BTreeSet;

use tileconv_model::args::StructType;
use tileconv_model::kernel::{Entry, Kernel};
use tileconv_model::schedule::Launch;
use tileconv_model::{DType, Instance};

use crate::common::rules;
use crate::common::rules::constants;
use crate::cost::{Section, coefficients};
use crate::passes::{MOST_COPIES, WorkspaceCopy};

pub(crate) mod pad;
pub(crate) mod split_k;
pub(crate) mod sum;
pub(crate) mod total;
pub(crate) mod transpose;

const PREFIX: &str = "tileconv_utility_";
/// Threads in a block of any utility kernel.
const THREADS: u32 = 256;

coefficients! {
    /// The launches that copy tensors for an instance.
    CopyCosts {
        start_us: f64 = 2.0,
        /// What a tile of a transposition occupies a compute unit for, however empty it is.
        tile_clocks: f64 = 750.0,
        /// The memory time of a transposition and of padding, over that of a plain copy.
        transposed: f64 = 1.14,
        padded: f64 = 1.3,
    }
}

/// The name of the code object for `dtype`, with which the symbols of its entry points start.
pub fn name(dtype: DType) -> String {
    format!("{PREFIX}{dtype}")
}

/// Whether the code object of the utility kernels holds the entry point of `launch`. An instance
/// with a declared epilogue holds its own reductions.
pub fn holds(launch: &Launch) -> bool {
    launch.symbol.starts_with(PREFIX)
}

/// The element type of the utility kernels that go with `instance`. An 8-bit instance launches none,
/// and shares those of fp16.
pub fn dtype(instance: &Instance) -> DType {
    if instance.dtype.is_byte() { DType::Fp16 } else { instance.dtype }
}

/// The element types for which `instances` need utility kernels.
pub fn dtypes<'a>(instances: impl IntoIterator<Item = &'a Instance>) -> BTreeSet<DType> {
    instances.into_iter().map(dtype).collect()
}

/// What to compile for `dtype`, on any architecture.
pub fn kernel(dtype: DType) -> Kernel {
    let constants = constants! {
        T: rules::element(dtype),
        kGridRow: Launch::GRID_ROW,
        kThreads: THREADS,
        kPadBands: pad::BANDS as u32,
        kTransposeThreadBits: THREADS.ilog2(),
        kTransposeTileBits: transpose::TILE_ELEMENTS.ilog2(),
        kReduceRun: split_k::RUN,
    };
    let entries = vec![
        transpose::entry(),
        pad::entry(),
        split_k::entry(),
        split_k::runs_entry(),
        sum::entry(),
        total::entry(),
    ];
    Kernel { header: "utility/kernels.hpp", constants: constants.into(), entries }
}

/// The section of a cost model for the copying kernels.
pub(crate) fn copy_costs() -> Section {
    Section::new("copies", CopyCosts::default())
}

/// An entry point whose function is named as its `suffix` is, less the underscore.
fn entry(suffix: &'static str, arguments: StructType, resident: u32, lds_bytes: u32) -> Entry {
    let entry = Entry::new(&suffix[1..], arguments, THREADS);
    Entry { suffix, resident_blocks: resident, lds_bytes, ..entry }
}

/// A kernel's description of each of `copies`. The first one fills the places that are left.
fn described<T>(
    copies: &[WorkspaceCopy],
    describe: impl Fn(&WorkspaceCopy) -> T,
) -> [T; MOST_COPIES] {
    std::array::from_fn(|index| describe(copies.get(index).unwrap_or(&copies[0])))
}
