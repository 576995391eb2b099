//! One kernel, with every choice made.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::hash::Fnv;
use crate::rejection::{Field, require};
use crate::text::joined;
use crate::{
    DType, DeclaredEpilogue, Family, Illegal, Layout, Math, Op, Pipeline, Scheduler, TensorType,
    Triple,
};

/// A declaration without wildcards or lists: what is compiled into one code object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Instance {
    /// The direction.
    pub op: Op,
    /// The element type.
    pub dtype: DType,
    /// The types of the input, the weights and the output, [normalized](TensorType::normalized).
    #[serde(default, skip_serializing_if = "TensorType::are_shared")]
    pub dtypes: [TensorType; 3],
    /// How precisely the kernel multiplies.
    pub math: Math,
    /// The layouts that the kernel serves.
    pub layout: Layout,
    /// The most spatial dimensions that the kernel serves.
    pub dims: u32,
    /// The only group count that the kernel serves.
    pub groups: Option<u32>,
    /// The filter that the kernel is built for: depth, height and width, with 1 on absent axes.
    pub filter: Option<[u32; 3]>,
    /// The only stride that the kernel serves, in the form of `filter`.
    pub stride: Option<[u32; 3]>,
    /// The only count of input channels a group that the kernel serves.
    pub group_width: Option<u32>,
    /// The epilogue that the kernel applies, unless that is the standard one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub epilogue: Option<DeclaredEpilogue>,
    /// The kernel family.
    pub family: Family,
    /// The work of one block.
    pub tile: Triple,
    /// Waves in a block along each axis.
    pub wave: Triple,
    /// The unit in which a wave multiplies: a whole number of matrix instructions.
    pub warp: Triple,
    /// The main loop.
    pub pipeline: Pipeline,
    /// The main loop's way of hiding latency.
    pub scheduler: Scheduler,
    /// The family's own keys that were declared.
    pub options: BTreeMap<String, u32>,
}

impl Instance {
    /// No part of a tile, wave, warp, filter or stride is larger, which keeps geometry in range.
    pub const LARGEST_PART: u32 = 1024;

    /// The instance's one name, which is also the symbol of its entry point.
    pub fn name(&self) -> String {
        self.to_string()
    }

    /// The 64-bit FNV-1a hash of the instance's name.
    pub fn id(&self) -> u64 {
        Fnv::of(self)
    }

    /// The id that `text` stands for: a name, or an id in decimal or `0x` hexadecimal. A negative
    /// number counts as its 64 bits, since some programs keep ids signed.
    pub fn id_of(text: &str) -> u64 {
        let text = text.trim().to_ascii_lowercase();
        let number = match text.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16),
            None => text.parse().or_else(|_| text.parse().map(i64::cast_unsigned)),
        };
        number.unwrap_or_else(|_| Fnv::of(text))
    }

    /// The keys of a set that declares only this instance, each with its value as YAML spells it.
    /// Those of the signature come first.
    pub fn keys(&self) -> Vec<(String, String)> {
        fn text(value: impl fmt::Display) -> Option<String> {
            Some(value.to_string())
        }
        let absent = 3_usize.saturating_sub(self.dims as usize);
        let window = |axes: [u32; 3]| joined(&axes[absent..], "x");
        let [input, weights, output] = self.dtypes.map(|tensor| match tensor {
            TensorType::Shared => None,
            TensorType::Any => text("any"),
            TensorType::Own(dtype) => text(dtype),
        });
        let fields = [
            (Field::Op, text(self.op)),
            (Field::Dtype, text(self.dtype)),
            (Field::DtypeIn, input),
            (Field::DtypeWei, weights),
            (Field::DtypeOut, output),
            (Field::Layout, text(self.layout)),
            (Field::Dims, text(self.dims)),
            (Field::Math, text(self.math).filter(|_| self.math != Math::Exact)),
            (Field::Groups, self.groups.and_then(text)),
            (Field::GroupWidth, self.group_width.and_then(text)),
            (Field::Filter, self.filter.map(window)),
            (Field::Stride, self.stride.map(window)),
            (Field::Epilogue, self.epilogue.map(|epilogue| format!("{:?}", epilogue.name()))),
            (Field::Family, text(self.family)),
            (Field::Tile, text(self.tile)),
            (Field::Wave, text(self.wave)),
            (Field::Warp, text(self.warp)),
            (Field::Pipeline, text(self.pipeline)),
            (Field::Scheduler, text(self.scheduler)),
        ];
        let fields = fields.into_iter().filter_map(|(key, value)| Some((key.to_string(), value?)));
        let options = self.options.iter().map(|(key, value)| (key.clone(), value.to_string()));
        fields.chain(options).collect()
    }

    /// Checks the limits that hold in every family, before any geometry is computed.
    pub fn check_ranges(&self) -> Result<(), Illegal> {
        let triples = [
            (Field::Tile, Some(self.tile.into())),
            (Field::Wave, Some(self.wave.into())),
            (Field::Warp, Some(self.warp.into())),
            (Field::Filter, self.filter),
            (Field::Stride, self.stride),
        ];
        for (field, parts) in triples {
            for part in parts.into_iter().flatten() {
                require!(
                    (1..=Self::LARGEST_PART).contains(&part),
                    "range"[field],
                    "{field} has a part of {part}; use 1 to {}",
                    Self::LARGEST_PART
                );
            }
        }
        require!(
            (1..=3).contains(&self.dims),
            "range"[Field::Dims],
            "dims is {}; use 1, 2 or 3",
            self.dims
        );
        require!(
            self.epilogue.is_none() || self.op != Op::BwdWeight,
            "epilogue"[Field::Op, Field::Epilogue],
            "bwd_weight takes no epilogue; use forward or bwd_data"
        );
        self.check_types()
    }

    fn check_types(&self) -> Result<(), Illegal> {
        let dtype = self.dtype;
        if let Some(message) = DType::mismatch(self.dtypes.map(|tensor| tensor.or(dtype))) {
            let fields = [&Field::TENSOR_TYPES[..], &[Field::Dtype]].concat();
            return Err(Illegal { rule: "dtype", fields, message });
        }
        require!(
            !dtype.is_byte() || self.op != Op::BwdWeight,
            "dtype"[Field::Op, Field::Dtype],
            "there are no gradients in {dtype}; use forward, or bwd_data for transposed layers"
        );
        require!(
            !dtype.is_byte() || self.epilogue.is_none(),
            "dtype"[Field::Epilogue, Field::Dtype],
            "{dtype} takes only the standard epilogue; leave `epilogue` out"
        );
        Ok(())
    }
}

impl fmt::Display for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { dtype, layout, dims, family, pipeline, scheduler, tile, wave, warp, .. } = self;
        write!(f, "grouped_conv_{}_{dtype}_{layout}_{dims}d_{family}", self.op.short_name())?;
        write!(f, "_{pipeline}_{scheduler}_{tile}_{wave}_{warp}")?;
        if self.math != Math::Exact {
            write!(f, "_{}", self.math)?;
        }
        for (prefix, tensor) in ["in", "wei", "out"].into_iter().zip(self.dtypes) {
            match tensor {
                TensorType::Shared => {}
                TensorType::Any => write!(f, "_{prefix}_any")?,
                TensorType::Own(dtype) => write!(f, "_{prefix}_{dtype}")?,
            }
        }
        for (prefix, axes) in [("f", self.filter), ("s", self.stride)] {
            let absent = 3_usize.saturating_sub(*dims as usize);
            for (index, part) in axes.iter().flatten().skip(absent).enumerate() {
                if index == 0 { write!(f, "_{prefix}{part}")? } else { write!(f, "x{part}")? }
            }
        }
        for (prefix, value) in [("g", self.groups), ("w", self.group_width)] {
            value.map_or(Ok(()), |value| write!(f, "_{prefix}{value}"))?;
        }
        self.options.iter().try_for_each(|(key, value)| write!(f, "_{key}{value}"))?;
        self.epilogue.map_or(Ok(()), |epilogue| write!(f, "_{epilogue}_{:016x}", epilogue.digest()))
    }
}
