//! The options that switch on the terms of the standard epilogue.

use tileconv::{Activation, Op, ProblemBuilder};
use tileconv_model::text::word;

/// A method of the builder that switches one term on.
type Switch = fn(ProblemBuilder) -> ProblemBuilder;

/// The terms of the standard epilogue, besides alpha and beta.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::Args)]
pub struct Terms {
    /// Multiply each channel of y by a scale
    #[arg(long)]
    pub scale: bool,
    /// Add a bias to y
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
}

impl Terms {
    /// The terms that go to direction `op` of a command that asks for `ops`. A derivative goes to
    /// backward-data, and all else to forward. Where that direction is not asked for, the term
    /// stays, so that building the problem reports it.
    pub fn share(self, op: Op, ops: &[Op]) -> Self {
        let is_elsewhere = |owner| op != owner && ops.contains(&owner);
        let Self { activation_derivative, negative_slope, .. } = self;
        let mut own = match is_elsewhere(Op::Forward) {
            true => Self { activation_derivative, negative_slope, ..Self::default() },
            false => self,
        };
        if is_elsewhere(Op::BwdData) {
            own.activation_derivative = Activation::Identity;
        }
        if self.is_leaky() && !own.is_leaky() {
            own.negative_slope = None;
        }
        own
    }

    fn is_leaky(self) -> bool {
        [self.activation, self.activation_derivative].contains(&Activation::LeakyRelu)
    }

    /// Each term that is only on or off: whether it is on, its option, and how a builder gets it.
    fn flags(self) -> [(bool, &'static str, Switch); 7] {
        [
            (self.scale, "--scale", ProblemBuilder::scale),
            (self.bias, "--bias", ProblemBuilder::bias),
            (self.fp32_parameters, "--fp32-parameters", ProblemBuilder::fp32_parameters),
            (self.residual, "--residual", ProblemBuilder::residual),
            (self.residual_after, "--residual-after", ProblemBuilder::residual_after),
            (self.pre_activation, "--pre-activation", ProblemBuilder::pre_activation),
            (self.post_affine, "--post-affine", ProblemBuilder::post_affine),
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
