//! How a call is computed: a plan, the copies that come before it, and the result's strides.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tileconv::{Access, Bindings, Buffer, Dispatcher, Operand, OperandInfo, Plan, PlanOptions};
use tileconv::{Problem, ShapeKind, Stream};

use super::call::{Call, Key};
use super::libtorch::{Failed, Location, Tensor, libtorch, native};
use super::record::Reason;
use crate::layer::{FULL_ALIGNMENT, List, View};

/// A view is read where it lies unless that is this many times as slow as reading a packed copy.
/// Making the copy takes about half as long as a layer that memory bounds.
const COPY_THRESHOLD: f64 = 1.5;

/// Where the tensors of a valid call lie, the result among them.
pub struct Placed {
    /// The views of x, w and y.
    pub views: [View; 3],
    /// Whether the result is channels-last, and so any copy.
    pub channels_last: bool,
}

impl Placed {
    pub fn new(call: &Call<'_>, key: &Key) -> Result<Self, Reason> {
        let y_shape = key.layer.y_shape().map_err(|_| Reason::Invalid)?;
        if key.dy.is_some_and(|dy| dy.shape != y_shape) {
            return Err(Reason::Invalid);
        }
        let stock = || native::gives_channels_last(&key.layer, call.x, call.w);
        let channels_last = key.channels_last || stock().map_err(|Failed| Reason::Invalid)?;
        let mut views = [key.x, key.w, key.dy.unwrap_or(View::packed(y_shape, channels_last))];
        let result = &mut views[key.op.output().index()];
        *result = View::packed(result.shape, channels_last);
        Ok(Self { views, channels_last })
    }
}

/// Where a launch gets the memory of an operand.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    /// A new tensor, which the launch writes.
    New,
    /// The caller's tensor, whose strides and alignment are in the route's key.
    InPlace,
    /// A packed copy of the caller's tensor.
    Copy,
    /// The caller's tensor if it lies as the plan needs it, and otherwise a copy. These are the
    /// epilogue's inputs, which each call looks at.
    Checked,
}

/// One row of the plan's operand table, in PyTorch's terms.
struct Row {
    operand: Operand,
    source: Source,
    location: Location,
    view: View,
    bytes: u64,
}

/// The tensors that a launch made, each with its operand.
pub struct Results(Vec<(Operand, Tensor)>);

impl Results {
    pub fn take(&mut self, operand: Operand) -> Option<Tensor> {
        let place = self.0.iter().position(|&(made, _)| made == operand)?;
        Some(self.0.swap_remove(place).1)
    }
}

pub struct Route {
    pub plan: Plan,
    /// The views of x, w and y that the plan is for.
    pub views: [View; 3],
    rows: Vec<Row>,
}

impl Route {
    /// Plans the call on its own tensors, or on copies of those that have gaps or are misaligned.
    pub fn new(dispatcher: &Dispatcher, key: &Key, placed: &Placed) -> Result<Self, String> {
        let Key { op, layer, misaligned, .. } = key;
        let (in_place, mut copies) = ([None; 3], [None; 3]);
        for input in op.inputs().map(Operand::index) {
            let view = placed.views[input];
            if misaligned[input] || !(view.is_packed(false) || view.is_packed(true)) {
                copies[input] = Some(View::packed(view.shape, placed.channels_last));
            }
        }
        let route = |copies: [Option<View>; 3]| -> tileconv::Result<Self> {
            let views = [0, 1, 2].map(|t| copies[t].unwrap_or(placed.views[t]));
            let problem = key.terms.describe(layer.placed(&views), *op).build(*op)?;
            let loose = (0..3).any(|t| misaligned[t] && copies[t].is_none());
            let options = PlanOptions { alignment: loose.then_some(1), ..Default::default() };
            let row = |info| Row::new(&problem, info, &views, &copies, key.location);
            let rows = problem.operand_table().map(row).collect();
            Ok(Self { plan: dispatcher.plan_with(&problem, &options)?, views, rows })
        };
        contained(|| {
            let packed = route(copies)?;
            let limit = COPY_THRESHOLD * packed.plan.estimate_us();
            let direct = (copies != in_place).then(|| route(in_place).ok()).flatten();
            let route = direct.filter(|route| route.plan.estimate_us() <= limit).unwrap_or(packed);
            route.plan.load().map(|()| route)
        })
    }

    /// Allocates with PyTorch, and queues the work on its current stream. A launch that fails is
    /// raised.
    pub fn launch(&self, call: &Call<'_>, location: Location) -> Result<Results, Reason> {
        let (plan, device) = (&self.plan, self.plan.device());
        // SAFETY: the plan is for the shapes and strides of these tensors, on their device, and
        // PyTorch's allocator reuses their memory only for later work of the current stream.
        let buffer = |address, bytes| unsafe { Buffer::from_raw(device, address, bytes) };
        let no_memory = |Failed| Reason::OutOfMemory;

        let (mut made, mut buffers) = (Vec::new(), Vec::with_capacity(self.rows.len()));
        for row in &self.rows {
            let given = || call.tensor(row.operand).ok_or(Reason::Invalid);
            let new = match row.source {
                Source::New => Some(Tensor::empty(row.location, &row.view)),
                Source::InPlace => None,
                Source::Checked if row.fits(given()?)? => None,
                Source::Copy | Source::Checked => Some(given()?.copy(&row.view)),
            };
            let new = new.transpose().map_err(no_memory)?;
            let address = new.as_ref().map_or_else(given, Ok)?.address().map_err(no_memory)?;
            buffers.push(buffer(address, row.bytes));
            made.extend(new.map(|tensor| (row.operand, tensor)));
        }

        let (needed, alignment) = (plan.workspace_bytes(), plan.workspace_alignment());
        let elements = (needed + alignment).div_ceil(plan.problem().dtype().bytes().into());
        let scratch = View::packed(List::from_iter([elements]), false);
        let scratch = (needed > 0).then(|| Tensor::empty(location, &scratch));
        let scratch = scratch.transpose().map_err(no_memory)?;
        let address = scratch.as_ref().map(Tensor::address).transpose().map_err(no_memory)?;
        let workspace = address.map(|address| buffer(address.next_multiple_of(alignment), needed));

        let stream = current_stream(plan, location).map_err(|Failed| Reason::Invalid)?;
        let mut bindings = Bindings::default().stream(&stream);
        for (row, buffer) in self.rows.iter().zip(&buffers) {
            bindings = bindings.buffer(row.operand, buffer);
        }
        let bindings = workspace.iter().fold(bindings, Bindings::workspace);
        contained(|| plan.launch(bindings)).unwrap_or_else(|error| libtorch().raise(&error));
        Ok(Results(made))
    }
}

impl Row {
    fn new(
        problem: &Problem,
        OperandInfo { operand, access, shape, dtype, .. }: OperandInfo,
        &[x, w, y]: &[View; 3],
        copies: &[Option<View>; 3],
        location: Location,
    ) -> Self {
        let source = match (access, copies.get(operand.index())) {
            (Access::Written, _) => Source::New,
            (Access::Read, Some(None)) => Source::InPlace,
            (Access::Read, Some(Some(_))) => Source::Copy,
            (Access::Read, None) => Source::Checked,
        };
        let view = match shape {
            ShapeKind::Input => x,
            ShapeKind::Filter => w,
            ShapeKind::Output => y,
            _ => View::packed(problem.shape(operand).into_iter().collect(), false),
        };
        let location = Location { dtype: libtorch().dtype_code(dtype), ..location };
        Self { operand, source, location, view, bytes: problem.bytes(operand) }
    }

    /// Whether `tensor` can be read where it lies. A wrong shape, type or device is invalid.
    fn fits(&self, tensor: &Tensor) -> Result<bool, Reason> {
        match (tensor.location(), tensor.view(), tensor.address()) {
            (Ok(location), Ok(view), Ok(address @ 1..))
                if location == self.location && view.shape == self.view.shape =>
            {
                Ok(view.lies_like(&self.view) && address.is_multiple_of(FULL_ALIGNMENT))
            }
            _ => Err(Reason::Invalid),
        }
    }
}

/// PyTorch's current stream, on the device of `plan`.
pub fn current_stream(plan: &Plan, location: Location) -> Result<Stream, Failed> {
    // SAFETY: the stream is of this device, and PyTorch never destroys its streams.
    libtorch().stream(location).map(|stream| unsafe { Stream::from_raw(plan.device(), stream) })
}

/// Runs `work`, and turns its error or its panic into text. A panic must not unwind into C++.
pub fn contained<T>(work: impl FnOnce() -> tileconv::Result<T>) -> Result<T, String> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => result.map_err(|error| error.to_string()),
        Err(_) => Err("an internal error, which is printed above; please report it".to_owned()),
    }
}
