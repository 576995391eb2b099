//! JSON Schemas of the two YAML formats, for editors. They check spelling and form; whether a set
//! is legal on an architecture shows only when it is expanded.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};
use strum::{EnumMessage, VariantArray};
use tileconv_model::epilogue::DeclaredSum;
use tileconv_model::text::joined;
use tileconv_model::{Architecture, DType, Family, Layout, Math, Op, Pipeline, Scheduler};

use crate::yaml::composable_kernel::{SYNONYMS, VECTOR_SIZE_KEYS, VECTOR_SIZES};
use crate::{
    Algorithm, Architectures, Choice, DeclaredEpilogue, InputKind, Shape, Signature, Spills,
    Window, yaml,
};

/// A wildcard and a number, as regular expressions.
const WILDCARD: &str = r"\*|-1|[aA][nN][yY]";
const NUMBER: &str = "[1-9][0-9]*";

/// The schema of a kernel-set file.
pub fn sets() -> Value {
    // Subschemas are written in place, so that each can be amended below.
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let generator = &mut settings.into_generator();
    let mut algorithm = generator.subschema_for::<Algorithm>().to_value();
    for (key, values) in family_keys() {
        algorithm["properties"][key] = choice(json!({ "enum": values })).to_value();
    }
    algorithm["properties"][VECTOR_SIZES] = choice(Shape::spelling()).to_value();
    for key in VECTOR_SIZE_KEYS {
        algorithm["properties"][key] = choice(u32::spelling()).to_value();
    }
    let mut signature = generator.subschema_for::<Signature>().to_value();
    for (synonym, field) in SYNONYMS {
        signature["properties"][synonym] = signature["properties"][field.to_string()].clone();
    }
    let known = Architectures::builtin();
    let names = Vec::from_iter(known.iter().map(|arch| &arch.name));
    let spills = words::<Spills>();
    let set = json!({
        "required": ["name"],
        "properties": {
            "name": { "description": "Unique in a build.", "type": ["string", "number"], "minLength": 1 },
            "tag": { "description": "Free text that `expand` reports.", "type": ["string", "number"] },
            "arch": choice(json!({ "type": "string", "examples": names })),
            "spills": spills,
            "signature": closed(signature),
            "algorithm": closed(algorithm),
        },
    });
    closed(json!({
        "$schema": generator.settings().meta_schema,
        "title": "tileconv kernel sets",
        "required": ["sets"],
        "properties": {
            "version": { "const": yaml::VERSION },
            "spills": spills,
            "epilogues": epilogues(),
            "sets": { "type": "array", "minItems": 1, "items": closed(set) },
        },
    }))
}

fn epilogues() -> Value {
    let by_name = |value: Value| json!({ "type": "object", "propertyNames": DeclaredEpilogue::spelling(), "additionalProperties": value });
    let typed = |key: &str, value: Value| {
        let stated =
            json!({ "required": [key], "properties": { key: value, "dtype": words::<DType>() } });
        json!({ "anyOf": [value, closed(stated)] })
    };
    let expression = json!({ "description": "In Rust's syntax.", "type": ["string", "number"] });
    by_name(closed(json!({
        "required": ["output"],
        "properties": {
            "inputs": by_name(typed("kind", words::<InputKind>())),
            "output": expression,
            "outputs": by_name(typed("of", expression.clone())),
            "sums": by_name(closed(json!({
                "required": ["of", "per"],
                "properties": { "of": expression, "per": { "enum": DeclaredSum::KINDS } },
            }))),
        },
    })))
}

/// The schema of an architecture file.
pub fn architectures() -> Value {
    type File = crate::architectures::File<u32, Architecture>;
    let mut schema =
        SchemaSettings::draft07().into_generator().into_root_schema_for::<File>().to_value();
    schema["title"] = json!("tileconv architectures");
    schema["properties"]["version"] = json!({ "const": yaml::VERSION });
    let pipelines = &mut schema["definitions"]["Architecture"]["properties"]["pipelines"];
    pipelines["propertyNames"] = json!({ "$ref": "#/definitions/Pipeline" });
    schema
}

/// The keys that families add, each with the values that any family allows.
fn family_keys() -> BTreeMap<&'static str, BTreeSet<u32>> {
    let mut keys = BTreeMap::<_, BTreeSet<_>>::new();
    for key in Family::VARIANTS.iter().flat_map(|&family| tileconv_families::rules(family).keys()) {
        keys.entry(key.name).or_default().extend(key.values);
    }
    keys
}

/// A mapping with no keys but its `properties` and the user's own.
fn closed(mut mapping: Value) -> Value {
    mapping["type"] = json!("object");
    mapping["patternProperties"] = json!({ "^x-": true });
    mapping["additionalProperties"] = json!(false);
    mapping
}

fn text(pattern: impl Display) -> Value {
    json!({ "type": "string", "pattern": format!(r"^\s*({pattern})\s*$") })
}

fn or_wildcard(value: Value) -> Value {
    json!({ "anyOf": [value, { "enum": ["*", -1] }, text(WILDCARD)] })
}

/// The schema of a value, a wildcard, or a list of both.
fn choice(value: Value) -> Schema {
    let item = or_wildcard(value);
    json_schema!({ "anyOf": [item, { "type": "array", "minItems": 1, "items": item }] })
}

/// Editors offer each word's usual spelling, and accept all of them in any letter case.
fn words<T: VariantArray + EnumMessage + Display>() -> Value {
    let usual = |word: &T| {
        let description = word.get_documentation().unwrap_or_default();
        json!({ "const": word.to_string(), "description": description })
    };
    let any_case = |spelling: &&str| -> String {
        spelling.chars().map(|c| format!("[{c}{}]", c.to_ascii_uppercase())).collect()
    };
    let spellings = T::VARIANTS.iter().flat_map(T::get_serializations).map(any_case);
    let others = text(joined(spellings, "|"));
    json!({ "anyOf": Vec::from_iter(T::VARIANTS.iter().map(usual).chain([others])) })
}

/// How one value of a [`Choice`] is written.
trait Spelled {
    fn spelling() -> Value;
}

macro_rules! spelled_as_words {
    ($($name:ty),+) => {$(
        impl Spelled for $name {
            fn spelling() -> Value {
                words::<Self>()
            }
        }
    )+};
}

spelled_as_words!(Op, DType, Math, Layout, Family, Pipeline, Scheduler);

impl Spelled for DeclaredEpilogue {
    fn spelling() -> Value {
        text("[a-z][a-z0-9_]*")
    }
}

impl Spelled for u32 {
    fn spelling() -> Value {
        json!({ "anyOf": [{ "type": "integer", "minimum": 1, "maximum": u32::MAX }, text(NUMBER)] })
    }
}

/// The schema of a shape of `least` to three parts, as `1x7` or as `[1, 7]`.
fn parts(least: usize, pattern: &str, part: Value) -> Value {
    let joined = text(format_args!(r"({pattern})(\s*[xX×]\s*({pattern})){{{},2}}", least - 1));
    json!({ "anyOf": [joined, { "type": "array", "minItems": least, "maxItems": 3, "items": part }] })
}

impl Spelled for Shape {
    fn spelling() -> Value {
        parts(3, &format!("{NUMBER}|{WILDCARD}"), or_wildcard(u32::spelling()))
    }
}

impl Spelled for Window {
    fn spelling() -> Value {
        json!({ "anyOf": [u32::spelling(), parts(1, NUMBER, u32::spelling())] })
    }
}

impl<T: Spelled> JsonSchema for Choice<T> {
    fn schema_name() -> Cow<'static, str> {
        std::any::type_name::<Self>().into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        choice(T::spelling())
    }
}
