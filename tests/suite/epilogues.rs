//! Instances with a declared epilogue, from their sets to their results.

use std::fs;

use safetensors::SafeTensors;
use safetensors::tensor::{Dtype, TensorView};
use tileconv::check::Data;
use tileconv::{Bindings, DType, Instance, Op, Problem, TypedBuffer};
use tileconv_check::element::encode;
use tileconv_cli::case::{Case, Extras};
use tileconv_codegen::{Algorithm, Build, Declaration, DeclaredEpilogue, Epilogue, InputKind};
use tileconv_codegen::{KernelSet, Signature, Source, Toolchain, declare_exactly};
use tileconv_model::{Family, Pipeline};

use crate::folder::{Folder, assert_contains};
use crate::skips::has;
use crate::support::{check_all_instances, declared, smallest_of_each, spec};

/// An epilogue with every kind of input and a further output. `wide` is the type of its tensors.
fn everything(wide: DType) -> DeclaredEpilogue {
    Epilogue::new(
        "all",
        "let v = acc * scale + bias; s * t + if v > 0 { v * gate } else { sin(v) }",
    )
    .input_as("scale", InputKind::Channel, DType::Fp32)
    .input("bias", InputKind::Channel)
    .input("gate", InputKind::ImageChannel)
    .input_as("s", InputKind::Scalar, DType::Bf16)
    .input_as("t", InputKind::Tensor, wide)
    .output_as("before", "v", wide)
    .build()
    .unwrap()
}

/// The smallest built-in instance of each family, direction and layout, with an epilogue.
fn sample(target: &str) -> Build {
    let kind = |i: &Instance| (i.family, i.op, i.layout, i.pipeline == Pipeline::Tma);
    let (names, selection) = (smallest_of_each(target, kind), declared(target));
    let instances = selection.expansion.instances.into_iter().map(|declared| declared.instance);
    let chosen = instances.filter(|i| i.op != Op::BwdWeight && names[&kind(i)] == i.name());
    let epilogue = Some(everything(DType::Fp32));
    let chosen = Vec::from_iter(chosen.map(|instance| Instance { epilogue, ..instance }));
    let yaml = declare_exactly(chosen.iter().map(|i| (selection.target.arch.name.as_str(), i)));
    Build::new().source(Source::new("sample.yaml", &yaml)).target(target)
}

fn conforms(target: &str) {
    let folder = Folder::with_bundle(sample(target));
    let report = folder.succeeds(&format!("conform --device {target} --bundle out"));
    assert_eq!(report.matches("_all_").count(), folder.manifest().targets[0].instances.len());
    for family in <Family as strum::VariantArray>::VARIANTS {
        assert_contains(&report, &family.to_string());
    }
}

#[test]
fn every_family_conforms_as_sm_90a() {
    conforms("host:sm_90a");
}

#[test]
fn every_family_conforms_as_gfx942() {
    conforms("host:gfx942");
}

#[test]
fn every_family_compiles_for_gpus() {
    for (toolchain, target) in [(Toolchain::Nvidia, "sm_90a"), (Toolchain::Amd, "gfx942")] {
        if has(toolchain) {
            let build = sample(target).only(["*_fwd_*_nhwc_*"]);
            assert!(build.compile(|_| ()).unwrap().counts().all(|(_, count)| count >= 5));
        }
    }
}

/// One fp16 implicit GEMM for each direction, declared with the builders.
fn gemms(epilogue: DeclaredEpilogue) -> Folder {
    let signature = Signature::new().op([Op::Forward, Op::BwdData]).epilogue(epilogue);
    let algorithm = Algorithm::new().tile(32, 32, 32).wave(2, 2, 1).warp(16, 16, 16);
    let mut set = KernelSet::new();
    set.push(Declaration::new(signature, algorithm));
    Folder::with_bundle(Build::new().set("gemms", set).target("host:gfx942"))
}

/// Checks each command, whose plan must have launches with the given suffixes.
fn check_plans(epilogue: DeclaredEpilogue, plans: &[(&str, &str)]) {
    let folder = gemms(epilogue);
    let dispatcher = folder.dispatcher("host:gfx942");
    for (command, expected) in plans {
        let spec = spec(&format!("convfp16 {command}"));
        let extras = Extras { epilogue: Some(epilogue), ..Extras::default() };
        let case = Case::new(&spec, spec.ops[0], extras).unwrap();
        let plan = dispatcher.plan(&case.problem).unwrap();
        let suffixes = Vec::from_iter(plan.launches().iter().map(|launch| launch.suffix));
        assert_eq!(suffixes.join("|"), *expected, "{command}");
        for data in [Data::Integers, Data::Random, Data::NonFinite] {
            check_all_instances(&dispatcher, &case, data);
        }
    }
}

#[test]
fn epilogues_pass_through_transposes_padding_and_split_k() {
    check_plans(
        everything(DType::Fp32),
        &[
            ("-n 3 -c 8 -k 16 -H 5 -W 6 -F 1", "_transpose||_transpose"),
            ("-n 3 -c 8 -k 16 -H 5 -W 6 -F 2", "_transpose||_transpose"),
            ("-n 3 -c 5 -k 7 -H 5 -W 6 -F 1", "_transpose|_pad||_transpose"),
            ("-n 2 -c 1024 -k 8 -H 3 -W 4 -F 1", "_transpose||_reduce|_transpose"),
            ("-n 2 -c 4 -k 8 -H 4 -W 4 -y 2 -x 2 -u 2 -v 2 -I NHWC -f NHWC -O NHWC -F 1", "_pad|"),
        ],
    );
}

#[test]
fn sums_of_any_expression_pass_through_copies_and_split_k() {
    let epilogue = Epilogue::new("sums", "let v = acc + t; relu(v)")
        .input("t", InputKind::Tensor)
        .sum("total", "output", InputKind::Channel)
        .sum("again", "output", InputKind::Channel)
        .sum("energy", "output * output", InputKind::ImageChannel)
        .sum("mixed", "v * t - output", InputKind::ImageChannel);
    let sums = "_sum|_total|_sum|_total|_total|_total";
    let plans = [
        ("-n 3 -c 8 -k 16 -H 5 -W 6 -I NHWC -f NHWC -O NHWC -F 1", ""),
        ("-n 2 -c 5 -k 7 -H 5 -W 6 -F 2", "_transpose|_pad||_pad|_transpose"),
        ("-n 2 -c 1024 -k 8 -H 3 -W 4 -F 1", "_transpose||_reduce|_transpose"),
    ]
    .map(|(command, passes)| (command, format!("{passes}|{sums}")));
    check_plans(epilogue.build().unwrap(), &plans.each_ref().map(|(a, b)| (*a, b.as_str())));
}

#[test]
fn more_tensors_than_one_launch_copies_pass_through_padded_copies() {
    let inputs = ["a", "b", "c", "d"].into_iter();
    let epilogue = Epilogue::new("many", "acc * a + b * c - d");
    let epilogue = inputs.fold(epilogue, |epilogue, name| epilogue.input(name, InputKind::Tensor));
    let epilogue =
        epilogue.output("p", "acc").output("q", "a").output("r", "-b").output("s", "output");
    let (into, back) = ("_transpose|_transpose|_pad|_pad", "_pad|_pad|_transpose|_transpose");
    let plan = ("-n 2 -c 5 -k 7 -H 5 -W 6 -F 2", &*format!("{into}||{back}"));
    check_plans(epilogue.build().unwrap(), &[plan]);
}

#[test]
fn what_a_plan_cannot_do_is_refused() {
    let epilogue = everything(DType::Fp32);
    let folder = gemms(epilogue);
    let run = "run --device host:gfx942 --bundle out";
    let (layer, last) = ("convfp16 -n 2 -c 8 -k 8 -H 4 -W 4", "-I NHWC -f NHWC");
    for (line, cause) in [
        (format!("--epilogue al {layer} -F 1"), "has the epilogue `al`, only [all]"),
        (format!("{layer} -F 1"), "declared for another epilogue"),
        (format!("--epilogue all {layer} -F 4"), "but not bwd_weight"),
        (format!("--epilogue all {layer} -b 1 -F 1"), "replaces the standard one"),
        (format!("--epilogue all {layer} {last} --out_strides 8,1,32,16 -F 1"), "interleaved"),
    ] {
        assert_contains(&folder.fails(&format!("{run} {line}")), cause);
    }

    let other = gemms(everything(DType::Fp16));
    let both = format!("{run} --bundle {} --epilogue all {layer}", other.path("out").display());
    assert_contains(&folder.fails(&both), "different epilogues called `all`");
}

const SCALED: &str = "epilogues:
  scaled:
    inputs: { bias: channel, gain: scalar }
    output: let v = acc + bias; gain * relu(v)
    outputs: { before: v }
    sums: { energy: { of: output * output, per: channel }, pooled: { of: v, per: image_channel } }
sets:
  - name: scaled
    signature: { dtype: fp32, layout: nchw, epilogue: scaled }
    algorithm: { family: direct, tile: 4x4x1, wave: 1x1x1 }
";
/// With [`INPUTS`], this layer's accumulators are 1, -2 and 2, -4.
const LAYER: &str = "conv -n 1 -c 1 -k 2 -H 1 -W 2 -y 1 -x 1 -F 1";
const INPUTS: [(&str, &[usize], &[f32]); 4] = [
    ("x", &[1, 1, 1, 2], &[1., -2.]),
    ("w", &[2, 1, 1, 1], &[1., 2.]),
    ("bias", &[2], &[1., 5.]),
    ("gain", &[1], &[10.]),
];
const RESULTS: [(&str, &[f32]); 4] = [
    ("y", &[20., 0., 70., 10.]),
    ("before", &[2., -1., 7., 1.]),
    ("energy", &[400., 5000.]),
    ("pooled", &[1., 8.]),
];

fn scaled() -> Folder {
    Folder::with_bundle(Build::new().source(Source::new("a.yaml", SCALED)).target("host:gfx942"))
}

#[test]
fn the_command_loads_saves_tunes_and_subsets_by_name() {
    let (folder, on) = (scaled(), "--device host:gfx942 --bundle out --epilogue scaled");
    let encoded = INPUTS.map(|(name, shape, values)| (name, shape, encode(DType::Fp32, values)));
    let views = encoded.iter().map(|(name, shape, bytes)| {
        (name, TensorView::new(Dtype::F32, shape.to_vec(), bytes).unwrap())
    });
    folder.write("in", safetensors::serialize(views, None).unwrap());
    folder.succeeds(&format!("run {on} --load in --save saved {LAYER}"));
    let bytes = fs::read(folder.path("saved")).unwrap();
    let saved = SafeTensors::deserialize(&bytes).unwrap();
    for (name, values) in RESULTS {
        assert_eq!(saved.tensor(name).unwrap().data(), encode(DType::Fp32, values));
    }

    folder.succeeds(&format!("tune {on} --config tuned.toml {LAYER}"));
    assert_contains(&folder.text("tuned.toml"), "epilogue = \"scaled\"");
    let (records, _) = folder.records(&format!("run {on} --config tuned.toml --json {LAYER}"));
    assert_eq!(records[0]["source"], "tuning");

    folder.succeeds(&format!("subset {on} --out subset.yaml {LAYER}"));
    let name = folder.manifest().targets[0].instances[0].instance.name();
    assert_contains(&folder.succeeds("expand subset.yaml --arch gfx942"), &name);
}

#[test]
fn a_bundle_of_builder_sets_carries_the_declaration() {
    let folder = gemms(everything(DType::Fp16));
    let manifest = folder.manifest();
    let carried = Source::read(folder.path("out").join(&manifest.recipe.sources[0])).unwrap();
    let rebuilt = Build::new().source(carried).target("gfx942").expand().unwrap().remove(0);
    let held = manifest.targets[0].instances.iter().map(|bundled| &bundled.instance);
    assert!(held.eq(rebuilt.expansion.instances.iter().map(|declared| &declared.instance)));
}

#[test]
fn a_program_binds_by_name() -> tileconv::Result<()> {
    let folder = scaled();
    let dispatcher = folder.dispatcher("host:gfx942");
    let layer = Problem::builder(DType::Fp32, &[1, 1, 1, 2], &[2, 1, 1, 1]);
    let layer = layer.layout(tileconv::Layout::Nchw).epilogue(dispatcher.epilogue("scaled")?);
    let problem = layer.build(Op::Forward)?;
    let plan = dispatcher.plan(&problem)?;

    let upload = |values| TypedBuffer::from_slice(dispatcher.device(), values).unwrap();
    let inputs = INPUTS.map(|(name, _, values)| (name, upload(values)));
    let outputs = RESULTS.map(|(name, values)| (name, upload(&[0.0; 4][..values.len()])));
    let mut bindings = Bindings::default();
    for (name, buffer) in inputs.iter().chain(&outputs) {
        assert_contains(&plan.launch(bindings).unwrap_err().to_string(), "is not bound");
        bindings = bindings.buffer(problem.operand_named(name)?, buffer);
    }
    let workspace = dispatcher.device().allocate(plan.workspace_bytes())?;
    let bindings = bindings.workspace(&workspace);
    plan.launch(bindings)?;
    for ((_, buffer), (_, expected)) in outputs.iter().zip(RESULTS) {
        assert_eq!(buffer.to_vec()?, expected);
    }

    let (y, foreign) = (&outputs[0].1, everything(DType::Fp16).operand("before").unwrap());
    for (refused, cause) in [
        (bindings.alpha(2.0), "belong to the standard epilogue"),
        (bindings.bias(y), "belong to the standard epilogue"),
        (bindings.buffer(problem.operand_named("before")?, y), "overlaps before"),
        (bindings.buffer(foreign, y), "the problem has none"),
    ] {
        assert_contains(&plan.launch(refused).unwrap_err().to_string(), cause);
    }
    assert_contains(&problem.operand_named("gian").unwrap_err().to_string(), "bias, gain, before");
    Ok(())
}
