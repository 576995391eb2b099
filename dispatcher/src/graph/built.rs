//! A graph with its plan.

use std::collections::BTreeMap;

use super::lower::Lowered;
use super::{Graph, GraphError, TensorId, Uid};
#[cfg(feature = "tuning")]
use crate::tuning::{TuneOptions, Tuning};
use crate::{Bindings, Buffer, Dispatcher, Operand, Plan, PlanOptions, Result, Stream};

/// The buffer of each input and of each output, by UID. Other entries are ignored.
///
/// See the example of the [module](super).
pub type VariantPack<'a> = BTreeMap<Uid, &'a Buffer>;

/// A graph that is ready to execute, any number of times and from any number of threads.
///
/// See the example of the [module](super).
#[derive(Clone, Debug)]
pub struct BuiltGraph {
    lowered: Lowered,
    /// Where a variant pack holds each operand.
    uids: Vec<(Operand, Uid)>,
    options: PlanOptions,
    plan: Plan,
}

impl BuiltGraph {
    pub(super) fn new(
        lowered: Lowered,
        dispatcher: &Dispatcher,
        options: &PlanOptions,
    ) -> Result<Self> {
        let plan = dispatcher.plan_with(&lowered.problem, options)?;
        plan.load()?;
        let uid = |(&operand, &id)| Some((operand, lowered.graph[id].uid?));
        let uids = lowered.operands.iter().filter_map(uid).collect();
        Ok(Self { lowered, uids, options: options.clone(), plan })
    }

    /// The graph, as [`Graph::validate`] completes it.
    pub fn graph(&self) -> &Graph {
        &self.lowered.graph
    }

    /// The UID of one of the graph's tensors. It panics on a tensor of another graph.
    pub fn uid(&self, tensor: TensorId) -> Uid {
        self.graph()[tensor].uid.expect("building assigns every UID")
    }

    /// The least size of the buffer for one of the graph's tensors; 0 for those between nodes.
    pub fn bytes(&self, tensor: TensorId) -> u64 {
        let operand = self.lowered.operands.iter().find(|&(_, &id)| id == tensor);
        operand.map_or(0, |(&operand, _)| self.plan.problem().bytes(operand))
    }

    /// The plan that executes the graph.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The name of the plan's instance. [`Dispatcher::instance`] converts names and ids.
    pub fn plan_name(&self) -> String {
        self.plan.instance().name()
    }

    /// The id of the plan's instance.
    pub fn plan_id(&self) -> u64 {
        self.plan.instance().id()
    }

    /// The size of the workspace that [`execute`](Self::execute) needs.
    pub fn workspace_bytes(&self) -> u64 {
        self.plan.workspace_bytes()
    }

    /// Launches the plan on `stream`, or else on the device's default stream.
    pub fn execute(
        &self,
        pack: &VariantPack<'_>,
        workspace: &Buffer,
        stream: Option<&Stream>,
    ) -> Result<()> {
        let bindings = self.bindings(pack)?.workspace(workspace);
        self.plan.launch(stream.map_or(bindings, |stream| bindings.stream(stream)))
    }

    /// The buffers of `pack` as the plan takes them, for a launch with alpha and beta or a recording.
    pub fn bindings<'a>(&self, pack: &VariantPack<'a>) -> Result<Bindings<'a>> {
        let mut bindings = Bindings::default();
        for &(operand, uid) in &self.uids {
            let Some(buffer) = pack.get(&uid) else {
                let tensor = self.graph()[self.lowered.operands[&operand]].name.clone();
                return Err(self.graph().error(GraphError::Unbound { tensor, uid }));
            };
            bindings = bindings.buffer(operand, buffer);
        }
        Ok(bindings)
    }

    /// [Tunes](Dispatcher::tune) the graph's problem within the limits that it was built with too, and plans
    /// it again. The size of the workspace may change.
    #[cfg(feature = "tuning")]
    pub fn autotune(&mut self, options: &TuneOptions) -> Result<Tuning> {
        let limits = [options.workspace_limit, self.options.workspace_limit];
        let workspace_limit = limits.into_iter().flatten().min();
        let options = TuneOptions { workspace_limit, ..options.clone() };
        let tuning = self.plan.dispatcher.tune(self.plan.problem(), &options)?;
        *self = Self::new(self.lowered.clone(), &self.plan.dispatcher, &self.options)?;
        Ok(tuning)
    }
}
