//! The values that a check starts from.

use std::collections::BTreeMap;

use tileconv_model::problem::{Access, OperandInfo};
use tileconv_model::{Operand, Problem};

use crate::data::{Data, draw};
use crate::element::encode;
use crate::tensor::Tensor;

/// The scalars of `alpha * conv + beta * old`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scalars {
    /// The factor of the convolution.
    pub alpha: f32,
    /// The factor of the output's old value, which 0 leaves unread.
    pub beta: f32,
}

/// The convolution alone.
impl Default for Scalars {
    fn default() -> Self {
        Self { alpha: 1.0, beta: 0.0 }
    }
}

/// A problem with everything that it reads.
#[derive(Clone, Debug)]
pub struct Inputs {
    /// The problem.
    pub problem: Problem,
    /// Alpha and beta.
    pub scalars: Scalars,
    /// How the values were made; `None` if the values are the user's.
    pub data: Option<Data>,
    /// The tensors of [`Inputs::operands`].
    pub tensors: BTreeMap<Operand, Tensor>,
}

impl Inputs {
    /// The operands that are read. The output is one of them unless beta is 0.
    pub fn operands(problem: &Problem, scalars: Scalars) -> impl Iterator<Item = Operand> {
        let is_read = move |row: &OperandInfo| {
            row.access == Access::Read || scalars.beta != 0.0 && problem.is_result(row.operand)
        };
        problem.operand_table().filter(is_read).map(|row| row.operand)
    }

    /// Draws values, which depend only on the arguments.
    pub fn generate(problem: &Problem, scalars: Scalars, data: Data, seed: u64) -> Self {
        let tensor = |operand| (operand, draw(problem, operand, data, seed));
        let tensors = Self::operands(problem, scalars).map(tensor).collect();
        Self { problem: problem.clone(), scalars, data: Some(data), tensors }
    }

    /// The bytes that repeat through the buffer of `operand`, if a launch reads that buffer.
    pub fn block(&self, operand: Operand) -> Option<Vec<u8>> {
        Some(encode(self.problem.operand(operand).dtype, &self.tensors.get(&operand)?.block))
    }
}
