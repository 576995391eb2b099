//! Turns a problem into one that wide loads can read, before any pipeline sees it.

use super::{VECTOR, patches, pointwise};
use crate::family::common::pad::Pad;
use crate::family::common::stand_in::Copies;
use crate::schedule::{Launches, Request};
use crate::{Conv, Family, Instance, Layout, Rejection};

/// What is done to a problem for an instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reshape {
    Nothing,
    /// Its [planes](pointwise) or its [patches] are flattened.
    Planes,
    Patches,
    /// Its channels are padded, for an instance that loads whole chunks of them.
    Channels,
    PatchesAndChannels,
}

impl Reshape {
    pub const COUNT: usize = Self::PatchesAndChannels as usize + 1;

    pub fn of(instance: &Instance) -> Self {
        let pads = instance.layout == Layout::Nhwc && !instance.options.contains_key(VECTOR.name);
        match (instance.filter, pads) {
            _ if instance.family != Family::ImplicitGemm => Self::Nothing,
            _ if pointwise::is_pointwise(instance) => Self::Planes,
            (None, true) => Self::PatchesAndChannels,
            (None, false) => Self::Patches,
            (Some(_), true) => Self::Channels,
            (Some(_), false) => Self::Nothing,
        }
    }

    /// Calls `visit` with the reshaped request, and the time of the copies that it takes.
    pub fn visit<T>(
        self,
        request: &Request<'_>,
        visit: impl FnOnce(&Request<'_>, f64) -> T,
    ) -> Result<T, Rejection> {
        self.flattened(request, |flat, pads| {
            if !pads {
                return Ok(visit(flat, 0.0));
            }
            let copies = Copies::<Pad>::new(flat)?;
            Ok(visit(&copies.request(flat), copies.time_us(flat)))
        })
    }

    /// An instance's `own` launches for the reshaped request, between those that copy.
    pub fn around(
        self,
        request: &Request<'_>,
        own: impl FnOnce(&Request<'_>) -> Result<Launches, Rejection>,
    ) -> Result<Launches, Rejection> {
        self.flattened(request, |flat, pads| match pads {
            true => Copies::<Pad>::new(flat)?.around(flat, own),
            false => own(flat),
        })
    }

    /// Calls `then` with the flattened request, and whether that is to be padded.
    fn flattened<T>(
        self,
        request: &Request<'_>,
        then: impl FnOnce(&Request<'_>, bool) -> Result<T, Rejection>,
    ) -> Result<T, Rejection> {
        let unserved = Rejection::Unsupported("a filter, a stride, padding or gaps in a plane");
        let flat: Option<Conv> = match self {
            Self::Planes => Some(pointwise::flatten(request.conv).ok_or(unserved)?),
            Self::Patches | Self::PatchesAndChannels => patches::flatten(request.conv),
            Self::Nothing | Self::Channels => None,
        };
        let conv = flat.as_ref().unwrap_or(request.conv);
        let may_pad = matches!(self, Self::Channels | Self::PatchesAndChannels);
        then(&Request { conv, ..*request }, may_pad && request.may_transpose && Pad::helps(conv))
    }
}
