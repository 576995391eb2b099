//! Expansion: the product of a declaration's choices, less what the rules forbid.

mod ledger;
mod report;
mod space;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use tileconv_model::rejection::Field;
use tileconv_model::{Architecture, DeclaredEpilogue, Illegal, Instance};

use crate::diagnostic::{joined, unknown};
use crate::{Architectures, Choice, Declaration, Diagnostic, KernelSet, Spills};
use ledger::Ledger;
pub use report::{Declared, Dropped, Expansion, Selection, SetReport};
use space::Space;

/// The most candidates that one set may have on one architecture.
pub const MOST_INSTANCES: u128 = 20_000;

/// Expands sets one after another for the architectures being built.
pub(crate) struct Expander<'a> {
    known: &'a Architectures,
    built: Vec<Built<'a>>,
    /// The first epilogue of each name.
    epilogues: HashMap<&'static str, DeclaredEpilogue>,
}

struct Built<'a> {
    arch: &'a Architecture,
    expansion: Expansion,
    /// The position of each instance in `expansion`.
    seen: HashMap<Instance, usize>,
}

/// A declaration's candidates on each of its architectures.
type Spaces<'a> = Vec<(&'a Architecture, Vec<Space>)>;

impl<'a> Expander<'a> {
    pub fn new(known: &'a Architectures, built: impl Iterator<Item = &'a Architecture>) -> Self {
        let mut names = HashSet::new();
        let start = |arch| Built { arch, expansion: Expansion::default(), seen: HashMap::new() };
        let built = built.filter(|arch| names.insert(&arch.name)).map(start).collect();
        Self { known, built, epilogues: HashMap::new() }
    }

    /// What the sets so far come to on `arch`.
    pub fn expansion(&self, arch: &Architecture) -> Expansion {
        let built = self.built.iter().find(|built| built.arch.name == arch.name);
        built.map(|built| built.expansion.clone()).unwrap_or_default()
    }

    /// Expands a set, and returns its mistakes.
    pub fn add(&mut self, name: &str, set: &KernelSet) -> Vec<Diagnostic> {
        if set.is_empty() {
            return vec![Diagnostic::new(
                None,
                format!("set `{name}` is empty; add a declaration"),
            )];
        }
        let declarations = set.declarations();
        let mut found: Vec<_> = declarations.iter().flat_map(|d| self.unknown_names(d)).collect();
        declarations.iter().for_each(|d| found.extend(self.ambiguous_epilogues(d)));
        let spaces: Vec<Spaces<'a>> = declarations.iter().map(|d| self.spaces(d)).collect();
        if let Some(refusal) = too_many(name, &spaces) {
            // The wildcards that stand in for mistakes are not the user's doing.
            if declarations.iter().all(|declaration| declaration.mistaken.is_empty()) {
                found.push(Diagnostic::new(declarations[0].span.clone(), refusal));
            }
            return found;
        }

        for built in &mut self.built {
            built.expansion.sets.push(SetReport { name: name.to_owned(), ..SetReport::default() });
        }
        for (declaration, spaces) in declarations.iter().zip(&spaces) {
            let ledger = judge(spaces, |arch, instance, illegal| {
                let Some(built) = self.built.iter_mut().find(|b| b.arch.name == arch.name) else {
                    return;
                };
                let declared = Declared {
                    spills: declaration.spills.unwrap_or(match declaration.writes_out(&instance) {
                        true => Spills::Error,
                        false => Spills::Drop,
                    }),
                    instance,
                    set: name.to_owned(),
                    tag: set.tag().map(str::to_owned),
                    span: declaration.span.clone(),
                };
                built.record(declared, illegal);
            });
            found.extend(self.mistakes(name, declaration.clone(), ledger));
        }
        found
    }

    /// Rules stop at a candidate's first fault, so one field can hide the mistakes of the others.
    /// While the set is empty, its culprit becomes a wildcard and the rest is judged again.
    fn mistakes(
        &self,
        set: &str,
        mut declaration: Declaration,
        mut ledger: Ledger,
    ) -> Vec<Diagnostic> {
        let mut found = ledger.mistakes(set, &declaration);
        while let Some(culprit) = ledger.culprit() {
            let algorithm = &mut declaration.algorithm;
            match culprit {
                Field::Tile => algorithm.tile = Choice::any(),
                Field::Wave => algorithm.wave = Choice::any(),
                Field::Warp => algorithm.warp = Choice::any(),
                Field::Pipeline => algorithm.pipeline = Choice::any(),
                Field::Scheduler => algorithm.scheduler = Choice::any(),
                _ => break,
            }
            declaration.mistaken.push(culprit);
            let spaces = [self.spaces(&declaration)];
            if too_many(set, &spaces).is_some() {
                break;
            }
            ledger = judge(&spaces[0], |_, _, _| {});
            found.extend(ledger.mistakes(set, &declaration));
        }
        found
    }

    /// Problems ask for an epilogue by its name, so that must mean one thing in a build.
    fn ambiguous_epilogues(&mut self, declaration: &Declaration) -> Vec<Diagnostic> {
        let picks = declaration.signature.epilogue.0.iter();
        let ambiguous = picks.filter_map(|pick| {
            let epilogue = pick.value?;
            let first = *self.epilogues.entry(epilogue.name()).or_insert(epilogue);
            let message = || format!("the build has another epilogue `{epilogue}`; rename one");
            (first != epilogue).then(|| Diagnostic::new(pick.span.clone(), message()))
        });
        ambiguous.collect()
    }

    fn unknown_names(&self, declaration: &Declaration) -> Vec<Diagnostic> {
        let archs = declaration.arch.0.iter().filter_map(|pick| {
            let error = self.known.check_word(pick.value.as_ref()?).err()?;
            Some(Diagnostic::new(pick.span.clone(), error.to_string()))
        });
        let keys = declaration.algorithm.family_keys();
        let options = declaration.algorithm.options.keys();
        let options = options.filter(|key| !keys.contains(&key.as_str()));
        archs
            .chain(options.map(|key| Diagnostic::new(None, unknown("option", key, &keys))))
            .collect()
    }

    /// A declaration is judged on all the architectures that it lists, built or not.
    fn spaces(&self, declaration: &Declaration) -> Spaces<'a> {
        let listed = &declaration.arch;
        let everywhere = listed.is_omitted() || listed.has_wildcard();
        let is_listed =
            |arch: &&Architecture| listed.values().any(|word| self.known.word_means(word, arch));
        let built = self.built.iter().map(|built| built.arch);
        let mut names = HashSet::new();
        built
            .filter(|arch| everywhere || is_listed(arch))
            .chain(self.known.iter().filter(is_listed))
            .filter(|arch| names.insert(&arch.name))
            .map(|arch| (arch, Space::all(declaration, arch)))
            .collect()
    }
}

impl Built<'_> {
    /// Counts a candidate of the latest set, and keeps it if it is legal and new.
    fn record(&mut self, declared: Declared, illegal: Option<Illegal>) {
        let Expansion { instances, sets } = &mut self.expansion;
        let Some(report) = sets.last_mut() else { return };
        report.candidates += 1;
        let reason = if let Some(illegal) = illegal {
            *report.removed.entry(illegal.rule).or_default() += 1;
            illegal
        } else if let Some(first) = self.seen.get(&declared.instance).map(|&at| &mut instances[at])
        {
            report.duplicates += 1;
            first.spills = first.spills.max(declared.spills);
            let message = format!("{} has already declared it", first.origin());
            Illegal { rule: "duplicate", fields: Vec::new(), message }
        } else {
            report.instances += 1;
            self.seen.insert(declared.instance.clone(), instances.len());
            return instances.push(declared);
        };
        report.dropped.push(Dropped { instance: declared.instance, reason });
    }
}

/// Checks every candidate against its family's rules, and gives it to `visit` with the one it breaks.
fn judge(
    spaces: &Spaces<'_>,
    mut visit: impl FnMut(&Architecture, Instance, Option<Illegal>),
) -> Ledger {
    let mut ledger = Ledger::default();
    for (arch, spaces) in spaces {
        for (instance, illegal, written) in spaces.iter().flat_map(|space| space.judge(arch)) {
            ledger.record(&arch.name, illegal.as_ref(), &written);
            visit(arch, instance, illegal);
        }
    }
    ledger
}

/// The refusal of a set that passes [`MOST_INSTANCES`], found without visiting a candidate.
fn too_many(set: &str, declarations: &[Spaces<'_>]) -> Option<String> {
    let mut by_arch: BTreeMap<&str, Vec<&Space>> = BTreeMap::new();
    for (arch, spaces) in declarations.iter().flatten() {
        by_arch.entry(&arch.name).or_default().extend(spaces);
    }
    let total = |spaces: &[&Space]| spaces.iter().map(|s| s.len()).fold(0, u128::saturating_add);
    let (arch, spaces) = by_arch.into_iter().max_by_key(|(_, spaces)| total(spaces))?;
    let count = total(&spaces);
    if count <= MOST_INSTANCES {
        return None;
    }

    let keys = || spaces.iter().map(|space| space.key());
    let mut sizes = vec![
        (Field::Family, BTreeSet::from_iter(keys().map(|key| key.0)).len()),
        (Field::Dtype, BTreeSet::from_iter(keys().map(|key| key.1)).len()),
        (Field::Math, BTreeSet::from_iter(keys().map(|key| key.2)).len()),
    ];
    sizes.extend(spaces.iter().max_by_key(|space| space.len())?.sizes());
    sizes.retain(|&(_, size)| size > 1);
    sizes.sort_by_key(|&(_, size)| std::cmp::Reverse(size));
    let causes = joined(sizes.iter().map(|(field, size)| format!("{field} ({size} values)")), ", ");
    Some(format!(
        "set `{set}` would expand to {count} candidates on {arch}, above the limit of \
         {MOST_INSTANCES}; narrow {causes}, or split the set"
    ))
}
