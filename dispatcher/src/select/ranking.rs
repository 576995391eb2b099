//! Every instance's answer to a problem, with the reasons of those that decline.

use std::cmp::Reverse;
use std::sync::Arc;

use tileconv_families::{Passes, Prepared};

use super::{Candidate, PlanOptions, Selector, cure};
use crate::model::Conv;
use crate::model::schedule::Schedule;
use crate::{
    Architecture, CostModel, Cure, Error, Estimate, Instance, NoInstance, Problem, Rejection,
    Result, Split,
};

/// An instance that does not serve the problem.
///
/// See the example of [`Dispatcher::rank`](crate::Dispatcher::rank).
#[derive(Clone, Debug)]
pub struct Declined<'a> {
    /// The instance.
    pub instance: &'a Instance,
    /// Why the instance does not serve the problem.
    pub reason: Rejection,
}

/// Every instance's answer to one problem.
///
/// See the example of [`Dispatcher::rank`](crate::Dispatcher::rank).
#[derive(Debug)]
pub struct Ranking<'a> {
    /// The instances that serve the problem, the fastest estimate first and equal estimates by
    /// name.
    pub candidates: Vec<Candidate<'a>>,
    /// The instances that decline the problem, the nearest misses first.
    pub declined: Vec<Declined<'a>>,
    pub(super) arch: &'a Architecture,
    pub(super) model: Arc<CostModel>,
    pub(super) conv: Conv,
    pub(super) options: PlanOptions,
}

impl<'a> Ranking<'a> {
    /// Asks `instances`, which must be legal on `arch`, about `problem`, with the
    /// [built-in](CostModel::builtin) cost model.
    pub fn new(
        instances: impl IntoIterator<Item = &'a Instance>,
        arch: &'a Architecture,
        problem: &Problem,
        options: &PlanOptions,
    ) -> Self {
        let instances = instances.into_iter().map(|instance| (instance, ()));
        Selector::new(instances, arch, CostModel::builtin(arch)).rank(problem, options)
    }

    /// Puts the fastest candidates first, and the nearest misses.
    pub(super) fn sorted(mut self) -> Self {
        self.candidates.sort_by(|a, b| {
            let by_time = a.schedule.estimate_us.total_cmp(&b.schedule.estimate_us);
            by_time.then_with(|| a.name.cmp(&b.name))
        });
        // Signatures are compared in the order of their fields, so a later field is a nearer miss.
        self.declined.sort_by_key(|declined| match declined.reason {
            Rejection::Signature(field) => Some(Reverse(field)),
            _ => None,
        });
        self
    }

    /// The first candidate, or an error that says why there is none.
    pub fn best(&self) -> Result<&Candidate<'a>> {
        self.candidates.first().ok_or_else(|| self.failure())
    }

    /// The ways in which `candidate` can divide the work within the workspace limit: its own, then
    /// the others by estimate. [`PlanOptions::split`] forces one.
    pub fn splits(&self, candidate: &Candidate<'_>) -> Vec<Estimate> {
        let splits = self
            .prepare(candidate.instance)
            .and_then(|(prepared, passes)| prepared.splits(&passes));
        splits.unwrap_or_default()
    }

    /// The keys to change in the set of an instance that declined, so that it serves the problem.
    /// There are none if no instance near it does.
    pub fn cure(&self, declined: &Declined<'_>) -> Option<Cure> {
        // These two are about the caller's options and the device, which no key changes.
        if matches!(declined.reason, Rejection::Split(_) | Rejection::Illegal(_)) {
            return None;
        }
        let answer = |instance: &Instance| {
            let (prepared, passes) = self.prepare(instance)?;
            prepared.schedule(&passes, prepared.estimate(&passes, None, f64::INFINITY)?, "")
        };
        let mut nearby = cure::nearby(declined.instance, &self.conv, self.arch);
        Some(Cure::between(declined.instance, &nearby.find(|each| answer(each).is_ok())?))
    }

    /// The schedule of `candidate` with another of its splits.
    pub(crate) fn schedule(
        &self,
        candidate: &Candidate<'_>,
        split: Split,
    ) -> Result<Schedule, Rejection> {
        let (prepared, passes) = self.prepare(candidate.instance)?;
        let estimate = prepared.estimate(&passes, Some(split), f64::INFINITY)?;
        prepared.schedule(&passes, estimate, &candidate.name)
    }

    fn prepare<'s>(
        &'s self,
        instance: &'s Instance,
    ) -> Result<(Prepared<'s>, Passes<'s>), Rejection> {
        let prepared = self.model.prepare(instance, self.arch)?;
        let passes = self.options.passes(&self.conv, self.arch, &self.model, &prepared)?;
        Ok((prepared, passes))
    }

    /// Why there is no candidate.
    pub(crate) fn failure(&self) -> Error {
        const MOST_LISTED: usize = 5;
        let arch = self.arch.name.clone();
        match (self.options.instance.clone(), self.declined.first()) {
            (Some(name), None) => Error::UnknownInstance { name, arch },
            (Some(instance), Some(declined)) => Error::Declined {
                instance,
                reason: declined.reason.clone(),
                cure: self.cure(declined),
            },
            (None, _) => {
                let (mut nearest, mut cures) = (Vec::new(), Vec::new());
                for declined @ Declined { instance, reason } in &self.declined {
                    if nearest.len() < MOST_LISTED && nearest.iter().all(|(_, seen)| seen != reason)
                    {
                        nearest.push((instance.name(), reason.clone()));
                        cures.push(self.cure(declined));
                    }
                }
                NoInstance { arch, asked: self.declined.len(), nearest, cures }.into()
            }
        }
    }
}
