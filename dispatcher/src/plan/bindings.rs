//! What a launch is given, and the checks that come before it.

use std::fmt;
use std::ops::Range;

use strum::VariantArray;

use crate::backend::same_device;
use crate::model::args::Sources;
use crate::model::problem::OperandMap;
use crate::{
    Access, BindingError, Buffer, DType, DeclaredOperand, Device, Operand, OperandInfo, Plan,
    Problem, Role, Stream,
};

/// A row of a problem's operand table, in the form that a launch checks fastest.
#[derive(Debug)]
pub(super) struct Row {
    operand: Operand,
    /// The operand's [index](Operand::index).
    index: usize,
    is_written: bool,
    dtype: DType,
    element_bytes: u64,
    /// The least size of the buffer.
    bytes: u64,
}

impl Row {
    pub fn table(problem: &Problem) -> Vec<Self> {
        let row = |OperandInfo { operand, access, dtype, .. }| Self {
            operand,
            index: operand.index(),
            is_written: access == Access::Written,
            dtype,
            element_bytes: dtype.bytes().into(),
            bytes: problem.bytes(operand),
        };
        problem.operand_table().map(row).collect()
    }
}

/// The buffers, factors and stream of one launch, which computes
/// `output = alpha * convolution + beta * output`. A gradient takes the place of its tensor.
///
/// ```
#[doc = example_setup!()]
/// let bindings = Bindings::new(&x, &w, &y).workspace(&workspace);
/// plan.launch(bindings)?;
/// plan.launch(bindings.alpha(0.5).beta(1.0))?;
/// assert_eq!(y.to_vec()?[0], 0.5 * 72.0 + 72.0);
/// # Ok::<(), tileconv::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Bindings<'a> {
    buffers: OperandMap<Option<&'a Buffer>>,
    /// The operand of a declared epilogue that was bound last.
    declared: Option<DeclaredOperand>,
    workspace: Option<&'a Buffer>,
    alpha: f32,
    beta: f32,
    pub(super) stream: Option<&'a Stream>,
}

/// No buffers, alpha 1, beta 0 and the device's default stream.
impl Default for Bindings<'_> {
    #[inline]
    fn default() -> Self {
        Self {
            buffers: Default::default(),
            declared: None,
            workspace: None,
            alpha: 1.0,
            beta: 0.0,
            stream: None,
        }
    }
}

impl<'a> Bindings<'a> {
    /// The three tensors, with alpha 1, beta 0 and the device's default stream.
    #[inline]
    pub fn new(x: &'a Buffer, w: &'a Buffer, y: &'a Buffer) -> Self {
        Self::default().buffer(Operand::X, x).buffer(Operand::W, w).buffer(Operand::Y, y)
    }

    /// Sets the buffer of any operand. Those of a declared epilogue are
    /// [found by name](crate::Problem::operand_named).
    #[inline]
    pub fn buffer(mut self, operand: Operand, buffer: &'a Buffer) -> Self {
        if let Operand::Declared(declared) = operand {
            self.declared = Some(declared);
        }
        self.buffers[operand] = Some(buffer);
        self
    }

    /// Sets the scale of each channel.
    pub fn scale(self, scale: &'a Buffer) -> Self {
        self.buffer(Operand::Scale, scale)
    }

    /// Sets the bias.
    pub fn bias(self, bias: &'a Buffer) -> Self {
        self.buffer(Operand::Bias, bias)
    }

    /// Sets the residual, which may be the output itself.
    pub fn residual(self, residual: &'a Buffer) -> Self {
        self.buffer(Operand::Residual, residual)
    }

    /// Sets the argument of the activation, which forward writes and backward-data reads.
    pub fn pre_activation(self, pre_activation: &'a Buffer) -> Self {
        self.buffer(Operand::PreActivation, pre_activation)
    }

    /// Sets the workspace, whose contents do not matter and are overwritten.
    pub fn workspace(self, workspace: &'a Buffer) -> Self {
        Self { workspace: Some(workspace), ..self }
    }

    /// Sets the factor of the convolution.
    pub fn alpha(self, alpha: f32) -> Self {
        Self { alpha, ..self }
    }

    /// Sets the factor of the old output. At 0 the old output is never read.
    pub fn beta(self, beta: f32) -> Self {
        Self { beta, ..self }
    }

    /// Sets the stream to launch on.
    pub fn stream(self, stream: &'a Stream) -> Self {
        Self { stream: Some(stream), ..self }
    }

    /// Checks that the plan's kernels would touch only what they were given, and would not write
    /// what they read. Fills in `sources`, the values for the arguments that the plan left unbound.
    #[inline(always)]
    pub(super) fn check(&self, plan: &Plan, sources: &mut Sources) -> Result<(), BindingError> {
        let (table, device) = (&plan.decision.operands, plan.device());
        if let Some(stream) = self.stream {
            same_device("the stream", stream.device(), device)?;
        }
        let standard = &self.buffers.0[..Operand::VARIANTS.len()];
        let has_terms = || Operand::TERMS.iter().any(|&term| self.buffers[term].is_some());
        if let Some(epilogue) = plan.problem().epilogue()
            && (self.alpha != 1.0 || self.beta != 0.0 || has_terms())
        {
            return Err(BindingError::NotStandard(epilogue));
        }
        let planned = plan.alignment();
        for row @ &Row { index, dtype: needed, bytes, .. } in table {
            let buffer = self.buffers.0[index];
            if let Some(found) = buffer.and_then(|b| b.dtype).filter(|&found| found != needed) {
                return Err(BindingError::ElementType { operand: row.operand, found, needed });
            }
            let role = || Role::Operand(row.operand);
            let address = address(role, buffer, bytes, row.element_bytes, device)?;
            if address & (planned - 1) != 0 && bytes > 0 {
                let operand = row.operand;
                return Err(BindingError::BelowPlannedAlignment { operand, address, planned });
            }
            sources.buffers.0[index] = address;
        }
        if standard.iter().flatten().count() > table.len() || self.declared.is_some() {
            let all = Operand::VARIANTS.iter().copied().chain(self.declared.map(Operand::Declared));
            let mut bound = all.filter(|&operand| self.buffers[operand].is_some());
            if let Some(unused) = bound.find(|&bound| table.iter().all(|row| row.operand != bound))
            {
                return Err(BindingError::Unused(unused));
            }
        }
        (sources.alpha, sources.beta) = (self.alpha, self.beta);
        sources.workspace = self.workspace.map_or(0, Buffer::address);
        let (bytes, alignment) = (plan.workspace_bytes(), plan.workspace_alignment());
        if bytes > 0 {
            address(|| Role::Workspace, self.workspace, bytes, alignment, device)?;
        }
        check_overlaps(table, sources, bytes)
    }
}

/// The address of `buffer`, if that is bound, on `device`, large enough and aligned.
#[inline(always)]
fn address(
    role: impl Fn() -> Role,
    buffer: Option<&Buffer>,
    needed: u64,
    alignment: u64,
    device: &Device,
) -> Result<u64, BindingError> {
    let Some(buffer) = buffer else {
        return Err(BindingError::Missing { role: role(), needed });
    };
    same_device(fmt::from_fn(|f| write!(f, "{}", role())), buffer.device(), device)?;
    let (address, size) = (buffer.address(), buffer.len());
    if size < needed {
        return Err(BindingError::Short { role: role(), size, needed });
    }
    if address & (alignment - 1) != 0 {
        return Err(BindingError::Misaligned { role: role(), address, alignment });
    }
    Ok(address)
}

/// Refuses a written operand or a workspace that shares an address with another buffer. A tensor
/// counts from its first byte to its last, gaps included.
#[inline]
fn check_overlaps(
    table: &[Row],
    sources: &Sources,
    workspace_bytes: u64,
) -> Result<(), BindingError> {
    let meet = |a: &Range<u64>, b: &Range<u64>| a.start.max(b.start) < a.end.min(b.end);
    let place = |row: &Row| sources.buffers.0[row.index]..sources.buffers.0[row.index] + row.bytes;
    let role = |row: &Row| Role::Operand(row.operand);
    let workspace = sources.workspace..sources.workspace + workspace_bytes;
    for row in table.iter().filter(|row| row.is_written) {
        let range = place(row);
        for other in table.iter().filter(|other| other.index != row.index) {
            let theirs = place(other);
            // The residual may be exactly the output: each element is read by the lane that writes it.
            let is_in_place = || {
                other.operand == Operand::Residual
                    && row.operand != Operand::PreActivation
                    && theirs == range
            };
            if meet(&range, &theirs) && !is_in_place() {
                return Err(BindingError::Overlap { written: role(row), other: role(other) });
            }
        }
        if meet(&range, &workspace) {
            return Err(BindingError::Overlap { written: role(row), other: Role::Workspace });
        }
    }
    let mut rows = table.iter().take_while(|_| workspace_bytes > 0);
    match rows.find(|row| meet(&place(row), &workspace)) {
        Some(row) => Err(BindingError::Overlap { written: Role::Workspace, other: role(row) }),
        None => Ok(()),
    }
}
