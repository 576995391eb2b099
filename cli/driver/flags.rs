//! MIOpenDriver's flags, and what they mean.

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command};
use tileconv::{DType, Op, Operand};
use tileconv_model::text::joined;

use super::words::Operator;
use super::{AxisSpec, COMMANDS, DIRECTIONS, HOW_ONE_STARTS, MATH_TYPES, Placement, Spec, TENSORS};
use super::{fusion, layout};

/// The long name, short name and default of a flag that takes a count.
const COUNTS: [(&str, char, &str); 7] = [
    ("batchsize", 'n', "100"),
    ("in_channels", 'c', "3"),
    ("out_channels", 'k', "32"),
    ("group_count", 'g', "1"),
    ("spatial_dim", '_', "2"),
    ("forw", 'F', "0"),
    ("bias", 'b', "0"),
];

/// Counts with a flag for each axis: `in_d`, `in_h` and `in_w`, say.
const AXIS_COUNTS: [(&str, [char; 3], &str); 6] = [
    ("in", ['!', 'H', 'W'], "32"),
    ("fil", ['@', 'y', 'x'], "3"),
    ("conv_stride", ['#', 'u', 'v'], "1"),
    ("pad", ['$', 'p', 'q'], "0"),
    ("dilation", ['^', 'l', 'j'], "1"),
    ("trans_output_pad", ['%', 'Y', 'X'], "0"),
];
const AXES: [char; 3] = ['d', 'h', 'w'];

/// The short names of the layouts of x, w and y.
const LAYOUTS: [char; 3] = ['I', 'f', 'O'];

/// Flags that only steer MIOpenDriver itself.
const IGNORED: [(&str, char); 14] = [
    ("iter", 'i'),
    ("verify", 'V'),
    ("printconv", 'P'),
    ("time", 't'),
    ("wall", 'w'),
    ("search", 's'),
    ("dump_output", 'o'),
    ("gpualloc", 'G'),
    ("solution", 'S'),
    ("verification_cache", 'C'),
    ("gpubuffer_check", '~'),
    ("init_output_nan", 'N'),
    ("tuning_policy", '&'),
    ("use_hip_graph", 'Q'),
];

/// Flags that would change the result: their one accepted value, and the remedy for any other.
const REFUSED: [(&str, char, &str, &str); 10] = [
    ("pad_val", 'r', "0", "padding is always zeros"),
    ("tensor_vect", 'Z', "0", "vectorised layouts are not built; use NHWC or NCHW"),
    ("vector_length", 'L', "1", "vectorised layouts are not built; use NHWC or NCHW"),
    ("in_cast_type", 'U', "-1", "casts are not built; use convfp8"),
    ("out_cast_type", 'T', "-1", "casts are not built; use convfp8"),
    ("wei_cast_type", 'R', "-1", "casts are not built; use convfp8"),
    ("in_data", 'd', "", "pass tensors with --load"),
    ("weights", 'e', "", "pass tensors with --load"),
    ("in_bias", 'a', "", "pass tensors with --load"),
    ("dout_data", 'D', "", "pass tensors with --load"),
];

/// Reads commands. Making one costs more than reading a command, so keep it for a whole file.
#[derive(Debug)]
pub struct Parser(Command);

impl Default for Parser {
    fn default() -> Self {
        let flag = |name: String| Arg::new(name.clone()).long(name).allow_negative_numbers(true);
        let known = |name: &str, short: char| flag(name.to_owned()).short(short);
        let count = |arg: Arg| {
            let is_padding = arg.get_id().as_str().contains("pad");
            arg.value_parser(move |text: &str| match text.parse::<u64>() {
                Ok(count) => Ok(count),
                Err(_) if is_padding && text.starts_with('-') => {
                    Err("negative padding is not supported; crop the tensor instead")
                }
                Err(_) => Err("use a whole number from 0 to 2^64 - 1"),
            })
        };
        let word = |arg: Arg, words: &[&'static str]| {
            arg.value_parser(words.to_vec()).default_value(words[0]).ignore_case(true)
        };

        let mut command = Command::new("conv")
            .no_binary_name(true)
            .disable_help_flag(true)
            .args_override_self(true)
            .args(COUNTS.map(|(name, short, value)| count(known(name, short)).default_value(value)))
            .args(AXES.map(|axis| count(flag(format!("pad_after_{axis}")))))
            .arg(word(known("mode", 'm'), &["conv", "trans"]))
            .arg(word(known("pad_mode", 'z'), &["default", "same", "valid"]))
            .arg(word(known("math_type", 'M'), &["-1", "0", "1"]))
            .args(IGNORED.map(|(name, short)| known(name, short)))
            .args(REFUSED.map(|(name, short, ..)| known(name, short)));
        for (stem, shorts, value) in AXIS_COUNTS {
            for (axis, short) in AXES.into_iter().zip(shorts) {
                let arg = count(known(&format!("{stem}_{axis}"), short));
                command = command.arg(arg.default_value(value));
            }
        }
        for ((prefix, _), short) in TENSORS.into_iter().zip(LAYOUTS) {
            command = command
                .arg(known(&format!("{prefix}_layout"), short))
                .arg(count(flag(format!("{prefix}_strides"))).value_delimiter(','));
        }
        // Some versions of MIOpenDriver have this short name.
        Self(command.mut_arg("use_hip_graph", |arg| arg.short_alias('J')))
    }
}

impl Parser {
    /// Reads the words of one command, from `convfp16` or its like on. A fusion may have no
    /// convolution.
    pub fn parse(&mut self, words: &[&str]) -> Result<Option<Spec>> {
        let (command, flags) = words.split_first().context("the command is empty")?;
        match Operator::convolving(command) {
            Some(Operator::Convolution(dtype)) => self.convolution(dtype, flags).map(Some),
            Some(Operator::Fusion(dtype)) => fusion::convolution_flags(flags)?
                .map(|flags| self.convolution(dtype, &flags))
                .transpose(),
            _ => bail!("{:?} is not a convolution; {HOW_ONE_STARTS}", shortened(command)),
        }
    }

    fn convolution(&mut self, dtype: &str, flags: &[&str]) -> Result<Spec> {
        let command = format!("conv{}", dtype.to_ascii_lowercase().trim_end_matches("fp32"));
        let Some((_, dtype)) = COMMANDS.into_iter().find(|(name, _)| *name == command) else {
            bail!("the type {dtype} is not built; {HOW_ONE_STARTS}")
        };
        let flags = Flags(self.0.try_get_matches_from_mut(flags).map_err(first_paragraph)?);
        flags.refuse_unsupported()?;

        let dims = flags.count("spatial_dim") as usize;
        ensure!((1..=3).contains(&dims), "--spatial_dim is {dims}; use 1, 2 or 3");
        flags.refuse_stray_depth()?;
        let placements = TENSORS
            .iter()
            .map(|&(prefix, operand)| Ok((operand, flags.placement(prefix, operand, dims)?)));
        let math = MATH_TYPES.into_iter().find(|(value, _)| flags.is("math_type", value));
        let mut spec = Spec {
            dtype,
            ops: flags.directions()?,
            batch: flags.count("batchsize"),
            in_channels: flags.count("in_channels"),
            out_channels: flags.count("out_channels"),
            groups: flags.count("group_count"),
            axes: AXES[3 - dims..].iter().map(|&axis| flags.axis(axis)).collect(),
            transposed: flags.is("mode", "trans"),
            bias: flags.count("bias") != 0,
            math: math.map(|(_, math)| math).filter(|_| dtype == DType::Fp32),
            placements: placements.collect::<Result<_>>()?,
        };
        flags.apply_pad_mode(&mut spec);
        Ok(spec)
    }
}

/// The start of a word that may be a whole line of something else.
fn shortened(word: &str) -> &str {
    &word[..word.floor_char_boundary(60)]
}

/// clap's message without its usage text, which would list every flag.
fn first_paragraph(error: clap::Error) -> anyhow::Error {
    let text = error.to_string();
    let message = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
    let remedy = match error.kind() {
        ErrorKind::UnknownArgument => {
            "; tileconv's own options go before the problem, and the other flags are MIOpenDriver's"
        }
        _ => "",
    };
    anyhow!("{}{remedy}", joined(message.split_whitespace(), " "))
}

struct Flags(ArgMatches);

impl Flags {
    fn count(&self, name: &str) -> u64 {
        *self.0.get_one(name).expect("the flag has a default")
    }

    fn text(&self, name: &str) -> Option<&str> {
        self.0.get_one::<String>(name).map(String::as_str)
    }

    fn is(&self, name: &str, word: &str) -> bool {
        self.text(name).is_some_and(|text| text.eq_ignore_ascii_case(word))
    }

    fn refuse_unsupported(&self) -> Result<()> {
        for (name, _, accepted, remedy) in REFUSED {
            if let Some(value) = self.text(name).filter(|&value| value != accepted) {
                bail!("--{name} {value} is not supported: {remedy}");
            }
        }
        Ok(())
    }

    /// A depth is ignored only where it changes nothing, or the command states its axes.
    fn refuse_stray_depth(&self) -> Result<()> {
        let is_given = |name| self.0.value_source(name) == Some(ValueSource::CommandLine);
        for (name, neutral) in
            [("in_d", 1), ("fil_d", 1), ("pad_d", 0), ("conv_stride_d", 1), ("dilation_d", 1)]
        {
            let value = self.count(name);
            ensure!(
                is_given("spatial_dim") || !is_given(name) || value <= neutral,
                "--{name} is {value}, but the problem is 2D; add --spatial_dim 3"
            );
        }
        Ok(())
    }

    fn directions(&self) -> Result<Vec<Op>> {
        let bits = self.count("forw");
        ensure!(
            bits <= 7,
            "-F is {bits}; use 0 for all directions, or a sum of 1 (forward), 2 (backward-data) \
             and 4 (backward-weight)"
        );
        let asked = DIRECTIONS.into_iter().filter(|(bit, _)| bits == 0 || bits as u8 & bit != 0);
        Ok(asked.map(|(_, op)| op).collect())
    }

    fn axis(&self, axis: char) -> AxisSpec {
        let [extent, filter, stride, pad, dilation, output_pad] =
            AXIS_COUNTS.map(|(stem, ..)| self.count(&format!("{stem}_{axis}")));
        let pad_after = *self.0.get_one(&format!("pad_after_{axis}")).unwrap_or(&pad);
        AxisSpec { extent, filter, stride, dilation, pad, pad_after, output_pad }
    }

    fn placement(&self, prefix: &str, operand: Operand, dims: usize) -> Result<Placement> {
        if let Some(strides) = self.0.get_many(&format!("{prefix}_strides")) {
            return Ok(Placement::Strides(strides.copied().collect()));
        }
        let flag = format!("{prefix}_layout");
        let Some(name) = self.text(&flag) else { return Ok(Placement::ChannelsFirst) };
        layout::placement(name, operand, dims, self.count("group_count"))
            .map_err(|remedy| anyhow!("--{flag} is {name}; {remedy}"))
    }

    /// Replaces the padding where MIOpenDriver would: not when transposed or dilated.
    fn apply_pad_mode(&self, spec: &mut Spec) {
        let undilated =
            spec.axes.iter().all(|a| a.dilation == 1) || spec.axes.iter().all(|a| a.filter == 1);
        if spec.transposed || !undilated || self.is("pad_mode", "default") {
            return;
        }
        for axis in &mut spec.axes {
            let last_step = axis.extent.checked_rem(axis.stride).filter(|&rest| rest != 0);
            let needed = axis.filter.saturating_sub(last_step.unwrap_or(axis.stride));
            axis.pad = if self.is("pad_mode", "same") { needed / 2 } else { 0 };
            axis.pad_after = axis.pad;
        }
    }
}
