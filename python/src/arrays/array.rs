//! A borrowed DLPack array.

use dlpark::DlpackFlags;
use dlpark::ffi::{DLDataType, DLDataTypeCode, DLDeviceType};
use dlpark::python::{ImportedDlpack, from_dlpack};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use tileconv::{Access, DType, DeviceSpec, OperandInfo, Problem, ShapeKind};

use crate::devices::Place;
use crate::layer::{View, list};

const DTYPES: [(DLDataType, DType); 9] = [
    (DLDataType::F16, DType::Fp16),
    (DLDataType::BF16, DType::Bf16),
    (DLDataType::F32, DType::Fp32),
    (DLDataType::scalar(DLDataTypeCode::INT, 8), DType::Int8),
    (DLDataType::scalar(DLDataTypeCode::INT, 32), DType::Int32),
    (DLDataType::scalar(DLDataTypeCode::FLOAT8_E4M3FN, 8), DType::Fp8),
    (DLDataType::scalar(DLDataTypeCode::FLOAT8_E5M2, 8), DType::Bf8),
    (DLDataType::scalar(DLDataTypeCode::FLOAT8_E4M3FNUZ, 8), DType::Fp8Fnuz),
    (DLDataType::scalar(DLDataTypeCode::FLOAT8_E5M2FNUZ, 8), DType::Bf8Fnuz),
];

/// An array of a type and on a device that tileconv serves. It keeps the array's memory alive.
#[pyclass(unsendable, frozen)]
pub struct Array {
    /// What messages call the array.
    pub name: String,
    imported: ImportedDlpack,
    pub place: Place,
    pub dtype: DType,
    pub view: View,
    pub address: u64,
}

#[pymethods]
impl Array {
    #[new]
    fn new(name: String, capsule: &Bound<'_, PyAny>) -> PyResult<Self> {
        let imported = from_dlpack(capsule.as_borrowed(), None, None)?;
        let invalid = |why: &str| PyValueError::new_err(format!("{name} {why}"));
        let malformed = |error| invalid(&format!("is no valid DLPack tensor: {error}"));
        let tensor = imported.validate().map_err(malformed)?;

        let Some(&(_, dtype)) = DTYPES.iter().find(|(code, _)| code.matches(tensor.dtype())) else {
            let remedy = "convert it to float16, bfloat16, float32, int8 or an 8-bit float";
            return Err(PyTypeError::new_err(format!("{name} has another element type; {remedy}")));
        };
        let index = tensor.device().device_id as u32;
        let place = match tensor.device().device_type {
            DLDeviceType::CUDA | DLDeviceType::CUDAMANAGED => Place::Cuda(index),
            DLDeviceType::ROCM => Place::Rocm(index),
            DLDeviceType::CPU | DLDeviceType::CUDAHOST | DLDeviceType::ROCMHOST => {
                Place::Host(DeviceSpec::host())
            }
            _ => return Err(invalid("is neither on the CPU, nor on an NVIDIA or AMD GPU")),
        };
        let shape = list(tensor.shape()).ok_or_else(|| invalid("has more than 5 dimensions"))?;
        let strides = list(&tensor.strides_or_compact().map_err(malformed)?);
        let strides = strides.ok_or_else(|| invalid("has a negative stride; pass a copy of it"))?;
        let address = tensor.data_ptr() as u64 + tensor.byte_offset();
        Ok(Self { name, imported, place, dtype, view: View { shape, strides }, address })
    }

    /// Whether the array lies more like a channels-last tensor than like a channels-first one.
    #[getter]
    fn channels_last(&self) -> bool {
        self.view.strides.get(1) == Some(&1) && !self.view.is_packed(false)
    }
}

impl Array {
    pub fn check_shape(&self, expected: &[u64]) -> PyResult<()> {
        let (name, shape) = (&self.name, &*self.view.shape);
        if shape == expected {
            return Ok(());
        }
        let message = format!("{name} has the shape {shape:?}; this layer needs {expected:?}");
        Err(PyValueError::new_err(message))
    }

    pub fn check_writable(&self) -> PyResult<()> {
        if self.imported.flags().intersects(DlpackFlags::READ_ONLY | DlpackFlags::IS_COPIED) {
            return Err(PyValueError::new_err(format!("{} is read-only", self.name)));
        }
        Ok(())
    }

    /// Checks that the array can be the operand of `row`. `first` is the call's first argument.
    pub fn check_as(&self, row: OperandInfo, problem: &Problem, first: &Self) -> PyResult<()> {
        let Self { name, dtype, .. } = self;
        let invalid = |why: &str| Err(PyValueError::new_err(format!("{name} {why}")));
        if *dtype != row.dtype {
            let needed =
                if row.dtype == first.dtype { &format!("{} is", first.name) } else { "must be" };
            return Err(PyTypeError::new_err(format!(
                "{name} is {dtype}, but {needed} {}",
                row.dtype
            )));
        }
        if self.place != first.place {
            return invalid(&format!("and {} are on different devices", first.name));
        }
        if row.access == Access::Written {
            self.check_writable()?;
        }
        self.check_shape(&problem.shape(row.operand))?;
        let needed =
            View { strides: problem.strides(row.operand).into_iter().collect(), ..self.view };
        match row.shape {
            _ if self.view.shape.contains(&0) || self.view.lies_like(&needed) => Ok(()),
            ShapeKind::Input | ShapeKind::Filter | ShapeKind::Output => {
                let (has, needs) = (&*self.view.strides, &*needed.strides);
                invalid(&format!("has the strides {has:?}, but must have the output's, {needs:?}"))
            }
            _ => invalid("has gaps; pass a copy of it"),
        }
    }
}
