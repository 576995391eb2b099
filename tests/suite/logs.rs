//! Finding the problems in logs and in pasted commands.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tileconv::Math;
use tileconv_cli::driver::{Spec, read_file, read_lines};

use crate::folder::{Folder, assert_contains};
use crate::support::{case, spec};

const FAULTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/faults");
const PREFIX: &str = "MIOpen(HIP): Command [LogCmdConvolution] ./bin/MIOpenDriver";
const FUSION: &str = "MIOpen(HIP): Command [LogCmdFusion] ./bin/MIOpenDriver";
/// What MIOpen logs of a convolution and of a fusion alike, up to the groups.
const SHAPE: &str = "-n 12 -c 128 -H 19 -W 17 -k 64 -y 5 -x 1 -p 2 -q 0 -u 2 -v 3 -l 2 -j 1 \
                     --in_layout NHWC --fil_layout NHWC --out_layout NHWC";

fn layer() -> String {
    format!("convfp16 {SHAPE} -m conv -g 16 -F 2 -t 1 -M 1")
}

/// What each line of `text` says, or its error.
fn read(text: &str) -> Vec<Result<Spec, String>> {
    read_lines(text).into_iter().map(|line| line.spec.map_err(|error| error.to_string())).collect()
}

#[track_caller]
fn refusal(text: &str) -> String {
    let [Err(error)] = &read(text)[..] else { panic!("{text}: {:?}", read(text)) };
    error.clone()
}

#[test]
fn each_sample_gives_its_problems_or_names_its_fault() {
    let fwd = |y: [u64; 4]| json!(["fwd", y, 1]);
    let (small, grouped) = (fwd([2, 16, 9, 9]), fwd([2, 16, 8, 8]));
    let backward = |direction: &str| json!([direction, [2, 16, 9, 9], 1]);
    let samples = [
        ("math-type.log", json!([small, small])),
        ("driver-flags.txt", json!([small, small, small, small, small])),
        ("hash-prefix.log", json!([small, backward("bwd_data"), backward("bwd_weight")])),
        ("wrapped.log", json!([fwd([2, 8, 12, 12])])),
        ("cut-off.log", json!([grouped, "line 2: the logged command is cut off"])),
        ("fusion.log", json!([small, fwd([2, 24, 9, 9])])),
        ("transposed-rocm5.log", json!(["line 2: the output channels of this transposed"])),
        (
            "transposed-bare.txt",
            json!(["line 1: -k 4 is ambiguous", "-k 1; if the line is from a log"]),
        ),
        ("other-operators.txt", json!([small])),
        ("driver-echo.txt", json!([small])),
        ("rocmlir.txt", json!([small, small])),
        ("pasted.txt", json!([backward("bwd_data"), small, ["fwd", [2, 16, 8, 8], 3]])),
        ("nul-bytes.log", json!([grouped, "line 3: "])),
        ("repeats.log", json!([["fwd", [2, 16, 9, 9], 4]])),
        ("depth-flags.txt", json!(["--in_d is 16, but the problem is 2D; add --spatial_dim 3"])),
        ("negative-padding.txt", json!(["negative padding is not supported"])),
    ];
    let folder = Folder::empty();
    for (name, expected) in samples {
        folder.write(name, fs::read(Path::new(FAULTS).join(name)).unwrap());
        let (records, success) =
            folder.records(&format!("explain --device host --json --problems {name}"));
        let expected = expected.as_array().unwrap();
        assert_eq!(records.len(), expected.len(), "{name}: {records:#?}");
        assert_eq!(success, expected.iter().all(Value::is_array), "{name}");
        for (r, expected) in records.iter().zip(expected) {
            match expected.as_str() {
                Some(cause) => assert_contains(
                    &format!("line {}: {}", r["line"], r["error"].as_str().unwrap()),
                    cause,
                ),
                None => assert_eq!(
                    json!([r["direction"], r["problem"]["y"], r["count"]]),
                    *expected,
                    "{name}"
                ),
            }
        }
    }
    let output = folder.command("explain --device host --problems other-operators.txt").output();
    assert_contains(
        str::from_utf8(&output.unwrap().stderr).unwrap(),
        "skipped 2 commands of other operators",
    );
    assert_contains(
        &folder.succeeds("explain --device host --problems repeats.log"),
        "line 1 (4 times): fwd",
    );
}

#[test]
fn commands_in_comments_are_counted_in_a_note() {
    let folder = Folder::empty();
    folder.write("log", format!("conv -n 1 -F 1\n# {PREFIX} {0}\n## MIOpenDriver {0}\n", layer()));
    let output = folder.command("explain --device host --problems log").output().unwrap();
    assert!(output.status.success());
    assert_contains(str::from_utf8(&output.stderr).unwrap(), "skipped 2 commands after a `#`");
}

#[test]
fn the_math_type_allows_or_forbids_tf32_in_fp32_alone() {
    for (command, expected) in [
        ("conv -M 0", Math::Tf32),
        ("conv -M -1", Math::Exact),
        ("--tf32 conv -M -1", Math::Tf32),
        ("--tf32 conv -M 1", Math::Exact),
        ("convfp16 -M 0", Math::Exact),
    ] {
        assert_eq!(case(command).problem.conv().math, expected, "{command}");
    }
    assert_eq!(spec(&spec("conv -M 0").to_string()).math, Some(Math::Tf32));
}

#[test]
fn whatever_surrounds_a_logged_command_changes_nothing() {
    let (layer, right) = (layer(), [Ok(spec(&layer()))]);
    for text in [
        format!("epoch 1\n 40%|## #| 4/10 {PREFIX} {layer}\nconv 1 done\n--epochs 10"),
        format!("[rank0]: it's\r\x1b[31m{PREFIX} {layer}\x1b[0m\r\n"),
        format!(r#"{{"log":"{PREFIX} {layer}\n","stream":"stderr"}}"#),
        format!("\0\0{PREFIX} {layer} loss -0.5\n\0\n/ \\\n{PREFIX} {layer} -S 85"),
        format!("{PREFIX} {layer}{PREFIX} {layer}").replace("-M 1M", "-M 1 M"),
        format!(
            "# {PREFIX} convfp16\n7 MIOpen 0.3: Command [LogCmdFindConvolution] MIOpenDriver.exe {layer}"
        ),
        format!(
            "python train.py --model convnext -n 3\nMIOpenDriver {layer}\nMIOpen Forward Conv. Algorithm: 1"
        ),
    ] {
        assert_eq!(read(&text), right, "{text}");
    }
}

#[test]
fn a_logged_command_that_is_cut_or_wrapped_anywhere_is_read_right_or_reported() {
    let fusion = format!("CBAInferfp16 -J 4 {SHAPE} -g 16");
    for (prefix, command) in [(PREFIX, layer()), (FUSION, fusion)] {
        let (line, right) = (format!("{prefix} {command}"), spec(&command));
        for at in line.find('[').unwrap() + 1..line.len() {
            let (start, rest) = line.split_at(at);
            for text in [start.to_owned(), format!("{start}\n{rest}\n"), format!("{start}{line}\n")]
            {
                let lines = read(&text);
                assert!(!lines.is_empty(), "nothing comes of {text}");
                assert!(lines.iter().flatten().all(|spec| *spec == right), "{text}: {lines:?}");
            }
        }
    }
    assert_contains(&refusal(&format!("{PREFIX} {} -n 3", layer())), "a second -n");
    let tf32 = format!("conv {SHAPE} -g 1 -F 1 -t 1");
    assert_eq!(read(&format!("{PREFIX} {tf32}\n-M 0")), [Ok(spec(&format!("{tf32} -M 0")))]);
}

#[test]
fn a_fusion_stands_for_its_forward_convolution_and_its_bias() {
    for (start, end, plain) in [
        ("CBAInferbfp16 -J 4", "-g 2", "convbfp16 -b 1 -g 2"),
        ("CAInfer -J 5", "-g 1", "conv"),
        ("fp16 -J 6", "-g 1", "convfp16 -b 1"),
        (" -J 1", "-g 1", "conv"),
        ("CBAInfer -F 4", "", "conv -b 1"),
    ] {
        let right = spec(&format!("{plain} {SHAPE} -F 1"));
        assert_eq!(read(&format!("{FUSION} {start} {SHAPE} {end}\n")), [Ok(right)], "{start}");
    }
    assert_eq!(read(&format!("{FUSION} CBAInfer -J 2 -n 64 -c 64 -H 56 -W 56 -m 1 -I 0\n")), []);
    assert_eq!(spec("CBAInfer -F 5 -n 2 -m 3 -M 0"), spec("conv -n 2 -F 1"));
}

#[test]
fn the_logged_channels_of_a_transposed_convolution_are_restored_or_doubted() {
    let line = |k, end| {
        format!("{PREFIX} conv -n 2 -c 8 -H 5 -W 5 -k {k} -y 4 -x 4 -p 1 -q 1 -m trans {end}")
    };
    let channels = |text: String| read(&text).remove(0).map(|spec| spec.out_channels).ok();
    let version =
        |number| format!("MIOpen(HIP): Info [A] HIP version 1, MIOpen version {number}\n");
    assert_eq!(channels(line(3, "-g 2 -F 1")), Some(6));
    assert_eq!(channels(line(8, "-g 1 -F 1")), Some(8));
    assert_eq!(channels(line(8, "-g 2 -F 1")), None);
    assert_eq!(channels(line(8, "-g 2 -F 1 -t 1 -M 1")), Some(16));
    assert_eq!(channels(version("3.0.0") + &line(8, "-g 2 -F 1")), Some(16));
    assert_eq!(channels(version("2.20.0") + &line(8, "-g 1 -F 1")), None);
    assert_eq!(spec("conv -c 8 -k 4 -m trans -g 2 -F 1").out_channels, 4);
}

#[test]
fn pasted_commands_read_as_in_a_shell() {
    for text in [
        "$ HIP_VISIBLE_DEVICES=1 \"/opt/my rocm/MIOpenDriver\" conv -n 2 -I 'NHWC' 2>&1 | tee log",
        "C:\\rocm\\MIOpenDriver.exe \\\r\n  conv -n\u{a0}2 \\ \r\n  -I NHWC;",
        "~~~\n1. `conv -n 2 -I NHWC` is slow\n~~~",
        "  'conv -n 2 -I \"NHWC\"', # it's `slow`",
        "#14 2.31 MIOpenDriver conv -n 2 -I NHWC\n# 1. MIOpenDriver conv -n 3",
        "| conv -n 2 -I NHWC | 12 us |",
        "conv -n 2\n  -I NHWC",
    ] {
        assert_eq!(read(text), [Ok(spec("conv -n 2 -I NHWC"))], "{text}");
    }
    assert_contains(
        &refusal("MIOpenDriver conv -n 1 && MIOpenDriver conv -n 2"),
        "several commands",
    );
    assert_contains(&refusal("conv -I 'NHWC"), "quote is not closed");
    assert_contains(
        &refusal("MIOpen(HIP): Info [A]\nrun --bias conv -n 2"),
        "is not a convolution",
    );
    assert_contains(&refusal("MIOpenDriver cnov -n 2"), "\"cnov\" is not a convolution");
}

#[test]
fn the_layouts_of_rocmlir_are_read_where_their_groups_lie_as_in_miopen() {
    let plain = spec("conv -c 4 -g 2 -I NHWC -f NHWC");
    assert_eq!(spec("conv -c 4 -g 2 -I N01GC -f GN01C -O NGC01"), plain);
    assert_eq!(spec("conv -f NGC01"), spec("conv"));
    assert_contains(&refusal("conv -c 4 -g 2 -f NGC01"), "--fil_layout is NGC01");
}

#[test]
fn memory_follows_the_distinct_problems() {
    let folder = Folder::empty();
    let peak = |steps: u64| {
        let step = |n| format!("{n} {PREFIX} {}\n{n}\n", layer());
        let before = String::from_iter((0..steps).map(|n| format!("loading {n}\n")));
        folder.write("log", before + &String::from_iter((0..steps).map(step)));
        let read = || {
            assert_eq!(
                Vec::from_iter(read_file(&folder.path("log")).unwrap().iter().map(|l| l.count)),
                [steps]
            )
        };
        allocation_counter::measure(read).bytes_max
    };
    assert!(peak(5000) < peak(500) + 10_000);

    let prose = read(&String::from_iter((0..500).map(|n| format!("word{n}\n"))));
    assert_eq!(prose.len(), 101);
    assert_contains(&refusal(&"x".repeat(17 << 20)), "line 1 passes 16777216 bytes");
}
