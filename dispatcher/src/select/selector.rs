//! The one search over instances. A plan prunes it, and a ranking does not.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tileconv_families::passes::Rewrite;
use tileconv_families::{Passes, Prepared};

use super::{Candidate, Declined, PlanOptions, Ranking};
use crate::model::signature::Signature;
use crate::model::{Conv, Illegal};
use crate::{Architecture, CostModel, DType, Estimate, Instance, Op, Problem, Rejection};

/// Instances with their geometry, indexed by signature.
#[derive(Debug)]
pub struct Selector<'a> {
    arch: &'a Architecture,
    model: Arc<CostModel>,
    entries: Vec<Entry<'a>>,
    by_name: HashMap<String, usize>,
    /// For each direction and type, the tiers of priority from the highest down.
    tiers: BTreeMap<(Op, DType), Vec<Tier>>,
    /// The distinct lists of rewrites. Instances with one list share its [`Passes`].
    rewrites: Vec<Vec<Rewrite>>,
}

/// Positions in [`Selector::entries`], in groups of one signature, by its count and width of groups.
type Tier = BTreeMap<[Option<u64>; 2], Vec<Vec<usize>>>;

#[derive(Debug)]
struct Entry<'a> {
    instance: &'a Instance,
    name: String,
    /// The entry's own position in [`Selector::entries`].
    index: usize,
    prepared: Result<Prepared<'a>, Illegal>,
    /// The position of the instance's rewrites in [`Selector::rewrites`].
    rewrites: usize,
}

impl<'a> Selector<'a> {
    /// Indexes `instances`, each of which comes with its priority.
    pub fn new(
        instances: impl IntoIterator<Item = (&'a Instance, impl Ord)>,
        arch: &'a Architecture,
        model: Arc<CostModel>,
    ) -> Self {
        let (mut entries, mut lists) = (Vec::<Entry<'a>>::new(), Vec::<Vec<Rewrite>>::new());
        let mut sorted = BTreeMap::<_, BTreeMap<_, Tier>>::new();
        for (index, (instance, priority)) in instances.into_iter().enumerate() {
            let tiers = sorted.entry((instance.op, instance.dtype.class())).or_default();
            let key = [instance.groups, instance.group_width].map(|n| n.map(u64::from));
            let groups = tiers.entry(Reverse(priority)).or_default().entry(key).or_default();
            let signature = |group: &[usize]| entries[group[0]].instance.signature();
            match groups.iter_mut().find(|group| signature(group) == instance.signature()) {
                Some(group) => group.push(index),
                None => groups.push(vec![index]),
            }

            let prepared = model.prepare(instance, arch);
            let own = prepared.as_ref().map_or(&[][..], Prepared::rewrites);
            let rewrites = lists.iter().position(|list| list == own).unwrap_or_else(|| {
                lists.push(own.to_vec());
                lists.len() - 1
            });
            entries.push(Entry { instance, name: instance.name(), index, prepared, rewrites });
        }
        let tiers = sorted.into_iter().map(|(key, tiers)| (key, tiers.into_values().collect()));
        let by_name = entries.iter().map(|entry| (entry.name.clone(), entry.index)).collect();
        Self { arch, model, entries, by_name, tiers: tiers.collect(), rewrites: lists }
    }

    /// The answer of every instance, whatever its priority.
    pub fn rank(&self, problem: &Problem, options: &PlanOptions) -> Ranking<'a> {
        let query = Query::new(self, problem, options);
        let (mut candidates, mut declined) = (Vec::new(), Vec::new());
        let is_asked = |entry: &&Entry<'a>| options.instance.iter().all(|name| *name == entry.name);
        for entry in self.entries.iter().filter(is_asked) {
            match query.answer(entry) {
                Ok(candidate) => candidates.push(candidate),
                Err(reason) => declined.push(Declined { instance: entry.instance, reason }),
            }
        }
        let (model, options) = (self.model.clone(), options.clone());
        Ranking { candidates, declined, arch: self.arch, model, conv: query.conv, options }.sorted()
    }

    /// The candidate that would lead a ranking of the highest priority that serves the problem.
    pub fn choose(&self, problem: &Problem, options: &PlanOptions) -> Option<Candidate<'a>> {
        let query = Query::new(self, problem, options);
        if let Some(name) = &options.instance {
            return query.answer(&self.entries[*self.by_name.get(name)?]).ok();
        }
        self.tiers.get(&(query.conv.op, query.conv.dtype.class()))?.iter().find_map(|tier| {
            let mut bounds = query.bounds(tier);
            // Only building the winner's launches shows whether they pass every limit.
            loop {
                let (place, estimate) = query.fastest(&bounds)?;
                if let Ok(candidate) = query.candidate(bounds.remove(place).1, estimate) {
                    return Some(candidate);
                }
            }
        })
    }
}

/// One problem on its way through a [`Selector`].
struct Query<'q, 'a> {
    selector: &'q Selector<'a>,
    options: &'q PlanOptions,
    conv: Conv,
    signature: Signature,
    /// The passes of each list of rewrites, once an instance has needed it.
    passes: Vec<OnceCell<Result<Passes<'q>, Rejection>>>,
}

impl<'q, 'a> Query<'q, 'a> {
    fn new(selector: &'q Selector<'a>, problem: &Problem, options: &'q PlanOptions) -> Self {
        let conv = options.conv(problem);
        let passes = selector.rewrites.iter().map(|_| OnceCell::new()).collect();
        Self { selector, options, signature: Signature::of(&conv), conv, passes }
    }

    /// What an instance needs for an estimate, or why it can have none.
    fn parts<'e>(
        &self,
        entry: &'e Entry<'a>,
    ) -> Result<(&'e Prepared<'a>, &Passes<'q>), Rejection> {
        let (Selector { arch, model, .. }, conv) = (self.selector, &self.conv);
        let prepared = entry.prepared.as_ref().map_err(Illegal::clone)?;
        let passes = self.passes[entry.rewrites]
            .get_or_init(|| self.options.passes(conv, arch, model, prepared));
        Ok((prepared, passes.as_ref().map_err(Rejection::clone)?))
    }

    /// An instance's best split. Those that are sure to take longer than `limit_us` may be skipped.
    fn estimate(&self, entry: &Entry<'a>, limit_us: f64) -> Result<Estimate, Rejection> {
        let (prepared, passes) = self.parts(entry)?;
        prepared.estimate(passes, self.options.split, limit_us)
    }

    fn candidate(&self, entry: &Entry<'a>, estimate: Estimate) -> Result<Candidate<'a>, Rejection> {
        let (&Entry { instance, ref name, index, .. }, (prepared, passes)) =
            (entry, self.parts(entry)?);
        let schedule = prepared.schedule(passes, estimate, name)?;
        Ok(Candidate { instance, name: name.clone(), index, schedule })
    }

    fn answer(&self, entry: &Entry<'a>) -> Result<Candidate<'a>, Rejection> {
        self.signature.check(entry.instance)?;
        self.candidate(entry, self.estimate(entry, f64::INFINITY)?)
    }

    /// The instances of a tier that may serve, by their rising pruning bounds.
    fn bounds(&self, tier: &Tier) -> Vec<(f64, &'q Entry<'a>)> {
        let entries = &self.selector.entries;
        let (count, width) = (Some(self.conv.groups), Some(self.conv.group_inputs()));
        let keys = [[None, None], [None, width], [count, None], [count, width]];
        let groups = keys.iter().filter_map(|key| tier.get(key)).flatten();
        let matching =
            groups.filter(|group| self.signature.check(entries[group[0]].instance).is_ok());
        let mut bounds = Vec::with_capacity(64);
        bounds.extend(matching.flatten().filter_map(|&index| {
            let (prepared, passes) = self.parts(&entries[index]).ok()?;
            Some((prepared.bound_us(passes)?, &entries[index]))
        }));
        bounds.sort_unstable_by_key(|(bound_us, _)| bound_us.to_bits()); // none is negative
        bounds
    }

    /// The place in `bounds` and the estimate of the fastest instance, and of equally fast ones the
    /// first by name. No instance is asked whose bound is above the best estimate so far.
    fn fastest(&self, bounds: &[(f64, &Entry<'a>)]) -> Option<(usize, Estimate)> {
        let mut best: Option<(usize, Estimate)> = None;
        for (place, &(bound_us, entry)) in bounds.iter().enumerate() {
            let best_us = best.map_or(f64::INFINITY, |(_, best)| best.time_us);
            if bound_us > best_us {
                break;
            }
            let Ok(found) = self.estimate(entry, best_us) else { continue };
            let key = (found.time_us, &entry.name);
            if best.is_none_or(|(other, _)| key < (best_us, &bounds[other].1.name)) {
                best = Some((place, found));
            }
        }
        best
    }
}
