//! Matching a problem with what instances were declared for.

use crate::rejection::Field;
use crate::{Conv, DType, DeclaredEpilogue, Instance, Layout, Math, Op, Rejection, TensorType};

/// The part of a problem that declarations speak of.
#[derive(Clone, Copy, Debug)]
pub struct Signature {
    op: Op,
    /// The types of the input, the weights and the output.
    dtypes: [DType; 3],
    epilogue: Option<DeclaredEpilogue>,
    math: Math,
    channels_first: bool,
    dims: u32,
    groups: u64,
    group_width: u64,
    stride: [u64; 3],
}

impl Signature {
    /// The signature of `conv`.
    pub fn of(conv: &Conv) -> Self {
        Self {
            op: conv.op,
            // An fp32 dw is the work of a later pass, and not of the instance.
            dtypes: if conv.widens() { [conv.dtype; 3] } else { conv.dtypes() },
            epilogue: conv.epilogue.declared,
            math: conv.math,
            channels_first: conv.views().iter().all(|view| view.is(Layout::Nchw)),
            dims: conv.dims(),
            groups: conv.groups,
            group_width: conv.group_inputs(),
            stride: conv.axes.map(|axis| axis.stride),
        }
    }

    /// Names the first field in which `instance` was declared for other problems. A channels-last
    /// instance matches every layout, since a plan can transpose tensors for it.
    pub fn check(&self, instance: &Instance) -> Result<(), Rejection> {
        let Instance { op, dtype, math, layout, dims, groups, group_width, stride, .. } = *instance;
        let differs =
            |declared: Option<u32>, actual: u64| declared.is_some_and(|d| actual != u64::from(d));
        let lacks = |i: usize| match instance.dtypes[i] {
            TensorType::Any => false,
            stated => stated.or(dtype) != self.dtypes[i],
        };
        Err(Rejection::Signature(match () {
            () if op != self.op => Field::Op,
            () if dtype.class() != self.dtypes[0].class() || lacks(0) => Field::Dtype,
            () if lacks(1) => Field::DtypeWei,
            () if lacks(2) => Field::DtypeOut,
            () if instance.epilogue != self.epilogue => Field::Epilogue,
            () if math == Math::Tf32 && self.math != Math::Tf32 => Field::Math,
            () if layout == Layout::Nchw && !self.channels_first => Field::Layout,
            () if dims < self.dims => Field::Dims,
            () if differs(groups, self.groups) => Field::Groups,
            () if differs(group_width, self.group_width) => Field::GroupWidth,
            () if stride.is_some_and(|stride| stride.map(u64::from) != self.stride) => {
                Field::Stride
            }
            () => return Ok(()),
        }))
    }

    /// `instance` with every key changed that [`Self::check`] would name.
    pub fn fitted(&self, instance: &Instance) -> Instance {
        let narrow = |count: u64| u32::try_from(count).unwrap_or(u32::MAX);
        let is_misplaced = instance.layout == Layout::Nchw && !self.channels_first;
        let (dtype, dtypes) =
            TensorType::normalized(self.dtypes[0], self.dtypes.map(TensorType::Own));
        Instance {
            op: self.op,
            dtype,
            dtypes,
            epilogue: self.epilogue,
            math: if self.math == Math::Tf32 { instance.math } else { Math::Exact },
            layout: if is_misplaced { Layout::Nhwc } else { instance.layout },
            dims: instance.dims.max(self.dims),
            groups: instance.groups.map(|_| narrow(self.groups)),
            group_width: instance.group_width.map(|_| narrow(self.group_width)),
            stride: instance.stride.map(|_| self.stride.map(narrow)),
            ..instance.clone()
        }
    }
}

impl Instance {
    /// A value that is equal for instances which match the signatures of the same problems.
    pub fn signature(&self) -> impl Eq + use<> {
        let Self { op, dtype, math, layout, dims, groups, group_width, stride, .. } = *self;
        (op, dtype, self.dtypes, self.epilogue, math, layout, dims, groups, group_width, stride)
    }
}
