//! Turns a problem into one that wide loads can read, before any pipeline sees it.

use super::{patches, pointwise};
use crate::cost::{Load, Work};
use crate::family::Planner;
use crate::family::common::pad::Pad;
use crate::family::common::stand_in::Copies;
use crate::schedule::{Launches, Request};
use crate::search::Search;
use crate::{Conv, Instance, Layout, Rejection, Split};

/// A pipeline's planner, on problems whose patches or planes are flattened and whose channels are
/// padded.
#[derive(Debug)]
pub struct Reshaping<P> {
    pipeline: P,
    flattens: Flattens,
    /// Only if it loads whole chunks of channels.
    pads: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Flattens {
    Planes,
    Patches,
    /// It is declared for one filter.
    Nothing,
}

impl<P: Planner> Reshaping<P> {
    pub fn new(instance: &Instance, pipeline: P) -> Self {
        let wide =
            instance.layout == Layout::Nhwc && !instance.options.contains_key(super::VECTOR.name);
        let flattens = match instance.filter {
            _ if pointwise::is_pointwise(instance) => Flattens::Planes,
            None => Flattens::Patches,
            Some(_) => Flattens::Nothing,
        };
        Self { pipeline, flattens, pads: wide }
    }

    fn flatten(&self, conv: &Conv) -> Result<Option<Conv>, Rejection> {
        match self.flattens {
            Flattens::Planes => pointwise::flatten(conv)
                .ok_or(Rejection::Unsupported("a filter, a stride, padding or gaps in a plane"))
                .map(Some),
            Flattens::Patches => Ok(patches::flatten(conv)),
            Flattens::Nothing => Ok(None),
        }
    }

    fn pads(&self, request: &Request<'_>) -> bool {
        self.pads && request.may_transpose && Pad::helps(request.conv)
    }
}

impl<P: Planner> Planner for Reshaping<P> {
    fn floor(&self, request: &Request<'_>, work: &Work) -> Option<Load> {
        if self.flattens == Flattens::Planes && request.conv.taps() > 1 {
            return None;
        }
        self.pipeline.floor(request, work)
    }

    fn writes_channels_first(&self, conv: &Conv) -> bool {
        self.pipeline.writes_channels_first(conv)
    }

    fn search(&self, request: &Request<'_>, search: &mut Search) -> Result<(), Rejection> {
        let flat = self.flatten(request.conv)?;
        let request = &Request { conv: flat.as_ref().unwrap_or(request.conv), ..*request };
        if !self.pads(request) {
            return self.pipeline.search(request, search);
        }
        let copies = Copies::<Pad>::new(request)?;
        search.added_us += copies.time_us(request);
        self.pipeline.search(&copies.request(request), search)
    }

    fn launches(&self, request: &Request<'_>, split: Split) -> Result<Launches, Rejection> {
        let flat = self.flatten(request.conv)?;
        let request = &Request { conv: flat.as_ref().unwrap_or(request.conv), ..*request };
        let own = |request: &Request<'_>| self.pipeline.launches(request, split);
        if self.pads(request) {
            Copies::<Pad>::new(request)?.around(request, own)
        } else {
            own(request)
        }
    }
}
