//! An instance with its geometry and costs worked out, ready to estimate and schedule problems.

use std::collections::HashSet;

use tileconv_model::schedule::Schedule;
use tileconv_model::{Architecture, Estimate, Illegal, Instance, Layout, Rejection, Split};

use crate::common::roofline::Roofline;
use crate::cost::{Coefficients, Correction, InstanceConstants};
use crate::family::{Estimator, Planner, Rules, checked_planner};
use crate::passes::{Passes, Rewrite};
use crate::search::Search;
use crate::utility::{total, transpose};
use crate::{epilogue, sums, utility};

/// An instance with its geometry and its costs. The [`Passes`] that it is given must come from its
/// own [rewrites](Self::rewrites) of a problem that matches its signature.
#[derive(Debug)]
pub struct Prepared<'a> {
    instance: &'a Instance,
    planner: Box<dyn Planner + 'a>,
    rewrites: Vec<Rewrite>,
    roofline: Roofline,
    constants: InstanceConstants,
    correction: Correction,
}

impl<'a> Prepared<'a> {
    /// Works out the geometry by a family's `rules`, or the rule that forbids the instance on `arch`.
    pub fn new(
        rules: &dyn Rules,
        instance: &'a Instance,
        arch: &'a Architecture,
        costs: &Coefficients,
        correction: Correction,
    ) -> Result<Self, Illegal> {
        let (planner, roofline) =
            (checked_planner(rules, instance, arch)?, Roofline::new(instance, arch));
        let transposes = (instance.layout == Layout::Nhwc).then_some(transpose::all as Rewrite);
        let mut rewrites = planner.rewrites(Vec::from_iter(transposes));
        rewrites.insert(0, sums::plan);
        let constants = planner.estimator().unwrap_or(&roofline).instance_constants(costs);
        Ok(Self { instance, planner, rewrites, roofline, constants, correction })
    }

    /// The instance.
    pub fn instance(&self) -> &'a Instance {
        self.instance
    }

    /// What is done to a problem before the instance sees it.
    pub fn rewrites(&self) -> &[Rewrite] {
        &self.rewrites
    }

    /// The pruning bound: a time that no estimate is below, found in a fraction of the time of one.
    /// There is none if it is plain that the instance does not serve the problem.
    pub fn bound_us(&self, passes: &Passes<'_>) -> Option<f64> {
        let bound = self.estimator().bound(&passes.request(), self.constants)?;
        Some(self.correction.time_us(bound) + self.passes_us(passes))
    }

    /// The split that the instance would take, or else the `only` one. Splits that are sure to take
    /// longer than `limit_us` may be skipped. It allocates nothing.
    pub fn estimate(
        &self,
        passes: &Passes<'_>,
        only: Option<Split>,
        limit_us: f64,
    ) -> Result<Estimate, Rejection> {
        let search = Search::new(only, self.correction, limit_us, self.passes_us(passes));
        self.run(search, passes, self.constants)?.best()
    }

    /// The time of `split` under another model: the coefficients of `passes`, and this correction.
    pub fn time_us_with(
        &self,
        passes: &Passes<'_>,
        split: Split,
        correction: Correction,
    ) -> Option<f64> {
        let search = Search::new(Some(split), correction, f64::INFINITY, self.passes_us(passes));
        let constants = self.estimator().instance_constants(passes.costs);
        Some(self.run(search, passes, constants).ok()?.best().ok()?.time_us)
    }

    /// The splits that are worth timing: the one that it would take, then the others by estimate.
    pub fn splits(&self, passes: &Passes<'_>) -> Result<Vec<Estimate>, Rejection> {
        let search = Search::new(None, self.correction, f64::INFINITY, self.passes_us(passes));
        let mut listed = self.run(search.listing(), passes, self.constants)?.into_listed();
        listed.sort_by(|a, b| a.time_us.total_cmp(&b.time_us));
        listed.insert(0, self.estimate(passes, None, f64::INFINITY)?);
        let mut seen = HashSet::new();
        listed.retain(|estimate| seen.insert(estimate.split));
        Ok(listed)
    }

    /// All launches of a split that was estimated. `name` is the instance's, which is slow to format.
    pub fn schedule(
        &self,
        passes: &Passes<'_>,
        Estimate { split, time_us }: Estimate,
        name: &str,
    ) -> Result<Schedule, Rejection> {
        let (mut own, partials) = self.planner.launches(&passes.request(), split)?;
        if let Some(declared) = self.instance.epilogue {
            let kernel = epilogue::extend_kernel(self.planner.kernel(passes.arch));
            epilogue::extend_launches(&mut own, &kernel, declared, &passes.conv)?;
            own.iter_mut().for_each(|launch| launch.symbol = name.to_owned() + launch.suffix);
        }
        let has_sums = own.iter().any(total::is_launched_by);
        let (mut launches, workspace) = passes.around((own, partials), has_sums)?;
        for launch in launches.iter_mut().filter(|launch| launch.symbol.is_empty()) {
            launch.symbol = match launch.is_utility() {
                true => utility::name(self.instance.dtype) + launch.suffix,
                false => name.to_owned(),
            };
        }
        Ok(Schedule { split, launches, workspace, estimate_us: time_us })
    }

    /// The time of the passes around the instance's own launches.
    fn passes_us(&self, passes: &Passes<'_>) -> f64 {
        match &passes.sums[..] {
            [sums] if self.planner.adds_sums(&passes.request()) => {
                passes.copies_us() - sums.read_us
            }
            _ => passes.copies_us(),
        }
    }

    fn estimator(&self) -> &dyn Estimator {
        self.planner.estimator().unwrap_or(&self.roofline)
    }

    fn run(
        &self,
        search: Search,
        passes: &Passes<'_>,
        constants: InstanceConstants,
    ) -> Result<Search, Rejection> {
        let (estimator, request) = (self.estimator(), passes.request());
        let mut search =
            search.bounded_by(estimator.bound(&request, constants).unwrap_or_default());
        estimator.search(&request, &mut search).map(|()| search)
    }
}
