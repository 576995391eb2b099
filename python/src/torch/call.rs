//! One convolution that PyTorch asks for, and the key under which its route is kept.

use tileconv::{DType, Op, Operand};

use super::libtorch::native::{self, Arguments};
use super::libtorch::{Failed, Location, Tensor, libtorch};
use super::record::Reason;
use crate::layer::{FULL_ALIGNMENT, Layer, Parameters, View, list};
use crate::terms::Terms;

/// One direction of a call of any operator.
pub struct Call<'a> {
    pub op: Op,
    pub x: &'a Tensor,
    pub w: &'a Tensor,
    pub dy: Option<&'a Tensor>,
    pub arguments: &'a Arguments,
    /// Further zeros around x, as `F.pad` takes them: none, or a pair for each spatial axis,
    /// innermost first.
    pub pad: &'a [i64],
    pub terms: Terms,
    /// The tensors that the terms read.
    pub read: &'a [(Operand, &'a Tensor)],
    /// Whether the results are channels-last, whatever PyTorch's own kernel would give.
    pub channels_last: bool,
}

/// All that the route of a call depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub op: Op,
    pub location: Location,
    pub layer: Layer,
    pub x: View,
    pub w: View,
    pub dy: Option<View>,
    pub terms: Terms,
    pub channels_last: bool,
    /// For x, w and dy, whether it is read at an address that falls short of [`FULL_ALIGNMENT`].
    pub misaligned: [bool; 3],
    cudnn_enabled: bool,
}

impl<'a> Call<'a> {
    /// A plain convolution, whose result lies as PyTorch's own would.
    pub fn new(
        op: Op,
        [x, w]: [&'a Tensor; 2],
        dy: Option<&'a Tensor>,
        arguments: &'a Arguments,
    ) -> Self {
        let terms = Terms::default();
        Self { op, x, w, dy, arguments, pad: &[], terms, read: &[], channels_last: false }
    }

    /// The tensor that the caller gave for `operand`.
    pub fn tensor(&self, operand: Operand) -> Option<&'a Tensor> {
        match operand {
            Operand::X => Some(self.x),
            Operand::W => Some(self.w),
            Operand::Y => self.dy,
            _ => self.read.iter().find(|&&(given, _)| given == operand).map(|&(_, tensor)| tensor),
        }
    }

    /// Describes the call, given the location of x and whether TF32 is permitted at all.
    pub fn key(&self, location: Location, tf32: bool) -> Result<Key, Reason> {
        let invalid = |Failed| Reason::Invalid;
        let dtype = libtorch().dtype(location.dtype).map_err(Reason::Dtype)?;
        let view = |tensor: &Tensor| match tensor.location() {
            Ok(other) if other == location => tensor.view().map_err(invalid),
            _ => Err(Reason::Invalid),
        };
        let (x, w) = (self.x.view().map_err(invalid)?, view(self.w)?);
        if x.shape.contains(&0) || w.shape.contains(&0) {
            return Err(Reason::Empty);
        }
        let mut misaligned = [false; 3];
        for operand in self.op.inputs() {
            let tensor = self.tensor(operand).ok_or(Reason::Invalid)?;
            // A tensor whose storage was freed has no address.
            let address = tensor.address().ok().filter(|&address| address != 0);
            misaligned[operand.index()] = address.ok_or(Reason::Invalid)? % FULL_ALIGNMENT != 0;
        }
        let layer = Layer {
            dtype,
            tf32: tf32 && dtype == DType::Fp32 && native::allows_tf32(),
            x_shape: x.shape,
            w_shape: w.shape,
            parameters: self.parameters().ok_or(Reason::Invalid)?,
        };
        let (dy, cudnn_enabled) = (self.dy.map(view).transpose()?, native::cudnn_enabled());
        let Self { op, terms, channels_last, .. } = *self;
        Ok(Key { op, location, layer, x, w, dy, terms, channels_last, misaligned, cudnn_enabled })
    }

    fn parameters(&self) -> Option<Parameters> {
        let arguments = self.arguments;
        let mut sides = [list(&arguments.padding)?; 2];
        if !self.pad.is_empty() && self.pad.len() != 2 * sides[0].len() {
            return None;
        }
        for (axis, pair) in self.pad.rchunks(2).enumerate() {
            sides.iter_mut().zip(list(pair)?).for_each(|(side, zeros)| side[axis] += zeros);
        }
        let [padding, padding_after] = sides;
        Some(Parameters {
            stride: list(&arguments.stride)?,
            padding,
            padding_after,
            dilation: list(&arguments.dilation)?,
            output_padding: list(&arguments.output_padding)?,
            groups: arguments.groups.try_into().ok()?,
            transposed: arguments.transposed,
        })
    }
}
