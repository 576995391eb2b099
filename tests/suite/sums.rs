//! Sums, the bias gradient and an fp32 dw, at sizes and in layouts that conformance does not draw.

use tileconv::check::Data;
use tileconv::{Bindings, DType, Layout, Op, Operand, Problem, TypedBuffer};
use tileconv_cli::case::Case;
use tileconv_cli::conform::Check;
use tileconv_cli::declarations::builtin;

use crate::folder::{Folder, assert_contains};
use crate::support::{case, check_all_instances, host};

const SUMS: &str = "--sum --sum-of-squares --image-sum";

/// Checks the instance that the dispatcher chooses.
#[track_caller]
fn check_choice(text: &str) {
    let (dispatcher, case) = (host(), case(text));
    let plan = dispatcher.plan_with(&case.problem, &case.options(None)).unwrap();
    for data in [Data::Integers, Data::Random, Data::NonFinite] {
        let check = Check { case: case.clone(), data, seed: 0 };
        check.run(&dispatcher, &plan.instance().name()).unwrap_or_else(|e| panic!("{check}: {e}"));
    }
}

/// Chunks of channels, chunks of pixels and single elements; several parts; several blocks across;
/// gaps on every axis; one channel; one pixel; no image.
#[test]
fn every_way_of_reading_a_tensor_sums_it() {
    for sizes in [
        "convfp16 -n 3 -k 24 -H 31 -W 33 -O NHWC",
        "convbfp16 -n 2 -k 528 -H 5 -W 5 -O NHWC",
        "convfp16 -n 3 -k 13 -H 9 -W 7 -O NHWC",
        "convfp16 -n 2 -k 3 -H 64 -W 96",
        "convbfp16 -n 5 -k 70 -H 7 -W 7",
        "conv -n 2 -k 12 -H 6 -W 6",
        "conv -n 2 -k 12 -H 6 -W 5 -O NHWC",
        "conv -n 2 -k 3 --spatial_dim 3 --in_d 2 --fil_d 1 -H 3 -W 4 --out_strides 500,130,50,13,2",
        "convfp16 -n 4 -k 1 -H 9 -W 8",
        "convfp16 -n 4 -k 16 -H 1 -W 1",
        "convfp16 -n 0 -k 8 -H 4 -W 4",
    ] {
        let layer = format!("{sizes} -c 2 -y 1 -x 1");
        check_choice(&format!("{SUMS} {layer} -F 1"));
        check_choice(&format!("--bias --alpha 0.5 --beta 2 {layer} -F 4"));
    }
}

#[test]
fn transposed_layers_have_sums_and_a_bias_gradient() {
    let layer = "convbfp16 -n 2 -c 8 -k 5 -H 3 -W 5 -y 2 -x 3 -u 2 -v 2 -m trans";
    check_choice(&format!("{SUMS} --bias --activation relu --misalign {layer} -F 1"));
    check_choice(&format!("--fp32-weight-gradient --misalign {layer} -b 1 -F 4"));
}

#[test]
fn an_fp32_dw_passes_through_transposed_and_padded_copies() {
    let dispatcher = host();
    let layer = "convfp16 -n 2 -c 13 -k 11 -H 4 -W 5 -b 1 -F 4";
    let case = case(&format!("--fp32-weight-gradient --beta 2 {layer}"));
    let ranking = dispatcher.rank(&case.problem, &case.options(None));
    let plans = ranking.candidates.iter().map(|each| each.launches().iter().map(|l| l.suffix));
    let all = ["_transpose", "_pad", "", "_reduce", "_pad", "_transpose", "_sum", "_total"];
    assert!(plans.into_iter().any(|suffixes| suffixes.eq(all)));
    check_all_instances(&dispatcher, &case, Data::Random);
}

/// Blocks with several tiles, of several columns, with rows and channels that do not exist; and
/// strips over several bands. Beta and a NaN make those partial sums stale.
#[test]
fn kernels_sum_their_own_results() {
    let names = [
        "*_fwd_bf16_nhwc_3d_implicit_gemm_tma_interwave_192x96x64_*",
        "*_fwd_bf16_nhwc_2d_row_stream_async_intrawave_32x64x8_1x8x1_16x8x16_f5x5_s1x1",
        "*_fwd_bf16_nhwc_3d_stem_*_256x32x16_*",
    ];
    let folder = Folder::with_bundle(builtin().target("host:sm_90a").only(names));
    let dispatcher = folder.dispatcher("host:sm_90a");
    let statistics = "--sum --sum-of-squares";
    let variants = [
        ("--bias --activation relu", Data::Random),
        ("--beta 2", Data::Integers),
        ("", Data::OneNonFinite),
    ];
    let pooled = [("--bias --activation hardswish", Data::Random), variants[1], variants[2]];
    let depthwise = "-n 6 -c 88 -k 88 -g 88 -H 13 -W 9 -y 5 -x 5 -p 2 -q 2";
    for (sums, sizes, variants) in [
        (statistics, "-n 1 -c 1056 -k 528 -g 66 -H 28 -W 28 -y 1 -x 1", &variants[..1]),
        (statistics, "-n 3 -c 16 -k 104 -H 9 -W 11 -p 1 -q 1", &variants[..]),
        (statistics, "-n 3 -c 3 -k 40 -H 45 -W 37 -p 1 -q 1 -u 2 -v 2", &variants[..]),
        (statistics, depthwise, &variants[..]),
        ("--image-sum", depthwise, &pooled[..]),
        ("--image-sum", "-n 12 -c 8 -k 8 -g 8 -H 3 -W 1 -y 1 -x 1", &pooled[..1]),
    ] {
        for &(options, data) in variants {
            let layer = format!("convbfp16 {sizes} -I NHWC -f NHWC -O NHWC -F 1");
            let case = case(&format!("{sums} {options} {layer}"));
            let ranking = dispatcher.rank(&case.problem, &case.options(None));
            let best = ranking.best().unwrap();
            assert!(best.launches().iter().map(|l| l.suffix).eq(["", "_total"]), "{case}");
            let is_mosaic = best.name.contains("row_stream");
            for estimate in ranking.splits(best).into_iter().take(if is_mosaic { 3 } else { 1 }) {
                let case = Case { split: Some(estimate.split), ..case.clone() };
                let check = Check { case, data, seed: 0 };
                check.run(&dispatcher, &best.name).unwrap_or_else(|e| panic!("{check}: {e}"));
            }
        }
    }
}

/// The mean is 100 deviations from zero, so the variance is a ten-thousandth of the mean square.
#[test]
fn the_variance_of_a_channel_with_a_large_mean_is_accurate() -> tileconv::Result<()> {
    const PIXELS: usize = 1 << 15;
    let (dispatcher, mut rng) = (host(), fastrand::Rng::with_seed(1));
    let layer = Problem::builder(DType::Fp32, &[1, 1, PIXELS as u64], &[1, 1, 1]);
    let plan = dispatcher.plan(&layer.layout(Layout::Nchw).statistics().build(Op::Forward)?)?;
    let values = Vec::from_iter((0..PIXELS).map(|_| 100.0 + 12f32.sqrt() * (rng.f32() - 0.5)));
    let upload = |values: &[f32]| TypedBuffer::from_slice(dispatcher.device(), values).unwrap();
    let [x, w, y, sum, squares] = [&values[..], &[1.0], &values, &[0.0], &[0.0]].map(upload);
    let workspace = dispatcher.device().allocate(plan.workspace_bytes())?;
    let bindings = Bindings::new(&x, &w, &y).workspace(&workspace);
    plan.launch(bindings.buffer(Operand::Sum, &sum).buffer(Operand::SumOfSquares, &squares))?;

    let variance = |[sum, squares]: [f64; 2]| (squares - sum * sum / PIXELS as f64) / PIXELS as f64;
    let exact = [1, 2].map(|power| values.iter().map(|&v| f64::from(v).powi(power)).sum());
    let found = [sum.to_vec()?[0], squares.to_vec()?[0]].map(f64::from);
    assert!((variance(found) / variance(exact) - 1.0).abs() < 0.005, "{found:?}, not {exact:?}");
    Ok(())
}

#[test]
fn the_command_saves_and_tunes_sums_and_refuses_what_it_cannot_do() {
    let (folder, layer) = (Folder::empty(), "convfp16 -n 2 -c 2 -k 3 -H 4 -W 4 -y 1 -x 1");
    let options = format!("--device host {SUMS} --bias --fp32-weight-gradient");
    folder.succeeds(&format!("run {options} --save saved {layer}"));
    let bytes = std::fs::read(folder.path("saved")).unwrap();
    let saved = safetensors::SafeTensors::deserialize(&bytes).unwrap();
    let fp32: [(_, &[usize]); _] = [
        ("sum", &[3]),
        ("sum_of_squares", &[3]),
        ("image_sum", &[2, 3]),
        ("dbias", &[3]),
        ("dw", &[3, 2, 1, 1]),
    ];
    for (name, shape) in fp32 {
        let tensor = saved.tensor(name).unwrap();
        assert_eq!((tensor.dtype(), tensor.shape()), (safetensors::Dtype::F32, shape), "{name}");
    }

    folder.succeeds(&format!("tune --device host --sum --config tuned.toml {layer} -F 1"));
    let source = |option| {
        let run = format!("run --device host {option} --config tuned.toml --json {layer} -F 1");
        folder.records(&run).0[0]["source"].clone()
    };
    assert_eq!(["--sum", "--image-sum"].map(source), ["tuning", "model"]);

    for (options, direction, cause) in
        [("--sum --workspace-limit 0", 1, "workspace"), ("--sum", 2, "forward only")]
    {
        let run = format!("run --device host {options} {layer} -F {direction}");
        assert_contains(&folder.fails(&run), cause);
    }
}
