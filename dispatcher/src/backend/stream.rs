//! Queues of launches.

use std::ffi::c_void;
use std::fmt;

use super::{Device, Handle, Owned};
use crate::Result;

/// A queue whose launches run in order. On the host every launch is complete when it returns.
pub struct Stream {
    stream: Owned,
    device: Device,
}

impl Stream {
    pub(super) fn new(device: &Device, stream: Owned) -> Self {
        Self { stream, device: device.clone() }
    }

    /// Wraps a `CUstream` or `hipStream_t` that someone else created, and will destroy.
    ///
    /// # Safety
    ///
    /// `stream` must belong to `device` (with CUDA, to its primary context) and outlive the result.
    pub unsafe fn from_raw(device: &Device, stream: *mut c_void) -> Self {
        Self::new(device, Owned::foreign(Handle::of(stream)))
    }

    /// The driver's handle; null on the host.
    pub fn as_raw(&self) -> *mut c_void {
        self.handle().pointer()
    }

    /// The device that it belongs to.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Waits for its launches, and reports a kernel that failed.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is this device's, and lives as long as `self`.
        unsafe { self.device.backend().synchronize_stream(self.handle()) }
    }

    pub(super) fn handle(&self) -> Handle {
        self.stream.handle
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream({:p} on {})", self.as_raw(), self.device)
    }
}
