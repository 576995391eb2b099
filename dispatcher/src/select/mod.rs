//! Choosing among the instances that serve a problem. None of this needs a device.

mod cure;
mod ranking;
mod selector;

pub use ranking::{Declined, Ranking};
pub(crate) use selector::Selector;

use tileconv_families::{Passes, Prepared};

use crate::model::Conv;
use crate::model::schedule::Schedule;
use crate::{Architecture, CostModel, Estimate, Instance, KernelLaunch, Problem, Rejection, Split};

/// The caller's limits on the choice of an instance. The default has none, and is for tensors at
/// multiples of 16 bytes.
///
/// See the example of [`Dispatcher::plan_with`](crate::Dispatcher::plan_with).
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PlanOptions {
    /// The most workspace, in bytes, that the plan may need. Zero is allowed.
    pub workspace_limit: Option<u64>,
    /// The name of the only instance to consider. A plan also takes its id.
    pub instance: Option<String>,
    /// The only way of dividing the work to consider: one of [`Ranking::splits`].
    pub split: Option<Split>,
    /// A number of bytes that will divide the address of every tensor, 16 by default. Launches
    /// that break this promise are refused. Only its lowest set bit counts, so the bitwise or of
    /// the addresses will do. Less than 16 rules out the fastest instances, and more gains nothing.
    pub alignment: Option<u64>,
}

impl PlanOptions {
    /// The promised alignment as a power of two, from the size of an element to 16 bytes.
    pub(crate) fn alignment_for(&self, problem: &Problem) -> u64 {
        let promised = 1 << (self.alignment.unwrap_or(0) | Conv::FULL_ALIGNMENT).trailing_zeros();
        u64::from(problem.dtype().bytes()).max(promised)
    }

    /// `problem` as kernels see it, on buffers with the promised alignment.
    fn conv(&self, problem: &Problem) -> Conv {
        Conv { alignment: self.alignment_for(problem), ..problem.conv().clone() }
    }

    /// The passes that `instance` needs for `conv`, within the workspace limit.
    fn passes<'a>(
        &self,
        conv: &Conv,
        arch: &'a Architecture,
        model: &'a CostModel,
        instance: &Prepared<'_>,
    ) -> Result<Passes<'a>, Rejection> {
        let limit = self.workspace_limit.unwrap_or(u64::MAX);
        Passes::new(conv, arch, model.coefficients(conv.op), limit, instance.rewrites())
    }
}

/// An instance that serves the problem.
///
/// See the example of [`Dispatcher::rank`](crate::Dispatcher::rank).
#[derive(Debug)]
pub struct Candidate<'a> {
    /// The instance.
    pub instance: &'a Instance,
    /// The instance's name.
    pub name: String,
    /// The instance's position among those that were ranked: a dispatcher's are
    /// [`Target::instances`](crate::Target::instances).
    pub index: usize,
    /// The split, launches, workspace and estimated time.
    pub(crate) schedule: Schedule,
}

impl Candidate<'_> {
    /// The split that the instance would take, with its time.
    pub fn estimate(&self) -> Estimate {
        Estimate { split: self.schedule.split, time_us: self.schedule.estimate_us }
    }

    /// The workspace that the instance needs with its own split.
    pub fn workspace_bytes(&self) -> u64 {
        self.schedule.workspace.bytes()
    }

    /// The launches of all passes, in order.
    pub fn launches(&self) -> &[KernelLaunch] {
        &self.schedule.launches
    }
}
