//! The reference of the [standard epilogue](Epilogue), in f64, with the errors that fp32 may make.

use std::f64::consts::{FRAC_2_SQRT_PI, SQRT_2};

use tileconv_model::conv::Epilogue;
use tileconv_model::{Activation, Operand};

use crate::inputs::Inputs;
use crate::interval::{FP32_STEP, Interval, LEAST_NORMAL, UNDERFLOW};
use crate::reference::underflows;
use crate::tensor::Index;

/// The operations before the activation that round: two products and three sums. A scale adds one.
const STEPS: u8 = 5;
/// What approximating exp or erf may cost: relative to the argument in an activation, and twice
/// this, absolutely, in a derivative.
const APPROXIMATION: f64 = 8.0 * FP32_STEP;
/// The square root of 2 / pi, and the factor of the cube in tanh-GELU.
const SQRT_2_OVER_PI: f64 = FRAC_2_SQRT_PI / SQRT_2;
const CUBIC: f64 = 0.044715;

/// Applies the activation of `epilogue`. NaN stays NaN.
pub fn activate(epilogue: Epilogue, v: f64) -> f64 {
    match epilogue.activation {
        Activation::Identity => v,
        Activation::Relu => v.clamp(0.0, f64::INFINITY),
        Activation::Relu6 => v.clamp(0.0, 6.0),
        Activation::Silu => v * sigmoid(v),
        Activation::Gelu => v * normal_mass(v),
        Activation::Hardswish => v * (v + 3.0).clamp(0.0, 6.0) / 6.0,
        Activation::LeakyRelu if v < 0.0 => v * f64::from(epilogue.slope()),
        Activation::LeakyRelu => v,
        Activation::Sigmoid => sigmoid(v),
        Activation::GeluTanh => v * (1.0 + gelu_tanh(v)) / 2.0,
    }
}

/// The derivative of `epilogue` at `x`. At a corner it is PyTorch's, and at an infinity the limit.
pub fn differentiate(epilogue: Epilogue, x: f64) -> f64 {
    let x = x.clamp(-1e30, 1e30);
    match epilogue.derivative {
        Activation::Identity => 1.0,
        _ if x.is_nan() => x,
        Activation::Relu => (x > 0.0).into(),
        Activation::Relu6 => (x > 0.0 && x < 6.0).into(),
        Activation::Silu => sigmoid(x) * (1.0 + x * sigmoid(-x)),
        Activation::Gelu => normal_mass(x) + x * (-x * x / 2.0).exp() * SQRT_2_OVER_PI / 2.0,
        Activation::Hardswish if x.abs() < 3.0 => x / 3.0 + 0.5,
        Activation::Hardswish => (x > 0.0).into(),
        Activation::LeakyRelu if x > 0.0 => 1.0,
        Activation::LeakyRelu => epilogue.slope().into(),
        Activation::Sigmoid => sigmoid(x) * sigmoid(-x),
        Activation::GeluTanh => {
            let (tanh, inner) = (gelu_tanh(x), SQRT_2_OVER_PI * (1.0 + 3.0 * CUBIC * x * x));
            (1.0 + tanh + x * (1.0 - tanh * tanh) * inner) / 2.0
        }
    }
}

fn sigmoid(v: f64) -> f64 {
    1.0 / (1.0 + (-v).exp())
}

/// The normal distribution's mass below `v`.
fn normal_mass(v: f64) -> f64 {
    (1.0 + libm::erf(v / SQRT_2)) / 2.0
}

/// The hyperbolic tangent that stands for erf in tanh-GELU.
fn gelu_tanh(v: f64) -> f64 {
    (SQRT_2_OVER_PI * (v + CUBIC * v.powi(3))).tanh()
}

/// What may be stored at `index` of `written`, if the accumulator lies within `error` of `acc`.
pub fn evaluate(inputs: &Inputs, written: Operand, index: Index, acc: f64, error: f64) -> Interval {
    let (epilogue, output) = (inputs.problem.conv().epilogue, inputs.problem.op().output());
    let value = |operand| inputs.tensors.get(&operand).map(|tensor| tensor.at(index));
    let or = |operand, absent| value(operand).map_or(absent, f64::from);
    let factor = f64::from(inputs.scalars.alpha) * or(Operand::Scale, 1.0);
    let addends = [
        factor * acc,
        f64::from(inputs.scalars.beta) * or(output, 0.0),
        if epilogue.bias { or(Operand::Bias, 0.0) } else { 0.0 },
        if epilogue.residual_after { 0.0 } else { or(Operand::Residual, 0.0) },
    ];
    let argument: f64 = addends.iter().sum();
    let error = match argument.is_finite() {
        true => argument_error(factor, error, &addends, STEPS + u8::from(epilogue.scale)),
        false => 0.0,
    };
    if written == Operand::PreActivation {
        return between(argument - error, argument + error);
    }

    let saved = value(Operand::PreActivation).filter(|_| epilogue.has_derivative());
    let mut result = match saved {
        Some(x) if is_flat(epilogue.derivative, x) => Interval::exact(0.0),
        _ => activated(epilogue, argument, error),
    };
    let mut then = |operand: Option<Interval>, operation| {
        result = operand.map_or(result, |operand| result.combine(operand, operation));
    };
    let [multiply, add]: [fn(f64, f64) -> f64; 2] = [|a, b| a * b, |a, b| a + b];
    then(saved.map(|x| derivative(epilogue, x.into())), multiply);
    then(value(Operand::PostScale).map(Interval::exact), multiply);
    then(value(Operand::PostBias).map(Interval::exact), add);
    then(value(Operand::Residual).filter(|_| epilogue.residual_after).map(Interval::exact), add);
    result
}

fn between(low: f64, high: f64) -> Interval {
    Interval { low, high, nan: low.is_nan() }
}

/// The activation of all that lies within `error` of `argument`.
fn activated(epilogue: Epilogue, argument: f64, error: f64) -> Interval {
    let (value, arguments) =
        (|v| activate(epilogue, v), between(argument - error, argument + error));
    let steepest_slope = match epilogue.activation {
        _ if !argument.is_finite() => return between(value(argument), value(argument)),
        Activation::Identity | Activation::Relu | Activation::Relu6 => {
            return between(value(arguments.low), value(arguments.high));
        }
        Activation::LeakyRelu => return arguments.map(value, |_, _| 0.0),
        Activation::Sigmoid => {
            let relative = |x: f64| APPROXIMATION + 2.0 * x.clamp(-128.0, 0.0).abs() * FP32_STEP;
            return arguments.map(value, |x, y| relative(x) * y + LEAST_NORMAL);
        }
        Activation::Silu | Activation::Gelu | Activation::GeluTanh => 1.13,
        Activation::Hardswish => 1.5,
    };
    let error = steepest_slope * error + APPROXIMATION * argument.abs();
    between(value(argument) - error, value(argument) + error)
}

/// Whether `activation` is constant around `x`. As in PyTorch, any gradient then gives zero.
fn is_flat(activation: Activation, x: f32) -> bool {
    match activation {
        Activation::Relu => x <= 0.0,
        Activation::Relu6 => x <= 0.0 || x >= 6.0,
        Activation::Hardswish => x <= -3.0,
        _ => false,
    }
}

fn derivative(epilogue: Epilogue, x: f64) -> Interval {
    use Activation::{LeakyRelu, Relu, Relu6};
    let is_exact = matches!(epilogue.derivative, Relu | Relu6 | LeakyRelu);
    Interval::around(differentiate(epilogue, x), if is_exact { 0.0 } else { 2.0 * APPROXIMATION })
}

/// How far the activation's argument may lie from the true one. Zero if the sum is exact and all
/// addends are sixteenths, small enough that fp32 holds every sum of them.
pub(crate) fn argument_error(factor: f64, summation_error: f64, addends: &[f64], steps: u8) -> f64 {
    let magnitudes: f64 = addends.iter().map(|addend| addend.abs()).sum();
    let sixteenths = addends.iter().all(|addend| (addend * 16.0).fract() == 0.0);
    if summation_error == 0.0 && sixteenths && magnitudes * 16.0 * FP32_STEP <= 2.0 {
        return 0.0;
    }
    // Two addends are products. A whole multiple of an fp32 sum loses nothing to underflow.
    let underflowing = u8::from(factor.fract() != 0.0) + u8::from(underflows(addends[1]));
    factor.abs() * summation_error
        + magnitudes * f64::from(steps) * FP32_STEP / 2.0
        + f64::from(underflowing) * UNDERFLOW
}
