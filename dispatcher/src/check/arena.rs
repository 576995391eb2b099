//! The device memory of one check: all buffers in one allocation, between guard bands.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use tileconv_check::element::POISON;

use super::{CheckError, Inputs, Scalars};
use crate::model::schedule::Workspace;
use crate::{Bindings, Buffer, Device, Operand, Result};

/// The least size of a guard band. It holds NaNs, so reading it shows as well as writing it.
const GUARD: u64 = 4096;

/// A guard, a tensor, a guard and so on; then the workspace and a last guard.
#[derive(Debug)]
pub struct Arena {
    memory: Buffer,
    tensors: BTreeMap<Operand, Buffer>,
    workspace: Buffer,
}

impl Arena {
    /// Allocates the tensors of `inputs`, each `misalignment` bytes past an aligned address, and a
    /// workspace.
    pub fn new(
        device: &Device,
        inputs: &Inputs,
        misalignment: u64,
        workspace: u64,
    ) -> Result<Self> {
        let problem = &inputs.problem;
        let after_guard = |end: u64| (end + GUARD).next_multiple_of(Workspace::ALIGNMENT);
        let mut end = 0;
        let place = |operand| {
            let element = problem.operand(operand).dtype.bytes();
            let start = after_guard(end) + misalignment.next_multiple_of(element.into());
            end = start + problem.bytes(operand);
            (operand, start..end)
        };
        // The tensors lie in the order of their keys, in which the guards are checked.
        let places: Vec<_> =
            BTreeSet::from_iter(problem.operands()).into_iter().map(place).collect();
        let start = after_guard(end);
        let memory = device.allocate(start + workspace + GUARD)?;
        memory.fill(POISON)?;

        let arena = Self::carve(memory, places, start..start + workspace)?;
        for (&operand, buffer) in &arena.tensors {
            inputs.block(operand).map_or(Ok(()), |block| repeat(buffer, &block))?;
        }
        Ok(arena)
    }

    /// Another arena with the same contents.
    pub fn duplicate(&self) -> Result<Self> {
        let memory = self.memory.device().allocate(self.memory.len())?;
        memory.copy_from(&self.memory)?;
        let places = self.tensors.iter().map(|(&operand, buffer)| (operand, self.place(buffer)));
        Self::carve(memory, places.collect(), self.place(&self.workspace))
    }

    fn carve(
        memory: Buffer,
        places: Vec<(Operand, Range<u64>)>,
        workspace: Range<u64>,
    ) -> Result<Self> {
        let tensors =
            places.into_iter().map(|(operand, place)| Ok((operand, part(&memory, place)?)));
        let tensors = tensors.collect::<Result<_>>()?;
        Ok(Self { tensors, workspace: part(&memory, workspace)?, memory })
    }

    fn place(&self, buffer: &Buffer) -> Range<u64> {
        let start = buffer.address() - self.memory.address();
        start..start + buffer.len()
    }

    /// The size of the whole allocation.
    pub fn bytes(&self) -> u64 {
        self.memory.len()
    }

    /// The buffer of one of the problem's operands.
    pub fn tensor(&self, operand: Operand) -> &Buffer {
        &self.tensors[&operand]
    }

    /// What a launch on this arena is given.
    pub fn bindings(&self, Scalars { alpha, beta }: Scalars) -> Bindings<'_> {
        let bindings = Bindings::default().workspace(&self.workspace).alpha(alpha).beta(beta);
        self.tensors.iter().fold(bindings, |bindings, (&o, buffer)| bindings.buffer(o, buffer))
    }

    /// Fills the first `used` bytes of the workspace, and the guard after them, with NaNs.
    pub fn poison_workspace(&self, used: u64) -> Result<()> {
        self.memory.slice(self.place(&self.workspace).start, used + GUARD)?.fill(POISON)
    }

    /// Fails if a launch with `used` bytes of workspace wrote to a guard, and restores all guards.
    pub fn check_guards(&self, used: u64) -> Result<()> {
        let workspace = self.place(&self.workspace).start;
        let buffers = self.tensors.iter().map(|(o, buffer)| (o.to_string(), self.place(buffer)));
        let buffers = buffers.chain([("the workspace".to_owned(), workspace..workspace + used)]);
        let (mut guards, mut start) = (Vec::new(), 0);
        for (name, place) in buffers {
            guards.push((format!("before {name}"), start..place.start));
            start = place.end;
        }
        guards.push(("after the workspace".to_owned(), start..start + GUARD));

        let mut damage = Vec::new();
        for (name, place) in guards {
            let guard = part(&self.memory, place)?;
            let bytes = guard.to_vec()?;
            if let Some(first) = bytes.iter().position(|&byte| byte != POISON) {
                damage.push(format!("byte {first} of the {} {name}", bytes.len()));
                guard.fill(POISON)?;
            }
        }
        if damage.is_empty() { Ok(()) } else { Err(CheckError::Guards(damage).into()) }
    }
}

/// The bytes of `buffer` in `range`.
pub fn part(buffer: &Buffer, range: Range<u64>) -> Result<Buffer> {
    buffer.slice(range.start, range.end - range.start)
}

/// Fills `buffer` with copies of `block`. Only the first crosses the bus.
pub fn repeat(buffer: &Buffer, block: &[u8]) -> Result<()> {
    let mut filled = buffer.len().min(block.len() as u64);
    buffer.upload(&block[..filled as usize])?;
    while filled < buffer.len() {
        let more = filled.min(buffer.len() - filled);
        buffer.slice(filled, more)?.copy_from(&buffer.slice(0, more)?)?;
        filled += more;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::Data;
    use crate::{DType, DeviceSpec, Op, Problem};

    #[test]
    fn a_byte_written_beside_any_buffer_is_found() -> Result<()> {
        let layer = Problem::builder(DType::Fp32, &[1, 3, 9], &[5, 3, 3]);
        let problem = layer.layout(crate::Layout::Nhwc).build(Op::Forward)?;
        let inputs = Inputs::generate(&problem, Scalars::default(), Data::Random, 0);
        let arena = Arena::new(&Device::open(DeviceSpec::host())?, &inputs, 4, 512)?;
        let used = arena.workspace.slice(0, 256)?;
        for place in arena.tensors.values().chain([&used]).map(|buffer| arena.place(buffer)) {
            for stray in [place.start - 1, place.end] {
                arena.check_guards(used.len())?;
                arena.memory.slice(stray, 1)?.fill(0)?;
                assert!(arena.check_guards(used.len()).is_err());
            }
        }
        Ok(())
    }
}
