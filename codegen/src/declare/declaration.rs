//! A signature says which problems to serve, and an algorithm says how.

use std::collections::BTreeMap;

use strum::{Display, EnumString, VariantArray};
use tileconv_model::rejection::Field;
use tileconv_model::{
    DType, DeclaredEpilogue, Family, Instance, Layout, Math, Op, Pipeline, Scheduler,
};

use super::{Choice, Shape, Window};
use crate::Span;

/// Declares a struct of choices, with a default and a chained setter for each.
macro_rules! choices {
    (
        $(#[$meta:meta])*
        $name:ident { $($(#[$doc:meta])* $field:ident, $setter:ident: $ty:ty = $default:expr,)+ }
        $($(#[$other_doc:meta])* $other:ident: $other_ty:ty)?
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        pub struct $name {
            $($(#[$doc])*
            #[cfg_attr(feature = "schema", schemars(default))]
            pub $field: Choice<$ty>,)+
            $($(#[$other_doc])*
            #[cfg_attr(feature = "schema", schemars(skip))]
            pub $other: $other_ty,)?
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)+ $($other: Default::default())? }
            }
        }

        impl $name {
            /// What YAML means when it omits every key.
            pub fn new() -> Self {
                Self::default()
            }

            $($(#[$doc])*
            #[must_use]
            pub fn $setter(mut self, choice: impl Into<Choice<$ty>>) -> Self {
                self.$field = choice.into();
                self
            })+
        }
    };
}

choices! {
    /// The problems that a declaration serves. See the example of [`Declaration`].
    Signature {
        /// The direction; forward by default.
        op, op: Op = Op::Forward.into(),
        /// The element type; fp16 by default. A wildcard stands for fp16, bf16 and fp32.
        dtype, dtype: DType = DType::Fp16.into(),
        /// The type of x, in place of `dtype`. With a wildcard it is decided at run time.
        dtype_in, dtype_in: DType = Choice::default(),
        /// The type of w, in place of `dtype`. With a wildcard it is decided at run time.
        dtype_wei, dtype_wei: DType = Choice::default(),
        /// The type of y, in place of `dtype`. With a wildcard it is decided at run time.
        dtype_out, dtype_out: DType = Choice::default(),
        /// How precisely fp32 is multiplied; exactly by default.
        math, math: Math = Math::Exact.into(),
        /// The class of layouts; channels-last by default.
        layout, layout: Layout = Layout::Nhwc.into(),
        /// The most spatial dimensions; 2 by default.
        dims, dims: u32 = 2.into(),
        /// The group count; by default decided at run time.
        groups, groups: u32 = Choice::default(),
        /// The filter; by default decided at run time.
        filter, filter: Window = Choice::default(),
        /// The stride; by default decided at run time.
        stride, stride: Window = Choice::default(),
        /// Input channels a group; by default decided at run time.
        group_width, group_width: u32 = Choice::default(),
        /// The name of a declared epilogue; by default the standard one.
        epilogue, epilogue: DeclaredEpilogue = Choice::default(),
    }
}

choices! {
    /// The kernels that serve a signature's problems. See the example of [`Declaration`].
    Algorithm {
        /// The kernel family; implicit GEMM by default.
        family, family: Family = Family::default().into(),
        /// The work of one block; a wildcard by default.
        tile, tiles: Shape = Choice::any(),
        /// Waves in a block along each axis; a wildcard by default.
        wave, waves: Shape = Choice::any(),
        /// The unit in which a wave multiplies; a wildcard by default.
        warp, warps: Shape = Choice::any(),
        /// The main loop; by default the family's choice for the architecture.
        pipeline, pipeline: Pipeline = Choice::default(),
        /// The way of hiding latency; by default the architecture's.
        scheduler, scheduler: Scheduler = Choice::default(),
    }
    /// The keys that the family adds.
    options: BTreeMap<String, Choice<u32>>
}

/// Declares the setter that takes one shape by its parts, and the matching question.
macro_rules! shape_methods {
    ($field:ident, $list:ident, $question:ident) => {
        #[doc = concat!("One ", stringify!($field), ". A part may be [`ANY`](super::ANY).")]
        #[must_use]
        pub fn $field(
            self,
            m: impl Into<Option<u32>>,
            n: impl Into<Option<u32>>,
            k: impl Into<Option<u32>>,
        ) -> Self {
            self.$list(Shape::new(m, n, k))
        }

        #[doc = concat!("Whether the ", stringify!($field), " is a list or holds a wildcard.")]
        pub fn $question(&self) -> bool {
            self.$field.single().and_then(|shape| shape.triple()).is_none()
        }
    };
}

impl Algorithm {
    shape_methods!(tile, tiles, needs_tile_expansion);
    shape_methods!(wave, waves, needs_wave_expansion);
    shape_methods!(warp, warps, needs_warp_expansion);

    /// Sets a key that the family adds.
    #[must_use]
    pub fn option(mut self, key: &str, choice: impl Into<Choice<u32>>) -> Self {
        self.options.insert(key.to_owned(), choice.into());
        self
    }

    /// Whether any field is a list or holds a wildcard.
    pub fn needs_expansion(&self) -> bool {
        self.needs_tile_expansion()
            || self.needs_wave_expansion()
            || self.needs_warp_expansion()
            || self.family.needs_expansion()
            || self.pipeline.needs_expansion()
            || self.scheduler.needs_expansion()
            || self.options.values().any(Choice::needs_expansion)
    }

    /// The keys that the algorithm's families add.
    pub(crate) fn family_keys(&self) -> Vec<&'static str> {
        let chosen = |family: &&Family| {
            self.family.has_wildcard() || self.family.values().any(|value| value == *family)
        };
        let families = Family::VARIANTS.iter().filter(chosen);
        families
            .flat_map(|&family| tileconv_families::rules(family).keys())
            .map(|key| key.name)
            .collect()
    }
}

/// What a build does with an instance that spills registers to memory. Where two declarations
/// have the same instance, the later of these variants holds.
///
/// See the example of [`Declaration`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, VariantArray)]
#[cfg_attr(feature = "schema", derive(strum::EnumMessage))]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Spills {
    /// Leave the instance out, and say so. The default for an instance that a wildcard produced.
    Drop,
    /// Fail. The default for an instance that was written out.
    Error,
    /// Keep the instance, and say so.
    Keep,
}

/// A signature, an algorithm and the architectures that they are for.
///
/// ```
/// use tileconv_codegen::model::{DType, Op};
/// use tileconv_codegen::{ANY, Algorithm, Build, Declaration, KernelSet, Signature, Spills};
///
/// let signature = Signature::new().op(Op::BwdData).dtype([DType::Fp16, DType::Bf16]).filter(3);
/// let algorithm = Algorithm::new().tile(128, 64, 32).wave(2, 2, ANY).warp(32, 32, 16);
/// let mut set = KernelSet::new();
/// set.push(Declaration::new(signature, algorithm).arch(["gfx942"]).spills(Spills::Keep));
///
/// let expansion = Build::new().set("mine", set).target("gfx942").expand()?.remove(0).expansion;
/// assert!(expansion.instances.iter().any(|declared| declared.instance.dtype == DType::Bf16));
/// # Ok::<(), tileconv_codegen::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Declaration {
    /// The problems that the declared instances serve.
    pub signature: Signature,
    /// The kernels that serve the signature's problems.
    pub algorithm: Algorithm,
    /// The declaration's architectures; omitted or a wildcard, all those being built.
    pub arch: Choice<String>,
    /// What becomes of the declaration's instances that spill, in place of the defaults.
    pub spills: Option<Spills>,
    /// Where the declaration starts in its YAML file.
    pub(crate) span: Option<Span>,
    /// Fields with a mistake that is already reported. They hold a wildcard in its place, so that
    /// the other fields can still be judged.
    pub(crate) mistaken: Vec<Field>,
}

impl PartialEq for Declaration {
    fn eq(&self, other: &Self) -> bool {
        (&self.signature, &self.algorithm, &self.arch, self.spills)
            == (&other.signature, &other.algorithm, &other.arch, other.spills)
    }
}

impl Declaration {
    /// A declaration for every architecture being built.
    pub fn new(signature: Signature, algorithm: Algorithm) -> Self {
        let arch = Choice::default();
        Self { signature, algorithm, arch, spills: None, span: None, mistaken: Vec::new() }
    }

    /// Restricts the declaration to these architectures.
    #[must_use]
    pub fn arch(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.arch = names.into_iter().map(Into::into).collect();
        self
    }

    /// Says what becomes of the declaration's instances that spill.
    #[must_use]
    pub fn spills(mut self, spills: Spills) -> Self {
        self.spills = Some(spills);
        self
    }

    /// The pattern of the declared instances' names, up to their warp. A wildcard reads `any`, a
    /// list `a+b`, and an omitted field `default`.
    pub fn name(&self) -> String {
        let Signature { op, dtype, layout, dims, .. } = &self.signature;
        let Algorithm { family, pipeline, scheduler, tile, wave, warp, .. } = &self.algorithm;
        let op = op.to_string().replace(&Op::Forward.to_string(), Op::Forward.short_name());
        format!(
            "grouped_conv_{op}_{dtype}_{layout}_{dims}d_{family}_{pipeline}_{scheduler}\
             _{tile}_{wave}_{warp}"
        )
    }

    /// Whether the declaration names `instance` without the help of a wildcard.
    pub(crate) fn writes_out(&self, instance: &Instance) -> bool {
        let Signature { op, dtype, math, layout, dims, .. } = &self.signature;
        let Algorithm { family, tile, wave, warp, pipeline, scheduler, options } = &self.algorithm;
        let shapes = [(tile, instance.tile), (wave, instance.wave), (warp, instance.warp)];
        let option = |(key, value)| options.get(key).is_none_or(|choice| choice.names(value));
        shapes.iter().all(|(choice, triple)| choice.values().any(|s| s.triple() == Some(*triple)))
            && op.names(&instance.op)
            && dtype.names(&instance.dtype)
            && math.names(&instance.math)
            && layout.names(&instance.layout)
            && dims.names(&instance.dims)
            && family.names(&instance.family)
            && pipeline.names(&instance.pipeline)
            && scheduler.names(&instance.scheduler)
            && instance.options.iter().all(option)
    }

    /// Whether any field, or any part of one, is a wildcard.
    pub fn has_wildcards(&self) -> bool {
        let Signature {
            op, dtype, math, layout, dims, groups, filter, stride, group_width, ..
        } = &self.signature;
        let Signature { dtype_in, dtype_wei, dtype_out, .. } = &self.signature;
        let Algorithm { family, tile, wave, warp, pipeline, scheduler, options } = &self.algorithm;
        let open = |shapes: &Choice<Shape>| {
            shapes.is_omitted()
                || shapes.has_wildcard()
                || shapes.values().any(|shape| shape.triple().is_none())
        };
        let mut numbers = [dims, groups, group_width].into_iter().chain(options.values());
        [tile, wave, warp].into_iter().any(open)
            || numbers.any(Choice::has_wildcard)
            || [filter, stride].into_iter().any(Choice::has_wildcard)
            || op.has_wildcard()
            || [dtype, dtype_in, dtype_wei, dtype_out].into_iter().any(Choice::has_wildcard)
            || math.has_wildcard()
            || layout.has_wildcard()
            || family.has_wildcard()
            || pipeline.has_wildcard()
            || scheduler.has_wildcard()
            || self.arch.has_wildcard()
    }
}
