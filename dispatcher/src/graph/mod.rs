//! A convolution and its epilogue as a graph of tensors, in the manner of hipDNN and cuDNN.
//!
//! A graph is only another way to write a [`Problem`](crate::Problem): building it makes one
//! [`Plan`](crate::Plan), chosen as any other is.
//!
//! ```
#![doc = example_setup!()]
//! use tileconv::graph::{Convolution, Graph, Tensor, VariantPack};
//!
//! let mut graph = Graph::new("block", DType::Fp32);
//! graph.layout = Some(Layout::Nhwc);
//! let image = graph.tensor(Tensor::new("x", &[1, 16, 8, 8]).with_uid(1));
//! let filter = graph.tensor(Tensor::new("w", &[16, 8, 3, 3]).with_uid(2));
//! let sum = graph.conv_fprop(image, filter, Convolution::default());
//! let output = graph.activation(sum, tileconv::Activation::Relu6);
//! graph[output].is_output = true;
//!
//! let built = graph.build(&dispatcher)?;
//! let pack = VariantPack::from([(1, &*x), (2, &*w), (built.uid(output), &*y)]);
//! built.execute(&pack, &device.allocate(built.workspace_bytes())?, None)?;
//! assert_eq!(y.to_vec()?[0], 6.0);
//! # Ok::<(), tileconv::Error>(())
//! ```

mod built;
mod chain;
mod convolution;
mod fusion;
mod lower;
mod nodes;
mod tensor;

use std::ops::{Index, IndexMut};
use std::sync::atomic::{AtomicU64, Ordering};

pub use built::{BuiltGraph, VariantPack};
pub use convolution::Convolution;
use nodes::Node;
pub use nodes::Per;
pub use tensor::{Tensor, TensorId, Uid};

pub use crate::error::GraphError;
use crate::{DType, Dispatcher, Error, Layout, PlanOptions, Result};

/// One convolution, with the pointwise nodes and the sums that are fused into it.
/// Nothing is checked until [`validate`](Self::validate) or [`build`](Self::build).
///
/// ```
/// use tileconv::graph::{Convolution, Graph, Tensor};
/// use tileconv::{DType, Layout};
///
/// let mut graph = Graph::new("downsample", DType::Bf16);
/// graph.layout = Some(Layout::Nchw);
/// let x = graph.tensor(Tensor::new("x", &[8, 64, 56, 56]).with_uid(10));
/// let w = graph.tensor(Tensor::new("w", &[128, 64, 2, 2]));
/// let y = graph.conv_fprop(x, w, Convolution::default().stride(&[2, 2]));
/// graph[y].is_output = true;
/// assert_eq!(graph.validate()?[y].dims, [8, 128, 28, 28]);
/// # Ok::<(), tileconv::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Graph {
    /// The graph's name in error messages.
    pub name: String,
    /// The type of the tensors in memory. Parameters, sums and weight gradients may be fp32.
    pub io_type: DType,
    /// How the inputs that have no strides are packed. There is no default: where the layout of
    /// such an input matters and this is not set, the graph is refused.
    pub layout: Option<Layout>,
    /// The least precision of the tensors between nodes: `io_type` or fp32, the default. They are
    /// never stored, so they keep fp32's either way.
    pub intermediate_type: DType,
    /// The type of the accumulators, which must be fp32, the default.
    pub compute_type: DType,
    /// Tells this graph's [`TensorId`]s from those of other graphs.
    serial: u64,
    tensors: Vec<Tensor>,
    nodes: Vec<Node>,
}

impl Graph {
    /// An empty graph.
    pub fn new(name: impl Into<String>, io_type: DType) -> Self {
        static GRAPHS: AtomicU64 = AtomicU64::new(0);
        Self {
            name: name.into(),
            io_type,
            layout: None,
            intermediate_type: DType::Fp32,
            compute_type: DType::Fp32,
            serial: GRAPHS.fetch_add(1, Ordering::Relaxed),
            tensors: Vec::new(),
            nodes: Vec::new(),
        }
    }

    /// Adds an input.
    pub fn tensor(&mut self, tensor: Tensor) -> TensorId {
        self.tensors.push(tensor);
        TensorId { graph: self.serial, index: self.tensors.len() - 1 }
    }

    /// Checks that the graph is one fused convolution. It needs no device. Returns a copy in which
    /// every tensor has its dims and a UID, and those in memory their strides.
    pub fn validate(&self) -> Result<Self> {
        Ok(lower::lower(self)?.graph)
    }

    /// Validates the graph, plans it and loads its code.
    pub fn build(&self, dispatcher: &Dispatcher) -> Result<BuiltGraph> {
        self.build_with(dispatcher, &PlanOptions::default())
    }

    /// Validates the graph, plans it within the limits of `options`, and loads its code.
    pub fn build_with(&self, dispatcher: &Dispatcher, options: &PlanOptions) -> Result<BuiltGraph> {
        BuiltGraph::new(lower::lower(self)?, dispatcher, options)
    }

    fn error(&self, reason: GraphError) -> Error {
        Error::Graph { name: self.name.clone(), reason }
    }

    fn owns(&self, id: TensorId) -> bool {
        id.graph == self.serial && id.index < self.tensors.len()
    }

    /// Whether a tensor is the result of a node, and not an input.
    fn computes(&self, id: TensorId) -> bool {
        self.nodes.iter().any(|node| node.output == id)
    }

    #[track_caller]
    fn position(&self, id: TensorId) -> usize {
        assert!(self.owns(id), "the tensor is not one of the graph {:?}", self.name);
        id.index
    }
}

/// Panics on a tensor of another graph.
impl Index<TensorId> for Graph {
    type Output = Tensor;

    fn index(&self, id: TensorId) -> &Tensor {
        &self.tensors[self.position(id)]
    }
}

impl IndexMut<TensorId> for Graph {
    fn index_mut(&mut self, id: TensorId) -> &mut Tensor {
        let position = self.position(id);
        &mut self.tensors[position]
    }
}
