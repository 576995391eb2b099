//! What expansion gives: instances, and an account of the candidates that went.

use std::collections::BTreeMap;

use tileconv_model::{Illegal, Instance};

use crate::{Span, Spills, Target};

/// An instance, and the set that first declared it.
///
/// See the example of [`Build`](crate::Build).
#[derive(Clone, Debug, PartialEq)]
pub struct Declared {
    /// The instance.
    pub instance: Instance,
    /// The name of the set.
    pub set: String,
    /// The tag of the set.
    pub tag: Option<String>,
    /// Where the set starts, if it came from YAML.
    pub span: Option<Span>,
    /// What becomes of the instance if it spills registers.
    pub spills: Spills,
}

impl Declared {
    /// The set and its line, escaped so that they stay inside a one-line comment.
    pub(crate) fn origin(&self) -> String {
        let place = self.span.as_ref().map_or(String::new(), |span| {
            format!(" at line {} of {:?}", span.line, span.source.path())
        });
        format!("set {:?}{place}", self.set)
    }
}

/// What became of the candidates of one set on one architecture.
///
/// See the example of [`Build`](crate::Build).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SetReport {
    /// The name of the set.
    pub name: String,
    /// The product of the set's choices; 0 if the set is for other architectures.
    pub candidates: usize,
    /// How many candidates each rule removed.
    pub removed: BTreeMap<&'static str, usize>,
    /// How many candidates were legal, but already declared.
    pub duplicates: usize,
    /// How many candidates became instances.
    pub instances: usize,
    /// The candidates that were removed or already declared, in the order of the declaration.
    pub dropped: Vec<Dropped>,
}

/// A candidate that did not become an instance of its set.
///
/// See the example of [`Build`](crate::Build).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dropped {
    /// The candidate.
    pub instance: Instance,
    /// The first rule that the candidate broke: `duplicate` if it was only declared before.
    pub reason: Illegal,
}

/// The instances of some sets on one architecture.
///
/// See the example of [`Build`](crate::Build).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Expansion {
    /// The instances, without duplicates, in the order of their declarations.
    pub instances: Vec<Declared>,
    /// One report for each set.
    pub sets: Vec<SetReport>,
}

/// The instances that a build holds for one target.
///
/// See the example of [`Build`](crate::Build).
#[derive(Clone, Debug, PartialEq)]
pub struct Selection {
    /// The target.
    pub target: Target,
    /// The instances for that target.
    pub expansion: Expansion,
}
