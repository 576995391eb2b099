//! Why there are no instances to choose from: an unusable bundle, or a problem that all decline.

use std::{fmt, io};

use crate::model::bundle::MANIFEST_FILE;
use crate::model::cure::with_cure;
use crate::{Cure, Rejection};

/// Why a folder is not a usable bundle.
///
/// ```
/// use tileconv::{BundleError, Error, Registry};
///
/// let refused = Registry::from_bundle("no/such/folder");
/// assert!(matches!(refused, Err(Error::Bundle { reason: BundleError::Unreadable(_), .. })));
/// # Ok::<(), tileconv::Error>(())
/// ```
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum BundleError {
    #[error("{MANIFEST_FILE} is unreadable: {0}; name a folder that `tileconv build` wrote")]
    Unreadable(io::Error),
    #[error("{MANIFEST_FILE} is not a manifest: {0}; run `tileconv build` again")]
    Malformed(serde_json::Error),
    #[error("{cause}; rebuild it with\n    {command}")]
    Mismatch { cause: String, command: String },
}

/// A problem that every instance declined.
///
/// ```
#[doc = example_setup!()]
/// use tileconv::{Error, PlanOptions, Rejection};
///
/// let options = PlanOptions { split: "77/0".parse().ok(), ..Default::default() };
/// let Err(Error::NoInstance(refusal)) = dispatcher.plan_with(&problem, &options) else { panic!() };
/// assert!(refusal.nearest.iter().any(|(_, reason)| matches!(reason, Rejection::Split(_))));
/// # Ok::<(), tileconv::Error>(())
/// ```
#[derive(Clone, Debug, thiserror::Error)]
pub struct NoInstance {
    /// The name of the architecture.
    pub arch: String,
    /// How many instances were asked.
    pub asked: usize,
    /// The names of the instances that came closest, each with a different reason.
    pub nearest: Vec<(String, Rejection)>,
    /// For each of `nearest`, the keys to change in its set so that it serves, if any were found.
    pub cures: Vec<Option<Cure>>,
}

impl fmt::Display for NoInstance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { arch, asked, nearest, cures } = self;
        write!(f, "none of the {asked} instances for {arch} serves this problem; ")?;
        write!(f, "declare a kernel set for it, or use the built-in sets")?;
        if !nearest.is_empty() {
            write!(f, ". The nearest:")?;
        }
        nearest.iter().zip(cures).try_for_each(|((name, reason), cure)| {
            write!(f, "\n  {name}: {}", with_cure(reason, cure.as_ref()))
        })
    }
}
