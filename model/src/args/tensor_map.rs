//! How Hopper's copy engine (TMA) sees a tensor.

use super::{Argument, Late, Packer, Pointer, Scalar, ScalarType, Type};

/// The description of a tensor and of the box that one copy takes from it.
///
/// A box is [`ROW_BYTES`](Self::ROW_BYTES) of the first axis by [`rows`](Self::rows), and
/// lands in LDS with the 128-byte swizzle. Elements outside the tensor read as zeros.
///
/// Packed arguments hold these members in order, which is what `isa/hopper_host.hpp` reads. The
/// CUDA backend replaces them with the driver's encoding when it launches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TensorMap {
    /// The tensor's first element.
    pub address: Pointer,
    /// The strides, in bytes, of the axes after the first, which is contiguous.
    pub strides: [u64; 4],
    /// The extents of the axes.
    pub extents: [u32; 5],
    /// The number of axes.
    pub rank: u32,
    /// The rows of a box.
    pub rows: u32,
    /// Without it, rows run along the second axis. With it they run through the window of each
    /// axis but the first and the last, and then along the last (im2col).
    pub windows: Option<[Window; 3]>,
    /// 2, or 4 for fp32, which a copy rounds to TF32.
    pub element_bytes: u32,
}

/// The coordinates `lower`, `lower + step`, ... below `extent + upper` along one axis.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Window {
    /// The first coordinate.
    pub lower: i32,
    /// How far the window ends past the end of the axis.
    pub upper: i32,
    /// The distance between coordinates; not 0.
    pub step: u32,
}

impl TensorMap {
    /// The bytes in one row of a box.
    pub const ROW_BYTES: u32 = 128;
    /// The size of the packed and of the encoded form.
    pub const BYTES: usize = 128;
    /// Their alignment.
    pub const ALIGNMENT: usize = 64;
    /// The packed form starts with the address and the strides.
    const WIDE_BYTES: usize = 5 * size_of::<u64>();

    /// The bytes from the tensor's first element to the end of its last.
    pub fn span(&self) -> u64 {
        let last = |axis: usize| u64::from(self.extents[axis] - 1) * self.strides[axis - 1];
        u64::from(self.element_bytes) * u64::from(self.extents[0])
            + (1..self.rank as usize).map(last).sum::<u64>()
    }
}

impl Scalar for TensorMap {
    const TYPE: ScalarType = ScalarType::TensorMap;

    fn write(self, bytes: &mut [u8]) {
        let (wide, narrow) = bytes.split_at_mut(Self::WIDE_BYTES);
        let slots = wide.chunks_exact_mut(size_of::<u64>());
        let values = [self.address.0].into_iter().chain(self.strides);
        slots.zip(values).for_each(|(slot, value)| value.write(slot));

        narrow.fill(0);
        let windows = self.windows.unwrap_or_default();
        let windows = windows.map(|w| [w.lower as u32, w.upper as u32, w.step]);
        let mut slots = narrow.chunks_exact_mut(size_of::<u32>());
        let counts = [self.rank, self.rows];
        for values in [&self.extents, &counts[..], windows.as_flattened(), &[self.element_bytes]] {
            values.iter().zip(&mut slots).for_each(|(value, slot)| value.write(slot));
        }
    }

    fn read(bytes: &[u8]) -> Self {
        let wide = |index: usize| u64::read(&bytes[8 * index..]);
        let narrow = |index: usize| u32::read(&bytes[Self::WIDE_BYTES + 4 * index..]);
        let windows = [7, 10, 13].map(|at| Window {
            lower: narrow(at) as i32,
            upper: narrow(at + 1) as i32,
            step: narrow(at + 2),
        });
        Self {
            address: Pointer(wide(0)),
            strides: [1, 2, 3, 4].map(wide),
            extents: [0, 1, 2, 3, 4].map(narrow),
            rank: narrow(5),
            rows: narrow(6),
            windows: (windows[0].step != 0).then_some(windows),
            element_bytes: narrow(16),
        }
    }
}

/// A tensor map whose address each launch may set anew.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LateMap {
    pub address: Late<Pointer>,
    pub map: TensorMap,
}

impl Argument for LateMap {
    fn ty() -> Type {
        TensorMap::ty()
    }

    fn pack_into(&self, packer: &mut Packer<'_>) {
        match self.address {
            Late::From(source) => packer.put(Some(self.map), Some(source)),
            Late::Fixed(address) => TensorMap { address, ..self.map }.pack_into(packer),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::args::{KernelStruct, Source, Sources, kernel_struct};

    kernel_struct! { Parameter { first: u8, map: LateMap, } }

    #[test]
    fn a_launch_binds_the_address_and_keeps_the_rest() {
        let windows = Some([1, 2, 3].map(|step| Window { lower: -1, upper: 4, step }));
        let (strides, extents) = ([16, 32, 48, 1 << 35], [5, 6, 7, 8, 9]);
        let map = TensorMap {
            address: Pointer(0),
            strides,
            extents,
            rank: 5,
            rows: 66,
            windows,
            element_bytes: 4,
        };
        let address = Late::From(Source::Workspace(0));
        let packed = Parameter { first: 1, map: LateMap { address, map } }.pack();
        assert!(packed.bytes().is_err());

        let mut room = [std::mem::MaybeUninit::uninit(); 192];
        let copy = packed
            .bind_copy(&Sources { workspace: 4096, ..Sources::default() }, &mut room)
            .unwrap();
        let offsets = packed.tensor_maps().to_vec();
        assert_eq!((offsets, packed.size(), Parameter::layout().size), (vec![64], 192, 192));
        let bound = TensorMap::read(&copy[64..]);
        assert_eq!(bound, TensorMap { address: Pointer(4096), ..map });
    }
}
