//! The tensors of a graph.

use crate::{DType, Layout};

/// The number under which a [`VariantPack`](super::VariantPack) holds a tensor's buffer.
///
/// See the example of the [module](super).
pub type Uid = i64;

/// A tensor of one [`Graph`](super::Graph), which it indexes.
///
/// See the example of [`Graph`](super::Graph).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TensorId {
    pub(super) graph: u64,
    pub(super) index: usize,
}

/// The description of a tensor. Building a graph fills in what is left open.
///
/// See the example of [`Graph`](super::Graph).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tensor {
    /// The tensor's name in error messages.
    pub name: String,
    /// PyTorch's logical shape, whatever the layout. If empty, its node infers it.
    pub dims: Vec<u64>,
    /// Element strides, in the order of `dims`. If empty, an input is packed in the
    /// [graph's layout](super::Graph::layout), the output is packed like the convolution's first
    /// input, and the input of an add lies like the output.
    pub strides: Vec<u64>,
    /// The element type. By default it is the graph's, but fp32 for a sum, and that of dw for the
    /// bias's gradient.
    pub dtype: Option<DType>,
    /// The key in a variant pack: by default the least number from 1 on that is free.
    pub uid: Option<Uid>,
    /// Whether the tensor is one of the graph's results, which are stored.
    pub is_output: bool,
}

impl Tensor {
    /// A tensor with nothing set but its name and its dims.
    pub fn new(name: impl Into<String>, dims: &[u64]) -> Self {
        let (name, dims) = (name.into(), dims.to_vec());
        Self { name, dims, strides: Vec::new(), dtype: None, uid: None, is_output: false }
    }

    /// Sets the strides.
    #[must_use]
    pub fn with_strides(self, strides: &[u64]) -> Self {
        Self { strides: strides.to_vec(), ..self }
    }

    /// Sets the UID.
    #[must_use]
    pub fn with_uid(self, uid: Uid) -> Self {
        Self { uid: Some(uid), ..self }
    }

    /// Sets the element type.
    #[must_use]
    pub fn with_dtype(self, dtype: DType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    /// Whether the dims are K or 1,K,1,...
    pub(super) fn is_per_channel(&self) -> bool {
        match &self.dims[..] {
            [1, _, rest @ ..] => rest.iter().all(|&extent| extent == 1),
            dims => dims.len() == 1,
        }
    }

    /// The packed layout that the tensor is nearest to, if it has strides.
    pub(super) fn layout(&self) -> Option<Layout> {
        let ([_, channels, extents @ ..], [_, channel, steps @ .., last]) =
            (&self.dims[..], &self.strides[..])
        else {
            return None;
        };
        // The stride along an extent of 1 may be anything.
        let axes = extents.iter().zip(steps.iter().chain([last]));
        let pixel = axes.filter(|(extent, _)| **extent > 1).last().map_or(last, |(_, step)| step);
        Some(if *channel > 1 || pixel < channels { Layout::Nchw } else { Layout::Nhwc })
    }

    /// Whether the elements lie at `strides`, of which those along an extent of 1 say nothing.
    pub(super) fn lies_at(&self, strides: &[u64]) -> bool {
        let mut axes = self.dims.iter().zip(&self.strides).zip(strides);
        self.strides.is_empty()
            || self.strides.len() == strides.len()
                && axes.all(|((&extent, a), b)| extent <= 1 || a == b)
    }
}
