//! Convolutions of DLPack arrays.

mod array;

use std::ffi::c_void;

pub use array::Array;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use tileconv::model::text::word;
use tileconv::{Bindings, Buffer, DType, Error, Op, Operand, Plan, PlanOptions, Problem, Stream};

use crate::layer::{FULL_ALIGNMENT, Options, TENSORS};
use crate::terms::Terms;

/// The keyword arguments of `tileconv.conv` that describe the epilogue.
#[derive(FromPyObject)]
pub struct Epilogue<'py> {
    /// The name of a declared epilogue; none for the standard one.
    declared: Option<String>,
    /// The operands besides x, w and y. Each array has the name of its operand.
    arrays: Vec<PyRef<'py, Array>>,
    activation: String,
    negative_slope: f32,
    residual_after: bool,
    alpha: f32,
    beta: f32,
    zero_point: i8,
}

impl Epilogue<'_> {
    /// The terms of the standard epilogue that are asked for, given the type of dw.
    fn terms(&self, op: Op, dw: DType) -> PyResult<Terms> {
        let unknown = |remedy| format!("the activation is {:?}; {remedy}", self.activation);
        let activation = word(&self.activation).map_err(|e| PyValueError::new_err(unknown(e)))?;
        let standard = || self.arrays.iter().filter(|_| self.declared.is_none());
        let parameter = standard().find(|array| ["scale", "bias"].contains(&array.name.as_str()));
        let dtype = if op == Op::BwdWeight { Some(dw) } else { parameter.map(|array| array.dtype) };
        let fp32 = dtype == Some(DType::Fp32);
        let operand = |array: &PyRef<'_, Array>| match array.name.as_str() {
            "dbias" => Some(Operand::Bias),
            name => name.parse().ok(),
        };
        let terms = Terms::new(activation, self.negative_slope, self.residual_after, fp32);
        Ok(terms.with(standard().filter_map(operand)))
    }
}

fn exception(error: impl Into<Error>) -> PyErr {
    match error.into() {
        error @ (Error::Problem(_) | Error::Binding(_) | Error::UnknownEpilogue { .. }) => {
            PyValueError::new_err(error.to_string())
        }
        error => PyRuntimeError::new_err(error.to_string()),
    }
}

/// The shape of y.
#[pyfunction]
pub fn output_shape(x: &Array, w: &Array, options: Options) -> PyResult<Vec<u64>> {
    let layer = options.layer(x.dtype, x.view.shape, w.view.shape)?;
    Ok(layer.y_shape().map_err(exception)?.to_vec())
}

/// Queues one direction on `stream`. A gradient takes the place of its tensor among x, w and y.
///
/// `allocate` returns an array of a number of elements that may be dropped once the work on it is
/// queued. Without it, a workspace is tileconv's own, and freeing that waits for the device.
#[pyfunction]
pub fn launch(
    py: Python<'_>,
    direction: &str,
    tensors: [PyRef<'_, Array>; 3],
    epilogue: Epilogue<'_>,
    options: Options,
    stream: usize,
    allocate: Option<&Bound<'_, PyAny>>,
) -> PyResult<()> {
    let op = direction.parse().map_err(|_| PyValueError::new_err("there is no such direction"))?;
    let tensors = tensors.each_ref().map(|array| &**array);
    let problem = problem(op, tensors, &epilogue, &options)?;
    let mut operands: Vec<_> = TENSORS.into_iter().zip(tensors).collect();
    for array in &epilogue.arrays {
        let operand = problem.operand_named(&array.name).map_err(exception)?;
        if operands.iter().any(|&(known, _)| known == operand) {
            return Err(PyValueError::new_err(format!("{} is given twice", array.name)));
        }
        operands.push((operand, array));
    }
    let plan = plan(&problem, &operands, tensors[op.inputs()[0].index()])?;
    let (device, needed) = (plan.device(), plan.workspace_bytes());

    let wrap = |(operand, array): (Operand, &Array)| {
        // SAFETY: the problem has the array's own shape and strides, the array is on this device,
        // and its library orders any later use of the memory after the work on `stream`.
        (operand, unsafe { Buffer::from_raw(device, array.address, problem.bytes(operand)) })
    };
    let buffers: Vec<_> = operands.into_iter().map(wrap).collect();

    let alignment = plan.workspace_alignment();
    let elements = (needed + alignment).div_ceil(problem.dtype().bytes().into());
    let theirs = allocate.filter(|_| needed > 0).map(|allocate| allocate.call1((elements,)));
    let theirs = theirs.transpose()?;
    let workspace = match &theirs {
        Some(array) => {
            let address = array.cast::<Array>()?.get().address.next_multiple_of(alignment);
            // SAFETY: the array has room for the rounding, and is as the documentation says.
            Some(unsafe { Buffer::from_raw(device, address, needed) })
        }
        None => (needed > 0).then(|| device.allocate(needed)).transpose().map_err(exception)?,
    };
    // SAFETY: the caller names a stream of the arrays' device.
    let stream = unsafe { Stream::from_raw(device, stream as *mut c_void) };

    let bindings = Bindings::default().alpha(epilogue.alpha).beta(epilogue.beta).stream(&stream);
    let bindings = buffers.iter().fold(bindings, |b, (operand, buffer)| b.buffer(*operand, buffer));
    let bindings = workspace.iter().fold(bindings, Bindings::workspace);
    py.detach(|| plan.launch(bindings)).map_err(exception)
}

/// The problem that has the shapes and strides of x, w and y.
fn problem(
    op: Op,
    tensors: [&Array; 3],
    epilogue: &Epilogue<'_>,
    options: &Options,
) -> PyResult<Problem> {
    let ([x, w, y], first) = (tensors, tensors[op.inputs()[0].index()]);
    tensors[op.output().index()].check_writable()?;
    let layer = options.layer(first.dtype, x.view.shape, w.view.shape)?;
    y.check_shape(&layer.y_shape().map_err(exception)?)?;
    let mut builder =
        layer.placed(&tensors.map(|array| array.view)).zero_point(epilogue.zero_point);
    if first.dtype.is_byte() {
        builder = builder.dtype_wei(w.dtype).dtype_out(y.dtype);
    }
    let mut builder = epilogue.terms(op, w.dtype)?.describe(builder, op);
    if let Some(name) = &epilogue.declared {
        let dispatcher = first.place.dispatcher().map_err(exception)?;
        builder = builder.epilogue(dispatcher.epilogue(name).map_err(exception)?);
    }
    builder.build(op).map_err(exception)
}

/// Checks each array against its operand, and plans for the alignment that they have.
fn plan(problem: &Problem, operands: &[(Operand, &Array)], first: &Array) -> PyResult<Plan> {
    for &(operand, array) in operands {
        array.check_as(problem.operand(operand), problem, first)?;
    }
    let addresses = operands.iter().fold(FULL_ALIGNMENT, |bits, (_, array)| bits | array.address);
    let options =
        PlanOptions { alignment: Some(1 << addresses.trailing_zeros()), ..Default::default() };
    let dispatcher = first.place.dispatcher().map_err(exception)?;
    dispatcher.plan_with(problem, &options).map_err(exception)
}
