//! The kernel-set format.

use tileconv_model::rejection::Field;

use super::composable_kernel::{SYNONYMS, other_key, other_value};
use super::epilogues::{self, Epilogues};
use super::tree::{Node, Value};
use super::values::{self, Parsed};
use crate::declare::Pick;
use crate::diagnostic::unknown;
use crate::{
    Algorithm, Choice, Declaration, Diagnostic, Diagnostics, KernelSet, SetRegistry, Signature,
    Source, Span, Spills,
};

impl SetRegistry {
    /// The sets of a YAML file. Whether they are legal shows only when they are expanded.
    pub fn from_yaml(source: &Source) -> Result<Self, Diagnostics> {
        let (mut registry, mut found) = (Self::new(), Vec::new());
        read_sets(source, &mut registry, &mut found);
        Diagnostics::check(found).map(|()| registry)
    }
}

/// Registers the sets of a file, also those with mistakes, and adds the mistakes to `found`.
pub(crate) fn read_sets(source: &Source, registry: &mut SetRegistry, found: &mut Vec<Diagnostic>) {
    match super::parse::<Option<Node>>(source) {
        Ok(Some(root)) => {
            Reader { source, found, mistaken: Vec::new(), epilogues: Vec::new() }
                .file(&root, registry);
        }
        Ok(None) => found.push(Diagnostic::new(source.span(1, 1), NO_SETS)),
        Err(mistake) => found.push(mistake),
    }
}

const NO_SETS: &str = "the file declares nothing; list at least one set under `sets`";

/// A mapping that remembers which keys were asked for: all others are unknown.
pub(super) struct Mapping<'n> {
    pub entries: &'n [(Node, Node)],
    known: Vec<String>,
    /// Other spellings, which are read but never suggested.
    synonyms: Vec<&'static str>,
}

impl<'n> Mapping<'n> {
    pub fn get(&mut self, key: &str) -> Option<&'n Node> {
        self.known.push(key.to_owned());
        self.find(key)
    }

    pub fn synonym(&mut self, key: &'static str) -> Option<&'n Node> {
        self.synonyms.push(key);
        self.find(key)
    }

    fn find(&self, key: &str) -> Option<&'n Node> {
        self.entries.iter().find(|(name, _)| name.value.text() == Some(key)).map(|(_, node)| node)
    }
}

pub(super) struct Reader<'a> {
    source: &'a Source,
    pub found: &'a mut Vec<Diagnostic>,
    /// The fields of the current set that could not be read.
    mistaken: Vec<Field>,
    epilogues: Epilogues,
}

impl Reader<'_> {
    fn file(&mut self, root: &Node, registry: &mut SetRegistry) {
        let Some(mut file) = self.mapping("the file", root) else { return };
        if let Some(node) = file.get("version") {
            let written = node.value.text().unwrap_or_default();
            if let Some(mistake) = super::check_version(written, self.span(node)) {
                // Another version's keys would only bury this mistake.
                return self.found.push(mistake);
            }
        }
        let spills = self.spills(&mut file);
        self.epilogues = self.epilogues(&mut file);
        match file.get("sets").map(|node| (node, &node.value)) {
            Some((_, Value::List(sets))) if !sets.is_empty() => {
                sets.iter().for_each(|set| self.set(set, spills, registry));
            }
            Some((node, value)) => {
                self.report(node, format!("sets is {value}; list each set after a dash"));
            }
            None => self.report(root, NO_SETS),
        }
        self.refuse_unknown("the file", &file);
    }

    /// Reads one set. `spills` is the file's default for what becomes of instances that spill.
    fn set(&mut self, node: &Node, spills: Option<Spills>, registry: &mut SetRegistry) {
        let Some(mut keys) = self.mapping("a set", node) else { return };
        let name_node = keys.get("name");
        let name = name_node.and_then(|node| self.text("name", node));
        let mut set = KernelSet::new();
        if let Some(tag) = keys.get("tag").and_then(|node| self.text("tag", node)) {
            set.set_tag(tag);
        }
        let arch = keys.get("arch").map(|node| self.choice("arch", node, values::name, false));
        let mut declaration = Declaration::new(
            keys.get("signature").map(|node| self.signature(node)).unwrap_or_default(),
            keys.get("algorithm").map(|node| self.algorithm(node)).unwrap_or_default(),
        );
        declaration.arch = arch.unwrap_or_default();
        declaration.spills = self.spills(&mut keys).or(spills);
        declaration.span = Some(self.span(name_node.unwrap_or(node)));
        declaration.mistaken = std::mem::take(&mut self.mistaken);
        set.push(declaration);
        self.refuse_unknown("a set", &keys);

        match (name_node, name) {
            (None, _) => self.report(node, "this set has no name; add `name:`"),
            (Some(node), Some(name)) if registry.has(name) => {
                let first = registry.get(name).declarations().first().and_then(|d| d.span.as_ref());
                let place = first.map_or(String::new(), |span| format!(", at {span}"));
                self.report(node, format!("there is already a set `{name}`{place}; rename one"));
            }
            (Some(_), Some(name)) => drop(registry.register(name, set)),
            (Some(_), None) => {}
        }
    }

    fn spills(&mut self, keys: &mut Mapping<'_>) -> Option<Spills> {
        self.word("spills", keys.get("spills")?)
    }

    fn signature(&mut self, node: &Node) -> Signature {
        let mut signature = Signature::new();
        let Some(mut keys) = self.mapping("signature", node) else { return signature };
        let Signature {
            op,
            dtype,
            dtype_in,
            dtype_wei,
            dtype_out,
            math,
            layout,
            dims,
            groups,
            filter,
            stride,
            group_width,
            epilogue,
        } = &mut signature;
        self.field(&mut keys, Field::Op, op, values::word);
        self.field(&mut keys, Field::Dtype, dtype, values::word);
        for (field, choice) in Field::TENSOR_TYPES.into_iter().zip([dtype_in, dtype_wei, dtype_out])
        {
            self.field(&mut keys, field, choice, values::word);
        }
        self.field(&mut keys, Field::Math, math, values::word);
        self.field(&mut keys, Field::Layout, layout, values::word);
        self.field(&mut keys, Field::Dims, dims, values::number);
        self.field(&mut keys, Field::Groups, groups, values::number);
        self.field(&mut keys, Field::Filter, filter, values::window);
        self.field(&mut keys, Field::Stride, stride, values::window);
        self.field(&mut keys, Field::GroupWidth, group_width, values::number);
        let known = std::mem::take(&mut self.epilogues);
        self.field(&mut keys, Field::Epilogue, epilogue, |_, name| epilogues::find(&known, name));
        self.epilogues = known;
        self.refuse_unknown("signature", &keys);
        signature
    }

    fn algorithm(&mut self, node: &Node) -> Algorithm {
        let mut algorithm = Algorithm::new();
        let Some(mut keys) = self.mapping("algorithm", node) else { return algorithm };
        let Algorithm { family, tile, wave, warp, pipeline, scheduler, .. } = &mut algorithm;
        self.field(&mut keys, Field::Family, family, values::word);
        self.field(&mut keys, Field::Tile, tile, values::shape);
        self.field(&mut keys, Field::Wave, wave, values::shape);
        self.field(&mut keys, Field::Warp, warp, values::shape);
        self.field(&mut keys, Field::Pipeline, pipeline, values::word);
        self.field(&mut keys, Field::Scheduler, scheduler, values::word);
        for key in algorithm.family_keys() {
            let mut choice = Choice::default();
            self.field(&mut keys, Field::Key(key), &mut choice, values::number);
            if !choice.is_omitted() {
                algorithm.options.insert(key.to_owned(), choice);
            }
        }
        self.vector_sizes(&mut keys, &mut algorithm);
        self.refuse_unknown("algorithm", &keys);
        algorithm
    }

    /// Overwrites `choice` if the mapping has the field.
    fn field<T>(
        &mut self,
        keys: &mut Mapping<'_>,
        field: Field,
        choice: &mut Choice<T>,
        parse: impl Fn(&str, &Value) -> Parsed<T>,
    ) {
        let key = field.to_string();
        let own = keys.get(&key);
        let synonyms = SYNONYMS.iter().filter(|(_, meaning)| *meaning == field);
        let mut nodes = own.into_iter().chain(synonyms.filter_map(|(name, _)| keys.synonym(name)));
        let Some(node) = nodes.next() else { return };
        nodes.for_each(|again| {
            self.report(again, format!("{key} is given twice; keep only `{key}`"))
        });
        let is_shape = matches!(field, Field::Tile | Field::Wave | Field::Warp);
        let sound = self.found.len();
        *choice = self.choice(&key, node, parse, is_shape);
        if self.found.len() > sound {
            self.mistaken.push(field);
        }
    }

    /// A value or a list of them. A mistaken value becomes a wildcard.
    pub(super) fn choice<T>(
        &mut self,
        key: &str,
        node: &Node,
        parse: impl Fn(&str, &Value) -> Parsed<T>,
        is_shape: bool,
    ) -> Choice<T> {
        let items = match &node.value {
            Value::List(items)
                if !(items.is_empty() || is_shape && values::is_one_shape(items)) =>
            {
                items.as_slice()
            }
            _ => std::slice::from_ref(node),
        };
        let pick = |item: &Node| {
            let value = parse(key, &item.value).map_err(|message| {
                let advice = item.value.text().and_then(|text| other_value(key, text));
                self.report(item, advice.unwrap_or(message));
            });
            Pick { value: value.ok().flatten(), span: Some(self.span(item)) }
        };
        Choice(items.iter().map(pick).collect())
    }

    pub(super) fn text<'n>(&mut self, key: &str, node: &'n Node) -> Option<&'n str> {
        let text = node.value.text().filter(|text| !text.is_empty());
        if text.is_none() {
            self.report(node, format!("{key} is {}; write some text", node.value));
        }
        text
    }

    pub(super) fn mapping<'n>(&mut self, what: &str, node: &'n Node) -> Option<Mapping<'n>> {
        let Value::Map(entries) = &node.value else {
            self.report(node, format!("{what} is {}; write `key: value` lines", node.value));
            return None;
        };
        Some(Mapping { entries, known: Vec::new(), synonyms: Vec::new() })
    }

    /// Keys that start with `x-` are the user's own, to hold anchors or notes.
    pub(super) fn refuse_unknown(&mut self, what: &str, mapping: &Mapping<'_>) {
        for (key, _) in mapping.entries {
            let text = key.value.text().unwrap_or_default();
            let is_known = mapping.known.iter().any(|known| known == text);
            if !(is_known || text.starts_with("x-") || mapping.synonyms.contains(&text)) {
                let advice = other_key(text).filter(|_| ["signature", "algorithm"].contains(&what));
                let message = advice.unwrap_or_else(|| unknown("key", text, &mapping.known));
                self.report(key, format!("in {what}: {message}"));
            }
        }
    }

    pub(super) fn span(&self, node: &Node) -> Span {
        super::span(self.source, node)
    }

    pub(super) fn report(&mut self, node: &Node, message: impl Into<String>) {
        self.found.push(Diagnostic::new(self.span(node), message));
    }
}
