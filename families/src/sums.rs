//! The passes that end a plan with sums. One reads each summed tensor and leaves partial sums, and
//! another adds those up.
//!
//! A sum of the output or of its square reads the caller's output, and the bias gradient reads dy.
//! For any other summand, the declared epilogue stores an fp32 tensor in the workspace.
//!
//! A kernel that sums its own results as it stores them takes the place of the first pass.

use tileconv_model::args::{Late, Pointer, Source};
use tileconv_model::schedule::{Launches, Workspace};
use tileconv_model::sums::{StandardSums, Sum, Summand};
use tileconv_model::{Conv, DType, Layout, Operand, Rejection};

use crate::passes::{Passes, Request, SumPasses};
use crate::utility::sum::{SumPass, Summed};
use crate::utility::total::{Moments, Partials, Rows, StoredOutput};
use crate::utility::{CopyCosts, total};

/// The rewrite that plans the sums of the caller's own problem, and so comes before all others.
pub fn plan(passes: &mut Passes<'_>) -> Result<(), Rejection> {
    let (stored, shared): (Vec<_>, Vec<_>) =
        passes.conv.sums().partition(|sum| matches!(sum.summand, Summand::Node(_)));
    for sums in stored.chunks(1).chain([&shared[..]]).filter(|sums| !sums.is_empty()) {
        let tensor = summed(passes, sums[0]);
        let per_image = sums.iter().any(|sum| sum.per_image);
        let pass = SumPass::new(tensor, per_image, passes.arch, &mut passes.workspace);
        let [images, channels, ..] = tensor.view.shape;
        let mut launches = Vec::from_iter(pass.launch()?);
        let gradient = passes.conv.bias_gradient_dtype();
        launches.extend(total::launches(sums, pass.partials, [images, channels], gradient)?);
        let total_us = passes.costs.get::<CopyCosts>().start_us;
        let read_us = total_us + passes.arch.memory_us(pass.bytes as f64);
        passes.sums.push(SumPasses { launches, read_us, total_us });
    }
    passes.check_limit(passes.workspace)
}

/// The tensor that `sum` reads.
fn summed(passes: &mut Passes<'_>, sum: Sum) -> Summed {
    let conv = &passes.conv;
    let view = match sum.summand {
        Summand::Gradient if conv.y.operand == Operand::Y => conv.y,
        Summand::Gradient => conv.x,
        Summand::Output | Summand::Square => *conv.output(),
        Summand::Node(_) => {
            let view = *conv.output();
            let source = Source::Workspace(passes.workspace.reserve::<f32>(view.span()));
            passes.summands.push((sum.operand, source));
            return Summed { view, source, dtype: DType::Fp32, alignment: Workspace::ALIGNMENT };
        }
    };
    let source = Source::Buffer(view.operand);
    Summed { view, source, dtype: conv.dtype, alignment: conv.alignment }
}

/// Whether `conv` has sums that a kernel might add up as it stores: those of a channels-last output
/// whose epilogue is at most a scale, a bias and an activation.
pub fn suit_the_store(conv: &Conv) -> bool {
    let output = conv.output();
    conv.standard_sums != StandardSums::default()
        && conv.epilogue.late_terms() == [false; 2]
        && output.elements() > 0
        && output.is(Layout::Nhwc)
        && output.pixel_pitch().is_some()
}

/// Whether the sums [suit the store](suit_the_store), are for each channel, and follow at most a clamp.
pub fn are_statistics(conv: &Conv) -> bool {
    suit_the_store(conv) && !conv.standard_sums.image_sum && conv.epilogue.is_early()
}

/// The partial sums that a kernel would leave of its own results.
#[derive(Clone, Copy, Debug)]
pub struct OwnSums {
    /// How the partial sums lie.
    pub rows: Rows,
    /// The most additions that a result passes through.
    pub additions: u64,
    /// Whether the kernel may replace a NaN that it has summed.
    pub has_redo: bool,
}

impl OwnSums {
    /// Whether these are accurate enough, and within the workspace limit.
    pub fn fit(self, request: &Request<'_>) -> bool {
        self.additions <= Sum::MOST_ADDITIONS
            && self.workspace(request.conv).bytes() <= request.workspace_limit
    }

    fn workspace(self, conv: &Conv) -> Workspace {
        let mut workspace = Workspace::default();
        workspace.reserve::<Moments>(self.rows.count * conv.output().shape[1]);
        workspace
    }
}

/// The launches of `main`, which is told where to leave its `own` partial sums, or null. With
/// those it must need no other workspace, and the launch that adds them up follows.
pub fn launches(
    request: &Request<'_>,
    own: Option<OwnSums>,
    main: impl FnOnce(Late<Pointer>) -> Result<Launches, Rejection>,
) -> Result<Launches, Rejection> {
    let Some(own) = own else { return main(Late::Fixed(Pointer(0))) };
    let (conv, (mut launches, _)) = (request.conv, main(Late::From(Source::Workspace(0)))?);
    let stored = StoredOutput::new(conv.output(), own.has_redo);
    let partials = Partials { offset: 0, rows: own.rows, stored };
    let (sums, [images, channels, ..]) = (Vec::from_iter(conv.sums()), conv.output().shape);
    launches.extend(total::launches(&sums, partials, [images, channels], conv.dtype)?);
    Ok((launches, own.workspace(conv)))
}
