//! Draws the sizes of a problem from an instance's signature and tile.

use fastrand::Rng;
use strum::VariantArray;
use tileconv::{Instance, Op};

use super::scenario::{Feature, Fit, Reading, Scenario};
use crate::driver::AxisSpec;

/// The factor by which a long reduction passes the usual one.
const LONG: std::ops::RangeInclusive<u64> = 8..=48;

/// The choices made so far for one candidate.
pub struct Draw<'a> {
    pub instance: &'a Instance,
    pub scenario: Scenario,
    pub rng: &'a mut Rng,
    /// The scenario's features, and some more.
    features: Vec<Feature>,
    /// What channel counts and gaps are multiples of. Vector accesses demand one.
    pub granule: u64,
}

/// The channels of a candidate.
pub struct Channels {
    pub groups: u64,
    /// The channels of x in one group.
    pub inputs: u64,
    /// The channels of y in one group.
    pub outputs: u64,
}

impl<'a> Draw<'a> {
    pub fn new(instance: &'a Instance, scenario: Scenario, rng: &'a mut Rng) -> Self {
        let mut features = scenario.features.to_vec();
        if scenario.fit.is_none() {
            features.extend(Feature::VARIANTS.iter().filter(|f| f.mixes() && rng.u8(..8) == 0));
        }
        let widest = if instance.dtype.is_byte() { 16 } else { 8 };
        let granule = [1, 1, 1, 2, 4, widest][rng.usize(..6)];
        Self { instance, scenario, rng, features, granule }
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn is_long(&self) -> bool {
        self.has(Feature::LongReduction) || self.has(Feature::NoWorkspace)
    }

    fn fit(&mut self) -> Fit {
        let any = self.pick(&[Fit::Below, Fit::Below, Fit::At, Fit::Above]);
        self.scenario.fit.unwrap_or(any)
    }

    /// A multiple of `step` that fits `part` of a tile, where there is one.
    fn around(&mut self, part: u64, step: u64) -> u64 {
        let steps = match self.fit() {
            Fit::Below if self.scenario.fit.is_none() => self.rng.u64(..=(part - 1) / step),
            Fit::Below => (part - 1) / step,
            Fit::At => part.div_ceil(step),
            Fit::Above => part / step + self.rng.u64(1..=3),
        };
        steps.max(1) * step
    }

    pub fn channels(&mut self, reading: Reading) -> Channels {
        let [m, n, k] = <[u32; 3]>::from(self.instance.tile).map(u64::from);
        let granule = self.granule;
        let multiplier = if self.has(Feature::Multiplier) { self.rng.u64(2..=3) } else { 1 };
        let (groups, inputs, outputs) = match reading {
            Reading::Product => {
                let groups = self.pick(&[1, 1, 2, 3]);
                let long = if self.is_long() { self.rng.u64(LONG) / 4 } else { 1 };
                match self.instance.op {
                    Op::Forward => {
                        (groups, self.around(k * long, granule), self.around(n, granule))
                    }
                    Op::BwdData => {
                        (groups, self.around(n, granule), self.around(k * long, granule))
                    }
                    Op::BwdWeight => (groups, self.around(n, granule), self.around(m, granule)),
                }
            }
            Reading::Groups => {
                let width = match self.scenario.fit {
                    Some(Fit::At | Fit::Above) => k,
                    _ => self.rng.u64(1..=k).next_multiple_of(granule).min(k),
                };
                let narrow = width.div_ceil(multiplier);
                let (inputs, outputs) = self.pick(&[(narrow, width), (width, narrow)]);
                (self.around(n, width) / width, inputs, outputs)
            }
            Reading::Depthwise => (self.around(n, granule), 1, multiplier),
        };
        let declared = |value: Option<u32>, drawn| value.map_or(drawn, u64::from);
        let groups = declared(self.instance.groups, groups);
        Channels { groups, inputs: declared(self.instance.group_width, inputs), outputs }
    }

    /// The batch, and the axes of the convolution before any transposition.
    pub fn space(&mut self, reading: Reading) -> (u64, Vec<AxisSpec>) {
        let most = self.instance.dims as usize;
        let dims = if self.has(Feature::FewerDims) { (most - 1).max(1) } else { most };
        let [batch, extents @ ..] = self.positions(reading, dims);
        let axes = (3 - dims..3).map(|axis| self.axis(axis, extents[axis])).collect();
        (if self.has(Feature::Empty) { 0 } else { batch }, axes)
    }

    /// The batch, depth, height and width of the tensor whose pixels the tile counts.
    fn positions(&mut self, reading: Reading, dims: usize) -> [u64; 4] {
        if self.has(Feature::Tiny) {
            return [self.rng.u64(1..=5), 1, self.rng.u64(1..=2), self.rng.u64(1..=2)];
        }
        let outer: &[u64] = if self.scenario.fit == Some(Fit::At) { &[1, 2] } else { &[1, 2, 3] };
        let mut batch = self.pick(outer);
        let depth = if dims == 3 { self.pick(outer) } else { 1 };
        let mut height = if dims >= 2 { self.pick(outer) * self.pick(outer) } else { 1 };

        let (tile, reduces_pixels) = (self.instance.tile, self.instance.op == Op::BwdWeight);
        let width = if reading == Reading::Product {
            let rows = batch * depth * height;
            self.around(u64::from(if reduces_pixels { tile.k } else { tile.m }), rows) / rows
        } else {
            if dims >= 2 && self.rng.bool() {
                height += self.rng.u64(..12);
            }
            self.around(tile.m.into(), batch) / batch
        };
        if reduces_pixels && self.is_long() {
            batch *= self.rng.u64(LONG);
        } else if reduces_pixels && reading == Reading::Product && self.scenario.fit.is_none() {
            batch *= self.rng.u64(1..=6); // Enough steps to fill a pipeline.
        }
        [batch, depth, height, width]
    }

    fn axis(&mut self, axis: usize, positions: u64) -> AxisSpec {
        let declared = |axes: Option<[u32; 3]>| axes.map(|axes| u64::from(axes[axis]));
        let filter = match declared(self.instance.filter) {
            Some(largest) if self.scenario.fit.is_some() || self.rng.bool() => largest,
            Some(largest) => self.rng.u64(1..=largest),
            None => self.pick(&[1, 1, 2, 3, 3, 3, 5]),
        };
        let stride = match declared(self.instance.stride) {
            Some(stride) => stride,
            None if self.has(Feature::Stride) => self.pick(&[1, 2, 2, 3, 4]),
            None => 1,
        };
        let dilation = if self.has(Feature::Dilation) { self.rng.u64(1..=3) } else { 1 };

        let reach = (filter - 1) * dilation;
        let (pad, pad_after) = if self.has(Feature::WidePadding) {
            (reach + self.rng.u64(..=2), reach + self.rng.u64(..=2))
        } else if self.has(Feature::UnevenPadding) {
            self.pick(&[(reach, 0), (0, reach), (1, 0), (0, 1)])
        } else {
            self.pick(&[(reach / 2, reach / 2), (reach / 2, reach / 2), (0, 0)])
        };
        let unread = self.rng.u64(..stride);
        let extent = match self.instance.op {
            Op::BwdData => positions * stride - unread,
            _ => ((positions - 1) * stride + reach + 1 + unread).saturating_sub(pad + pad_after),
        };
        let extent = extent.max((reach + 1).saturating_sub(pad + pad_after)).max(1);
        AxisSpec { extent, filter, stride, dilation, pad, pad_after, output_pad: 0 }
    }
}
