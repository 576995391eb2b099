//! The reference's answer to a problem: for every output, or for a sample of a large one.

use std::fmt;
use std::ops::Range;

use fastrand::Rng;
use rayon::prelude::*;
use tileconv_model::conv::View;
use tileconv_model::sums::Summand;
use tileconv_model::{Architecture, DType, Op, Operand, Problem};

use crate::element::decode_exactly;
use crate::inputs::Inputs;
use crate::sums::summands;
use crate::tensor::{Index, index_at, offset};
use crate::tolerance::{Accepted, Tolerance, printed};

/// The work, in multiply-adds, that the reference may spend on one problem.
const BUDGET: u64 = 1 << 27;
/// The fewest and the most outputs in a sample, whatever the budget says.
const SAMPLE: (u64, u64) = (64, 8192);
/// The fewest totals in a sample of a sum. Each takes a whole channel of outputs.
const FEWEST_TOTALS: u64 = 3;
/// The longest run of neighbours in a sample.
const RUN: u64 = 32;
/// Outputs fewer than this many elements apart are fetched in one copy.
const WINDOW_GAP: u64 = 4096;
/// Wrong outputs that a report names.
const REPORTED: usize = 4;

/// The outputs that are checked, in the order of their addresses.
#[derive(Debug)]
pub struct Expected {
    problem: Problem,
    written: Operand,
    /// The element type of the written tensor.
    dtype: DType,
    outputs: Vec<Output>,
}

#[derive(Debug)]
struct Output {
    index: Index,
    offset: u64,
    accepted: Accepted,
}

/// How a result differs from the reference.
#[derive(Debug, thiserror::Error)]
pub struct Mismatch {
    written: Operand,
    checked: usize,
    wrong: usize,
    first: Vec<(Vec<u64>, f64, Accepted)>,
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} checked outputs are wrong", self.wrong, self.checked)?;
        if !matches!(self.written, Operand::X | Operand::W | Operand::Y) {
            write!(f, " in {}", self.written)?;
        }
        self.first.iter().try_for_each(|(index, result, accepted)| {
            write!(f, "; {index:?} is {}, not {accepted}", printed(*result))
        })
    }
}

impl Expected {
    /// Evaluates the reference of a `written` operand, in parallel, with the errors that `arch` may
    /// make.
    pub fn new(written: Operand, inputs: &Inputs, arch: &Architecture) -> Self {
        let view = &inputs.problem.view(written);
        let tolerance = Tolerance::new(inputs, arch);
        let evaluate = |index| Output {
            index,
            offset: offset(view, index),
            accepted: tolerance.accepted(written, index),
        };
        let outputs = choose(&inputs.problem, written).into_par_iter().map(evaluate).collect();
        let dtype = inputs.problem.operand(written).dtype;
        Self { problem: inputs.problem.clone(), written, dtype, outputs }
    }

    /// The number of outputs that are checked.
    pub fn count(&self) -> u64 {
        self.outputs.len() as u64
    }

    /// The ranges of bytes that hold the checked outputs.
    pub fn windows(&self) -> impl Iterator<Item = Range<u64>> {
        let size = u64::from(self.dtype.bytes());
        self.clusters().map(move |run| run[0].offset * size..(run[run.len() - 1].offset + 1) * size)
    }

    /// The bytes between elements, each as the number of a window and an offset in it. A sample
    /// does not know them.
    pub fn gap_bytes(&self) -> impl Iterator<Item = (usize, usize)> {
        let size = self.dtype.bytes() as usize;
        let is_complete = self.count() == self.problem.view(self.written).elements();
        self.clusters().filter(move |_| is_complete).enumerate().flat_map(move |(window, run)| {
            let at = move |output: &Output| (output.offset - run[0].offset) as usize * size;
            let between = run.windows(2).flat_map(move |pair| at(&pair[0]) + size..at(&pair[1]));
            between.map(move |byte| (window, byte))
        })
    }

    /// Compares the contents of the [windows](Self::windows) with the reference.
    pub fn compare(&self, windows: &[Vec<u8>]) -> Result<(), Mismatch> {
        let dtype = self.dtype;
        let mut mismatch = Mismatch {
            written: self.written,
            checked: self.outputs.len(),
            wrong: 0,
            first: Vec::new(),
        };
        assert_eq!(windows.len(), self.clusters().count());
        for (run, bytes) in self.clusters().zip(windows) {
            for Output { index, offset, accepted } in run {
                let start = (offset - run[0].offset) as usize * dtype.bytes() as usize;
                let result = decode_exactly(dtype, &bytes[start..]);
                if !accepted.contains(result) {
                    mismatch.wrong += 1;
                    if mismatch.first.len() < REPORTED {
                        let logical = [&index[..2], &index[5 - self.problem.dims()..]].concat();
                        mismatch.first.push((logical, result, *accepted));
                    }
                }
            }
        }
        if mismatch.wrong == 0 { Ok(()) } else { Err(mismatch) }
    }

    fn clusters(&self) -> impl Iterator<Item = &[Output]> {
        self.outputs.chunk_by(|a, b| b.offset - a.offset < WINDOW_GAP)
    }
}

/// The outputs to check, in the order of their addresses.
fn choose(problem: &Problem, written: Operand) -> Vec<Index> {
    let (conv, view) = (problem.conv(), problem.view(written));
    let mut axes = [0, 1, 2, 3, 4];
    axes.sort_by_key(|&axis| std::cmp::Reverse(view.strides[axis]));
    let by_address = View { shape: axes.map(|axis| view.shape[axis]), ..view };

    // Besides its products an output pays for its epilogue, and for finding each tap.
    const EPILOGUE: u64 = 32;
    let work = conv.terms() + EPILOGUE + if conv.op == Op::BwdWeight { 0 } else { 8 * conv.taps() };
    let (work, fewest) = match conv.sum(written) {
        Some(sum) => {
            let each = if sum.summand == Summand::Gradient { EPILOGUE } else { work };
            (each.saturating_mul(summands(sum, problem).elements().max(1)), FEWEST_TOTALS)
        }
        None => (work, SAMPLE.0),
    };
    let affordable = BUDGET / work;
    let count = affordable.clamp(fewest, SAMPLE.1);
    let positions = match by_address.elements() {
        elements if elements <= affordable.max(count) => (0..elements).collect(),
        _ => sample(&by_address, count),
    };
    let logical = |position| {
        let mut index = [0; 5];
        axes.into_iter().zip(index_at(&by_address, position)).for_each(|(a, i)| index[a] = i);
        index
    };
    positions.into_iter().map(logical).collect()
}

/// Row-major positions: runs at both ends, and around elements of which many lie on borders.
fn sample(view: &View, count: u64) -> Vec<u64> {
    let run = (count / RUN).clamp(1, RUN);
    let mut rng = Rng::with_seed(view.elements());
    let anywhere = std::iter::repeat_with(|| {
        view.shape.iter().fold(0, |position, &extent| {
            let choices = [0, extent - 1, rng.u64(..extent), rng.u64(..extent)];
            position * extent + choices[rng.usize(..choices.len())]
        })
    });
    let centres = [0, view.elements()].into_iter().chain(anywhere).take((count / run) as usize);
    let starts = centres.map(|centre| centre.saturating_sub(run / 2).min(view.elements() - run));
    let mut positions: Vec<_> = starts.flat_map(|start| start..start + run).collect();
    positions.sort_unstable();
    positions.dedup();
    positions
}
