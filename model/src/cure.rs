//! What would make an instance serve a problem that it declined.

use std::fmt;

use crate::text::joined;
use crate::{Instance, Rejection};

/// The keys to change in a set, so that an instance which declined a problem serves it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cure {
    /// Each key with its new value, or with none if it is to be left out.
    pub changes: Vec<(String, Option<String>)>,
}

impl Cure {
    /// The keys in which `cured` differs from `declined`.
    pub fn between(declined: &Instance, cured: &Instance) -> Self {
        let (old, new) = (declined.keys(), cured.keys());
        let changed = new.iter().filter(|pair| !old.contains(pair));
        let removed = old.iter().filter(|(key, _)| new.iter().all(|(other, _)| other != key));
        let changed = changed.map(|(key, value)| (key.clone(), Some(value.clone())));
        Self { changes: changed.chain(removed.map(|(key, _)| (key.clone(), None))).collect() }
    }
}

impl fmt::Display for Cure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let changes = self.changes.iter().map(|(key, value)| match value {
            Some(value) => format!("with `{key}: {value}`"),
            None => format!("without `{key}`"),
        });
        write!(f, "it would serve {}", joined(changes, " and "))
    }
}

/// A reason, followed by its cure if there is one.
pub fn with_cure(reason: &Rejection, cure: Option<&Cure>) -> String {
    cure.map_or_else(|| reason.to_string(), |cure| format!("{reason}; {cure}"))
}
