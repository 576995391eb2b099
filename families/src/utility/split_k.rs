//! Split-K: each split of a long reduction writes a packed channels-last fp32 copy of the output to
//! the workspace, and a second launch adds these up and applies the epilogue.

use tileconv_model::args::{Late, Source, kernel_struct};
use tileconv_model::kernel::{Entry, Kernel};
use tileconv_model::schedule::{Launch, Launches, Workspace};
use tileconv_model::{Conv, Rejection};

use super::THREADS;
use crate::common::index::{Divisor, NARROW_COORDINATE};
use crate::common::output::Output;
use crate::common::rules::constants;
use crate::passes::Request;

/// The adjacent channels that one thread of `reduce_runs` takes.
pub const RUN: u32 = 4;
/// A number of threads that fills any GPU.
const PLENTY: u64 = 1 << 17;
const RESIDENT_BLOCKS: u32 = 4;

kernel_struct! {
    /// The arguments of `utility/reduce.hpp`.
    ReduceArguments {
        output: Output,
        /// The output's extents, without the outermost.
        shape: [Divisor; 4],
        /// Elements of one block.
        width: Divisor,
        /// The reduction lanes: threads that share the splits of one element.
        lanes: i32,
        splits: i32,
        /// Whether the output is fp32 although the instance is not.
        widens: u32,
    }
}

kernel_struct! {
    /// The arguments of `utility/reduce_runs.hpp`.
    ReduceRunsArguments {
        output: Output,
        /// The output's extents, without the outermost.
        shape: [Divisor; 4],
        splits: i32,
        /// Whether the output is fp32 although the instance is not.
        widens: u32,
    }
}

pub(super) fn entry() -> Entry {
    super::entry("_reduce", ReduceArguments::layout(), RESIDENT_BLOCKS, THREADS * 4)
}

pub(super) fn runs_entry() -> Entry {
    super::entry("_reduce_runs", ReduceRunsArguments::layout(), RESIDENT_BLOCKS, 0)
}

/// Adds both reductions to an instance's `kernel`, through `utility/declared_reduce.hpp`.
pub fn add_own_reductions(kernel: &mut Kernel) {
    kernel.constants.extend(constants! { kReduceThreads: THREADS, kReduceRun: RUN, });
    kernel.entries.push(Entry { function: "declared_reduce", ..entry() });
    kernel.entries.push(Entry { function: "declared_reduce_runs", ..runs_entry() });
}

/// The most splits that the caller's workspace limit allows.
pub fn most_splits(request: &Request<'_>) -> u64 {
    /// More workspace than this never pays for itself.
    const USEFUL_BYTES: u64 = 1 << 30;
    let bytes = request.workspace_limit.min(USEFUL_BYTES);
    (bytes - bytes % Workspace::ALIGNMENT) / (4 * request.conv.output().elements().max(1))
}

/// Whether the output is aligned, and so large that each thread can reduce a run of its channels.
pub fn suits_runs(conv: &Conv) -> bool {
    (PLENTY..=NARROW_COORDINATE).contains(&conv.output().elements())
        && conv.vector(conv.output(), conv.output_run()) >= RUN
}

/// The launch of `main`, which is told where to write. With a number of `splits`, even of one, it
/// writes partial sums, and a reduction follows: in runs, if it `may_use_runs` and they suit.
/// Only a reduction can store an output that is wider than the inputs, so that always gets one.
pub fn launches(
    conv: &Conv,
    splits: Option<u64>,
    may_use_runs: bool,
    main: impl FnOnce(Output) -> Result<Launch, Rejection>,
) -> Result<Launches, Rejection> {
    /// The loads that one reduction lane has in flight.
    const IN_FLIGHT: u64 = 16;
    let (direct, mut workspace) = (Output::direct(conv), Workspace::default());
    let widens = conv.widens();
    let Some(count) = splits.or(widens.then_some(1)) else {
        return Ok((vec![main(direct)?], workspace));
    };

    let (elements, [_, extents @ ..]) = (conv.output().elements(), conv.output().shape);
    let partials = Late::From(Source::Workspace(workspace.reserve::<f32>(count * elements)));
    let output = Output { partials, ..direct };
    let (shape, splits, widens) = (extents.map(Divisor::new), count as i32, widens.into());
    let reduction = if may_use_runs && suits_runs(conv) {
        let blocks = elements.div_ceil((THREADS * RUN).into());
        Launch::new(&runs_entry(), blocks, ReduceRunsArguments { output, shape, splits, widens })?
    } else {
        let wanted = count.div_ceil(IN_FLIGHT).min(PLENTY / elements.max(1));
        let lanes = wanted.next_power_of_two().min(32);
        let width = u64::from(THREADS) / lanes;
        let arguments = ReduceArguments {
            output,
            shape,
            width: Divisor::new(width),
            lanes: lanes as i32,
            splits,
            widens,
        };
        Launch::new(&entry(), elements.div_ceil(width), arguments)?
    };
    let [c, d, h, w] = extents.map(|extent| extent as i64);
    let packed = Output { strides: [d * h * w * c, 1, h * w * c, w * c, c], ..output };
    Ok((vec![main(packed)?, reduction], workspace))
}
