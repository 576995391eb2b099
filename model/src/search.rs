//! How a family offers its splits.

use std::ops::Range;

use crate::cost::{Load, Trim};
use crate::{Architecture, Estimate, Rejection, Split};

/// Times rise on both sides of the best number of blocks. This much above it, a side is given up.
const PAST_THE_BEST: f64 = 1.02;

/// Rising numbers of blocks that load the units evenly: some of the units, then each count of
/// resident blocks, then several rounds of those.
#[derive(Clone, Copy, Debug)]
pub struct Grids {
    units: u64,
    resident: usize,
    rounds: &'static [u64],
}

impl Grids {
    /// Those for a kernel with so many `resident` blocks, and each of the counts of `rounds`.
    pub fn new(arch: &Architecture, resident: u32, rounds: &'static [u64]) -> Self {
        Self { units: arch.card.units.into(), resident: resident as usize, rounds }
    }

    fn count(self) -> usize {
        2 + self.resident + self.rounds.len()
    }

    /// The position of the one that just fills the device.
    fn full(self) -> usize {
        1 + self.resident
    }

    fn blocks(self, position: usize) -> u64 {
        match position.checked_sub(2) {
            None => self.units >> (2 - position),
            Some(queue) if queue < self.resident => self.units * (queue as u64 + 1),
            Some(queue) => self.units * self.resident as u64 * self.rounds[queue - self.resident],
        }
    }

    /// The most blocks of any.
    pub fn largest(self) -> u64 {
        self.blocks(self.count() - 1)
    }
}

/// Receives the splits that a family offers, and keeps the fastest.
#[derive(Debug)]
pub struct Search {
    only: Option<Split>,
    trim: Trim,
    /// Longer times are of no interest.
    bound_us: f64,
    /// The time of launches around the family's own.
    pub(crate) added_us: f64,
    /// The floor of all offers, and that of the present ones.
    first_floor_us: f64,
    floor_us: f64,
    is_cut_short: bool,
    best: Option<Estimate>,
    /// Its time before the floor raised it, which settles ties.
    unraised_us: f64,
    listed: Option<Vec<Estimate>>,
}

impl Search {
    /// A search among the likeliest splits, or for the one given. No time is below `range_us`, and
    /// none above it is of interest. Launches around the family's own take `added_us`.
    pub(crate) fn new(
        only: Option<Split>,
        trim: Trim,
        range_us: Range<f64>,
        added_us: f64,
    ) -> Self {
        Self {
            only,
            trim,
            bound_us: range_us.end,
            added_us,
            floor_us: range_us.start,
            first_floor_us: range_us.start,
            is_cut_short: false,
            best: None,
            unraised_us: f64::INFINITY,
            listed: None,
        }
    }

    /// The same, keeping every split.
    pub(crate) fn listing(self) -> Self {
        Self { listed: Some(Vec::new()), ..self }
    }

    /// Whether it wants every split that is worth timing, however long that takes.
    pub fn is_thorough(&self) -> bool {
        self.listed.is_some()
    }

    /// The only arrangement that it wants, which may be any number.
    pub fn forced_arrangement(&self) -> Option<u64> {
        self.only.map(|split| split.arrangement)
    }

    /// The arrangements to try: the `usual` ones, or else the forced one.
    pub fn arrangements<I: IntoIterator<Item = u64>>(
        &self,
        usual: I,
    ) -> impl Iterator<Item = u64> + use<I> {
        let forced = self.forced_arrangement();
        let (mut once, mut usual) = (forced.into_iter(), usual.into_iter());
        std::iter::from_fn(move || if forced.is_some() { once.next() } else { usual.next() })
    }

    /// Sets the least load of the offers that follow, and says whether they can be skipped. Their
    /// estimates are raised to it, so a floor that is too high changes no choice behind their back.
    pub fn rules_out(&mut self, floor: Load) -> bool {
        self.floor_us = self.time_us(floor).max(self.first_floor_us);
        let best_us = self.best.filter(|_| !self.is_thorough()).map(|best| best.time_us);
        let is_out = self.floor_us > best_us.map_or(self.bound_us, |best| best.min(self.bound_us));
        self.is_cut_short |= is_out;
        is_out
    }

    /// Offers one split, whose `load` is `None` if it turns out not to fit, and returns its time.
    pub fn offer(&mut self, split: Split, load: impl FnOnce() -> Option<Load>) -> Option<f64> {
        if self.only.is_some_and(|only| only != split) {
            return None;
        }
        let time_us = self.time_us(load()?);
        let estimate = Estimate { split, time_us: time_us.max(self.floor_us) };
        if self
            .best
            .is_none_or(|best| (estimate.time_us, time_us) < (best.time_us, self.unraised_us))
        {
            (self.best, self.unraised_us) = (Some(estimate), time_us);
        }
        if let Some(listed) = &mut self.listed {
            listed.push(estimate);
        }
        Some(time_us)
    }

    /// Offers the numbers of parts, each of `blocks` blocks, that make `grids`; or else the forced
    /// number. `legal` gives the nearest that the kernel can take.
    pub fn offer_parts(
        &mut self,
        arrangement: u64,
        (grids, blocks): (Grids, u64),
        legal: impl Fn(u64) -> u64,
        load: impl Fn(u64) -> Option<Load>,
    ) {
        let split = |parts| Split { arrangement, parts: legal(parts) };
        match self.only.map(|only| split(only.parts)) {
            Some(forced) => drop(self.offer(forced, || load(forced.parts))),
            None => self.climb(
                grids,
                |all| (split(all / blocks.max(1)), ()),
                |split, ()| load(split.parts),
            ),
        }
    }

    /// Offers the split that `pick` makes for a full device, and then those for smaller or larger
    /// grids while they get no slower. `load` receives whatever else `pick` worked out.
    pub fn climb<T>(
        &mut self,
        grids: Grids,
        pick: impl Fn(u64) -> (Split, T),
        load: impl Fn(Split, T) -> Option<Load>,
    ) {
        let (start, details) = pick(grids.blocks(grids.full()));
        let mut least_us = self.offer(start, || load(start, details)).unwrap_or(f64::INFINITY);
        let (mut smaller, mut larger) = ((0..grids.full()).rev(), grids.full() + 1..grids.count());
        for side in [&mut smaller as &mut dyn Iterator<Item = usize>, &mut larger] {
            let mut last = start;
            for (split, details) in side.map(|position| pick(grids.blocks(position))) {
                if std::mem::replace(&mut last, split) == split {
                    continue;
                }
                let Some(time_us) = self.offer(split, || load(split, details)) else { continue };
                if time_us > PAST_THE_BEST * least_us && !self.is_thorough() {
                    break;
                }
                least_us = least_us.min(time_us);
            }
        }
    }

    /// Whether a split has been offered, or else the search itself is to blame.
    pub fn is_settled(&self) -> bool {
        self.best.is_some() || self.only.is_some() || self.is_cut_short
    }

    fn time_us(&self, load: Load) -> f64 {
        self.trim.time_us(load) + self.added_us
    }

    pub(crate) fn best(&self) -> Result<Estimate, Rejection> {
        let unforced = Rejection::Unsupported("this workspace limit");
        self.best.ok_or(self.only.map_or(unforced, Rejection::Split))
    }

    pub(crate) fn into_listed(self) -> Vec<Estimate> {
        self.listed.unwrap_or_default()
    }
}
