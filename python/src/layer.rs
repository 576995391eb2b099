//! A convolution in PyTorch's terms. It holds no heap memory, so that a call can look it up quickly.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use tileconv::{DType, Layout, Math, Op, Operand, Problem, ProblemBuilder, ProblemError};
use tileconv_cli::driver::{AxisSpec, Placement, Spec};
use tinyvec::ArrayVec;

/// One value for each dimension of a tensor, or for each spatial one.
pub type List = ArrayVec<[u64; 5]>;

/// The address of a tensor must be a multiple of this many bytes for the fastest instances.
pub const FULL_ALIGNMENT: u64 = 16;

/// `values` as a list, unless one is negative or there are over five.
pub fn list(values: &[i64]) -> Option<List> {
    let mut list = List::new();
    let push = |&value| list.try_push(u64::try_from(value).ok()?).is_none().then_some(());
    values.iter().try_for_each(push).map(|()| list)
}

/// Where the elements of a tensor lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct View {
    pub shape: List,
    pub strides: List,
}

impl View {
    /// A tensor without gaps, with the strides that PyTorch gives one.
    pub fn packed(shape: List, channels_last: bool) -> Self {
        let rank = shape.len();
        let mut innermost_first: ArrayVec<[usize; 5]> = (0..rank).rev().collect();
        if channels_last {
            innermost_first[..rank - 1].rotate_right(1);
        }
        let (mut strides, mut stride) = (shape, 1_u64);
        for dimension in innermost_first {
            strides[dimension] = stride;
            stride = stride.saturating_mul(shape[dimension].max(1));
        }
        Self { shape, strides }
    }

    /// Whether the view is [packed](Self::packed).
    pub fn is_packed(&self, channels_last: bool) -> bool {
        self.lies_like(&Self::packed(self.shape, channels_last))
    }

    /// Whether a view of the same shape has these strides. One along an extent of 1 does not count.
    pub fn lies_like(&self, other: &Self) -> bool {
        (0..self.shape.len()).all(|d| self.shape[d] == 1 || self.strides[d] == other.strides[d])
    }
}

/// The arguments of a convolution besides its tensors. A list of one value stands for every axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Parameters {
    pub stride: List,
    pub padding: List,
    pub padding_after: List,
    pub dilation: List,
    pub output_padding: List,
    pub groups: u64,
    pub transposed: bool,
}

/// A convolution, whatever its direction and wherever its elements lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layer {
    pub dtype: DType,
    /// Whether fp32 may be multiplied as TF32.
    pub tf32: bool,
    pub x_shape: List,
    pub w_shape: List,
    pub parameters: Parameters,
}

impl Layer {
    /// One of the parameters, with a value for each spatial axis.
    pub fn along(&self, values: List) -> List {
        match *values {
            [value] => self.x_shape.iter().skip(2).map(|_| value).collect(),
            _ => values,
        }
    }

    /// Whether the layer multiplies fp32 in full precision.
    pub fn is_true_fp32(&self) -> bool {
        self.dtype == DType::Fp32 && !self.tf32
    }

    fn math(&self) -> Math {
        if self.dtype == DType::Fp32 && self.tf32 { Math::Tf32 } else { Math::Exact }
    }

    fn builder(&self) -> ProblemBuilder {
        let p = &self.parameters;
        let builder = Problem::builder(self.dtype, &self.x_shape, &self.w_shape)
            .math(self.math())
            .groups(p.groups)
            .stride(&self.along(p.stride))
            .dilation(&self.along(p.dilation))
            .padding_sides(&self.along(p.padding), &self.along(p.padding_after))
            .output_padding(&self.along(p.output_padding));
        if p.transposed { builder.transposed() } else { builder }
    }

    /// Checks the layer, and gives the shape of y.
    pub fn y_shape(&self) -> Result<List, ProblemError> {
        let problem = self.builder().layout(Layout::Nchw).build(Op::Forward)?;
        Ok(problem.shape(Operand::Y).into_iter().collect())
    }

    /// The description of the layer, given the views of x, w and y.
    pub fn placed(&self, views: &[View; 3]) -> ProblemBuilder {
        let place = |builder: ProblemBuilder, operand: Operand| {
            builder.strides_of(operand, &views[operand.index()].strides)
        };
        TENSORS.into_iter().fold(self.builder(), place)
    }

    /// One direction of a valid layer, as a line for the `tileconv` command.
    pub fn line(&self, op: Op, views: &[View; 3], bias: bool) -> String {
        let p = &self.parameters;
        let axis = |a: usize| AxisSpec {
            extent: self.x_shape[a + 2],
            filter: self.w_shape[a + 2],
            stride: self.along(p.stride)[a],
            dilation: self.along(p.dilation)[a],
            pad: self.along(p.padding)[a],
            pad_after: self.along(p.padding_after)[a],
            output_pad: self.along(p.output_padding)[a],
        };
        let placement = |view: &View| match (view.is_packed(false), view.is_packed(true)) {
            (true, _) => Placement::ChannelsFirst,
            (_, true) => Placement::ChannelsLast,
            _ => Placement::Strides(view.strides.to_vec()),
        };
        let spec = Spec {
            dtype: self.dtype,
            ops: vec![op],
            batch: self.x_shape[0],
            in_channels: self.x_shape[1],
            out_channels: views[Operand::Y.index()].shape[1],
            groups: p.groups,
            axes: (0..self.x_shape.len() - 2).map(axis).collect(),
            transposed: p.transposed,
            bias,
            math: (self.dtype == DType::Fp32).then(|| self.math()),
            placements: TENSORS.into_iter().zip(views.iter().map(placement)).collect(),
        };
        spec.to_string()
    }
}

/// The keyword arguments of `tileconv.conv` that describe the layer.
#[derive(FromPyObject)]
pub struct Options {
    stride: Vec<i64>,
    padding: Vec<i64>,
    padding_after: Vec<i64>,
    dilation: Vec<i64>,
    output_padding: Vec<i64>,
    groups: i64,
    transposed: bool,
    tf32: bool,
}

impl Options {
    pub fn layer(&self, dtype: DType, x_shape: List, w_shape: List) -> PyResult<Layer> {
        let parameters = Parameters {
            stride: named_list("stride", &self.stride)?,
            padding: named_list("padding", &self.padding)?,
            padding_after: named_list("padding_after", &self.padding_after)?,
            dilation: named_list("dilation", &self.dilation)?,
            output_padding: named_list("output_padding", &self.output_padding)?,
            groups: named_list("groups", &[self.groups])?[0],
            transposed: self.transposed,
        };
        Ok(Layer { dtype, tf32: self.tf32, x_shape, w_shape, parameters })
    }
}

/// The argument `name` as a list.
pub fn named_list(name: &str, values: &[i64]) -> PyResult<List> {
    let message = || format!("{name} is {values:?}; it has a negative value, or too many");
    list(values).ok_or_else(|| PyValueError::new_err(message()))
}

/// The order of every array of three views or tensors.
pub const TENSORS: [Operand; 3] = [Operand::X, Operand::W, Operand::Y];
