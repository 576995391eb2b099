//! The options that switch on the terms of the standard epilogue, and sums.

use tileconv::{Activation, Op, ProblemBuilder, ProblemError};
use tileconv_model::text::word;

/// A method of the builder that switches one term on.
type Switch = fn(ProblemBuilder) -> ProblemBuilder;

/// The terms of the standard epilogue, besides alpha and beta.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::Args)]
pub struct Terms {
    /// Multiply each channel of y by a scale
    #[arg(long)]
    pub scale: bool,
    /// Add a bias to y, and write its gradient in backward-weight
    #[arg(long)]
    pub bias: bool,
    /// Make the scale and the bias fp32
    #[arg(long)]
    pub fp32_parameters: bool,
    /// Add a residual before the activation
    #[arg(long)]
    pub residual: bool,
    /// Add a residual after the activation
    #[arg(long, conflicts_with = "residual")]
    pub residual_after: bool,
    /// Also store the argument of the activation
    #[arg(long)]
    pub pre_activation: bool,
    /// Apply relu, relu6, leaky_relu, hardswish, sigmoid, silu, gelu or gelu_tanh to y
    #[arg(long, value_name = "NAME", default_value_t, value_parser = word::<Activation>)]
    pub activation: Activation,
    /// Multiply dx by the derivative of this activation
    #[arg(long, value_name = "NAME", default_value_t, value_parser = word::<Activation>)]
    pub activation_derivative: Activation,
    /// The slope of leaky_relu below zero [default: 0.01]
    #[arg(long, value_name = "S", allow_negative_numbers = true)]
    pub negative_slope: Option<f32>,
    /// Follow the activation with an fp32 scale and bias for each channel
    #[arg(long)]
    pub post_affine: bool,
    /// Also sum y for each channel
    #[arg(long)]
    pub sum: bool,
    /// Also sum the squares of y for each channel
    #[arg(long)]
    pub sum_of_squares: bool,
    /// Also sum y for each image and channel
    #[arg(long)]
    pub image_sum: bool,
    /// Write dw, and the bias's gradient, in fp32
    #[arg(long)]
    pub fp32_weight_gradient: bool,
}

impl Terms {
    /// The terms that go to direction `op` of a command that asks for `ops`. It is an error if a
    /// term of the epilogue goes to none of those.
    pub fn share(self, op: Op, ops: &[Op]) -> Result<Self, ProblemError> {
        let has_forward = ops.contains(&Op::Forward);
        if self.activation_derivative != Activation::Identity && !ops.contains(&Op::BwdData) {
            return Err(ProblemError::DerivativeNotBwdData(op));
        }
        if !has_forward {
            let asked =
                Self { fp32_weight_gradient: false, negative_slope: None, ..self }.options();
            let taken = Vec::from_iter(ops.iter().flat_map(|&op| self.part(op, false).options()));
            if asked.iter().any(|option| option.is_some() && !taken.contains(option)) {
                return Err(ProblemError::EpilogueNotForward(op));
            }
        }
        // A slope that no direction needs stays, so that building the problem reports it.
        let own = self.part(op, has_forward);
        let negative_slope = self.negative_slope.filter(|_| own.is_leaky() || !self.is_leaky());
        Ok(Self { negative_slope, ..own })
    }

    /// The terms that concern `op`. A residual goes to forward, if the command has that direction.
    fn part(self, op: Op, has_forward: bool) -> Self {
        let Self { bias, fp32_parameters, fp32_weight_gradient, activation_derivative, .. } = self;
        let takes_residual = !has_forward && activation_derivative != Activation::Identity;
        match op {
            Op::Forward => Self {
                activation_derivative: Activation::Identity,
                fp32_weight_gradient: false,
                ..self
            },
            Op::BwdData => Self {
                activation_derivative,
                residual: self.residual && takes_residual,
                residual_after: self.residual_after && takes_residual,
                ..Self::default()
            },
            Op::BwdWeight => {
                Self { bias, fp32_parameters, fp32_weight_gradient, ..Self::default() }
            }
        }
    }

    fn is_leaky(self) -> bool {
        [self.activation, self.activation_derivative].contains(&Activation::LeakyRelu)
    }

    /// Each term that is only on or off: whether it is on, its option, and how a builder gets it.
    fn flags(self) -> [(bool, &'static str, Switch); 11] {
        [
            (self.scale, "--scale", ProblemBuilder::scale),
            (self.bias, "--bias", ProblemBuilder::bias),
            (self.fp32_parameters, "--fp32-parameters", ProblemBuilder::fp32_parameters),
            (self.residual, "--residual", ProblemBuilder::residual),
            (self.residual_after, "--residual-after", ProblemBuilder::residual_after),
            (self.pre_activation, "--pre-activation", ProblemBuilder::pre_activation),
            (self.post_affine, "--post-affine", ProblemBuilder::post_affine),
            (self.sum, "--sum", ProblemBuilder::sum),
            (self.sum_of_squares, "--sum-of-squares", ProblemBuilder::sum_of_squares),
            (self.image_sum, "--image-sum", ProblemBuilder::image_sum),
            (
                self.fp32_weight_gradient,
                "--fp32-weight-gradient",
                ProblemBuilder::fp32_weight_gradient,
            ),
        ]
    }

    /// Gives `builder` these terms.
    pub fn add_to(self, builder: ProblemBuilder) -> ProblemBuilder {
        let builder =
            builder.activation(self.activation).activation_derivative(self.activation_derivative);
        let builder = self.negative_slope.into_iter().fold(builder, ProblemBuilder::negative_slope);
        self.flags()
            .into_iter()
            .filter(|flag| flag.0)
            .fold(builder, |builder, flag| flag.2(builder))
    }

    /// The options as they are typed, with `None` for each that has its default.
    pub fn options(self) -> Vec<Option<String>> {
        let named = |option, function| {
            (function != Activation::Identity).then(|| format!("{option} {function}"))
        };
        let valued = [
            named("--activation", self.activation),
            named("--activation-derivative", self.activation_derivative),
            self.negative_slope.map(|slope| format!("--negative-slope {slope}")),
        ];
        let flags = self.flags().map(|(is_on, option, _)| is_on.then(|| option.to_owned()));
        flags.into_iter().chain(valued).collect()
    }
}
