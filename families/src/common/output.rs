//! Where results go: through the epilogue, or as fp32 partial sums for a split-K reduction.

use tileconv_model::args::{Late, Pointer, Source, kernel_struct};
use tileconv_model::conv::Epilogue;
use tileconv_model::{Conv, Operand};

use super::index::buffer;

const NULL: Late<Pointer> = Late::Fixed(Pointer(0));

kernel_struct! {
    /// The arguments of `common/epilogue.hpp`.
    Output {
        data: Late<Pointer>,
        /// The partial sums of split-K, or null.
        partials: Late<Pointer>,
        /// The standard epilogue's operands. Each is null if its term is off.
        scale: Late<Pointer>,
        bias: Late<Pointer>,
        residual: Late<Pointer>,
        pre_activation: Late<Pointer>,
        post_scale: Late<Pointer>,
        post_bias: Late<Pointer>,
        strides: [i64; 5],
        elements: i64,
        alpha: Late<f32>,
        beta: Late<f32>,
        negative_slope: f32,
        activation: u32,
        derivative: u32,
        fp32_parameters: u32,
        residual_after: u32,
        /// Whether any term is on, besides alpha and beta.
        fused: u32,
        /// Whether the late step has a term before the activation, besides beta, and one after it.
        terms_before: u32,
        terms_after: u32,
        /// The activation if the late step has no such terms, and else more than any activation.
        lone_activation: u32,
    }
}

impl Output {
    /// Results go through the epilogue to the caller's buffer.
    pub fn direct(conv: &Conv) -> Self {
        let (view, epilogue) = (conv.output(), conv.epilogue);
        let optional = |operand| match epilogue.operands().any(|own| own == operand) {
            true => Late::From(Source::Buffer(operand)),
            false => NULL,
        };
        let [before, after] = epilogue.late_terms();
        Self {
            data: buffer(view),
            partials: NULL,
            scale: optional(Operand::Scale),
            bias: optional(Operand::Bias),
            residual: optional(Operand::Residual),
            pre_activation: optional(Operand::PreActivation),
            post_scale: optional(Operand::PostScale),
            post_bias: optional(Operand::PostBias),
            strides: view.strides.map(|stride| stride as i64),
            elements: view.elements() as i64,
            alpha: Late::From(Source::Alpha),
            beta: Late::From(Source::Beta),
            negative_slope: epilogue.slope(),
            activation: epilogue.activation as u32,
            derivative: epilogue.derivative as u32,
            fp32_parameters: epilogue.fp32_parameters.into(),
            residual_after: epilogue.residual_after.into(),
            fused: (epilogue != Epilogue::default()).into(),
            terms_before: before.into(),
            terms_after: after.into(),
            lone_activation: if before || after { u32::MAX } else { epilogue.activation as u32 },
        }
    }
}
