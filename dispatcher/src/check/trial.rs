//! One problem with its data on a device, ready to check and time any number of plans.

use std::ops::Range;

use tileconv_check::Expected;
use tileconv_check::element::poisons;

use super::arena::{Arena, part, repeat};
use super::timing::{sets, time_launches};
use super::{CheckError, Data, Inputs, Repeats, Scalars, Timing};
use crate::model::Conv;
use crate::{Access, Buffer, Dispatcher, Operand, OperandInfo, Plan, Result};

/// Inputs on a device, with the reference's answer.
#[derive(Debug)]
pub struct Trial {
    /// The first arena is checked, and the others are made for timing.
    arenas: Vec<Arena>,
    scalars: Scalars,
    /// The output, and then the further outputs and the sums.
    written: Vec<Written>,
}

/// A tensor that launches write.
#[derive(Debug)]
struct Written {
    operand: Operand,
    /// The bytes that repeat through the tensor before a launch; poison if it is not to be read.
    old: Option<Vec<u8>>,
    poisons: [u8; 2],
    expected: Expected,
}

impl Trial {
    /// Uploads `inputs` and evaluates the reference. Tensors start `misalignment` bytes past an
    /// aligned address, and plans may use up to `workspace` bytes.
    pub fn new(
        dispatcher: &Dispatcher,
        inputs: &Inputs,
        misalignment: u64,
        workspace: u64,
    ) -> Result<Self> {
        let rows = inputs.problem.operand_table().filter(|row| row.access == Access::Written);
        let written = rows.map(|OperandInfo { operand, dtype, .. }| Written {
            poisons: poisons(dtype),
            operand,
            old: inputs.block(operand),
            expected: Expected::new(operand, inputs, &dispatcher.target().arch),
        });
        Ok(Self {
            arenas: vec![Arena::new(dispatcher.device(), inputs, misalignment, workspace)?],
            scalars: inputs.scalars,
            written: written.collect(),
        })
    }

    /// How many outputs a check compares, in each written tensor.
    pub fn checked(&self) -> u64 {
        self.written[0].expected.count()
    }

    /// The buffer of the convolution's output.
    pub fn output(&self) -> &Buffer {
        self.arenas[0].tensor(self.written[0].operand)
    }

    /// Every buffer that launches write.
    pub fn outputs(&self) -> impl Iterator<Item = (Operand, &Buffer)> {
        self.written.iter().map(|each| (each.operand, self.arenas[0].tensor(each.operand)))
    }

    /// Launches `plan` a number of times. Each launch must write the outputs and nothing else, the
    /// first must agree with the reference, and the others must give the same bits.
    pub fn check(&self, plan: &Plan, launches: u32) -> Result<()> {
        let first = self.compare(plan, 0)?;
        if self.written.iter().any(|written| written.poisons[0] != written.poisons[1]) {
            self.compare(plan, 1)?;
        }
        for launch in 2..=launches {
            if self.launch(plan, 0)? != first {
                return Err(CheckError::Unrepeatable(launch).into());
            }
        }
        Ok(())
    }

    /// The windows of a launch, if they agree with the reference.
    fn compare(&self, plan: &Plan, poison: usize) -> Result<Vec<Vec<Vec<u8>>>> {
        let outputs = self.launch(plan, poison)?;
        for (written, windows) in self.written.iter().zip(&outputs) {
            written.expected.compare(windows).map_err(CheckError::from)?;
        }
        Ok(outputs)
    }

    /// Launches on fresh outputs and workspace, and fetches each output's windows that are compared.
    fn launch(&self, plan: &Plan, poison: usize) -> Result<Vec<Vec<Vec<u8>>>> {
        let arena = &self.arenas[0];
        for Written { operand, old, poisons, .. } in &self.written {
            match old {
                Some(block) => repeat(arena.tensor(*operand), block)?,
                None => arena.tensor(*operand).fill(poisons[poison])?,
            }
        }
        arena.poison_workspace(plan.workspace_bytes())?;
        plan.launch(arena.bindings(self.scalars))?;
        arena.check_guards(plan.workspace_bytes())?;
        self.written
            .iter()
            .map(|written| written.fetch(arena.tensor(written.operand), poison))
            .collect()
    }

    /// Times `plan`, replayed from a recording so that issuing its launches costs nothing.
    pub fn time(&mut self, plan: &Plan, repeats: &Repeats) -> Result<Timing> {
        if self.arenas.len() == 1 {
            // A device that is short of memory makes do with fewer sets.
            let sets = sets(plan, self.arenas[0].bytes());
            let copies = (1..sets).map_while(|_| self.arenas[0].duplicate().ok());
            self.arenas.extend(copies.collect::<Vec<_>>());
        }
        time_launches(plan, self.arenas.iter().map(|arena| arena.bindings(self.scalars)), repeats)
    }
}

impl Written {
    /// The windows of `buffer` that are compared. It is an error if a gap in them was written.
    fn fetch(&self, buffer: &Buffer, poison: usize) -> Result<Vec<Vec<u8>>> {
        let windows: Vec<_> = self.expected.windows().collect();
        let fetch = |window: &Range<u64>| part(buffer, window.clone())?.to_vec();
        let fetched = windows.iter().map(fetch).collect::<Result<Vec<_>>>()?;
        let old = self.old.as_deref().unwrap_or(&self.poisons[poison..=poison]);
        for (window, at) in self.expected.gap_bytes() {
            let offset = windows[window].start as usize + at;
            if fetched[window][at] != old[offset % old.len()] {
                return Err(CheckError::Gap { operand: self.operand, offset }.into());
            }
        }
        Ok(fetched)
    }
}

impl Plan {
    /// Launches on generated data in buffers of its own, and compares the result with the f64
    /// reference. A wrong result is an [`Error::Check`](crate::Error::Check). It allocates, and
    /// waits for the device.
    ///
    /// ```
    #[doc = example_setup!()]
    /// if !dispatcher.is_measured() {
    ///     plan.check()?;
    /// }
    /// # Ok::<(), tileconv::Error>(())
    /// ```
    pub fn check(&self) -> Result<()> {
        let misalignment = self.alignment() % Conv::FULL_ALIGNMENT;
        // Integers show one wrong term in a long sum, and random values a loss of precision.
        [Data::Integers, Data::Random].into_iter().try_for_each(|data| {
            let inputs = Inputs::generate(self.problem(), Scalars::default(), data, 0);
            Trial::new(&self.dispatcher, &inputs, misalignment, self.workspace_bytes())?
                .check(self, 1)
        })
    }
}
