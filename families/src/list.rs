//! From the name of a family to its rules.

use tileconv_model::kernel::Kernel;
use tileconv_model::{Architecture, Family, Illegal, Instance};

use crate::epilogue;
use crate::family::{Rules, checked_planner};

macro_rules! declare_rules {
    ($($(#[$meta:meta])* $variant:ident in $module:ident,)+) => {
        /// The rules of `family`.
        pub fn rules(family: Family) -> &'static dyn Rules {
            match family {
                $(Family::$variant => &crate::$module::$variant,)+
            }
        }
    };
}
tileconv_model::with_families!(declare_rules);

/// The rules of every family.
pub fn all_rules() -> impl Iterator<Item = &'static dyn Rules> {
    <Family as strum::VariantArray>::VARIANTS.iter().copied().map(rules)
}

/// What to compile for `instance` on `arch`, or the rule that forbids it there.
pub fn kernel(instance: &Instance, arch: &Architecture) -> Result<Kernel, Illegal> {
    let kernel = checked_planner(rules(instance.family), instance, arch)?.kernel(arch);
    Ok(if instance.epilogue.is_some() { epilogue::extend_kernel(kernel) } else { kernel })
}
