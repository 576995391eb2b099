//! A reference to one of PyTorch's tensors.

use std::mem::ManuallyDrop;
use std::slice;

use super::{Failed, Handle, Slot, Stable, libtorch, output};
use crate::layer::{View, list};

/// The device of a tensor and its element type, in libtorch's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    pub device_type: i32,
    pub index: i32,
    pub dtype: i32,
}

/// An owned `AtenTensorHandle`, which is the address of an `at::Tensor`.
#[repr(transparent)]
pub struct Tensor(pub(super) Handle);

fn stable() -> &'static Stable {
    &libtorch().stable
}

impl Tensor {
    /// A tensor from PyTorch's allocator. Work on the current stream may outlive it.
    pub fn empty(location: Location, view: &View) -> Result<Self, Failed> {
        let Location { device_type, index, dtype } = location;
        let (rank, shape, strides) = parts(view);
        let empty = stable().aoti_torch_empty_strided;
        // SAFETY: both lists have `rank` values.
        output(|out| unsafe { empty(rank, shape, strides, dtype, device_type, index, out) })
            .map(Self)
    }

    /// The undefined tensor, which stands for a result that nobody asked for.
    pub fn undefined() -> Result<Self, Failed> {
        // SAFETY: the function takes nothing.
        output(|out| unsafe { (stable().aoti_torch_new_uninitialized_tensor)(out) }).map(Self)
    }

    /// What a function of a tensor alone gives.
    fn get<T: Default>(
        &self,
        function: unsafe extern "C-unwind" fn(Handle, &mut T) -> super::Status,
    ) -> Result<T, Failed> {
        // SAFETY: the handle is live, and these functions only read.
        output(|out| unsafe { function(self.0, out) })
    }

    pub fn is_defined(&self) -> bool {
        self.get(stable().aoti_torch_is_defined).unwrap_or(false)
    }

    pub fn location(&self) -> Result<Location, Failed> {
        Ok(Location {
            device_type: self.get(stable().aoti_torch_get_device_type)?,
            index: self.get(stable().aoti_torch_get_device_index)?,
            dtype: self.get(stable().aoti_torch_get_dtype)?,
        })
    }

    /// The shape and the strides. It fails beyond five dimensions.
    pub fn view(&self) -> Result<View, Failed> {
        let rank = self.get(stable().aoti_torch_get_dim)? as usize;
        let read = |function| {
            let values: *const i64 = self.get(function)?;
            // SAFETY: the tensor owns `rank` values there, and the address is never null.
            list(unsafe { slice::from_raw_parts(values, rank) }).ok_or(Failed)
        };
        let Stable { aoti_torch_get_sizes, aoti_torch_get_strides, .. } = *stable();
        Ok(View { shape: read(aoti_torch_get_sizes)?, strides: read(aoti_torch_get_strides)? })
    }

    /// The address of the first element.
    pub fn address(&self) -> Result<u64, Failed> {
        self.get(stable().torch_get_const_data_ptr).map(|address| address as u64)
    }

    /// A new tensor with the same values, lying as `view` says.
    pub fn copy(&self, view: &View) -> Result<Self, Failed> {
        let copy = Self::empty(self.location()?, view)?;
        // SAFETY: both handles are live, and the function checks the shapes.
        unsafe { (stable().aoti_torch_copy_)(copy.0, self.0, 0) }.check().map(|()| copy)
    }

    /// `F.pad` with zeros.
    pub fn padded(&self, pad: &[i64]) -> Result<Self, Failed> {
        let (function, mode) = (stable().aoti_torch_aten_pad, c"constant".as_ptr());
        // SAFETY: the handle is live, and the list has this length.
        output(|out| unsafe { function(self.0, pad.as_ptr(), pad.len() as i64, mode, &0.0, out) })
            .map(Self)
    }

    /// A tensor like this one with another shape and other strides, whose elements nobody may read.
    pub(super) fn reinterpret(&self, view: &View) -> Result<Self, Failed> {
        let (rank, shape, strides) = parts(view);
        let reinterpret = stable().reinterpret_tensor;
        // SAFETY: both lists have `rank` values.
        output(|out| unsafe { reinterpret(self.0, rank, shape, strides, 0, out) }).map(Self)
    }

    /// The sum of each channel, which is the gradient of a bias.
    pub fn channel_sums(&self) -> Result<Self, Failed> {
        let rank = self.get(stable().aoti_torch_get_dim)? as u64;
        let dimensions: Vec<u64> = (0..rank).filter(|&dimension| dimension != 1).collect();
        let mut slots = [self.into_slot()?, Some(dimensions).into_slot()?, 0, 0];
        // SAFETY: the slots are those of the schema, whose result is a tensor.
        unsafe { libtorch().call(c"aten::sum", c"dim_IntList", &mut slots) }
            .map(|sums| Self(sums as Handle))
    }

    /// Another reference to this tensor.
    pub(super) fn share(&self) -> Result<Self, Failed> {
        self.get(stable().aoti_torch_new_tensor_handle).map(Self)
    }

    /// Moves the tensor into the uninitialised `at::Tensor` at `place`.
    pub(super) unsafe fn move_to(self, place: Handle) {
        let cell = self.into_raw().cast::<u64>();
        // SAFETY: an `at::Tensor` is one pointer, and a handle's comes from C++'s `new`.
        unsafe {
            place.cast::<u64>().write(cell.read());
            (stable().operator_delete)(cell);
        }
    }

    pub(super) fn into_raw(self) -> Handle {
        ManuallyDrop::new(self).0
    }
}

fn parts(view: &View) -> (i64, *const u64, *const u64) {
    (view.shape.len() as i64, view.shape.as_ptr(), view.strides.as_ptr())
}

impl Drop for Tensor {
    fn drop(&mut self) {
        // SAFETY: the handle is owned. Deleting one cannot fail.
        let _ = unsafe { (stable().aoti_torch_delete_tensor_object)(self.0) };
    }
}
