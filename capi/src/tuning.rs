//! Choosing an instance by measurement.

use std::mem::MaybeUninit;
use std::time::Duration;

use tileconv::tuning::TuneOptions;

use crate::arguments::{Growable, required, sized};
use crate::description;
use crate::dispatcher::tileconv_dispatcher;
use crate::problem::tileconv_problem;
use crate::status::tileconv_status::TILECONV_DEVICE_FAILURE;
use crate::status::{Failure, guard, tileconv_status};

/// The limits of one search.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tileconv_tune_options {
    /// `sizeof(tileconv_tune_options)`.
    pub size: usize,
    /// No candidate is started after this time, once one has succeeded. 0 means 10 seconds.
    pub milliseconds: u64,
    /// Points to the most workspace of a candidate, in bytes. If null, 256 MiB, or twice that of the
    /// present plan if that is more.
    pub workspace_limit: *const usize,
}

// SAFETY: the struct starts with its size, and holds only numbers and pointers that may be null.
unsafe impl Growable for tileconv_tune_options {
    const FIRST_SIZE: usize = 24;
}

/// Checks and times the instances that serve `problem`, on buffers of its own. Later plans take the
/// fastest, and it is saved to the tuning file if there is one. It waits for the whole device, so
/// it must not run during a capture. `time_us` receives the best time. It and `options` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tileconv_tune(
    dispatcher: Option<&tileconv_dispatcher>,
    problem: *const tileconv_problem,
    options: *const tileconv_tune_options,
    time_us: Option<&mut MaybeUninit<f64>>,
) -> tileconv_status {
    // SAFETY: the caller keeps the header's rules.
    guard(|| unsafe {
        let (dispatcher, given) = (required("dispatcher", dispatcher)?, sized("options", options)?);
        let workspace_limit = given.workspace_limit.as_ref().map(|&bytes| bytes as u64);
        let mut options = TuneOptions { workspace_limit, ..TuneOptions::default() };
        if given.milliseconds > 0 {
            options.time_budget = Duration::from_millis(given.milliseconds);
        }
        let tuning = dispatcher.0.tune(&description::read(problem, &dispatcher.0)?, &options)?;
        let best_us = tuning.best().and_then(|best| best.time_us()).ok_or_else(|| {
            let first = tuning.candidates.first().and_then(|first| first.outcome.as_ref().err());
            let cause = first.map_or(String::new(), |cause| format!("; the first: {cause}"));
            Failure(TILECONV_DEVICE_FAILURE, format!("no candidate succeeded{cause}"))
        })?;
        if let Some(out) = time_us {
            out.write(best_us);
        }
        Ok(())
    })
}
