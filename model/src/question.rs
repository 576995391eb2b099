//! A request, in each form in which instances are asked about it.

use std::cell::OnceCell;

use crate::cost::Work;
use crate::family::{Copies, Reshape, Transpose, stores_planes};
use crate::schedule::{Launches, Request};
use crate::signature::Signature;
use crate::{Conv, Instance, Layout, Pipeline, Rejection};

/// A request, with what all instances would otherwise work out about it.
#[derive(Debug)]
pub struct Question<'a> {
    pub(crate) request: Request<'a>,
    signature: Signature,
    stores_planes: bool,
    /// With copies of all tensors, and of only the inputs.
    transposed: [Lazy<(Copies<Transpose>, f64)>; 2],
    /// For those two, and for the tensors where they lie.
    forms: [[Lazy<Form>; Reshape::COUNT]; 3],
}

type Lazy<T> = OnceCell<Result<T, Rejection>>;

/// What decides the form in which an instance sees a request.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Viewpoint {
    layout: Layout,
    /// Whether it can store channels-first, though it reads channels-last.
    turns_output: bool,
    reshape: Reshape,
}

impl Viewpoint {
    pub fn of(instance: &Instance) -> Self {
        let turns_output = instance.pipeline == Pipeline::Tma;
        Self { layout: instance.layout, turns_output, reshape: Reshape::of(instance) }
    }
}

/// A request once its tensors are copied and reshaped.
#[derive(Debug)]
pub(crate) struct Form {
    conv: Conv,
    workspace_limit: u64,
    pub work: Work,
    /// The time of the copies.
    pub added_us: f64,
}

impl<'a> Question<'a> {
    /// The question of how to compute `request`.
    pub fn new(request: Request<'a>) -> Self {
        Self {
            request,
            signature: Signature::of(&request),
            stores_planes: stores_planes(request.conv),
            transposed: Default::default(),
            forms: Default::default(),
        }
    }

    /// Whether `instance` was declared for such a problem.
    pub fn match_signature(&self, instance: &Instance) -> Result<(), Rejection> {
        self.signature.mismatch(instance).map_or(Ok(()), |field| Err(Rejection::Signature(field)))
    }

    /// Whether only the inputs are transposed, if any tensors are.
    fn transposes(&self, viewpoint: Viewpoint) -> Option<bool> {
        (!self.signature.has_layout(viewpoint.layout))
            .then_some(viewpoint.turns_output && self.stores_planes)
    }

    fn transposed(&self, only_inputs: bool) -> Result<&(Copies<Transpose>, f64), Rejection> {
        let request = &self.request;
        let transposed = self.transposed[usize::from(only_inputs)].get_or_init(|| {
            let copies =
                if only_inputs { Copies::of_inputs(request) } else { Copies::new(request) };
            let time_us = copies.as_ref().map_or(0.0, |copies| copies.time_us(request));
            copies.map(|copies| (copies, time_us))
        });
        transposed.as_ref().map_err(Rejection::clone)
    }

    fn make_form(&self, viewpoint: Viewpoint) -> Result<Form, Rejection> {
        let transposed =
            self.transposes(viewpoint).map(|only| self.transposed(only)).transpose()?;
        let (request, transposing_us) = transposed
            .map_or((self.request, 0.0), |(copies, us)| (copies.request(&self.request), *us));
        viewpoint.reshape.visit(&request, |request, padding_us| Form {
            conv: request.conv.clone(),
            workspace_limit: request.workspace_limit,
            work: Work::new(request.conv, request.arch),
            added_us: transposing_us + padding_us,
        })
    }

    /// What an instance is asked.
    pub(crate) fn form(&self, viewpoint: Viewpoint) -> Result<(Request<'_>, &Form), &Rejection> {
        let forms = &self.forms[self.transposes(viewpoint).map_or(2, usize::from)];
        let form = forms[viewpoint.reshape as usize].get_or_init(|| self.make_form(viewpoint));
        let form @ &Form { ref conv, workspace_limit, .. } = form.as_ref()?;
        Ok((Request { conv, workspace_limit, ..self.request }, form))
    }

    /// An instance's `own` launches for its form, between those that copy.
    pub(crate) fn around(
        &self,
        viewpoint: Viewpoint,
        own: impl FnOnce(&Request<'_>) -> Result<Launches, Rejection>,
    ) -> Result<Launches, Rejection> {
        let reshaped = |request: &Request<'_>| viewpoint.reshape.around(request, own);
        match self.transposes(viewpoint) {
            Some(only_inputs) => self.transposed(only_inputs)?.0.around(&self.request, reshaped),
            None => reshaped(&self.request),
        }
    }
}
