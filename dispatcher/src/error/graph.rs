//! Why a graph cannot be built or executed.

use crate::{DType, DeclaredEpilogue, ProblemError};

/// What to do about a node that no standard term computes.
const OTHERWISE: &str = "use a declared epilogue, or compute the rest separately";

/// A fault of a graph, or of the buffers given to it. Tensors go by their names.
///
/// ```
/// use tileconv::graph::{Graph, GraphError};
/// use tileconv::{DType, Error};
///
/// let refused = Graph::new("empty", DType::Fp16).validate();
/// assert!(matches!(refused, Err(Error::Graph { reason: GraphError::OneConvolution, .. })));
/// # Ok::<(), tileconv::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum GraphError {
    #[error("a node reads a tensor of another graph; add the tensor to this one")]
    ForeignTensor,
    #[error("it needs exactly one convolution; build a graph for each convolution")]
    OneConvolution,
    #[error(
        "{0} does not fuse: after the convolution come at most a scale, a bias and an add, an \
         activation, a scale with a bias, and an add if there was none, in that order and each on \
         the result before it and an input; {OTHERWISE}"
    )]
    NotFused(String),
    #[error("{tensor} does not fuse: {rule}; {OTHERWISE}")]
    NoMatch { tensor: String, rule: &'static str },
    #[error(
        "{0} does not fuse: a graph sums at most once its stored output for each channel, the squares \
         of that, and the output for each image and channel, or beside conv_wgrad one input for each \
         channel; declare any other sum in an epilogue, or compute it separately"
    )]
    Sum(String),
    #[error("the epilogue `{epilogue}` has the inputs {needed:?}, but its node names {given:?}")]
    EpilogueInputs { epilogue: DeclaredEpilogue, given: Vec<String>, needed: Vec<String> },
    #[error("the graph's results are stored, so mark {last} as the output")]
    Output { last: String },
    #[error(
        "{0} cannot be an output: a graph stores its last pointwise result, the argument of its \
         activation and its sums, and no other"
    )]
    NotStored(String),
    #[error("no node reads {0}; leave it out")]
    Unused(String),
    #[error("{first} and {second} both have the UID {uid}; give each its own, or none")]
    SameUid { first: String, second: String, uid: i64 },
    #[error("{what} is {actual}; use {allowed}")]
    Type { what: String, actual: DType, allowed: String },
    #[error("{tensor} has the {what} {actual:?}, but the graph needs {expected:?}")]
    Geometry { tensor: String, what: &'static str, actual: Vec<u64>, expected: Vec<u64> },
    #[error("{tensor} has {actual} dims; give the tensors of a convolution all 3, all 4 or all 5")]
    Rank { tensor: String, actual: usize },
    #[error("dimension {dimension} of {tensor} could be {least} to {most}; set its dims")]
    Ambiguous { tensor: String, dimension: usize, least: u64, most: u64 },
    #[error(
        "the layout of {0} was never stated; add `graph.layout = Some(Layout::Nchw)` for \
         channels-first memory, as in a contiguous PyTorch tensor, or `Some(Layout::Nhwc)` for \
         channels-last"
    )]
    NoLayout(String),
    #[error(transparent)]
    Problem(#[from] ProblemError),
    #[error("the variant pack has no buffer for {tensor}; add one under the UID {uid}")]
    Unbound { tensor: String, uid: i64 },
}
