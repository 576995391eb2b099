//! Decides who computes each call, and remembers it.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::num::NonZero;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;
use tileconv::{DeviceSpec, Dispatcher, Error, Operand, Plan};

use super::call::{Call, Key};
use super::libtorch::{Failed, Location, libtorch};
use super::policy;
use super::record::{self, Reason};
use super::route::{Placed, Results, Route, contained, current_stream};
use crate::devices::Place;
use crate::layer::Layer;

/// How many routes are kept. A large model has a few hundred.
const CACHED_ROUTES: NonZero<usize> = NonZero::new(8192).unwrap();

/// The arguments of `enable()`.
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    /// The emulator that serves CPU tensors; none to serve GPU tensors.
    pub host: Option<DeviceSpec>,
    /// Whether PyTorch's GPUs are AMD's.
    pub rocm: bool,
    /// Whether fp32 may use TF32 while PyTorch's switch allows it.
    pub tf32: bool,
    /// Whether to serve the layers that [`policy`] refuses, too.
    pub all_layers: bool,
    /// Whether to check each instance once; none to do so on architectures that were never run.
    pub check: Option<bool>,
}

type Decision = Result<Arc<Route>, Reason>;

pub struct Router {
    pub options: Options,
    routes: Mutex<LruCache<Key, Decision, FxBuildHasher>>,
    /// The dispatcher of each device, by its index; none where tileconv cannot run.
    dispatchers: Mutex<HashMap<i32, Option<Dispatcher>>>,
    /// Whether an instance passed its check, by the index of the device and its id.
    verdicts: Mutex<HashMap<(i32, u64), bool>>,
    warned: Mutex<HashSet<Reason>>,
}

impl Router {
    pub fn new(options: Options) -> Self {
        Self {
            options,
            routes: LruCache::with_hasher(CACHED_ROUTES, FxBuildHasher).into(),
            dispatchers: Mutex::default(),
            verdicts: Mutex::default(),
            warned: Mutex::default(),
        }
    }

    /// The results of `call`, or none if PyTorch is to compute them.
    pub fn serve(&self, call: &Call<'_>) -> Option<Results> {
        let ours = if self.options.host.is_some() { libtorch().cpu } else { libtorch().cuda };
        let location = call.x.location().ok().filter(|location| location.device_type == ours)?;
        let route = call.key(location, self.options.tf32).and_then(|key| self.route(call, key));
        let outcome = route.and_then(|route| route.launch(call, location));
        record::count(&outcome);
        outcome.ok()
    }

    /// Whether a channels-last layer is expected to be served on the device of this index.
    pub fn admits(&self, layer: &Layer, index: i32) -> bool {
        self.place(index).dispatcher().is_ok_and(|dispatcher| {
            self.options.all_layers || policy::admit(layer, true, dispatcher.is_measured()).is_ok()
        })
    }

    /// Makes the next call of each layer a first one again.
    pub fn forget_routes(&self) {
        self.routes.lock().clear();
    }

    fn route(&self, call: &Call<'_>, key: Key) -> Decision {
        if let Some(known) = self.routes.lock().get(&key) {
            return known.clone();
        }
        let decision = self.decide(call, &key).map(Arc::new);
        // A call outside a graph's capture can make up for the check.
        if !matches!(decision, Err(Reason::Capturing)) {
            self.routes.lock().put(key, decision.clone());
        }
        decision
    }

    fn decide(&self, call: &Call<'_>, key: &Key) -> Result<Route, Reason> {
        let placed = Placed::new(call, key)?;
        let route = self.plan(key, &placed);
        let views = route.as_ref().map_or(&placed.views, |route| &route.views);
        record::see(key.layer.line(key.op, views, key.terms.has(Operand::Bias)));
        route
    }

    fn plan(&self, key: &Key, placed: &Placed) -> Result<Route, Reason> {
        let dispatcher = self.dispatcher(key.location.index).ok_or(Reason::NoInstances)?;
        let measured = dispatcher.is_measured();
        if !self.options.all_layers {
            policy::admit(&key.layer, placed.channels_last, measured)?;
        }
        let route = Route::new(&dispatcher, key, placed);
        let route = route.map_err(|error| self.warn_once(Reason::Unplanned, error))?;
        if self.options.check.unwrap_or(!measured) {
            self.check_once(&route.plan, key.location)?;
        }
        Ok(route)
    }

    fn place(&self, index: i32) -> Place {
        match &self.options.host {
            Some(spec) => Place::Host(spec.clone()),
            None if self.options.rocm => Place::Rocm(index as u32),
            None => Place::Cuda(index as u32),
        }
    }

    /// A bundle or a cost model that the user named and that cannot be used is raised.
    fn dispatcher(&self, index: i32) -> Option<Dispatcher> {
        let open = || match self.place(index).dispatcher() {
            Ok(dispatcher) => Some(dispatcher),
            Err(
                error @ (Error::NoTarget { .. }
                | Error::NoGpu { .. }
                | Error::DriverUnusable { .. }),
            ) => {
                self.warn_once(Reason::NoInstances, error);
                None
            }
            Err(error) => libtorch().raise(&error.to_string()),
        };
        self.dispatchers.lock().entry(index).or_insert_with(open).clone()
    }

    /// Compares the first plan of each instance with the reference.
    fn check_once(&self, plan: &Plan, location: Location) -> Result<(), Reason> {
        let (mut verdicts, instance) = (self.verdicts.lock(), plan.instance());
        match verdicts.get(&(location.index, instance.id())) {
            Some(true) => return Ok(()),
            Some(false) => return Err(Reason::FailedCheck),
            None => {}
        }
        let stream = current_stream(plan, location).map_err(|Failed| Reason::Unchecked)?;
        if stream.is_capturing().unwrap_or(true) {
            return Err(Reason::Capturing);
        }
        let fault = contained(|| match plan.check() {
            Err(Error::Check(fault)) => Ok(Some(fault)),
            other => other.map(|()| None),
        });
        let fault = fault.map_err(|error| self.warn_once(Reason::Unchecked, error))?;
        verdicts.insert((location.index, instance.id()), fault.is_none());
        let report = |fault| format!("{} is wrong; please report it: {fault}", instance.name());
        fault.map_or(Ok(()), |fault| Err(self.warn_once(Reason::FailedCheck, report(fault))))
    }

    fn warn_once(&self, reason: Reason, cause: impl Display) -> Reason {
        if self.warned.lock().insert(reason) {
            libtorch().warn(&format!("PyTorch's own kernel runs ({reason}): {cause}"));
        }
        reason
    }
}
