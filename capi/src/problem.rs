//! From C's description of a convolution to a [`Problem`].

use std::ffi::c_char;
use std::ptr;

use tileconv::{Activation, DeclaredEpilogue, Dispatcher, Layout, Math, Op, Operand, OperandInfo};
use tileconv::{Problem, ProblemBuilder, ShapeKind};

use crate::arguments::{Growable, constant, list, non_null, required, sized, string};
use crate::status::tileconv_status::TILECONV_UNSUPPORTED;
use crate::status::{Failure, Result, guard, invalid, tileconv_status};
use crate::tensor::{Tensor, operand, tileconv_tensor};

/// A direction: one of `TILECONV_OP_*`.
pub type tileconv_op = u32;
/// y from x and w.
pub const TILECONV_OP_FORWARD: tileconv_op = 0;
/// dx from dy and w.
pub const TILECONV_OP_BWD_DATA: tileconv_op = 1;
/// dw from dy and x.
pub const TILECONV_OP_BWD_WEIGHT: tileconv_op = 2;

/// How precisely fp32 is multiplied: one of `TILECONV_MATH_*`. Sums are always fp32.
pub type tileconv_math = u32;
/// Multiplies with every bit of the element type.
pub const TILECONV_MATH_EXACT: tileconv_math = 0;
/// fp32 operands may be cut to TF32's 10 fraction bits.
pub const TILECONV_MATH_TF32: tileconv_math = 1;

/// The function that is applied to y last: one of `TILECONV_ACTIVATION_*`.
pub type tileconv_activation = u32;
/// No activation.
pub const TILECONV_ACTIVATION_IDENTITY: tileconv_activation = 0;
/// max(v, 0).
pub const TILECONV_ACTIVATION_RELU: tileconv_activation = 1;
/// v clamped to the range from 0 to 6.
pub const TILECONV_ACTIVATION_RELU6: tileconv_activation = 2;
/// v / (1 + exp(-v)).
pub const TILECONV_ACTIVATION_SILU: tileconv_activation = 3;
/// v (1 + erf(v / sqrt 2)) / 2.
pub const TILECONV_ACTIVATION_GELU: tileconv_activation = 4;

/// A convolution in one direction. The arrays hold one value for each spatial dimension, outermost
/// first, and the rest of them is not read.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tileconv_problem {
    /// `sizeof(tileconv_problem)`.
    pub size: usize,
    /// x, w, y and any further operands, in any order.
    pub tensors: *const tileconv_tensor,
    /// The length of `tensors`.
    pub tensor_count: usize,
    /// The direction.
    pub op: tileconv_op,
    /// Whether TF32 is allowed.
    pub math: tileconv_math,
    /// The activation, in the forward direction only.
    pub activation: tileconv_activation,
    /// Nonzero for a transposed convolution.
    pub transposed: u32,
    /// The number of groups. 0 means 1.
    pub groups: u64,
    /// The step between outputs. 0 means 1.
    pub stride: [u64; 3],
    /// The step between taps. 0 means 1.
    pub dilation: [u64; 3],
    /// The zeros before the first input.
    pub padding_before: [u64; 3],
    /// The zeros after the last input. Most layers have as many as before the first.
    pub padding_after: [u64; 3],
    /// What a transposed convolution adds to the end of y.
    pub output_padding: [u64; 3],
    /// The name of a declared epilogue that the dispatcher's instances have, or null for the standard
    /// one. `tensors` then lists all its inputs and further outputs.
    pub epilogue: *const c_char,
}

// SAFETY: the struct starts with its size, and holds only numbers and pointers that may be null.
unsafe impl Growable for tileconv_problem {
    const FIRST_SIZE: usize = 168;
}

/// A [`tileconv_problem`] that has been read, but not checked as a whole.
struct Description<'a> {
    fields: tileconv_problem,
    epilogue: Option<DeclaredEpilogue>,
    tensors: Vec<Tensor<'a>>,
}

impl Description<'_> {
    /// Reads all of `problem` but the tensor at `skipped`. Without a `dispatcher` to find a declared
    /// epilogue in, the tensors of that are skipped too.
    ///
    /// # Safety
    ///
    /// `problem` must be null, or as the header describes it.
    unsafe fn read(
        problem: *const tileconv_problem,
        dispatcher: Option<&Dispatcher>,
        skipped: *const tileconv_tensor,
    ) -> Result<Self> {
        // SAFETY: the caller vouches for the struct, its list and the names in both.
        unsafe {
            let fields = sized("problem", non_null("problem", problem)?)?;
            let name = string(fields.epilogue);
            let found = dispatcher.zip(name).map(|(d, name)| d.epilogue(&name.to_string_lossy()));
            let (epilogue, mut tensors) = (found.transpose()?, Vec::<Tensor<'_>>::new());
            let listed = list("tensors", fields.tensors, fields.tensor_count)?;
            for tensor in listed.iter().filter(|&tensor| !ptr::eq(tensor, skipped)) {
                if name.is_some() && epilogue.is_none() && operand(tensor.name, None).is_err() {
                    continue;
                }
                let tensor = Tensor::read(tensor, epilogue)?;
                if tensors.iter().any(|earlier| earlier.operand == tensor.operand) {
                    return Err(invalid(format_args!("`tensors` has {} twice", tensor.operand)));
                }
                tensors.push(tensor);
            }
            Ok(Self { fields, epilogue, tensors })
        }
    }

    fn tensor(&self, operand: Operand) -> Result<&Tensor<'_>> {
        let found = self.tensors.iter().find(|tensor| tensor.operand == operand);
        found.ok_or_else(|| invalid(format_args!("`tensors` lacks {operand}")))
    }

    /// All that decides the extents of y.
    fn geometry(&self) -> Result<ProblemBuilder> {
        let (x, w, fields) = (self.tensor(Operand::X)?, self.tensor(Operand::W)?, &self.fields);
        let dims = ..x.extents.len().saturating_sub(2);
        let builder = Problem::builder(x.dtype, x.extents, w.extents)
            .groups(fields.groups.max(1))
            .stride(&fields.stride.map(|step| step.max(1))[dims])
            .dilation(&fields.dilation.map(|step| step.max(1))[dims])
            .padding_sides(&fields.padding_before[dims], &fields.padding_after[dims])
            .output_padding(&fields.output_padding[dims]);
        Ok(if fields.transposed != 0 { builder.transposed() } else { builder })
    }

    fn problem(&self) -> Result<Problem> {
        let ops = [
            (TILECONV_OP_FORWARD, Op::Forward),
            (TILECONV_OP_BWD_DATA, Op::BwdData),
            (TILECONV_OP_BWD_WEIGHT, Op::BwdWeight),
        ];
        let maths = [(TILECONV_MATH_EXACT, Math::Exact), (TILECONV_MATH_TF32, Math::Tf32)];
        let activations = [
            (TILECONV_ACTIVATION_IDENTITY, Activation::Identity),
            (TILECONV_ACTIVATION_RELU, Activation::Relu),
            (TILECONV_ACTIVATION_RELU6, Activation::Relu6),
            (TILECONV_ACTIVATION_SILU, Activation::Silu),
            (TILECONV_ACTIVATION_GELU, Activation::Gelu),
        ];
        let op = constant("op", self.fields.op, &ops)?;
        let mut builder = self
            .geometry()?
            .math(constant("math", self.fields.math, &maths)?)
            .activation(constant("activation", self.fields.activation, &activations)?);
        self.tensor(Operand::Y)?;
        if let Some(epilogue) = self.epilogue {
            epilogue.operands().try_for_each(|operand| self.tensor(operand).map(drop))?;
            builder = builder.epilogue(epilogue);
        }
        for tensor in &self.tensors {
            builder = match tensor.operand {
                Operand::Bias => builder.bias(),
                Operand::Residual => builder.residual(),
                Operand::Scale => builder.scale(),
                Operand::PreActivation => builder.pre_activation(),
                Operand::PostScale | Operand::PostBias => builder.post_affine(),
                Operand::Declared(_) => builder,
                operand => tensor.place(builder, operand)?,
            };
        }
        let problem = builder.build(op).map_err(invalid)?;
        self.tensors.iter().try_for_each(|tensor| check(tensor, &problem, &builder))?;
        Ok(problem)
    }
}

/// Checks that `tensor` is what `problem` takes it for.
fn check(tensor: &Tensor<'_>, problem: &Problem, builder: &ProblemBuilder) -> Result {
    let Tensor { operand, dtype, extents, .. } = *tensor;
    let OperandInfo { shape, dtype: needed, .. } = problem.operand(operand);
    if dtype != needed {
        let message = match needed == problem.dtype() {
            true => format!("{operand} is {dtype}, but x is {needed}; use one type"),
            false => format!("{operand} is {dtype}, but its epilogue declares it as {needed}"),
        };
        return Err(Failure(TILECONV_UNSUPPORTED, message));
    }
    let (mut expected, mut packed) = (problem.shape(operand), problem.strides(operand));
    if shape == ShapeKind::Channel && extents.len() > 1 {
        let widened = |own| [vec![1], own, vec![1; problem.dims()]].concat();
        (expected, packed) = (widened(expected), widened(packed));
    }
    if extents != expected {
        return Err(invalid(format_args!(
            "{operand} has the extents {extents:?}, but this convolution needs {expected:?}"
        )));
    }
    let lies_right = match (operand, shape) {
        (Operand::X | Operand::W | Operand::Y, _) => true,
        (_, ShapeKind::Input | ShapeKind::Output) => {
            let placed = tensor.place(builder.clone(), problem.op().output())?;
            placed.build(problem.op()).as_ref() == Ok(problem)
        }
        _ => {
            let is_packed =
                |axis: usize| extents[axis] <= 1 || tensor.strides[axis] == packed[axis];
            tensor.layout != Some(Layout::Strided) || (0..extents.len()).all(is_packed)
        }
    };
    let rule = match operand {
        Operand::Declared(_) => {
            "an epilogue's tensors must lie like the output, and its other inputs be packed"
        }
        _ => "a bias must be packed, and a residual must lie like y",
    };
    let refusal = || Failure(TILECONV_UNSUPPORTED, format!("{operand} has other strides: {rule}"));
    lies_right.ok_or_else(refusal)
}

/// The problem that C describes.
///
/// # Safety
///
/// `problem` must be null, or as the header describes it.
pub(crate) unsafe fn read(
    problem: *const tileconv_problem,
    dispatcher: &Dispatcher,
) -> Result<Problem> {
    // SAFETY: the caller vouches for the description.
    unsafe { Description::read(problem, Some(dispatcher), ptr::null()) }?.problem()
}

/// Fills in the `rank` and the `extents` of `y` from the problem's x and w, which need no layouts
/// yet. `y` may be one of the problem's tensors, whatever its rank was. It needs no device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tileconv_infer_y(
    problem: *const tileconv_problem,
    y: *mut tileconv_tensor,
) -> tileconv_status {
    // SAFETY: the caller keeps the header's rules. The description, which may refer to `y`, is
    // gone before that is written.
    guard(|| unsafe {
        let builder = Description::read(problem, None, y)?.geometry()?.layout(Layout::Nchw);
        let extents = builder.build(Op::Forward).map_err(invalid)?.shape(Operand::Y);
        let y = required("y", y.as_mut())?;
        y.rank = extents.len();
        y.extents[..extents.len()].copy_from_slice(&extents);
        Ok(())
    })
}
