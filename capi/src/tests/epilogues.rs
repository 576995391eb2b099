//! A declared epilogue and its operands, by name.

use std::ffi::CString;

use tileconv_codegen::{Build, BundleFolder, Source};

use super::*;

const SETS: &str = "epilogues:
  gated:
    inputs: { bias: channel, gate: image_channel }
    output: (acc + bias) * gate
    outputs: { before: acc }
    sums: { total: { of: output, per: channel } }
sets:
  - name: gated
    signature: { dtype: fp32, layout: nchw, epilogue: gated }
    algorithm: { family: direct, tile: 4x4x1, wave: 1x1x1 }
";

#[test]
fn a_declared_epilogue_is_planned_and_bound_by_name() {
    let (folder, build) = (tempfile::tempdir().unwrap(), Build::new().target("host"));
    let build = build.source(Source::new("gated.yaml", SETS));
    BundleFolder::new(folder.path()).unwrap().write(&build.compile(|_| ()).unwrap()).unwrap();
    let bundle = CString::new(folder.path().to_str().unwrap()).unwrap();
    let dispatcher =
        host(&tileconv_settings { bundles: &bundle.as_ptr(), bundle_count: 1, ..blank() });

    let own = [
        tensor(c"bias", &[2]),
        tensor(c"gate", &[1, 2]),
        tensor(c"before", &[1, 2, 2]),
        tensor(c"total", &[2]),
    ];
    let mut tensors = [&layer()[..], &own].concat();
    let create = |tensors: &[_], name: &CStr, out: Option<&mut _>| {
        let problem = tileconv_problem { epilogue: name.as_ptr(), ..problem(tensors) };
        let options = tileconv_plan_options { alignment: 1, ..blank() };
        unsafe { tileconv_plan_create(Some(&dispatcher), &problem, &options, out) }
    };
    let plan = stored(|out| create(&tensors, c"gated", out)).unwrap();
    let size =
        stored(|out| unsafe { tileconv_plan_tensor_bytes(Some(&plan), c"gate".as_ptr(), out) });
    assert_eq!(size, 8);

    let (mut x, mut w) = ([1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0], [5.0_f32, 7.0, 2.0, -1.0]);
    let (mut bias, mut gate) = ([1.0_f32, -2.0], [2.0_f32, 10.0]);
    let (mut y, mut before, mut total) = ([0.0_f32; 4], [0.0_f32; 4], [0.0_f32; 2]);
    let buffers = [
        buffer(c"gate", &mut gate),
        buffer(c"x", &mut x),
        buffer(c"before", &mut before),
        buffer(c"w", &mut w),
        buffer(c"bias", &mut bias),
        buffer(c"y", &mut y),
        buffer(c"total", &mut total),
    ];
    launch_with_workspace(&plan, &buffers);
    assert_eq!(total, [104.0, 30.0]);
    assert_eq!((before, y), ([19.0, 31.0, 3.0, 4.0], [40.0, 64.0, 10.0, 20.0]));

    let mut inferred = tensor(c"y", &[]);
    let described = tileconv_problem { epilogue: c"gated".as_ptr(), ..problem(&tensors) };
    ok(unsafe { tileconv_infer_y(&described, &mut inferred) });
    assert_eq!(inferred.extents[..inferred.rank], [1, 2, 2]);

    let refusal = |tensors: &[_], name| create(tensors, name, Some(&mut MaybeUninit::uninit()));
    fails(refusal(&tensors, c"gate"), TILECONV_INVALID_ARGUMENT, "only [gated]");
    fails(refusal(&tensors[..5], c"gated"), TILECONV_INVALID_ARGUMENT, "lacks before");
    tensors[5].layout = TILECONV_LAYOUT_NHWC;
    fails(refusal(&tensors, c"gated"), TILECONV_UNSUPPORTED, "must lie like the output");
}
