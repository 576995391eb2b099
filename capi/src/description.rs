//! From C's description of a convolution to a [`Problem`].

use std::ptr;

use tileconv::{Activation, DeclaredEpilogue, Dispatcher, Layout, Math, Op, Operand, OperandInfo};
use tileconv::{Problem, ProblemBuilder, ShapeKind};

use crate::arguments::{constant, list, non_null, required, sized, string};
use crate::problem::*;
use crate::status::tileconv_status::TILECONV_UNSUPPORTED;
use crate::status::{Failure, Result, guard, invalid, tileconv_status};
use crate::tensor::{Tensor, operand, tileconv_tensor};

const OPS: [(tileconv_op, Op); 3] = [
    (TILECONV_OP_FORWARD, Op::Forward),
    (TILECONV_OP_BWD_DATA, Op::BwdData),
    (TILECONV_OP_BWD_WEIGHT, Op::BwdWeight),
];
const MATHS: [(tileconv_math, Math); 2] =
    [(TILECONV_MATH_EXACT, Math::Exact), (TILECONV_MATH_TF32, Math::Tf32)];
const ACTIVATIONS: [(tileconv_activation, Activation); 9] = [
    (TILECONV_ACTIVATION_IDENTITY, Activation::Identity),
    (TILECONV_ACTIVATION_RELU, Activation::Relu),
    (TILECONV_ACTIVATION_RELU6, Activation::Relu6),
    (TILECONV_ACTIVATION_SILU, Activation::Silu),
    (TILECONV_ACTIVATION_GELU, Activation::Gelu),
    (TILECONV_ACTIVATION_HARDSWISH, Activation::Hardswish),
    (TILECONV_ACTIVATION_LEAKY_RELU, Activation::LeakyRelu),
    (TILECONV_ACTIVATION_SIGMOID, Activation::Sigmoid),
    (TILECONV_ACTIVATION_GELU_TANH, Activation::GeluTanh),
];

/// A [`tileconv_problem`] that has been read, but not checked as a whole.
struct Description<'a> {
    fields: tileconv_problem,
    epilogue: Option<DeclaredEpilogue>,
    negative_slope: Option<f32>,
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
        // SAFETY: the caller vouches for the struct, and for all that it points to.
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
            Ok(Self {
                fields,
                epilogue,
                negative_slope: fields.negative_slope.as_ref().copied(),
                tensors,
            })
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

    /// Adds to `builder` the fields that say what is fused into direction `op`.
    fn fuse(&self, op: Op, mut builder: ProblemBuilder) -> Result<ProblemBuilder> {
        let function = |name: &str, value: u32, only: Op| match constant(name, value, &ACTIVATIONS)?
        {
            function if function == Activation::Identity || op == only => Ok(function),
            _ => Err(invalid(format_args!("`{name}` belongs to {only}, not {op}; leave it at 0"))),
        };
        let tileconv_problem { activation, activation_derivative, .. } = self.fields;
        builder = builder
            .activation(function("activation", activation, Op::Forward)?)
            .activation_derivative(function(
                "activation_derivative",
                activation_derivative,
                Op::BwdData,
            )?);
        let zero_point = self.fields.zero_point;
        let outside = |_| invalid(format_args!("`zero_point` is {zero_point}; use -128 to 127"));
        builder = builder.zero_point(zero_point.try_into().map_err(outside)?);
        if let Some(slope) = self.negative_slope {
            builder = builder.negative_slope(slope);
        }
        if self.fields.residual_after != 0 {
            self.tensor(Operand::Residual)?;
            builder = builder.residual_after();
        }
        Ok(self.epilogue.into_iter().fold(builder, ProblemBuilder::epilogue))
    }

    fn problem(&self) -> Result<Problem> {
        let op = constant("op", self.fields.op, &OPS)?;
        let mut builder = self.geometry()?.math(constant("math", self.fields.math, &MATHS)?);
        self.tensor(Operand::Y)?;
        for tensor @ &Tensor { operand, dtype, .. } in &self.tensors {
            if let Operand::X | Operand::W | Operand::Y = operand {
                builder = tensor.place(builder, operand)?;
            }
            builder = builder.operand(operand, dtype);
        }
        let builder = self.fuse(op, builder)?;
        let problem = builder.build(op).map_err(invalid)?;
        problem.operands().try_for_each(|operand| self.tensor(operand).map(drop))?;
        self.tensors.iter().try_for_each(|tensor| check(tensor, &problem, &builder))?;
        Ok(problem)
    }
}

/// Checks that `tensor` is what `problem` takes it for.
fn check(tensor: &Tensor<'_>, problem: &Problem, builder: &ProblemBuilder) -> Result {
    let Tensor { operand, dtype, extents, .. } = *tensor;
    if problem.operands().all(|known| known != operand) {
        return Err(invalid(format_args!(
            "{} takes no {operand} here; leave it out, or for a transposed layer use forward with \
             `transposed`",
            problem.op()
        )));
    }
    let OperandInfo { shape, dtype: needed, .. } = problem.operand(operand);
    if dtype != needed {
        let message = match (operand, needed == problem.dtype()) {
            (_, true) if !needed.is_byte() => {
                format!("{operand} is {dtype}, but x is {needed}; use one type")
            }
            (Operand::Declared(_), _) => {
                format!("{operand} is {dtype}, but its epilogue declares it as {needed}")
            }
            _ => format!("{operand} is {dtype}, but this problem needs it in {needed}"),
        };
        return Err(Failure(TILECONV_UNSUPPORTED, message));
    }
    let (expected, packed) = problem.geometry(operand, extents.len());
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
    let rule = match shape {
        ShapeKind::Input | ShapeKind::Output => "it must lie like the output",
        _ => "it must be packed",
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
