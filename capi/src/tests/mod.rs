//! The C functions, called as C calls them, on the host.
#![allow(clippy::undocumented_unsafe_blocks, reason = "the tests pass what the header asks for")]

mod eight_bit;
mod epilogues;
mod refusals;
mod terms;
mod uses;

use std::ffi::CStr;
use std::mem::{MaybeUninit, zeroed};
use std::ptr::null;

use tileconv::Element;

use crate::description::*;
use crate::dispatcher::*;
use crate::launch::*;
use crate::plan::*;
use crate::problem::*;
use crate::status::tileconv_status::*;
use crate::status::*;
use crate::tensor::*;

#[test]
fn the_header_is_what_the_sources_generate() {
    let folder = env!("CARGO_MANIFEST_DIR");
    let config = cbindgen::Config::from_file(format!("{folder}/cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new().with_config(config);
    let mut header = Vec::new();
    builder.with_src(format!("{folder}/src/lib.rs")).generate().unwrap().write(&mut header);
    let header = String::from_utf8(header).unwrap();
    expect_test::expect_file![format!("{folder}/include/tileconv.h")].assert_eq(&header);
}

fn message() -> String {
    unsafe { CStr::from_ptr(tileconv_last_message()) }.to_str().unwrap().to_owned()
}

#[track_caller]
fn ok(status: tileconv_status) {
    assert_eq!(status, TILECONV_OK, "{}", message());
}

#[track_caller]
fn fails(status: tileconv_status, expected: tileconv_status, cause: &str) {
    let message = message();
    assert!(
        status == expected && message.contains(cause),
        "{status:?}, `{message}`; not `{cause}`"
    );
}

/// The result that a successful `call` stores.
#[track_caller]
fn stored<T>(call: impl FnOnce(Option<&mut MaybeUninit<T>>) -> tileconv_status) -> T {
    let mut out = MaybeUninit::uninit();
    ok(call(Some(&mut out)));
    unsafe { out.assume_init() }
}

/// A struct that starts with its size, with all else zero.
fn blank<T>() -> T {
    let mut value: T = unsafe { zeroed() };
    unsafe { (&raw mut value).cast::<usize>().write(size_of::<T>()) };
    value
}

fn host(settings: *const tileconv_settings) -> Box<tileconv_dispatcher> {
    stored(|out| unsafe { tileconv_dispatcher_create(c"host".as_ptr(), settings, out) }).unwrap()
}

fn tensor(name: &'static CStr, extents: &[u64]) -> tileconv_tensor {
    let (name, dtype, layout) = (name.as_ptr(), TILECONV_DTYPE_FP32, TILECONV_LAYOUT_NCHW);
    let mut tensor =
        tileconv_tensor { name, dtype, layout, rank: extents.len(), ..unsafe { zeroed() } };
    tensor.extents[..extents.len()].copy_from_slice(extents);
    tensor
}

/// Two channels of three values, and two depthwise filters of two taps.
fn layer() -> Vec<tileconv_tensor> {
    vec![tensor(c"x", &[1, 2, 3]), tensor(c"w", &[2, 1, 2]), tensor(c"y", &[1, 2, 2])]
}

fn problem(tensors: &[tileconv_tensor]) -> tileconv_problem {
    let (tensors, tensor_count) = (tensors.as_ptr(), tensors.len());
    tileconv_problem { tensors, tensor_count, groups: 2, ..blank() }
}

/// A plan for tensors anywhere in memory, which needs no workspace.
fn plan(problem: &tileconv_problem) -> Box<tileconv_plan> {
    let (dispatcher, workspace_limit) = (host(null()), &0);
    let options = tileconv_plan_options { workspace_limit, alignment: 1, ..blank() };
    let plan =
        stored(|out| unsafe { tileconv_plan_create(Some(&dispatcher), problem, &options, out) });
    ok(tileconv_dispatcher_destroy(Some(dispatcher)));
    plan.unwrap()
}

fn buffer<T: Element>(name: &'static CStr, values: &mut [T]) -> tileconv_buffer {
    let (address, bytes) = (values.as_mut_ptr().cast_const().cast(), size_of_val(values));
    tileconv_buffer { name: name.as_ptr(), address, bytes }
}

fn bindings(buffers: &[tileconv_buffer]) -> tileconv_bindings {
    tileconv_bindings { buffers: buffers.as_ptr(), buffer_count: buffers.len(), ..blank() }
}

/// The status of planning `problem`, after which a handle must exist only on success.
fn planning(problem: *const tileconv_problem) -> tileconv_status {
    let mut plan = MaybeUninit::<Option<Box<tileconv_plan>>>::uninit();
    unsafe {
        plan.as_mut_ptr().cast::<usize>().write(8);
        let status = tileconv_plan_create(Some(&host(null())), problem, null(), Some(&mut plan));
        assert_eq!(plan.assume_init().is_some(), status == TILECONV_OK);
        status
    }
}

/// Launches `plan` on `buffers`, with the workspace that it asks for.
#[track_caller]
fn launch_with_workspace(plan: &tileconv_plan, buffers: &[tileconv_buffer]) {
    let workspace_bytes = stored(|out| tileconv_plan_workspace_bytes(Some(plan), out));
    let memory = plan.plan.device().allocate(workspace_bytes as u64).unwrap();
    let workspace = std::ptr::with_exposed_provenance_mut(memory.address() as usize);
    let bindings = tileconv_bindings { workspace, workspace_bytes, ..bindings(buffers) };
    ok(unsafe { tileconv_plan_launch(Some(plan), &bindings) });
}
