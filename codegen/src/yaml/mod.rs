//! Reading YAML: text to a tree with places, and that tree to kernel sets.

pub(crate) mod composable_kernel;
mod epilogues;
mod sets;
mod tree;
mod values;
mod write;

use serde::de::DeserializeOwned;
use serde_saphyr::{Error, MessageFormatter, Spanned, UserMessageFormatter};

pub(crate) use sets::read_sets;
pub use write::declare_exactly;
pub(crate) use write::{declare, file_of};

use crate::{Diagnostic, Source, Span};

/// The version of both formats: kernel sets and architectures.
pub(crate) const VERSION: u32 = 1;

pub(crate) fn check_version(written: &str, span: Span) -> Option<Diagnostic> {
    (written != VERSION.to_string()).then(|| {
        let remedy = format!("write `version: {VERSION}` or upgrade tileconv");
        Diagnostic::new(
            span,
            format!("version is `{written}`, but only {VERSION} is read; {remedy}"),
        )
    })
}

/// Where a value is written. For an alias, that is at its anchor.
pub(crate) fn span<T>(source: &Source, value: &Spanned<T>) -> Span {
    source.span(value.defined.line(), value.defined.column())
}

/// Deserialises a whole file, or reports the first thing that stops the parser.
pub(crate) fn parse<T: DeserializeOwned>(source: &Source) -> Result<T, Diagnostic> {
    let options = serde_saphyr::options! {
        strict_booleans: true,
        with_snippet: false,
        budget: serde_saphyr::budget! { enforce_alias_anchor_ratio: false },
    };
    serde_saphyr::from_str_with_options(source.text(), options).map_err(|error| {
        let place = error.location().map_or((1, 1), |at| (at.line(), at.column()));
        let span = source.span(place.0, place.1);
        let cause = UserMessageFormatter.format_message(&error);
        let is_at_alias = span.line_text().chars().nth(span.column - 1) == Some('*');
        let message = match error.original_error() {
            _ if !is_at_alias => cause.into_owned(),
            Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => format!(
                "this alias passes the limit on what aliases may stand for; nest fewer of them \
                 ({cause})"
            ),
            _ => format!(
                "YAML reads a bare `*` as an alias; quote the wildcard, as in \"*\", or write \
                 `any` ({cause})"
            ),
        };
        Diagnostic::new(span, message)
    })
}
