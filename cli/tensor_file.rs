//! Tensors in safetensors files, in PyTorch's logical shapes whatever their layout in memory.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use safetensors::SafeTensors;
use safetensors::tensor::{Dtype, TensorView};
use tileconv::check::Inputs;
use tileconv::{Access, DType, Operand, OperandInfo, Problem};
use tileconv_check::element::{decode, encode};
use tileconv_check::tensor::{Tensor, offsets};

use crate::case::Case;

/// The most elements that a tensor of a file may span in memory.
const MOST_ELEMENTS: u64 = 1 << 31;

fn stored_type(dtype: DType) -> Dtype {
    match dtype {
        DType::Fp16 => Dtype::F16,
        DType::Bf16 => Dtype::BF16,
        DType::Fp32 => Dtype::F32,
        DType::Int8 => Dtype::I8,
        DType::Int32 => Dtype::I32,
        DType::Fp8 => Dtype::F8_E4M3,
        DType::Bf8 => Dtype::F8_E5M2,
        DType::Fp8Fnuz => Dtype::F8_E4M3FNUZ,
        DType::Bf8Fnuz => Dtype::F8_E5M2FNUZ,
    }
}

fn stored_shape(problem: &Problem, operand: Operand) -> Vec<usize> {
    problem.shape(operand).into_iter().map(|extent| extent as usize).collect()
}

/// Refuses a problem whose tensors are too large to pass through a file.
pub fn check_size(problem: &Problem) -> Result<()> {
    problem.operand_table().try_for_each(|OperandInfo { operand, name, .. }| {
        let view = problem.view(operand);
        let elements = view.span().max(view.elements());
        ensure!(
            elements <= MOST_ELEMENTS,
            "{name} spans {elements} elements; --load and --save take at most {MOST_ELEMENTS}"
        );
        Ok(())
    })
}

/// Takes what `case` reads from the bytes of a file.
pub fn load(bytes: &[u8], case: &Case) -> Result<Inputs> {
    let file = SafeTensors::deserialize(bytes).context("not a safetensors file")?;
    let (problem, scalars) = (case.problem.clone(), case.scalars());
    let tensors = Inputs::operands(&problem, scalars)
        .map(|operand| Ok((operand, load_tensor(&file, &problem, operand)?)))
        .collect::<Result<_>>()?;
    Ok(Inputs { problem, scalars, data: None, tensors })
}

fn load_tensor(file: &SafeTensors<'_>, problem: &Problem, operand: Operand) -> Result<Tensor> {
    let OperandInfo { name, dtype, .. } = problem.operand(operand);
    let wanted = (stored_type(dtype), &*stored_shape(problem, operand));
    let describe = |(dtype, shape): (Dtype, &[usize])| format!("{dtype:?} with shape {shape:?}");
    let stored = file.tensor(name).ok().with_context(|| {
        format!("there is no tensor {name:?}; the problem reads it as {}", describe(wanted))
    })?;
    let found = (stored.dtype(), stored.shape());
    ensure!(
        found == wanted,
        "{name} is {}; the problem needs {}",
        describe(found),
        describe(wanted)
    );

    let values = || stored.data().chunks(dtype.bytes() as usize).map(|bytes| decode(dtype, bytes));
    let tensor = Tensor::from_values(problem.view(operand), values());
    ensure!(
        tensor.values().map(f32::to_bits).eq(values().map(f32::to_bits)),
        "the strides of {name} put different values of the file at one address"
    );
    Ok(tensor)
}

/// The tensors that are to be saved. The first of each name stays.
#[derive(Debug, Default)]
pub struct Collection(BTreeMap<&'static str, (Dtype, Vec<usize>, Vec<u8>)>);

impl Collection {
    /// Adds a result, from the bytes of its buffer.
    pub fn add_output(&mut self, problem: &Problem, operand: Operand, buffer: &[u8]) {
        let row = problem.operand(operand);
        let (view, size) = (problem.view(row.operand), row.dtype.bytes() as usize);
        let element = |offset: u64| &buffer[offset as usize * size..][..size];
        self.add(problem, row, offsets(&view).flat_map(element).copied().collect());
    }

    /// Adds the tensors that a problem only reads.
    pub fn add_inputs(&mut self, Inputs { problem, tensors, .. }: &Inputs) {
        for row in problem.operand_table().filter(|row| row.access == Access::Read) {
            let values: Vec<_> = tensors[&row.operand].values().collect();
            self.add(problem, row, encode(row.dtype, &values));
        }
    }

    fn add(&mut self, problem: &Problem, row: OperandInfo, bytes: Vec<u8>) {
        let tensor = (stored_type(row.dtype), stored_shape(problem, row.operand), bytes);
        self.0.entry(row.name).or_insert(tensor);
    }

    /// The tensors as a safetensors file.
    pub fn serialize(&self) -> Result<Vec<u8>> {
        let views = self.0.iter().map(|(name, (dtype, shape, bytes))| {
            Ok((name, TensorView::new(*dtype, shape.clone(), bytes)?))
        });
        Ok(safetensors::serialize(views.collect::<Result<Vec<_>>>()?, None)?)
    }
}
