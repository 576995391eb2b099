//! Where the elements of one tensor lie.

use crate::{Layout, Operand};

/// The extents and element strides of one tensor, in the order outer (batch, or output channel
/// for weights), channel, depth, height, width. An axis of extent 1 has stride 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct View {
    /// The caller's buffer that holds the tensor.
    pub operand: Operand,
    /// The extent of each axis.
    pub shape: [u64; 5],
    /// Strides in elements.
    pub strides: [u64; 5],
}

impl View {
    /// A packed channels-last tensor.
    pub fn channels_last(operand: Operand, shape: [u64; 5]) -> Self {
        let [_, c, d, h, w] = shape;
        let packed = [d * h * w * c, 1, h * w * c, w * c, c];
        let strides = std::array::from_fn(|a| if shape[a] > 1 { packed[a] } else { 0 });
        Self { operand, shape, strides }
    }

    /// Exchanges axes `a` and `b`, which moves no element.
    pub fn swap_axes(&mut self, a: usize, b: usize) {
        self.shape.swap(a, b);
        self.strides.swap(a, b);
    }

    /// The number of logical elements.
    pub fn elements(&self) -> u64 {
        self.shape.iter().product()
    }

    /// The elements from the first to the last, gaps included.
    pub fn span(&self) -> u64 {
        match self.elements() {
            0 => 0,
            _ => 1 + (0..5).map(|a| (self.shape[a] - 1) * self.strides[a]).sum::<u64>(),
        }
    }

    /// A bound on the offsets within one image, of coordinates up to `extents`.
    pub fn reach(&self, extents: [u64; 3]) -> u64 {
        let spatial = |a: usize| extents[a].saturating_mul(self.strides[2 + a]);
        (0..3).map(spatial).fold(self.shape[1] * self.strides[1], u64::saturating_add)
    }

    /// The number of elements in one channel.
    pub fn pixels(&self) -> u64 {
        self.shape[0] * self.shape[2] * self.shape[3] * self.shape[4]
    }

    /// Whether two elements may share an address. Axes must nest, each stride passing the span of
    /// the smaller ones, as they do in every slice or permutation of a packed tensor.
    pub fn overlaps_itself(&self) -> bool {
        let mut axes = [0, 1, 2, 3, 4];
        axes.sort_by_key(|&a| self.strides[a]);
        let nest = |span: u64, a: usize| {
            (self.strides[a] >= span).then(|| span + (self.shape[a] - 1) * self.strides[a])
        };
        self.elements() > 0
            && axes.into_iter().filter(|&a| self.shape[a] > 1).try_fold(1, nest).is_none()
    }

    /// The stride from one pixel or tap to the next, if that is the same across all their borders.
    pub fn pixel_pitch(&self) -> Option<u64> {
        let mut axes = [4, 3, 2, 0].into_iter().filter(|&a| self.shape[a] > 1).peekable();
        let pitch = axes.peek().map_or(0, |&a| self.strides[a]);
        axes.try_fold(pitch, |next, a| (self.strides[a] == next).then(|| next * self.shape[a]))?;
        Some(pitch)
    }

    /// Whether the pixels of each channel of an image are adjacent.
    pub fn has_packed_planes(&self) -> bool {
        let [.., height, width] = self.shape;
        let packed = [height * width, width, 1];
        (2..5).all(|a| self.shape[a] == 1 || self.strides[a] == packed[a - 2])
    }

    /// Whether the tensor belongs to a class of layouts. It may belong to all three.
    pub fn is(&self, layout: Layout) -> bool {
        match layout {
            Layout::Nhwc => self.strides[1] == 1 || self.shape[1] == 1,
            Layout::Nchw => self.strides[4] == 1 || self.shape[4] == 1,
            Layout::Strided => true,
        }
    }
}
