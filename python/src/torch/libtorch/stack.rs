//! The arguments and results of a kernel, in the stable ABI's slots of 64 bits.

use std::ffi::CStr;

use tinyvec::TinyVec;

use super::{Failed, Handle, Stable, Tensor, libtorch, output};

/// A list argument. Nobody has checked its length or its values.
pub type Integers = TinyVec<[i64; 3]>;

/// Takes over a kernel's arguments, one after another.
///
/// # Safety
///
/// The caller of each method promises that the operator's schema has that type in the next slot.
pub struct Stack {
    slots: *mut u64,
    taken: usize,
}

impl Stack {
    pub fn new(slots: *mut u64) -> Self {
        Self { slots, taken: 0 }
    }

    pub unsafe fn integer(&mut self) -> i64 {
        self.taken += 1;
        // SAFETY: the schema has this slot.
        unsafe { self.slots.add(self.taken - 1).read() as i64 }
    }

    pub unsafe fn boolean(&mut self) -> bool {
        // SAFETY: the schema has this slot.
        unsafe { self.integer() as u8 != 0 }
    }

    pub unsafe fn float(&mut self) -> f64 {
        // SAFETY: the schema has this slot.
        f64::from_bits(unsafe { self.integer() } as u64)
    }

    pub unsafe fn string(&mut self) -> String {
        let Stable { torch_string_c_str, torch_delete_string, .. } = libtorch().stable;
        // SAFETY: the slot owns a string, whose characters end with a zero and live as long as it.
        unsafe {
            let string = self.integer() as Handle;
            let characters = output(|out| torch_string_c_str(string, out));
            let text = characters.map(|start| CStr::from_ptr(start).to_string_lossy().into_owned());
            let _ = torch_delete_string(string);
            text.unwrap_or_default()
        }
    }

    pub unsafe fn tensor(&mut self) -> Tensor {
        // SAFETY: the slot owns a tensor.
        Tensor(unsafe { self.integer() } as Handle)
    }

    /// A list of integers or of booleans.
    pub unsafe fn integers(&mut self) -> Integers {
        let Stable { torch_list_size, torch_list_get_item, torch_delete_list, .. } =
            libtorch().stable;
        // SAFETY: the slot owns a list, on which none of these calls can fail.
        unsafe {
            let list = self.integer() as Handle;
            let length = output(|out| torch_list_size(list, out)).unwrap_or(0);
            let item = |index| output(|out| torch_list_get_item(list, index, out)).unwrap_or(0);
            let values = (0..length).map(|index| item(index) as i64).collect();
            let _ = torch_delete_list(list);
            values
        }
    }

    /// An optional value of the type that `take` takes.
    pub unsafe fn optional<T>(&mut self, take: unsafe fn(&mut Self) -> T) -> Option<T> {
        // SAFETY: the slot is zero, or owns a cell that holds one more slot.
        unsafe {
            let cell = self.integer() as *mut u64;
            (!cell.is_null()).then(|| {
                let value = take(&mut Self::new(cell));
                (libtorch().stable.operator_delete)(cell);
                value
            })
        }
    }

    /// Hands over the results, once every argument is taken.
    pub unsafe fn finish<const N: usize>(self, results: [Tensor; N]) {
        // SAFETY: the schema has `N` results, and the stack has room for them.
        unsafe { self.slots.cast::<[u64; N]>().write(results.map(|t| t.into_raw() as u64)) }
    }

    /// Hands over the only result, once every argument is taken.
    pub unsafe fn finish_with(self, slot: u64) {
        // SAFETY: the schema has one result, of the type that the slot holds.
        unsafe { self.slots.write(slot) }
    }
}

/// A value that can be given to libtorch, as an argument or a result.
pub trait Slot {
    /// The slot that owns the value.
    fn into_slot(self) -> Result<u64, Failed>;
}

impl Slot for u64 {
    fn into_slot(self) -> Result<u64, Failed> {
        Ok(self)
    }
}

impl Slot for Tensor {
    fn into_slot(self) -> Result<u64, Failed> {
        Ok(self.into_raw() as u64)
    }
}

impl Slot for &Tensor {
    fn into_slot(self) -> Result<u64, Failed> {
        self.share()?.into_slot()
    }
}

impl Slot for &str {
    fn into_slot(self) -> Result<u64, Failed> {
        let new = libtorch().stable.torch_new_string_handle;
        // SAFETY: libtorch copies this many bytes.
        output(|out| unsafe { new(self.as_ptr(), self.len(), out) }).map(|string| string as u64)
    }
}

impl<T: Slot> Slot for Option<T> {
    fn into_slot(self) -> Result<u64, Failed> {
        let Some(value) = self.map(T::into_slot).transpose()? else { return Ok(0) };
        // SAFETY: the new cell has room for one slot.
        unsafe {
            let cell = (libtorch().stable.operator_new)(size_of::<u64>());
            cell.write(value);
            Ok(cell as u64)
        }
    }
}

impl<T: Slot> Slot for Vec<T> {
    fn into_slot(self) -> Result<u64, Failed> {
        let Stable { torch_new_list_reserve_size: new, torch_list_push_back: push, .. } =
            libtorch().stable;
        // SAFETY: the function only allocates.
        let list = output(|out| unsafe { new(self.len(), out) })?;
        for item in self {
            // SAFETY: the list is live, and takes the item over.
            unsafe { push(list, item.into_slot()?) }.check()?;
        }
        Ok(list as u64)
    }
}
