//! A reference to one of PyTorch's tensors.

use std::mem::ManuallyDrop;
use std::slice;

use super::{ABI_VERSION, Failed, Handle, Stable, libtorch, output};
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

    /// A tensor like this one with another shape and other strides, whose elements nobody may read.
    pub(super) fn reinterpret(&self, view: &View) -> Result<Self, Failed> {
        let (rank, shape, strides) = parts(view);
        let reinterpret = stable().reinterpret_tensor;
        // SAFETY: both lists have `rank` values.
        output(|out| unsafe { reinterpret(self.0, rank, shape, strides, 0, out) }).map(Self)
    }

    /// The sum of each channel, which is the gradient of a bias.
    pub fn channel_sums(&self) -> Result<Self, Failed> {
        let (api, rank) = (stable(), self.get(stable().aoti_torch_get_dim)? as u64);
        // SAFETY: the stack holds the four arguments of the operator's schema, which it takes over,
        // and then its result.
        unsafe {
            let dimensions = output(|out| (api.torch_new_list_reserve_size)(rank as usize, out))?;
            for dimension in (0..rank).filter(|&dimension| dimension != 1) {
                (api.torch_list_push_back)(dimensions, dimension).check()?;
            }
            let optional = (api.operator_new)(size_of::<u64>());
            optional.write(dimensions as u64);
            let mut stack =
                [self.get(api.aoti_torch_new_tensor_handle)? as u64, optional as u64, 0, 0];
            let (name, overload) = (c"aten::sum".as_ptr(), c"dim_IntList".as_ptr());
            (api.torch_call_dispatcher)(name, overload, stack.as_mut_ptr(), ABI_VERSION).check()?;
            Ok(Self(stack[0] as Handle))
        }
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
