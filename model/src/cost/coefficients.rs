//! The numbers of the cost model. Each family declares its own beside the formulas that use them.

use crate::Architecture;
use crate::family::{CopyCosts, DirectCosts, GemmCosts, RowStreamCosts};
use crate::family::{StemCosts, TmaCosts, ToeplitzCosts};

/// A tree of positive numbers.
pub(crate) trait Values: Clone {
    /// Appends each of them, always in the same order.
    fn collect<'a>(&'a mut self, into: &mut Vec<&'a mut f64>);

    fn values_mut(&mut self) -> Vec<&mut f64> {
        let mut all = Vec::new();
        self.collect(&mut all);
        all
    }

    fn values(&self) -> Vec<f64> {
        self.clone().values_mut().into_iter().map(|value| *value).collect()
    }
}

impl Values for f64 {
    fn collect<'a>(&'a mut self, into: &mut Vec<&'a mut f64>) {
        into.push(self);
    }
}

impl<T: Values, const N: usize> Values for [T; N] {
    fn collect<'a>(&'a mut self, into: &mut Vec<&'a mut f64>) {
        self.iter_mut().for_each(|value| value.collect(into));
    }
}

/// Defines a struct of coefficients, each with the value that it has before any fit.
macro_rules! coefficients {
    ($(#[$meta:meta])* $name:ident {
        $($(#[$doc:meta])* $member:ident: $ty:ty $(= $value:expr)?,)+
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name { $($(#[$doc])* pub(crate) $member: $ty,)+ }

        impl Default for $name {
            fn default() -> Self {
                Self { $($member: $crate::cost::coefficients!(@first $($value,)? <$ty>::default(),),)+ }
            }
        }

        impl $crate::cost::Values for $name {
            fn collect<'a>(&'a mut self, into: &mut Vec<&'a mut f64>) {
                $($crate::cost::Values::collect(&mut self.$member, into);)+
            }
        }
    };
    (@first $first:expr, $($rest:expr,)?) => { $first };
}
pub(crate) use coefficients;

coefficients! {
    /// The coefficients for one direction. They count instructions, clocks and passes over memory;
    /// an architecture's entry turns those into time.
    Coefficients {
        copies: CopyCosts,
        implicit_gemm: GemmCosts,
        tma: TmaCosts,
        direct: DirectCosts,
        row_stream: RowStreamCosts,
        toeplitz: ToeplitzCosts,
        stem: StemCosts,
    }
}

impl Coefficients {
    /// The first values, which are for waves of 32 lanes and 32 banks of LDS, scaled to `arch`.
    pub(super) fn derived(arch: &Architecture) -> Self {
        let mut costs = Self::default();
        let Self { implicit_gemm: gemm, direct, row_stream, toeplitz, stem, .. } = &mut costs;
        let streamed = [&mut row_stream.issue, &mut row_stream.scalar[0]];
        let issued =
            [&mut gemm.step, &mut direct.issue, &mut toeplitz.issue].into_iter().chain(streamed);
        for clocks in issued.chain(&mut gemm.load).chain(&mut gemm.multiply) {
            *clocks *= f64::from(arch.wave_size) / 32.0;
        }
        let shared = [&mut gemm.lds, &mut row_stream.lds, &mut stem.gathered];
        for clocks in shared.into_iter().chain(&mut toeplitz.lds).chain(&mut stem.lds) {
            *clocks *= 32.0 / f64::from(arch.lds_banks);
        }
        costs
    }
}
