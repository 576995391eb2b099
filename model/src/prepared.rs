//! An instance that is ready to answer problems.

use std::collections::HashSet;
use std::convert::identity;
use std::ops::Range;

use crate::cost::{Pace, Trim};
use crate::family::Planner;
use crate::question::Viewpoint;
use crate::schedule::Schedule;
use crate::search::Search;
use crate::{Architecture, CostModel, Estimate, Illegal, Instance, Question, Rejection, Split};

/// An instance with its geometry and its costs. Questions must have the same architecture and model.
#[derive(Debug)]
pub struct Prepared<'a> {
    instance: &'a Instance,
    viewpoint: Viewpoint,
    trim: Trim,
    pace: Pace,
    planner: Box<dyn Planner + 'a>,
}

impl<'a> Prepared<'a> {
    /// Works out the geometry, or the rule that forbids the instance on `arch`.
    pub fn new(
        instance: &'a Instance,
        arch: &'a Architecture,
        model: &CostModel,
    ) -> Result<Self, Illegal> {
        instance.check_ranges()?;
        let planner = instance.family.rules().planner(instance, arch)?;
        let (trim, pace) = (model.trim(instance), planner.pace(model.coefficients(instance.op)));
        Ok(Self { instance, viewpoint: Viewpoint::of(instance), trim, pace, planner })
    }

    /// The instance.
    pub fn instance(&self) -> &'a Instance {
        self.instance
    }

    /// A time that no estimate is below, found in a fraction of the time of one. Without it the
    /// instance does not serve the problem.
    pub fn floor_us(&self, question: &Question<'_>) -> Option<f64> {
        let (request, form) = question.form(self.viewpoint).ok()?;
        Some(
            self.trim.time_us(self.planner.floor(&request, &form.work, self.pace)?) + form.added_us,
        )
    }

    /// The split that the instance would take, or else the `only` one, unless that is sure to take
    /// longer than the end of `range_us`, which starts at its floor. It allocates nothing.
    pub fn estimate_within(
        &self,
        question: &Question<'_>,
        only: Option<Split>,
        range_us: Range<f64>,
    ) -> Option<Estimate> {
        let (request, form) = question.form(self.viewpoint).ok()?;
        let mut search = Search::new(only, self.trim, range_us, form.added_us);
        self.planner.search(&request, &mut search).ok()?;
        search.best().ok()
    }

    /// The split that the instance would take, or else the `only` one.
    pub fn estimate(
        &self,
        question: &Question<'_>,
        only: Option<Split>,
    ) -> Result<Estimate, Rejection> {
        self.estimate_with(question, only, self.trim)
    }

    /// The same under another model: the question's coefficients, and this trim.
    pub(crate) fn estimate_with(
        &self,
        question: &Question<'_>,
        only: Option<Split>,
        trim: Trim,
    ) -> Result<Estimate, Rejection> {
        self.search(question, trim, only, identity)?.best()
    }

    /// The splits that are worth timing: the one that it would take, then the others by estimate.
    pub fn splits(&self, question: &Question<'_>) -> Result<Vec<Estimate>, Rejection> {
        let mut listed = self.search(question, self.trim, None, Search::listing)?.into_listed();
        listed.sort_by(|a, b| a.time_us.total_cmp(&b.time_us));
        listed.insert(0, self.estimate(question, None)?);
        let mut seen = HashSet::new();
        listed.retain(|estimate| seen.insert(estimate.split));
        Ok(listed)
    }

    /// The launches that compute the request with a split that was estimated for it.
    pub fn schedule(
        &self,
        question: &Question<'_>,
        estimate: Estimate,
    ) -> Result<Schedule, Rejection> {
        let (request, Estimate { split, time_us }) = (&question.request, estimate);
        let (mut launches, workspace) =
            question.around(self.viewpoint, |request| self.planner.launches(request, split))?;
        if request.conv.output().elements() == 0 {
            launches.clear();
        }
        match workspace.bytes() {
            needed if needed > request.workspace_limit => {
                Err(Rejection::Workspace { needed, limit: request.workspace_limit })
            }
            _ => Ok(Schedule { split, launches, workspace, estimate_us: time_us }),
        }
    }

    /// An unbounded search, which `adjust` may change before it starts.
    fn search(
        &self,
        question: &Question<'_>,
        trim: Trim,
        only: Option<Split>,
        adjust: fn(Search) -> Search,
    ) -> Result<Search, Rejection> {
        question.match_signature(self.instance)?;
        let (request, form) = question.form(self.viewpoint).map_err(Rejection::clone)?;
        let floor = self.planner.floor(&request, &form.work, self.planner.pace(request.costs));
        let floor_us = trim.time_us(floor.unwrap_or_default()) + form.added_us;
        let mut search = adjust(Search::new(only, trim, floor_us..f64::INFINITY, form.added_us));
        self.planner.search(&request, &mut search).map(|()| search)
    }
}
