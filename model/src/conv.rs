//! The form in which kernel families see a problem: always 3D, never transposed.

pub use crate::epilogue::Epilogue;
use crate::epilogue::InputKind;
use crate::sums::{StandardSums, Sum};
pub use crate::view::View;
use crate::{DType, Layout, Math, Op, Operand};

/// One spatial axis. Tap `t` of output `o` reads input `o * stride + t * dilation - pad`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Axis {
    /// The extent of x.
    pub input: u64,
    /// The extent of y.
    pub output: u64,
    /// The number of filter taps.
    pub filter: u64,
    /// The step between outputs.
    pub stride: u64,
    /// The step between taps.
    pub dilation: u64,
    /// Zeros before the first input.
    pub pad: u64,
}

impl Axis {
    /// An axis that the problem does not have.
    pub const UNIT: Self = Self { input: 1, output: 1, filter: 1, stride: 1, dilation: 1, pad: 0 };

    /// A bound on the size of every coordinate that a kernel forms on the axis, padding included.
    pub fn reach(&self) -> u64 {
        let window = (self.filter - 1) * self.dilation;
        self.input.max((self.output - 1) * self.stride + window) + self.pad + self.stride
    }
}

/// A valid convolution. A transposed one appears with x and y exchanged, and with them forward and
/// backward-data; each [`View`] remembers which of the caller's buffers it is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Conv {
    /// The direction.
    pub op: Op,
    /// The element type of the gathered operand.
    pub dtype: DType,
    /// The element type of the dense operand, which differs only between 8-bit floats.
    pub dense_dtype: DType,
    /// The value of an int8 input that stands for zero, and that padding has.
    pub zero_point: i8,
    /// The element type of the tensor that is written.
    pub output_dtype: DType,
    /// The least precise multiplication that the caller accepts.
    pub math: Math,
    /// The number of groups.
    pub groups: u64,
    /// Depth, height and width.
    pub axes: [Axis; 3],
    /// The tensor that the filter slides over.
    pub x: View,
    /// The filters.
    pub w: View,
    /// The tensor with one value for each position of the filter.
    pub y: View,
    /// What is fused into the store.
    pub epilogue: Epilogue,
    /// The sums that are asked for, besides those of a declared epilogue.
    pub standard_sums: StandardSums,
    /// A power of two, in bytes, that divides the address of every buffer.
    pub alignment: u64,
}

impl Conv {
    /// The pointer alignment past which no kernel gains anything.
    pub const FULL_ALIGNMENT: u64 = 16;

    /// Images in the batch; may be 0.
    pub fn batch(&self) -> u64 {
        self.x.shape[0]
    }

    /// Channels of x in one group.
    pub fn group_inputs(&self) -> u64 {
        self.w.shape[1]
    }

    /// Channels of y in one group.
    pub fn group_outputs(&self) -> u64 {
        // Most layers have as many on both sides, which spares a slow division.
        if self.w.shape[0] == self.x.shape[1] {
            self.group_inputs()
        } else {
            self.w.shape[0] / self.groups
        }
    }

    /// Taps of one filter.
    pub fn taps(&self) -> u64 {
        self.axes.iter().map(|axis| axis.filter).product()
    }

    /// The spatial dimensions left when leading unit axes are dropped; at least 1.
    pub fn dims(&self) -> u32 {
        3 - self.axes[..2].iter().take_while(|&&axis| axis == Axis::UNIT).count() as u32
    }

    /// The views of x, w and y.
    pub fn views(&self) -> [&View; 3] {
        [&self.x, &self.w, &self.y]
    }

    /// The tensor that is written.
    pub fn output(&self) -> &View {
        match self.op {
            Op::Forward => &self.y,
            Op::BwdData => &self.x,
            Op::BwdWeight => &self.w,
        }
    }

    /// Whether dw is fp32 although the inputs are 16-bit.
    pub fn widens(&self) -> bool {
        self.op == Op::BwdWeight && self.output_dtype != self.dtype
    }

    /// The element types of the two [inputs](Self::inputs) and of the output.
    pub fn dtypes(&self) -> [DType; 3] {
        [self.dtype, self.dense_dtype, self.output_dtype]
    }

    /// The element type of the bias's gradient: that of dw, or fp32 if the bias is.
    pub fn bias_gradient_dtype(&self) -> DType {
        if self.standard_sums.fp32_bias { DType::Fp32 } else { self.output_dtype }
    }

    /// Every sum of the problem.
    pub fn sums(&self) -> impl Iterator<Item = Sum> + use<> {
        self.standard_sums.with(self.epilogue.declared)
    }

    /// The sum that `operand` holds, if it holds one.
    pub fn sum(&self, operand: Operand) -> Option<Sum> {
        self.sums().find(|sum| sum.operand == operand)
    }

    /// The tensors that are read: the gathered operand, and then the dense operand.
    pub fn inputs(&self) -> [&View; 2] {
        match self.op {
            Op::Forward => [&self.x, &self.w],
            Op::BwdData => [&self.y, &self.w],
            Op::BwdWeight => [&self.x, &self.y],
        }
    }

    /// The views of x and y, with the gathered operand first.
    pub fn streamed_views(&self) -> [&View; 2] {
        if self.op == Op::BwdData { [&self.y, &self.x] } else { [&self.x, &self.y] }
    }

    /// A group's channels in the gathered operand, and in the other one of x and y.
    pub fn streamed_widths(&self) -> [u64; 2] {
        match self.op {
            Op::BwdData => [self.group_outputs(), self.group_inputs()],
            _ => [self.group_inputs(), self.group_outputs()],
        }
    }

    /// A group's channels along the second axis of the tensor that is written.
    pub fn output_run(&self) -> u64 {
        if self.op == Op::Forward { self.group_outputs() } else { self.group_inputs() }
    }

    /// A bound on the element offsets that a kernel forms within one image of x or y, those of
    /// padding included.
    pub fn reach(&self, view: &View) -> u64 {
        view.reach(self.axes.map(|axis| axis.reach()))
    }

    /// The most products that one output sums.
    pub fn terms(&self) -> u64 {
        match self.op {
            Op::Forward => self.group_inputs() * self.taps(),
            Op::BwdData => self.group_outputs() * self.taps(),
            Op::BwdWeight => self.y.elements() / self.y.shape[1],
        }
    }

    /// Multiply-adds, counting those with padding.
    pub fn multiply_adds(&self) -> f64 {
        self.y.elements() as f64 * (self.group_inputs() * self.taps()) as f64
    }

    /// The bytes of x, w, y and the epilogue's tensors together: the least traffic of any kernel.
    pub fn bytes(&self) -> u64 {
        let read: u64 = self.inputs().iter().map(|view| view.elements()).sum();
        read * u64::from(self.dtype.bytes()) + self.stored_bytes() + self.epilogue_bytes()
    }

    /// The bytes of the output as an instance stores it. An fp32 dw is the work of a later pass.
    pub fn stored_bytes(&self) -> u64 {
        let dtype = if self.widens() { self.dtype } else { self.output_dtype };
        self.output().elements() * u64::from(dtype.bytes())
    }

    /// The bytes of the epilogue's operands that lie like the output.
    pub fn epilogue_bytes(&self) -> u64 {
        if self.epilogue.is_early() {
            return 0;
        }
        let rows = self.epilogue.operands().map(|operand| self.epilogue.describe(operand));
        let tensors = rows.filter(|&(_, kind, _)| kind == InputKind::Tensor);
        let bytes: u32 =
            tensors.map(|(.., dtype)| dtype.unwrap_or(self.output_dtype).bytes()).sum();
        self.output().elements() * u64::from(bytes)
    }

    /// The most adjacent channels of `view` that one aligned access of up to 16 bytes can move,
    /// when accesses start at multiples of `run` channels and must not cross one.
    pub fn vector(&self, view: &View, run: u64) -> u32 {
        if !view.is(Layout::Nhwc) {
            return 1;
        }
        let [outer, _, depth, height, width] = view.strides;
        let most = self.aligned_elements();
        1 << (most | run | view.shape[1] | outer | depth | height | width).trailing_zeros()
    }

    /// The most adjacent pixels of a channel that one aligned access can move, within one image.
    pub fn pixel_vector(&self, view: &View) -> u32 {
        let plane = if view.has_packed_planes() { view.shape[2..].iter().product() } else { 1 };
        1 << (self.aligned_elements() | plane | view.strides[0] | view.strides[1]).trailing_zeros()
    }

    /// The elements in the widest access that the buffers' addresses allow.
    pub fn aligned_elements(&self) -> u64 {
        self.alignment.min(Self::FULL_ALIGNMENT) / u64::from(self.dtype.bytes())
    }
}
