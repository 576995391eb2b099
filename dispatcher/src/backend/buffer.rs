//! Device memory.

use std::fmt;
use std::sync::Arc;

use super::{Device, Handle, Owned};
use crate::plan::same_device;
use crate::{Error, Result};

/// A range of bytes on a device. Clones and slices share the memory, which is freed with the last
/// of them. Transfers wait for all of the device's work, and are complete when they return.
#[derive(Clone)]
pub struct Buffer {
    memory: Arc<Owned>,
    device: Device,
    offset: u64,
    len: u64,
}

impl Buffer {
    pub(super) fn new(device: &Device, memory: Owned, len: u64) -> Self {
        Self { memory: Arc::new(memory), device: device.clone(), offset: 0, len }
    }

    /// Wraps memory that someone else allocated, and will free.
    ///
    /// # Safety
    ///
    /// `device` must be able to read and write the `len` bytes at `address` until this buffer, its
    /// clones and its slices are dropped and the launches that use them have finished. On the host,
    /// the bytes must be initialised, and nothing else may use them during a launch or a transfer.
    pub unsafe fn from_raw(device: &Device, address: u64, len: u64) -> Self {
        Self::new(device, Owned::foreign(Handle(address)), len)
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The address of its first byte, on its device.
    pub fn address(&self) -> u64 {
        self.memory.handle.0 + self.offset
    }

    /// Its size in bytes.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The `length` bytes that start `offset` bytes in.
    pub fn slice(&self, offset: u64, length: u64) -> Result<Self> {
        self.check(offset, length)?;
        Ok(Self { offset: self.offset + offset, len: length, ..self.clone() })
    }

    /// Copies `bytes` to the start of the buffer.
    pub fn upload(&self, bytes: &[u8]) -> Result<()> {
        self.check(0, bytes.len() as u64)?;
        // SAFETY: the range was just checked, and `self` keeps the memory alive.
        unsafe { self.device.backend().upload(Handle(self.address()), bytes) }
    }

    /// Fills `bytes` from the start of the buffer.
    pub fn download(&self, bytes: &mut [u8]) -> Result<()> {
        self.check(0, bytes.len() as u64)?;
        // SAFETY: the range was just checked, and `self` keeps the memory alive.
        unsafe { self.device.backend().download(Handle(self.address()), bytes) }
    }

    /// Copies `source`, a buffer of the same device, to the start of this one. Where the two
    /// overlap, the result is unspecified.
    pub fn copy_from(&self, source: &Self) -> Result<()> {
        same_device("the source", &source.device, &self.device)?;
        self.check(0, source.len)?;
        let (to, from) = (Handle(self.address()), Handle(source.address()));
        // SAFETY: both ranges are on this device and within buffers that keep their memory alive.
        unsafe { self.device.backend().copy(to, from, source.len) }
    }

    /// A copy of all its bytes.
    pub fn to_vec(&self) -> Result<Vec<u8>> {
        let (mut bytes, len) = (Vec::new(), self.len as usize);
        bytes.try_reserve_exact(len).map_err(|_| Error::HostMemory { bytes: self.len })?;
        bytes.resize(len, 0);
        self.download(&mut bytes).map(|()| bytes)
    }

    /// Sets every byte to `value`. 0xFF makes NaNs of every element type.
    pub fn fill(&self, value: u8) -> Result<()> {
        // SAFETY: the range is the buffer's own, and `self` keeps the memory alive.
        unsafe { self.device.backend().fill(Handle(self.address()), self.len, value) }
    }

    fn check(&self, offset: u64, length: u64) -> Result<()> {
        match offset.checked_add(length) {
            Some(end) if end <= self.len => Ok(()),
            _ => Err(Error::OutOfBounds { offset, length, size: self.len }),
        }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes at {:#x} on {})", self.len, self.address(), self.device)
    }
}
