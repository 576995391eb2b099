//! The parameter of a kernel: bytes packed by C's rules, with a name and a type for each slot.
//!
//! A plan shows what each of its launches hands to the driver. Pointers, alpha and beta are
//! unbound until a launch fills them in a copy.
//!
//! ```
#![doc = example_setup!()]
//! for launch in plan.launches() {
//!     println!("{} on {:?} blocks:\n{}", launch.symbol, launch.grid, launch.arguments);
//!     assert!(launch.arguments.bytes().is_err());
//! }
//! # Ok::<(), tileconv::Error>(())
//! ```
//!
//! Arguments for any other kernel are packed in the same way:
//!
//! ```
//! use tileconv::arguments::{KernelArguments, Pointer};
//!
//! let mut arguments = KernelArguments::new();
//! arguments.append("count", 23_i32)?;
//! arguments.append_unbound::<Pointer>("output")?;
//! arguments.bind("output", Pointer(0x1000))?;
//! assert_eq!(arguments.bytes()?.len(), 16); // Four bytes of zeros align the pointer.
//! assert_eq!(arguments.slots().next().unwrap().get(), Ok(23_i32));
//! # Ok::<(), tileconv::Error>(())
//! ```

#[doc(inline)]
pub use crate::model::args::{
    ArgumentError, KernelArguments, Pointer, Scalar, ScalarType, Slot, Source,
};
