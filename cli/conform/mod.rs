//! The conformance harness, the same for the host and a GPU.
//!
//! It knows no kernel family. For each scenario it draws problems around an
//! instance's tile until the instance accepts one, and checks that one.

mod candidate;
mod scenario;
mod shapes;

use std::fmt;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use scenario::{Fit, Reading, Scenario};
use shapes::Draw;
use strum::VariantArray;
use tileconv::check::{Data, Inputs, Trial};
use tileconv::{Architecture, Dispatcher, Instance};

use crate::case::Case;

/// Candidates drawn for a scenario before it counts as not served.
const DRAWS: usize = 300;
/// Accepted candidates without another split, after which the instance counts as having only one.
const PATIENCE: usize = 16;
/// Searches for problems around a tile. Few candidates suit the tiles of some instances.
const SEARCHES: usize = 8;
/// The most that the blocks of a problem times the volume of a tile may be. Emulation pays for
/// whole tiles, however empty.
const MOST_TILE_VOLUME: u64 = 1 << 25;
/// The most that the threads of a problem times its estimated microseconds may be. Emulation also
/// pays for each step of a block along the reduction, which the tile does not show.
const MOST_THREAD_US: f64 = 3e5;

/// One problem for one instance. It prints as the end of the `tileconv run` command that repeats it.
#[derive(Clone, Debug)]
pub struct Check {
    /// The problem.
    pub case: Case,
    /// The kind of values in the tensors.
    pub data: Data,
    /// The seed of the values.
    pub seed: u64,
}

impl Check {
    /// How often to launch. Only sums that round can depend on their order.
    fn launches(&self) -> u32 {
        if self.data == Data::Random { 2 } else { 1 }
    }

    /// Launches the instance called `name`, and compares.
    pub fn run(&self, dispatcher: &Dispatcher, name: &str) -> Result<()> {
        let Self { case, data, seed } = self;
        let plan = dispatcher.plan_with(&case.problem, &case.options(Some(name)))?;
        let inputs = Inputs::generate(&case.problem, case.scalars(), *data, *seed);
        let trial = Trial::new(dispatcher, &inputs, case.misalignment(), plan.workspace_bytes())?;
        Ok(trial.check(&plan, self.launches())?)
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { case, data, seed } = self;
        if let Some(split) = case.split {
            write!(f, "--split {split} ")?;
        }
        write!(f, "--data {data} --seed {seed} --repeat {} {case}", self.launches())
    }
}

/// The checks of an instance. It is an error if the instance accepts too few to be trusted.
pub fn checks(instance: &Instance, arch: &Architecture, seed: u64) -> Result<Vec<Check>> {
    let mut search = Search { instance, arch, rng: Rng::with_seed(instance.id() ^ seed) };
    let mut fitting = |reading| -> Option<Vec<_>> {
        Fit::VARIANTS.iter().map(|&fit| search.find(Scenario::fitting(fit), &[reading])).collect()
    };
    let mut served = || -> Vec<_> {
        Reading::VARIANTS.iter().filter_map(|&reading| Some((reading, fitting(reading)?))).collect()
    };
    let found = (0..SEARCHES).map(|_| served()).find(|served| !served.is_empty());
    let (readings, fitted): (Vec<_>, Vec<_>) = found.into_iter().flatten().unzip();
    ensure!(!readings.is_empty(), "it accepts no problems below, at and above its tile's sizes");

    let scenarios = || Scenario::varied(instance);
    let mut varied: Vec<_> = scenarios().filter_map(|s| search.find(s, &readings)).collect();
    let (accepted, asked) = (varied.len(), scenarios().count());
    ensure!(2 * accepted > asked, "it accepts only {accepted} of {asked} kinds of problem");
    for Scenario { data, .. } in scenarios() {
        // The instance may refuse the features that come with this data, as a 1x1 one does padding.
        if varied.iter().all(|check| check.data != data) {
            let plain = search.find(Scenario { fit: None, features: &[], data }, &readings);
            varied.push(plain.with_context(|| format!("it accepts no {data} problem"))?);
        }
    }
    Ok(fitted.into_iter().flatten().chain(varied).collect())
}

struct Search<'a> {
    instance: &'a Instance,
    arch: &'a Architecture,
    rng: Rng,
}

impl Search<'_> {
    /// A problem that the instance accepts. Where the scenario is about splitting, one that needs
    /// workspace or has another split, if there is any. By chance others get another split too.
    fn find(&mut self, scenario: Scenario, readings: &[Reading]) -> Option<Check> {
        let wants_other_split =
            scenario.seeks_other_split() || scenario.fit.is_none() && self.rng.u8(..3) == 0;
        let (mut found, mut accepted) = (None, 0);
        for _ in 0..DRAWS {
            let reading = *self.rng.choice(readings)?;
            let candidate = Draw::new(self.instance, scenario, &mut self.rng).candidate(reading);
            let Some(mut case) = candidate else { continue };
            if case.problem.conv().multiply_adds() > scenario.most_multiply_adds() {
                continue;
            }
            let Some(mut workspace) = self.workspace_if_affordable(&case) else { continue };
            if wants_other_split && let Some(other) = self.with_other_split(&case) {
                (case, workspace) = other;
            }
            accepted += 1;
            let is_ideal = (workspace > 0 || !scenario.seeks_split())
                && (case.split.is_some() || !scenario.seeks_other_split() || accepted >= PATIENCE);
            found = Some(case);
            if is_ideal {
                break;
            }
        }
        Some(Check { case: found?, data: scenario.data, seed: self.rng.u64(..1000) })
    }

    /// `case` with one of the splits that a tuning could choose in place of the instance's own, and
    /// its workspace.
    fn with_other_split(&mut self, case: &Case) -> Option<(Case, u64)> {
        let ranking = case.rank([self.instance], self.arch, None);
        let splits = ranking.splits(ranking.candidates.first()?);
        let other = Case { split: Some(self.rng.choice(splits.get(1..)?)?.split), ..case.clone() };
        self.workspace_if_affordable(&other).map(|workspace| (other, workspace))
    }

    fn workspace_if_affordable(&self, case: &Case) -> Option<u64> {
        let candidate = case.rank([self.instance], self.arch, None).candidates.pop()?;
        // On padded copies the kernel would never meet the ragged channels that were drawn for it.
        if candidate.launches().iter().any(|launch| launch.suffix == "_pad") {
            return None;
        }
        let main = candidate.launches().iter().find(|launch| !launch.is_utility());
        let (grid, threads) = main.map_or(([0; 3], 0), |main| (main.grid, main.block[0]));
        let blocks: u64 = grid.into_iter().map(u64::from).product();
        let is_affordable = blocks * u64::from(self.instance.tile.volume()) <= MOST_TILE_VOLUME
            && (blocks * u64::from(threads)) as f64 * candidate.estimate().time_us
                <= MOST_THREAD_US;
        is_affordable.then_some(candidate.workspace_bytes())
    }
}
