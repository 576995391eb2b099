//! What a kernel family implements. Each is one module of this crate and one folder in
//! `templates/hip/`, and has a line in [`tileconv_model::with_families`].

use std::fmt::Debug;

use tileconv_model::kernel::Kernel;
use tileconv_model::rejection::{Field, require};
use tileconv_model::schedule::Launches;
use tileconv_model::{
    Architecture, DType, Family, Illegal, Instance, Math, Pipeline, Rejection, Split, Triple,
};

use crate::cost::{Breakdown, Coefficients, InstanceConstants, Scale, Section};
use crate::passes::{Request, Rewrite};
use crate::search::Search;

/// A key that a family adds under `algorithm`. Omitted, the family's geometry decides.
#[derive(Clone, Copy, Debug)]
pub struct Key {
    /// The key's name in YAML and in instance names.
    pub name: &'static str,
    /// The legal values, which a wildcard ranges over.
    pub values: &'static [u32],
}

/// What the wildcards and omissions of a declaration stand for.
#[derive(Clone, Debug)]
pub struct Wildcards {
    /// What a tile wildcard ranges over.
    pub tiles: Vec<Triple>,
    /// What a wave wildcard ranges over.
    pub waves: Vec<Triple>,
    /// What a warp wildcard ranges over: the architecture's natural shapes.
    pub warps: Vec<Triple>,
    /// What an omitted pipeline means.
    pub default_pipeline: Pipeline,
}

/// The planner of a legal instance, or the rule that forbids the instance.
pub type Verdict<'a> = Result<Box<dyn Planner + 'a>, Illegal>;

/// What a family knows before there is an instance.
pub trait Rules: Sync {
    /// The keys that the family adds to a declaration.
    fn keys(&self) -> &'static [Key] {
        &[]
    }

    /// Whether the family has kernels for 8-bit inputs.
    fn takes_bytes(&self) -> bool {
        false
    }

    /// What wildcards stand for on `arch`.
    fn wildcards(&self, arch: &Architecture, dtype: DType, math: Math) -> Wildcards;

    /// The geometry of an instance whose [ranges](Instance::check_ranges) have been checked, or why
    /// it is illegal on `arch`.
    fn planner<'a>(&self, instance: &'a Instance, arch: &'a Architecture) -> Verdict<'a>;

    /// The coefficients that the family's [`Estimator`] reads, with their values before any fit.
    fn coefficients(&self, _scale: Scale) -> Vec<Section> {
        Vec::new()
    }

    /// The constants of `isa/` that the family's geometry relies on, by their C++ names.
    fn isa_constants(&self) -> Vec<(&'static str, u64)> {
        Vec::new()
    }
}

/// The planner that `rules` give `instance`, once it has passed the rules of all families.
pub(crate) fn checked_planner<'a>(
    rules: &dyn Rules,
    instance: &'a Instance,
    arch: &'a Architecture,
) -> Verdict<'a> {
    let Instance { family, dtype, .. } = *instance;
    instance.check_ranges()?;
    require!(
        !dtype.is_byte() || rules.takes_bytes(),
        "dtype"[Field::Family, Field::Dtype],
        "{family} has no {dtype} kernels; use {}",
        Family::default()
    );
    rules.planner(instance, arch)
}

/// How one legal instance is compiled, and how it computes the problems that match its signature.
pub trait Planner: Debug + Send + Sync {
    /// What to compile.
    fn kernel(&self, arch: &Architecture) -> Kernel;

    /// What is done to a problem before the kernel sees it. The `usual` rewrites transpose whatever
    /// a channels-last instance cannot read or write where it lies.
    fn rewrites(&self, usual: Vec<Rewrite>) -> Vec<Rewrite> {
        usual
    }

    /// The family's own formulas for its time. Without them the instance gets a roofline estimate,
    /// and the one split `0/1`.
    fn estimator(&self) -> Option<&dyn Estimator> {
        None
    }

    /// Whether the kernel would sum the request's output as it stores it, which spares a pass over
    /// that. A split may still fall back on the pass.
    fn adds_sums(&self, _request: &Request<'_>) -> bool {
        false
    }

    /// The launches of a split that was offered for the request, or why it cannot serve it.
    fn launches(&self, request: &Request<'_>, split: Split) -> Result<Launches, Rejection>;
}

/// The time that one instance takes with each of its splits.
pub trait Estimator {
    /// What [`Self::bound`] needs and no problem changes.
    fn instance_constants(&self, costs: &Coefficients) -> InstanceConstants;

    /// The pruning bound: a time that no split is below, from a few multiplications. There is none
    /// if a few comparisons show that the instance does not serve the request.
    fn bound(&self, request: &Request<'_>, constants: InstanceConstants) -> Option<Breakdown>;

    /// Offers the splits that fit the request, or says why none does. It must not allocate.
    fn search(&self, request: &Request<'_>, search: &mut Search) -> Result<(), Rejection>;
}
