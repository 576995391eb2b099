//! The passes that end a plan with sums. One reads each summed tensor and leaves partial sums, and
//! another adds those up.
//!
//! A sum of the output or of its square reads the caller's output, and the bias gradient reads dy.
//! For any other summand, the declared epilogue stores an fp32 tensor in the workspace.

use tileconv_model::args::Source;
use tileconv_model::schedule::Workspace;
use tileconv_model::sums::{Sum, Summand};
use tileconv_model::{DType, Operand, Rejection};

use crate::passes::{Passes, SumPasses};
use crate::utility::sum::{SumPass, Summed};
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
        let start_us = passes.costs.get::<CopyCosts>().start_us;
        let time_us = 2.0 * start_us + passes.arch.memory_us(pass.bytes as f64);
        passes.sums.push(SumPasses { launches, time_us });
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
