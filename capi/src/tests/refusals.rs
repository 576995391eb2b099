//! What is null, short or wrong gets a status and a message.

use std::ptr::null_mut;

use super::*;
use crate::arguments::Growable;
use crate::tuning::*;

#[track_caller]
fn invalid(status: tileconv_status, cause: &str) {
    fails(status, TILECONV_INVALID_ARGUMENT, cause);
}

#[test]
fn every_pointer_that_is_needed_may_not_be_null() {
    let (dispatcher, tensors) = (host(null()), layer());
    let (dispatcher, problem, x) = (Some(&*dispatcher), &problem(&tensors), c"x".as_ptr());
    let plan = plan(problem);
    let plan = Some(&*plan);
    fn out<T>() -> MaybeUninit<T> {
        MaybeUninit::uninit()
    }
    let is_null = |status, name| invalid(status, &format!("`{name}` is null"));
    unsafe {
        is_null(tileconv_dispatcher_create(null(), null(), Some(&mut out())), "device");
        is_null(tileconv_dispatcher_create(c"host".as_ptr(), null(), None), "dispatcher");
        is_null(tileconv_infer_y(null(), &mut tensor(c"y", &[])), "problem");
        is_null(tileconv_infer_y(problem, null_mut()), "y");
        is_null(tileconv_plan_create(None, problem, null(), Some(&mut out())), "dispatcher");
        is_null(planning(null()), "problem");
        is_null(planning(&tileconv_problem { tensors: null(), ..*problem }), "tensors");
        is_null(tileconv_plan_create(dispatcher, problem, null(), None), "plan");
        is_null(tileconv_plan_workspace_bytes(None, Some(&mut out())), "plan");
        is_null(tileconv_plan_workspace_bytes(plan, None), "bytes");
        is_null(tileconv_plan_tensor_bytes(None, x, Some(&mut out())), "plan");
        is_null(tileconv_plan_tensor_bytes(plan, null(), Some(&mut out())), "name");
        is_null(tileconv_plan_tensor_bytes(plan, x, None), "bytes");
        is_null(tileconv_plan_instance(None, Some(&mut out())), "plan");
        is_null(tileconv_plan_instance(plan, None), "name");
        is_null(tileconv_plan_load(None), "plan");
        is_null(tileconv_plan_launch(plan, null()), "bindings");
        is_null(tileconv_plan_launch(None, &bindings(&[])), "plan");
        let bindings = tileconv_bindings { buffer_count: 3, ..blank() };
        is_null(tileconv_plan_launch(plan, &bindings), "buffers");
        is_null(tileconv_tune(None, problem, null(), None), "dispatcher");
        is_null(tileconv_tune(dispatcher, null(), null(), None), "problem");
    }
    ok(tileconv_plan_destroy(None));
    ok(tileconv_dispatcher_destroy(None));
}

#[test]
fn a_struct_may_be_longer_with_zeros_but_not_shorter() {
    #[repr(C)]
    struct Later(tileconv_problem, u64);
    let tensors = layer();
    for size in [0, tileconv_problem::FIRST_SIZE - 8, usize::MAX] {
        invalid(planning(&tileconv_problem { size, ..problem(&tensors) }), "`problem->size` is");
    }
    let later = |field| {
        let later =
            Later(tileconv_problem { size: size_of::<Later>(), ..problem(&tensors) }, field);
        planning((&raw const later).cast())
    };
    ok(later(0));
    invalid(later(1), "sets fields that tileconv");
}

#[test]
fn a_description_that_does_not_hold_together_is_refused() {
    type Edit = fn(&mut Vec<tileconv_tensor>);
    fn strided(name: &'static CStr, extents: &[u64], strides: [u64; 5]) -> tileconv_tensor {
        tileconv_tensor { layout: 0, strides, ..tensor(name, extents) }
    }
    let mistakes: [(Edit, &str); 12] = [
        (|t| t[0].layout = 0, "the layout of x was never stated; set its `strides`"),
        (|t| t[0].strides[0] = 6, "x has a layout and strides"),
        (|t| t[0].layout = 9, "`layout` is 9"),
        (|t| t[1].dtype = 0, "`dtype` is 0"),
        (|t| t[1].rank = 6, "the rank of w is 6"),
        (|t| t[0].rank = 1, "x has 1 dimensions"),
        (|t| t[1].name = null(), "`name` is null"),
        (|t| t[1].name = c"filter".as_ptr(), "no operand is called \"filter\""),
        (|t| t.push(t[0]), "has x twice"),
        (|t| t.truncate(2), "lacks y"),
        (|t| t[2].extents[2] = 3, "[1, 2, 3], but this convolution needs [1, 2, 2]"),
        (|t| t.push(tensor(c"bias", &[3])), "[3], but this convolution needs [2]"),
    ];
    let unserved: [(Edit, &str); 3] = [
        (|t| t[2].dtype = TILECONV_DTYPE_FP16, "y is fp16, but x is fp32"),
        (|t| t.push(strided(c"bias", &[2], [2, 0, 0, 0, 0])), "bias has other strides"),
        (|t| t.push(strided(c"residual", &[1, 2, 2], [4, 1, 2, 0, 0])), "residual has other"),
    ];
    for (edits, status) in
        [(&mistakes[..], TILECONV_INVALID_ARGUMENT), (&unserved, TILECONV_UNSUPPORTED)]
    {
        for (edit, cause) in edits {
            let mut tensors = layer();
            edit(&mut tensors);
            fails(planning(&problem(&tensors)), status, cause);
        }
    }
    invalid(planning(&tileconv_problem { op: 3, ..problem(&layer()) }), "`op` is 3");
    let tensor_count = usize::MAX;
    invalid(planning(&tileconv_problem { tensor_count, ..problem(&layer()) }), "above the limit");
}

#[test]
fn buffers_that_do_not_fit_are_refused_with_nothing_written() {
    type Edit = fn(&mut Vec<tileconv_buffer>);
    let edits: [(Edit, &str); 7] = [
        (|b| b[2].bytes -= 1, "has 15 bytes, but the plan needs 16"),
        (|b| b[0].address = null(), "the address of x is null"),
        (|b| b[0].address = (usize::MAX - 3) as *const _, "has 3 bytes"),
        (|b| b[0].address = b[2].address, "overlaps x"),
        (|b| _ = b.remove(1), "w is not bound"),
        (|b| *b = b.repeat(9), "has x twice"),
        (|b| b.push(tileconv_buffer { name: c"bias".as_ptr(), ..b[1] }), "the problem has none"),
    ];
    let plan = plan(&problem(&layer()));
    for (edit, cause) in edits {
        let (mut x, mut w, mut y) = ([1.0_f32; 6], [1.0_f32; 4], [7.0_f32; 4]);
        let mut buffers = vec![buffer(c"x", &mut x), buffer(c"w", &mut w), buffer(c"y", &mut y)];
        edit(&mut buffers);
        invalid(unsafe { tileconv_plan_launch(Some(&plan), &bindings(&buffers)) }, cause);
        assert_eq!(y, [7.0; 4]);
    }
}

#[test]
fn a_device_or_a_file_that_is_not_there_has_its_own_status() {
    let create = |device: &CStr, settings: tileconv_settings| unsafe {
        tileconv_dispatcher_create(device.as_ptr(), &settings, Some(&mut MaybeUninit::uninit()))
    };
    invalid(create(c"cpu", blank()), "`cpu` is not a device");
    fails(create(c"gpu:4000", blank()), TILECONV_NO_DEVICE, "there is no gpu:4000");
    fails(create(c"host:gfx1", blank()), TILECONV_UNSUPPORTED, "no instances");
    let folder = tempfile::tempdir().unwrap();
    let path = c_string(folder.path().join("absent").display());
    let with_bundle = |bundles| tileconv_settings { bundles, bundle_count: 1, ..blank() };
    fails(create(c"host", with_bundle(&path.as_ptr())), TILECONV_BAD_FILE, "absent");
    invalid(create(c"host", with_bundle(&null())), "`bundles[i]` is null");
    let settings = tileconv_settings { cost_model_path: path.as_ptr(), ..blank() };
    fails(create(c"host", settings), TILECONV_BAD_FILE, "cannot load the cost model");
}

#[test]
fn a_panic_becomes_a_status_and_each_thread_has_its_own_message() {
    let status = guard(|| panic!("a zero \0 and the number {}", 6 * 7));
    std::thread::spawn(|| {
        assert_eq!(message(), "");
        invalid(tileconv_plan_load(None), "null");
    })
    .join()
    .unwrap();
    ok(tileconv_plan_destroy(None));
    fails(status, TILECONV_INTERNAL_ERROR, "a bug in tileconv: a zero \\0 and the number 42");
}
