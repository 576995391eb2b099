//! The passes of a plan around the main kernel.
//!
//! An instance names the [rewrites](Rewrite) that make a problem fit it. Some only see the same
//! memory in another shape. Others copy tensors into the workspace: one launch before the main
//! kernel copies in, and one after it copies the result back. The main kernel runs on the copies
//! with its whole epilogue. Copies move bits, so a result is still rounded once.
//!
//! ```text
//! transpose in, pad in, MAIN KERNEL, split-K reduction, pad out, transpose out, sums
//! ```

use std::fmt::Debug;

use tileconv_model::args::{Late, Source};
use tileconv_model::conv::View;
use tileconv_model::epilogue::InputKind;
use tileconv_model::problem::Access;
use tileconv_model::schedule::{Launch, Launches, Workspace};
use tileconv_model::{Architecture, Conv, DType, Operand, Rejection};

use crate::cost::{Coefficients, Work};

/// The copies in one launch: enough for x or y, w, the residual and the old output.
pub(crate) const MOST_COPIES: usize = 4;

/// One step from the caller's problem towards the one that the main kernel computes.
pub type Rewrite = fn(&mut Passes<'_>) -> Result<(), Rejection>;

/// What the main kernel is asked to compute, and on which device.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// The convolution, after all rewrites.
    pub conv: &'a Conv,
    /// The size of that convolution.
    pub work: &'a Work,
    /// The device's architecture, with the device's own count in `card.units`.
    pub arch: &'a Architecture,
    /// The cost model's coefficients for the direction.
    pub costs: &'a Coefficients,
    /// The bytes of workspace that the copies leave for partial sums.
    pub workspace_limit: u64,
}

/// A tensor and its copy in the workspace, each with where it lies.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WorkspaceCopy {
    pub original: (View, Source),
    pub copy: (View, Source),
    pub dtype: DType,
    pub direction: Direction,
}

/// Which way a [`WorkspaceCopy`] moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    /// An input, into the workspace.
    In,
    /// The old output, into the workspace, if the launch's beta is not zero.
    InForBeta,
    /// The result, back to the original.
    Out,
}

impl WorkspaceCopy {
    /// The size of `copies` in the workspace.
    pub fn bytes(copies: &[Self]) -> u64 {
        copies.iter().map(|each| each.copy.0.elements() * u64::from(each.dtype.bytes())).sum()
    }

    /// What describes the original and the copy, reordered as origin and destination.
    pub fn in_order<T>(&self, [original, copy]: [T; 2]) -> [T; 2] {
        if self.direction == Direction::Out { [copy, original] } else { [original, copy] }
    }

    /// The kernel argument that skips the copy if it is zero.
    pub fn wanted(&self) -> Late<f32> {
        match self.direction {
            Direction::InForBeta => Late::From(Source::Beta),
            _ => Late::Fixed(1.0),
        }
    }
}

/// A utility kernel that makes workspace copies. Both methods get at least one.
pub(crate) trait CopyKernel: Debug + Sync {
    fn time_us(&self, passes: &Passes<'_>, copies: &[WorkspaceCopy]) -> f64;
    fn launch(&self, passes: &Passes<'_>, copies: &[WorkspaceCopy]) -> Result<Launch, Rejection>;
}

/// One launch of a copying kernel.
type CopyPass = (&'static dyn CopyKernel, Vec<WorkspaceCopy>);

/// The launches that compute the sums of one tensor, after all others.
#[derive(Debug)]
pub(crate) struct SumPasses {
    pub launches: Vec<Launch>,
    /// The time of the launch that reads the tensor, and of those that add up its partial sums.
    pub read_us: f64,
    pub total_us: f64,
}

/// A problem after some rewrites, with the copies that they take.
#[derive(Debug)]
pub struct Passes<'a> {
    pub(crate) conv: Conv,
    pub(crate) arch: &'a Architecture,
    pub(crate) costs: &'a Coefficients,
    work: Work,
    /// The passes before the main kernel, and those after it, in the order of their launches.
    before: Vec<CopyPass>,
    after: Vec<CopyPass>,
    pub(crate) sums: Vec<SumPasses>,
    /// The declared sums whose summands the epilogue stores, each with where they go.
    pub(crate) summands: Vec<(Operand, Source)>,
    copies_us: f64,
    /// What the copies and sums take of the workspace, and the caller's limit on all of it.
    pub(crate) workspace: Workspace,
    workspace_limit: u64,
}

impl<'a> Passes<'a> {
    /// Applies `rewrites` to `conv`, in order.
    pub fn new(
        conv: &Conv,
        arch: &'a Architecture,
        costs: &'a Coefficients,
        workspace_limit: u64,
        rewrites: &[Rewrite],
    ) -> Result<Self, Rejection> {
        let (before, after, sums, summands, work, workspace, copies_us) = Default::default();
        let conv = conv.clone();
        let mut passes = Self {
            conv,
            arch,
            costs,
            work,
            before,
            after,
            sums,
            summands,
            copies_us,
            workspace,
            workspace_limit,
        };
        rewrites.iter().try_for_each(|rewrite| rewrite(&mut passes))?;
        passes.copies_us +=
            passes.sums.iter().map(|each| each.read_us + each.total_us).sum::<f64>();
        passes.work = Work::new(&passes.conv, arch);
        Ok(passes)
    }

    /// Adds the passes in which `kernel` copies x, w and y to `packed` views, where these are given.
    /// The epilogue's tensors lie like the output, so they are copied if that is.
    pub(crate) fn copy(
        &mut self,
        kernel: &'static dyn CopyKernel,
        packed: [Option<View>; 3],
    ) -> Result<(), Rejection> {
        let (output, originals) = (*self.conv.output(), self.conv.views().map(|view| *view));
        let pairs = || originals.into_iter().zip(packed).filter_map(|(a, b)| Some((a, b?)));
        let mut all = Vec::from_iter(pairs().map(|pair| match pair.0.operand == output.operand {
            true => (pair, self.conv.output_dtype, Direction::Out),
            false => (pair, self.conv.dtype, Direction::In),
        }));
        if let Some((original, copy)) = pairs().find(|(view, _)| view.operand == output.operand) {
            let pair = |operand| (View { operand, ..original }, View { operand, ..copy });
            for operand in self.conv.epilogue.operands() {
                if let (access, InputKind::Tensor, dtype) = self.conv.epilogue.describe(operand) {
                    let way = if access == Access::Read { Direction::In } else { Direction::Out };
                    all.push((pair(operand), dtype.unwrap_or(self.conv.dtype), way));
                }
            }
            let summands = self.summands.iter().copied();
            all.extend(summands.map(|(operand, _)| (pair(operand), DType::Fp32, Direction::Out)));
        }

        let (mut inward, mut outward) = (Vec::new(), Vec::new());
        for ((view, copy), dtype, direction) in all {
            let bytes = copy.elements() * u64::from(dtype.bytes());
            let copy = (copy, Source::Workspace(self.workspace.reserve::<u8>(bytes)));
            let original = (view, self.place_of(view.operand));
            let copies = if direction == Direction::Out { &mut outward } else { &mut inward };
            copies.push(WorkspaceCopy { original, copy, dtype, direction });
        }
        self.check_limit(self.workspace)?;
        for copies in inward.chunks(MOST_COPIES).chain(outward.chunks(MOST_COPIES)) {
            self.copies_us += kernel.time_us(self, copies);
        }
        let old = |&result| WorkspaceCopy { direction: Direction::InForBeta, ..result };
        inward.extend(outward.first().map(old));
        let pass = |copies: &[WorkspaceCopy]| (kernel, copies.to_vec());
        self.before.extend(inward.chunks(MOST_COPIES).map(pass));
        self.after.splice(..0, outward.chunks(MOST_COPIES).map(pass));

        let Conv { x, w, y, .. } = &mut self.conv;
        for (view, copy) in [x, w, y].into_iter().zip(packed) {
            *view = copy.unwrap_or(*view);
        }
        Ok(())
    }

    /// What is left for the main kernel.
    pub fn request(&self) -> Request<'_> {
        let Self { conv, work, arch, costs, .. } = self;
        let workspace_limit = self.workspace_limit - self.workspace.bytes();
        Request { conv, work, arch, costs, workspace_limit }
    }

    /// The time of the passes that copy and that sum.
    pub fn copies_us(&self) -> f64 {
        self.copies_us
    }

    /// The whole plan, from an instance's own launches for the [request](Self::request). It needs no
    /// passes for the sums if `own` `has_sums`.
    pub(crate) fn around(
        &self,
        (mut own, partials): Launches,
        has_sums: bool,
    ) -> Result<Launches, Rejection> {
        let mut workspace = self.workspace;
        let base = workspace.reserve::<u8>(partials.bytes());
        self.check_limit(workspace)?;
        for launch in &mut own {
            launch.arguments.redirect(|source| match source {
                Source::Buffer(operand) => self.place_of(operand),
                Source::Workspace(offset) => Source::Workspace(base + offset),
                Source::Alpha | Source::Beta => source,
            });
        }
        let launch = |(kernel, copies): &CopyPass| kernel.launch(self, copies);
        let launches = self.before.iter().map(launch).chain(own.into_iter().map(Ok));
        let launches = launches.chain(self.after.iter().map(launch));
        let mut launches = launches.collect::<Result<Vec<_>, _>>()?;
        if self.conv.output().elements() == 0 {
            launches.clear();
        }
        launches
            .extend(self.sums.iter().filter(|_| !has_sums).flat_map(|each| each.launches.clone()));
        Ok((launches, workspace))
    }

    /// Where the latest copy of an operand lies, or else the caller's buffer. For a declared sum it
    /// is where the epilogue stores the summands.
    fn place_of(&self, operand: Operand) -> Source {
        let copies =
            self.before.iter().chain(self.after.iter().rev()).flat_map(|(_, copies)| copies);
        let copies = copies.map(|each| (each.copy.0.operand, each.copy.1));
        let latest = self.summands.iter().copied().chain(copies).rfind(|place| place.0 == operand);
        latest.map_or(Source::Buffer(operand), |(_, source)| source)
    }

    pub(crate) fn check_limit(&self, workspace: Workspace) -> Result<(), Rejection> {
        let (needed, limit) = (workspace.bytes(), self.workspace_limit);
        if needed <= limit { Ok(()) } else { Err(Rejection::Workspace { needed, limit }) }
    }
}
