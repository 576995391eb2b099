//! The keys that describe a device and a problem in a tuning file, and the patterns of rules.

use std::fmt::{self, Display, Write};

use strum::{IntoStaticStr, VariantArray};
use tileconv_model::text::{Word, joined};
use toml::de::DeValue;

use crate::model::conv::Axis;
use crate::model::epilogue::STANDARD;
use crate::{Activation, DType, Layout, Math, Op, Operand, Problem};

/// One fact about a device or a problem. Together they tell apart any two that may want different
/// instances. A new key goes at the end, with a [default](Key::default_fact).
#[derive(
    Clone, Copy, Debug, PartialEq, PartialOrd, strum::Display, IntoStaticStr, VariantArray,
)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Key {
    Device,
    Arch,
    Units,
    Op,
    Dtype,
    Math,
    Transposed,
    X,
    W,
    Y,
    Groups,
    Stride,
    Dilation,
    Padding,
    Layout,
    XStrides,
    WStrides,
    YStrides,
    Bias,
    Residual,
    Activation,
    Epilogue,
    Scale,
    ResidualAfter,
    PreActivation,
    PostAffine,
    Derivative,
    Sum,
    SumOfSquares,
    ImageSum,
    Fp32WeightGradient,
    DtypeWei,
    DtypeOut,
}

/// A fact, or a pattern for one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Value {
    /// A wildcard, or a fact that is not known.
    #[default]
    Any,
    Flag(bool),
    Number(u64),
    /// In a pattern, `*` and `?` are wildcards.
    Text(String),
    List(Vec<Value>),
}

/// The fact of [`Key::DtypeWei`] and [`Key::DtypeOut`], unless the inputs have 8 bits.
const NO_TYPE: &str = "none";

const DEVICE_KEYS: usize = 3;
/// The values of [`Key::Device`], [`Key::Arch`] and [`Key::Units`].
pub(super) type DeviceFacts = [Value; DEVICE_KEYS];
/// The values of the keys that describe a problem, in order.
pub(super) type ProblemFacts = [Value; Key::VARIANTS.len() - DEVICE_KEYS];

/// The facts of one problem, as the lines of a `[[tuned]]` entry. They take a sixth of the memory
/// of [`ProblemFacts`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct ProblemKey(Box<str>);

impl ProblemKey {
    pub fn new(facts: &ProblemFacts) -> Self {
        let mut lines = String::with_capacity(512);
        for (&key, fact) in Key::VARIANTS[DEVICE_KEYS..].iter().zip(facts) {
            if key <= Key::LAST_ALWAYS_WRITTEN || key.default_fact().as_ref() != Some(fact) {
                _ = writeln!(lines, "{} = {fact}", key.name());
            }
        }
        Self(lines.as_str().into())
    }
}

impl Display for ProblemKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub(super) fn problem_facts(problem: &Problem) -> ProblemFacts {
    let (conv, absent) = (problem.conv(), 3 - problem.dims());
    let list = |numbers: &[u64]| Value::List(numbers.iter().copied().map(Value::Number).collect());
    let along = |part: fn(Axis) -> u64| list(&conv.axes.map(part)[absent..]);
    let strides = |operand| list(&problem.strides(operand));
    let own_type =
        |dtype| if conv.dtype.is_byte() { Value::text(dtype) } else { Value::text(NO_TYPE) };
    let layout = Layout::VARIANTS.iter().find(|&&layout| problem.view(Operand::X).is(layout));
    [
        Value::text(problem.op()),
        Value::text(conv.dtype),
        Value::text(conv.math),
        Value::Flag(problem.is_transposed()),
        list(&problem.shape(Operand::X)),
        list(&problem.shape(Operand::W)),
        list(&problem.shape(Operand::Y)),
        Value::Number(conv.groups),
        along(|axis| axis.stride),
        along(|axis| axis.dilation),
        along(|axis| axis.pad),
        Value::text(layout.unwrap_or(&Layout::Strided)),
        strides(Operand::X),
        strides(Operand::W),
        strides(Operand::Y),
        Value::Flag(conv.epilogue.bias),
        Value::Flag(conv.epilogue.residual),
        Value::text(conv.epilogue.activation),
        Value::text(problem.epilogue().map_or(STANDARD, |epilogue| epilogue.name())),
        Value::Flag(conv.epilogue.scale),
        Value::Flag(conv.epilogue.residual_after),
        Value::Flag(conv.epilogue.pre_activation),
        Value::Flag(conv.epilogue.post_affine),
        Value::text(conv.epilogue.derivative),
        Value::Flag(conv.standard_sums.sum),
        Value::Flag(conv.standard_sums.sum_of_squares),
        Value::Flag(conv.standard_sums.image_sum),
        Value::Flag(conv.widens()),
        own_type(conv.dense_dtype),
        own_type(conv.output_dtype),
    ]
}

impl Key {
    /// Later keys are left out where they have their default, so that a tileconv which lacks them
    /// can still read the file.
    const LAST_ALWAYS_WRITTEN: Self = Self::Activation;

    /// What a `[[tuned]]` entry means by leaving the key out. For a new key, that is the fact of
    /// every problem that could be saved before it.
    pub fn default_fact(self) -> Option<Value> {
        match self {
            Self::Math => Some(Value::text(Math::Exact)),
            Self::Groups => Some(Value::Number(1)),
            Self::Transposed
            | Self::Bias
            | Self::Residual
            | Self::Scale
            | Self::ResidualAfter
            | Self::PreActivation
            | Self::PostAffine
            | Self::Sum
            | Self::SumOfSquares
            | Self::ImageSum
            | Self::Fp32WeightGradient => Some(Value::Flag(false)),
            Self::Activation | Self::Derivative => Some(Value::text(Activation::Identity)),
            Self::DtypeWei | Self::DtypeOut => Some(Value::text(NO_TYPE)),
            Self::Epilogue => Some(Value::text(STANDARD)),
            Self::Device | Self::Arch | Self::Units | Self::Op | Self::Dtype | Self::Layout => None,
            Self::X | Self::W | Self::Y | Self::Stride | Self::Dilation | Self::Padding => None,
            Self::XStrides | Self::WStrides | Self::YStrides => None,
        }
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The pattern that `value` stands for under this key, or else what to write.
    pub fn read(self, value: &DeValue<'_>) -> Result<Value, String> {
        if is_wildcard(value) {
            return Ok(Value::Any);
        }
        let (read, wanted) = match self {
            Self::Op => return word::<Op>(value),
            Self::Dtype | Self::DtypeWei | Self::DtypeOut => return word::<DType>(value),
            Self::Math => return word::<Math>(value),
            Self::Layout => return word::<Layout>(value),
            Self::Activation | Self::Derivative => return word::<Activation>(value),
            Self::Device | Self::Arch | Self::Epilogue => {
                (value.as_str().map(Value::text), "a name in quotes")
            }
            Self::Units | Self::Groups => (number(value), "a whole number"),
            Self::Transposed
            | Self::Bias
            | Self::Residual
            | Self::Scale
            | Self::ResidualAfter
            | Self::PreActivation
            | Self::PostAffine
            | Self::Sum
            | Self::SumOfSquares
            | Self::ImageSum
            | Self::Fp32WeightGradient => (value.as_bool().map(Value::Flag), "true or false"),
            Self::Stride | Self::Dilation | Self::Padding => {
                (numbers(value, 1), "a list of 1 to 3 whole numbers, such as [1, \"*\"]")
            }
            Self::X | Self::W | Self::Y | Self::XStrides | Self::WStrides | Self::YStrides => {
                (numbers(value, 3), "a list of 3 to 5 whole numbers, such as [\"*\", 64, 56, 56]")
            }
        };
        read.ok_or_else(|| wanted.to_owned())
    }
}

/// A TOML integer, which here may have all 64 bits and a sign.
pub(super) fn integer(value: &DeValue<'_>) -> Option<i128> {
    value.as_integer().and_then(|digits| i128::from_str_radix(digits.as_str(), digits.radix()).ok())
}

/// The wildcards of kernel sets.
fn is_wildcard(value: &DeValue<'_>) -> bool {
    let word = value.as_str().map(str::trim);
    integer(value) == Some(-1) || word.is_some_and(|w| w == "*" || w.eq_ignore_ascii_case("any"))
}

fn number(value: &DeValue<'_>) -> Option<Value> {
    match is_wildcard(value) {
        true => Some(Value::Any),
        false => integer(value)?.try_into().ok().map(Value::Number),
    }
}

/// A list with `fewest` numbers in 1D, and one more for each further dimension.
fn numbers(value: &DeValue<'_>, fewest: usize) -> Option<Value> {
    let items = value.as_array().filter(|items| (fewest..fewest + 3).contains(&items.len()))?;
    items.iter().map(|item| number(item.get_ref())).collect::<Option<_>>().map(Value::List)
}

fn word<T: Word>(value: &DeValue<'_>) -> Result<Value, String> {
    let word = value.as_str().and_then(|text| text.trim().parse::<T>().ok());
    word.map(Value::text).ok_or_else(|| format!("one of {}", joined(T::VARIANTS, ", ")))
}

impl Value {
    pub fn text(text: impl Display) -> Self {
        Self::Text(text.to_string())
    }

    /// Whether the value has no wildcard.
    pub fn is_exact(&self) -> bool {
        match self {
            Self::List(items) => items.iter().all(Self::is_exact),
            other => *other != Self::Any,
        }
    }

    fn matches(&self, fact: &Self) -> bool {
        match (self, fact) {
            (Self::Any, _) | (_, Self::Any) => true,
            (Self::List(patterns), Self::List(facts)) => all_match(patterns, facts),
            (Self::Text(pattern), Self::Text(fact)) => {
                pattern == fact || wildmatch::WildMatch::new_case_insensitive(pattern).matches(fact)
            }
            _ => self == fact,
        }
    }
}

pub(super) fn all_match(patterns: &[Value], facts: &[Value]) -> bool {
    patterns.len() == facts.len() && patterns.iter().zip(facts).all(|(p, fact)| p.matches(fact))
}

/// Writes the value as TOML.
impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => f.write_str("\"*\""),
            Self::Flag(flag) => flag.fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => toml::Value::from(text.as_str()).fmt(f),
            Self::List(items) => {
                f.write_char('[')?;
                for (place, item) in items.iter().enumerate() {
                    f.write_str(if place == 0 { "" } else { ", " })?;
                    item.fmt(f)?;
                }
                f.write_char(']')
            }
        }
    }
}
