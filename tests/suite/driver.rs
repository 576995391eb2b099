//! Reading MIOpenDriver commands.

use tileconv::{DType, Op, Operand};
use tileconv_cli::driver::{Placement, read_lines};

use crate::support::{case, spec};

fn refusal(command: &str) -> String {
    read_lines(command).remove(0).spec.expect_err("the command is refused").to_string()
}

#[test]
fn omitted_flags_take_the_defaults_of_miopendriver() {
    let spec = spec("conv");
    assert_eq!(spec.dtype, DType::Fp32);
    assert_eq!(spec.ops, [Op::Forward, Op::BwdData, Op::BwdWeight]);
    assert!(spec.placements.values().all(|placement| *placement == Placement::ChannelsFirst));
    let problem = case("conv -F 1").problem;
    assert_eq!(problem.shape(Operand::X), [100, 3, 32, 32]);
    assert_eq!(problem.shape(Operand::Y), [100, 32, 30, 30]);
}

#[test]
fn short_and_long_flags_say_the_same() {
    let short = spec(
        "convbfp16 -n 2 -c 4 -k 6 -g 2 -_ 3 -! 7 -H 8 -W 9 -@ 1 -y 2 -x 3 -# 4 -u 5 -v 6 -$ 1 -p 2 \
         -q 3 -^ 2 -l 3 -j 4 -% 1 -Y 2 -X 3 -I NDHWC -f NCDHW -O NDHWC -m trans -F 5",
    );
    let long = spec(
        "convbfp16 --batchsize 2 --in_channels 4 --out_channels 6 --group_count 2 --spatial_dim 3 \
         --in_d 7 --in_h 8 --in_w 9 --fil_d 1 --fil_h 2 --fil_w 3 --conv_stride_d 4 \
         --conv_stride_h 5 --conv_stride_w 6 --pad_d 1 --pad_h 2 --pad_w 3 --dilation_d 2 \
         --dilation_h 3 --dilation_w 4 --trans_output_pad_d 1 --trans_output_pad_h 2 \
         --trans_output_pad_w 3 --in_layout ndhwc --out_layout NDHWC --mode trans --forw 5",
    );
    assert_eq!(short, long);
    assert_eq!(short.ops, [Op::Forward, Op::BwdWeight]);
    let problem = short.builder().unwrap().build(Op::Forward).unwrap();
    assert_eq!(problem.shape(Operand::W), [4, 3, 1, 2, 3]);
    assert_eq!(problem.shape(Operand::Y), [2, 6, 24, 37, 54]);
}

#[test]
fn steering_flags_change_nothing() {
    let steered = "conv -t 1 -i 5 -V 0 -S -1 -S ConvDirect -w 2 -s 1 -P 0 -G 1 -r 0 -L 1 -U -1 \
                   -~ 2 -N 1 -& 3 -Q 1 --in_d 1 --fil_d 1 --pad_d 0";
    assert_eq!(spec(steered), spec("conv"));
}

#[test]
fn pad_modes_replace_the_padding_of_plain_convolutions_only() {
    let pads = |flags: &str| spec(&format!("conv -H 8 -W 7 -p 9 -q 9 {flags}")).along(|a| a.pad);
    assert_eq!(pads("-z same -y 5 -x 5"), [2, 2]);
    assert_eq!(pads("-z same -y 5 -x 5 -u 2 -v 2"), [1, 2]);
    assert_eq!(pads("-z valid"), [0, 0]);
    assert_eq!(pads("-z valid -l 2"), [9, 9]);
    assert_eq!(pads("-z valid -l 2 -y 1 -x 1"), [0, 0]);
    assert_eq!(pads("-z same -m trans"), [9, 9]);
}

#[test]
fn what_is_not_served_is_refused_by_name() {
    for (command, cause) in [
        ("convint4 -n 1", "int4 is not built"),
        ("convfp64 -n 1", "fp64 is not built"),
        ("winograd -n 1", "\"winograd\" is not a convolution"),
        ("conv -r 1", "--pad_val 1"),
        ("conv -U fp8", "--in_cast_type fp8"),
        ("conv -d x.bin", "--load"),
        ("conv -F 8", "-F is 8"),
        ("conv -_ 4", "--spatial_dim is 4"),
        ("conv -I NDHWC", "use NCHW or NHWC"),
        ("conv -n -1", "--batchsize"),
        ("conv -n 99999999999999999999", "--batchsize"),
        ("conv -n", "--batchsize"),
        ("conv --colour 3", "--colour"),
    ] {
        assert!(refusal(command).contains(cause), "{command}: {}", refusal(command));
    }
}

#[test]
fn a_saved_file_reads_like_a_clean_one() {
    let lines = read_lines("\u{feff}# layers\r\n\r\n  CONVFP16\t-n 2 -# 1 # stem #1\rnonsense\r\n");
    assert_eq!(lines.iter().map(|line| line.number).collect::<Vec<_>>(), [3, 4]);
    assert_eq!(*lines[0].spec.as_ref().unwrap(), spec("convfp16 -n 2"));
    assert_eq!(lines[0].comment.as_deref(), Some("stem #1"));
    assert!(lines[1].spec.is_err());
}
