//! Memory on which plans of any problem are timed without a check, in about a millisecond each.

use tileconv_check::element::encode;

use super::arena::repeat;
use super::timing::{sets, time_launches};
use super::{Repeats, Timing};
use crate::model::schedule::Workspace;
use crate::{Bindings, Buffer, DType, Device, Plan, Result};

/// The values that repeat through the inputs: a prime number of pairs.
const PERIOD: usize = 2 * 65_537;

/// Two allocations that grow as plans need them: one that is only read, and one that is only written.
#[derive(Debug)]
pub struct Pool {
    /// Random fp16 values below 1, whose bits are small and finite in bf16 and fp32 too. As
    /// 8-bit floats a few are NaN, which costs those kernels no time.
    inputs: Buffer,
    scratch: Buffer,
}

impl Pool {
    /// An empty pool.
    pub fn new(device: &Device) -> Result<Self> {
        Ok(Self { inputs: device.allocate(0)?, scratch: device.allocate(0)? })
    }

    /// Times `plan` as [`Trial::time`](super::Trial::time) does.
    pub fn time(&mut self, plan: &Plan, repeats: &Repeats) -> Result<Timing> {
        let (problem, device) = (plan.problem(), plan.device());
        let room = |bytes: u64| bytes.next_multiple_of(Workspace::ALIGNMENT);
        let output = problem.op().output();
        let inputs = || problem.operands().filter(|&operand| operand != output);
        let read: u64 = inputs().map(|operand| room(problem.bytes(operand))).sum();
        let written = room(problem.bytes(output)) + plan.workspace_bytes();
        let sets = sets(plan, read + written);
        if self.inputs.len() < sets * read {
            let mut random = fastrand::Rng::with_seed(0);
            let values: Vec<_> = (0..PERIOD).map(|_| 2.0 * random.f32() - 1.0).collect();
            self.inputs = device.allocate(2 * sets * read)?;
            repeat(&self.inputs, &encode(DType::Fp16, &values))?;
        }
        if self.scratch.len() < sets * written {
            self.scratch = device.allocate(2 * sets * written)?;
        }

        let carve = |set: u64| {
            let mut start = set * read;
            let mut tensors =
                vec![(output, self.scratch.slice(set * written, problem.bytes(output))?)];
            for operand in inputs() {
                tensors.push((operand, self.inputs.slice(start, problem.bytes(operand))?));
                start += room(problem.bytes(operand));
            }
            let workspace = (set + 1) * written - plan.workspace_bytes();
            Ok((tensors, self.scratch.slice(workspace, plan.workspace_bytes())?))
        };
        let buffers = (0..sets).map(carve).collect::<Result<Vec<_>>>()?;
        let bindings = buffers.iter().map(|(tensors, workspace)| {
            let bindings = Bindings::default().workspace(workspace);
            tensors.iter().fold(bindings, |all, (operand, buffer)| all.buffer(*operand, buffer))
        });
        time_launches(plan, bindings, repeats)
    }
}
