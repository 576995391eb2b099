//! The `epilogues` of a kernel-set file.

use tileconv_model::epilogue::{InputKind, STANDARD};
use tileconv_model::text::Word;
use tileconv_model::{DType, DeclaredEpilogue};

use super::sets::{Mapping, Reader};
use super::tree::{Node, Value};
use super::values;
use crate::Epilogue;
use crate::diagnostic::unknown;
use crate::epilogue::Text;

/// A file's epilogues by name. One with mistakes, which are reported, has none.
pub(super) type Epilogues = Vec<(String, Option<DeclaredEpilogue>)>;

/// The epilogue that a signature names, or none for the standard one.
pub(super) fn find(known: &Epilogues, value: &Value) -> Result<Option<DeclaredEpilogue>, String> {
    let name = value.text().ok_or_else(|| format!("epilogue is {value}; write a name"))?;
    match known.iter().find(|(known, _)| known == name) {
        Some(&(_, epilogue)) => Ok(epilogue),
        None if name == STANDARD => Ok(None),
        None if known.is_empty() => Err(format!("declare `{name}` under `epilogues` in this file")),
        None => Err(unknown("epilogue", name, known.iter().map(|e| &*e.0).chain([STANDARD]))),
    }
}

impl Reader<'_> {
    pub(super) fn epilogues(&mut self, file: &mut Mapping<'_>) -> Epilogues {
        let entries = self.entries("epilogues", file);
        entries
            .into_iter()
            .map(|(name, node)| (name.text.clone(), self.epilogue(name, node)))
            .collect()
    }

    fn epilogue(&mut self, name: Text, node: &Node) -> Option<DeclaredEpilogue> {
        let (mut keys, sound) = (self.mapping("an epilogue", node)?, self.found.len());
        let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
        for (name, node) in self.entries("inputs", &mut keys) {
            let Some((node, dtype)) = self.typed("an input", "kind", node) else { continue };
            inputs.extend(self.word("kind", node).map(|kind| (name, kind, dtype)));
        }
        for (name, node) in self.entries("outputs", &mut keys) {
            let Some((node, dtype)) = self.typed("an output", "of", node) else { continue };
            outputs.extend(self.placed(&name.text, node).map(|value| (name, value, dtype)));
        }
        let output = self.required("an epilogue", "output", node, &mut keys);
        let output = output.and_then(|node| self.placed("output", node));
        let sums = self.entries("sums", &mut keys).into_iter();
        let sums = sums.filter_map(|(name, node)| self.sum(name, node)).collect();
        self.refuse_unknown("an epilogue", &keys);

        let output = output.filter(|_| self.found.len() == sound)?;
        let built = Epilogue { name, inputs, output, outputs, sums }.build();
        built.map_err(|mistakes| self.found.extend_from_slice(mistakes.as_slice())).ok()
    }

    fn sum(&mut self, name: Text, node: &Node) -> Option<(Text, Text, InputKind)> {
        let mut keys = self.mapping("a sum", node)?;
        let [of, per] = ["of", "per"].map(|key| self.required("a sum", key, node, &mut keys));
        self.refuse_unknown("a sum", &keys);
        let (of, per) = (self.placed(&name.text, of?), self.word("per", per?));
        Some((name, of?, per?))
    }

    /// The names and values of the mapping under `key`.
    fn entries<'n>(&mut self, key: &str, keys: &mut Mapping<'n>) -> Vec<(Text, &'n Node)> {
        let mapping = keys.get(key).and_then(|node| self.mapping(key, node));
        let entries = mapping.map_or(&[][..], |mapping| mapping.entries).iter();
        entries.filter_map(|(name, node)| Some((self.placed("a name", name)?, node))).collect()
    }

    /// A value alone, or under `key` in a mapping that may state a `dtype`.
    fn typed<'n>(
        &mut self,
        what: &str,
        key: &str,
        node: &'n Node,
    ) -> Option<(&'n Node, Option<DType>)> {
        if !matches!(node.value, Value::Map(_)) {
            return Some((node, None));
        }
        let mut keys = self.mapping(what, node)?;
        let value = self.required(what, key, node, &mut keys);
        let dtype = keys.get("dtype").and_then(|node| self.word("dtype", node));
        self.refuse_unknown(what, &keys);
        Some((value?, dtype))
    }

    fn required<'n>(
        &mut self,
        what: &str,
        key: &str,
        node: &Node,
        keys: &mut Mapping<'n>,
    ) -> Option<&'n Node> {
        let value = keys.get(key);
        if value.is_none() {
            self.report(node, format!("{what} needs `{key}:`"));
        }
        value
    }

    pub(super) fn word<T: Word>(&mut self, key: &str, node: &Node) -> Option<T> {
        values::one_word(key, &node.value).map_err(|message| self.report(node, message)).ok()
    }

    fn placed(&mut self, key: &str, node: &Node) -> Option<Text> {
        Some(Text { text: self.text(key, node)?.to_owned(), span: Some(self.span(node)) })
    }
}
