//! Problems written as MIOpenDriver commands.

mod file;
mod flags;
mod fusion;
mod layout;
mod lines;
mod logged;
mod typed;
mod words;

use std::collections::BTreeMap;
use std::fmt;

pub use file::{Line, read_file, read_lines};
use flags::Parser;
use layout::axis_letters;
use tileconv::ProblemBuilder;
use tileconv::{DType, Layout, Math, Op, Operand, Problem, ProblemError};
use tileconv_model::text::joined;

/// The command word of each element type.
const COMMANDS: [(&str, DType); 6] = [
    ("conv", DType::Fp32),
    ("convfp16", DType::Fp16),
    ("convbfp16", DType::Bf16),
    ("convint8", DType::Int8),
    ("convfp8", DType::Fp8),
    ("convbfp8", DType::Bf8),
];

/// The remedy for text that is no problem.
pub const HOW_ONE_STARTS: &str =
    "a problem starts with conv (fp32), convfp16, convbfp16, convint8, convfp8 or convbfp8";

/// The bit of each direction in `-F`.
const DIRECTIONS: [(u8, Op); 3] = [(1, Op::Forward), (2, Op::BwdData), (4, Op::BwdWeight)];

/// The values of `-M` that say how fp32 is multiplied.
const MATH_TYPES: [(&str, Math); 2] = [("0", Math::Tf32), ("1", Math::Exact)];

/// How the flags of each tensor's layout and strides begin.
const TENSORS: [(&str, Operand); 3] =
    [("in", Operand::X), ("fil", Operand::W), ("out", Operand::Y)];

/// The flags of one spatial axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AxisSpec {
    /// The extent of x.
    pub extent: u64,
    /// The number of filter taps.
    pub filter: u64,
    /// The step between outputs.
    pub stride: u64,
    /// The step between taps.
    pub dilation: u64,
    /// Zeros before the first element.
    pub pad: u64,
    /// Zeros after the last element.
    pub pad_after: u64,
    /// What a transposed convolution adds to the end of y.
    pub output_pad: u64,
}

/// Where the elements of a tensor lie.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Placement {
    /// The tensor is packed, with its channels first.
    ChannelsFirst,
    /// The tensor is packed, with its channels last.
    ChannelsLast,
    /// The tensor lies at these element strides, in the order of the logical shape.
    Strides(Vec<u64>),
}

/// What a command says. It prints as a command that says the same.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spec {
    /// The element type. As in MIOpenDriver, int8 gives int32.
    pub dtype: DType,
    /// The directions asked for.
    pub ops: Vec<Op>,
    /// The number of images.
    pub batch: u64,
    /// Channels of x.
    pub in_channels: u64,
    /// Channels of y.
    pub out_channels: u64,
    /// The number of groups.
    pub groups: u64,
    /// One to three axes, outermost first.
    pub axes: Vec<AxisSpec>,
    /// Whether the convolution is transposed.
    pub transposed: bool,
    /// Whether the forward direction adds a bias, and backward-weight writes its gradient.
    pub bias: bool,
    /// How fp32 is multiplied, if the command says.
    pub math: Option<Math>,
    /// Where x, w and y lie.
    pub placements: BTreeMap<Operand, Placement>,
}

impl Spec {
    /// One flag's value on every axis.
    pub fn along(&self, value: impl Fn(&AxisSpec) -> u64) -> Vec<u64> {
        self.axes.iter().map(value).collect()
    }

    /// The description of the problem, without an epilogue or a math type.
    pub fn builder(&self) -> Result<ProblemBuilder, ProblemError> {
        let groups = self.groups.max(1); // The builder reports zero.
        let per_group = |channels: u64, operand| match channels % groups {
            0 => Ok(channels / groups),
            _ => Err(ProblemError::Groups { groups, channels, operand }),
        };
        let w_channels = match self.transposed {
            false => [self.out_channels, per_group(self.in_channels, Operand::X)?],
            true => [self.in_channels, per_group(self.out_channels, Operand::Y)?],
        };
        let x_shape = [&[self.batch, self.in_channels], &*self.along(|a| a.extent)].concat();
        let w_shape = [&w_channels, &*self.along(|a| a.filter)].concat();
        let builder = Problem::builder(self.dtype, &x_shape, &w_shape)
            .dtype_out(if self.dtype == DType::Int8 { DType::Int32 } else { self.dtype })
            .groups(self.groups)
            .stride(&self.along(|a| a.stride))
            .dilation(&self.along(|a| a.dilation))
            .padding_sides(&self.along(|a| a.pad), &self.along(|a| a.pad_after))
            .output_padding(&self.along(|a| a.output_pad));
        let builder = if self.transposed { builder.transposed() } else { builder };
        Ok(self.placements.iter().fold(builder, |builder, (&operand, placement)| match placement {
            Placement::ChannelsFirst => builder.layout_of(operand, Layout::Nchw),
            Placement::ChannelsLast => builder.layout_of(operand, Layout::Nhwc),
            Placement::Strides(strides) => builder.strides_of(operand, strides),
        }))
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const AXIS_FLAGS: [[&str; 7]; 3] = [
            [
                "--in_d",
                "--fil_d",
                "--pad_d",
                "--conv_stride_d",
                "--dilation_d",
                "--pad_after_d",
                "--trans_output_pad_d",
            ],
            ["-H", "-y", "-p", "-u", "-l", "--pad_after_h", "-Y"],
            ["-W", "-x", "-q", "-v", "-j", "--pad_after_w", "-X"],
        ];
        let Self { batch, in_channels, out_channels, groups, .. } = self;
        for (command, _) in COMMANDS.iter().filter(|(_, dtype)| *dtype == self.dtype) {
            write!(f, "{command} -n {batch} -c {in_channels} -k {out_channels} -g {groups}")?;
        }
        let dims = self.axes.len();
        if dims != 2 {
            write!(f, " --spatial_dim {dims}")?;
        }
        for (a, flags) in self.axes.iter().zip(&AXIS_FLAGS[3 - dims..]) {
            let values =
                [a.extent, a.filter, a.pad, a.stride, a.dilation, a.pad_after, a.output_pad];
            let defaults = [None, None, Some(0), Some(1), Some(1), Some(a.pad), Some(0)];
            for ((flag, value), default) in flags.iter().zip(values).zip(defaults) {
                if default != Some(value) {
                    write!(f, " {flag} {value}")?;
                }
            }
        }
        for (prefix, operand) in TENSORS {
            match &self.placements[&operand] {
                Placement::ChannelsFirst => {}
                Placement::ChannelsLast => {
                    write!(f, " --{prefix}_layout N{}C", axis_letters(dims))?
                }
                Placement::Strides(strides) => {
                    write!(f, " --{prefix}_strides {}", joined(strides, ","))?
                }
            }
        }
        f.write_str(if self.transposed { " -m trans" } else { "" })?;
        f.write_str(if self.bias { " -b 1" } else { "" })?;
        for (value, _) in MATH_TYPES.iter().filter(|(_, math)| Some(*math) == self.math) {
            write!(f, " -M {value}")?;
        }
        let asked = DIRECTIONS.iter().filter(|(_, op)| self.ops.contains(op));
        write!(f, " -F {}", asked.map(|(bit, _)| bit).sum::<u8>() % 7)
    }
}
