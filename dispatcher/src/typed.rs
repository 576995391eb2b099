//! Device memory whose elements have a Rust type.

use std::marker::PhantomData;
use std::ops::Deref;

use zerocopy::IntoBytes;

use crate::{Buffer, DType, Device, Result, bf16, f16};

/// A type that tensors are made of: [`struct@f16`], [`bf16`], `f32`, `i8` or `i32`. The 8-bit
/// floats go in a plain [`Buffer`].
///
/// ```
/// use tileconv::{DType, Element, bf16};
///
/// assert_eq!(bf16::DTYPE, DType::Bf16);
/// ```
pub trait Element: sealed::Plain {
    /// What a [`Problem`](crate::Problem) calls this type.
    const DTYPE: DType;
}

mod sealed {
    pub trait Plain:
        Copy + zerocopy::FromBytes + zerocopy::IntoBytes + zerocopy::Immutable
    {
    }
}

macro_rules! elements {
    ($($type:ty => $dtype:ident),+) => {$(
        impl sealed::Plain for $type {}

        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }
    )+};
}
elements!(f16 => Fp16, bf16 => Bf16, f32 => Fp32, i8 => Int8, i32 => Int32);

/// Values of one type on a device. It goes wherever a [`Buffer`] does, and a problem of another
/// element type refuses it. Clones share the memory.
///
/// ```
/// use tileconv::{Device, DeviceSpec, TypedBuffer, f16};
///
/// let device = Device::open(DeviceSpec::Auto)?;
/// let buffer = TypedBuffer::zeros(&device, 3)?;
/// buffer.upload(&[f16::ONE, f16::MAX])?;
/// assert_eq!(buffer.to_vec()?, [f16::ONE, f16::MAX, f16::ZERO]);
/// # Ok::<(), tileconv::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct TypedBuffer<T> {
    bytes: Buffer,
    element: PhantomData<T>,
}

impl<T: Element> TypedBuffer<T> {
    /// A buffer of `len` zeros.
    pub fn zeros(device: &Device, len: usize) -> Result<Self> {
        device.allocate(len.saturating_mul(size_of::<T>()) as u64).map(Self::new)
    }

    /// A buffer that holds a copy of `values`, which are in the order of the problem's layout.
    pub fn from_slice(device: &Device, values: &[T]) -> Result<Self> {
        device.upload(values.as_bytes()).map(Self::new)
    }

    fn new(mut bytes: Buffer) -> Self {
        bytes.dtype = Some(T::DTYPE);
        Self { bytes, element: PhantomData }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.bytes.len() as usize / size_of::<T>()
    }

    /// Whether the buffer has no elements.
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Copies `values` to the start of the buffer.
    pub fn upload(&self, values: &[T]) -> Result<()> {
        self.bytes.upload(values.as_bytes())
    }

    /// Fills `values` from the start of the buffer.
    pub fn download(&self, values: &mut [T]) -> Result<()> {
        self.bytes.download(values.as_mut_bytes())
    }

    /// A copy of all the buffer's elements.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.bytes.to_values()
    }
}

/// A typed buffer is also a buffer of bytes.
impl<T> Deref for TypedBuffer<T> {
    type Target = Buffer;

    fn deref(&self) -> &Buffer {
        &self.bytes
    }
}
