//! Golden files of both generators. `UPDATE_EXPECT=1 cargo test` rewrites them.

use expect_test::expect_file;
use tileconv_families::interface;
use tileconv_model::args::{ScalarType, StructType, Type};
use tileconv_model::kernel::{Constant, Entry, Kernel, Resources, Value};
use tileconv_model::{DType, Family, Instance, Layout, Math, Op, Pipeline, Scheduler, Triple};

use super::{HipTemplate, registry};
use crate::code::{Object, TargetCode};
use crate::{Declared, Source, Spills, Target, yaml};

/// An instance whose set has a name that would end a comment, if it were not escaped.
fn declared() -> Declared {
    let instance = Instance {
        op: Op::Forward,
        dtype: DType::Fp16,
        math: Math::Exact,
        layout: Layout::Nhwc,
        dims: 2,
        groups: None,
        filter: Some([1, 3, 3]),
        stride: None,
        dtypes: Default::default(),
        group_width: Some(8),
        epilogue: None,
        family: Family::ImplicitGemm,
        tile: Triple::new(128, 128, 64),
        wave: Triple::new(2, 2, 1),
        warp: Triple::new(32, 32, 16),
        pipeline: Pipeline::Compv4,
        scheduler: Scheduler::Intrawave,
        options: [("stages".to_owned(), 2)].into(),
    };
    let span = Some(Source::new("sets.yaml", "").span(7, 5));
    Declared {
        instance,
        set: "one\n#error \"two\" */ \\".to_owned(),
        tag: None,
        span,
        spills: Spills::Error,
    }
}

fn target() -> Target {
    let entry = "
name: gfx90a
vendor: amd
wave_size: 64
lds_bytes: 65536
registers: 512
async_copy: absent
unit: {lds_bytes: 65536, registers: 131072, threads: 2048}
card: {units: 104, clock_mhz: 1700, bandwidth_gbs: 1600}
instructions: [{wrapper: Mfma32x32x8, shape: [32, 32, 8], dtypes: [fp16], rate: 512}]
pipelines: {compv4: [intrawave]}
default_pipeline: compv4
default_scheduler: intrawave";
    Target { arch: yaml::parse(&Source::new("entry.yaml", entry)).unwrap(), host: true }
}

#[test]
fn hip_file_matches_its_golden_file() {
    let (pointer, int) = (Type::Scalar(ScalarType::Pointer), Type::Scalar(ScalarType::I32));
    let strides = Type::Array(Box::new(int.clone()), 3);
    let tensor =
        Type::Struct(StructType::new("Tensor", vec![("data", pointer), ("strides", strides)]));
    let arguments = StructType::new("Arguments", vec![("rows", int), ("x", tensor)]);
    let entry = |suffix, function| Entry {
        suffix,
        resident_blocks: 2,
        ..Entry::new(function, arguments.clone(), 256)
    };
    let kernel = Kernel {
        header: "family/kernel.hpp",
        constants: vec![
            Constant { name: "Element", value: Value::Type("Vector<f16, 8>".to_owned()) },
            Constant { name: "kTileM", value: 128.into() },
            Constant { name: "kSplit", value: true.into() },
        ],
        entries: vec![entry("", "family::convolve"), entry("_reduce", "family::reduce")],
    };
    let (name, origin) = (declared().instance.name(), declared().origin());
    let text =
        HipTemplate::new().unwrap().render(&name, &origin, &target().arch, &kernel, "").unwrap();
    expect_file!["../../tests/golden/arguments.hpp"].assert_eq(&interface::arguments(&kernel));
    expect_file!["../../tests/golden/instance.hip"].assert_eq(&text);
}

#[test]
fn registry_matches_its_golden_file() {
    let object = |name: &str| Object {
        name: name.to_owned(),
        source: String::new(),
        code: Vec::new(),
        resources: Some(Resources { registers: 96, scratch_bytes: 0 }),
        nvcc: None,
    };
    let (instances, utilities) =
        (vec![(declared(), object("code"))], vec![(DType::Fp16, object("utility"))]);
    let code = TargetCode { target: target(), instances, utilities };
    let store =
        |_: &Target, object: &Object| Ok(format!("tileconv/host-gfx90a/{}.so", object.name));
    let text = registry("::tileconv::model", [&code], store).unwrap();
    syn::parse_str::<syn::Expr>(&text).unwrap();
    expect_file!["../../tests/golden/registry.rs"].assert_eq(&text);
}
