//! Making a plan, and asking about it.

use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;
use std::sync::OnceLock;

use tileconv::{Plan, PlanOptions};

use crate::arguments::{Growable, create, required, sized, string};
use crate::description;
use crate::dispatcher::tileconv_dispatcher;
use crate::problem::tileconv_problem;
use crate::status::{c_string, guard, tileconv_status};
use crate::tensor::operand;

/// How to compute one problem on one device. Every launch of it gives the same bits.
pub struct tileconv_plan {
    pub(crate) plan: Plan,
    /// The name of the plan's instance, once that was asked for.
    instance: OnceLock<CString>,
}

/// The caller's limits on a plan.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tileconv_plan_options {
    /// `sizeof(tileconv_plan_options)`.
    pub size: usize,
    /// Points to the most workspace in bytes, which may be 0. If null, there is no limit.
    pub workspace_limit: *const usize,
    /// The name or id of the only instance to consider, or null.
    pub instance: *const c_char,
    /// A number of bytes that will divide the address of every tensor. 0 means 16. Only the lowest
    /// set bit counts, so the bitwise or of the addresses will do. Less than 16 is slower.
    pub alignment: u64,
}

// SAFETY: the struct starts with its size, and holds only numbers and pointers that may be null.
unsafe impl Growable for tileconv_plan_options {
    const FIRST_SIZE: usize = 32;
}

/// Chooses an instance for `problem`: by a rule or a tuning, or else by the cost model. It launches
/// nothing, and asking again is a quick lookup. `options` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tileconv_plan_create(
    dispatcher: Option<&tileconv_dispatcher>,
    problem: *const tileconv_problem,
    options: *const tileconv_plan_options,
    plan: Option<&mut MaybeUninit<Option<Box<tileconv_plan>>>>,
) -> tileconv_status {
    // SAFETY: the caller keeps the header's rules.
    let make = || unsafe {
        let (dispatcher, given) = (required("dispatcher", dispatcher)?, sized("options", options)?);
        let options = PlanOptions {
            workspace_limit: given.workspace_limit.as_ref().map(|&bytes| bytes as u64),
            instance: string(given.instance).map(|name| name.to_string_lossy().into_owned()),
            alignment: Some(given.alignment),
            ..PlanOptions::default()
        };
        let plan = dispatcher.0.plan_with(&description::read(problem, &dispatcher.0)?, &options)?;
        Ok(tileconv_plan { plan, instance: OnceLock::new() })
    };
    guard(|| create("plan", plan, make))
}

/// Releases a plan, or does nothing for null. Its queued launches and captured graphs stay valid.
#[unsafe(no_mangle)]
pub extern "C" fn tileconv_plan_destroy(plan: Option<Box<tileconv_plan>>) -> tileconv_status {
    guard(|| {
        drop(plan);
        Ok(())
    })
}

/// The size of the workspace that a launch needs. At 0 it needs none.
#[unsafe(no_mangle)]
pub extern "C" fn tileconv_plan_workspace_bytes(
    plan: Option<&tileconv_plan>,
    bytes: Option<&mut MaybeUninit<usize>>,
) -> tileconv_status {
    guard(|| {
        required("bytes", bytes)?.write(required("plan", plan)?.plan.workspace_bytes() as usize);
        Ok(())
    })
}

/// The least size of the buffer for the tensor called `name`, or 0 if the problem has none such.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tileconv_plan_tensor_bytes(
    plan: Option<&tileconv_plan>,
    name: *const c_char,
    bytes: Option<&mut MaybeUninit<usize>>,
) -> tileconv_status {
    guard(|| {
        let problem = required("plan", plan)?.plan.problem();
        // SAFETY: the caller keeps the header's rules.
        let wanted = unsafe { operand(name, problem.epilogue()) }?;
        let size = problem.operands().find(|&o| o == wanted).map_or(0, |o| problem.bytes(o));
        required("bytes", bytes)?.write(size as usize);
        Ok(())
    })
}

/// The name of the chosen instance, which is valid as long as the plan.
#[unsafe(no_mangle)]
pub extern "C" fn tileconv_plan_instance(
    plan: Option<&tileconv_plan>,
    name: Option<&mut MaybeUninit<*const c_char>>,
) -> tileconv_status {
    guard(|| {
        let tileconv_plan { plan, instance } = required("plan", plan)?;
        required("name", name)?.write(instance.get_or_init(|| c_string(plan.instance())).as_ptr());
        Ok(())
    })
}

/// Loads the plan's code, which its first launch would otherwise do.
#[unsafe(no_mangle)]
pub extern "C" fn tileconv_plan_load(plan: Option<&tileconv_plan>) -> tileconv_status {
    guard(|| Ok(required("plan", plan)?.plan.load()?))
}
