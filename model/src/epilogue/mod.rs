//! Epilogues: the standard one, and declared ones after `tileconv-codegen` has parsed them.

mod node;
mod standard;

use std::cmp::Ordering;
use std::collections::HashMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{LazyLock, Mutex, PoisonError};

pub use node::{Node, Primitive, Type};
use serde::{Deserialize, Serialize};
pub use standard::Epilogue;

use crate::hash::Fnv;
use crate::vocabulary::words;
use crate::{DType, DeclaredOperand, Operand};

words! {
    /// How many values an input of an epilogue has.
    InputKind {
        /// One value.
        Scalar,
        /// One value for each channel of the output: K, adjacent in memory.
        Channel,
        /// One value for each image and channel of the output: N,K, packed.
        ImageChannel,
        /// A tensor with the shape and strides of the output.
        Tensor,
    }
}

/// A buffer that an epilogue reads.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Input {
    /// The name in expressions, bindings and tensor files.
    pub name: String,
    /// How many values the input has.
    pub kind: InputKind,
    /// The element type, unless it is the output's.
    pub dtype: Option<DType>,
}

/// An expression whose value is stored.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Expression {
    /// The text, kept to write the declaration out again. Nothing else is derived from it.
    pub text: String,
    /// The position of the node that has the value.
    pub node: usize,
}

/// A further tensor that an epilogue writes, with the shape and strides of the output.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Output {
    /// The name in bindings and tensor files.
    pub name: String,
    /// What is stored.
    pub value: Expression,
    /// The element type, unless it is the output's.
    pub dtype: Option<DType>,
}

/// What a sum adds up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Summand {
    /// The output, as it is stored.
    Output,
    /// The square of the output, as that is stored.
    Square,
    /// The caller's dy. The total is scaled by alpha and added to beta times its old value.
    Gradient,
    /// Any other expression of a declared epilogue: the node at this position.
    Node(usize),
}

/// An fp32 sum of an expression over the pixels of the output.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DeclaredSum {
    /// The name in bindings and tensor files.
    pub name: String,
    /// What is added up.
    pub value: Expression,
    /// Which totals are kept apart: one of [`DeclaredSum::KINDS`].
    pub per: InputKind,
}

impl DeclaredSum {
    /// The shapes that a sum may have.
    pub const KINDS: [InputKind; 2] = [InputKind::Channel, InputKind::ImageChannel];
}

/// All that a declaration says.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    /// The name by which sets and problems ask for the epilogue.
    pub name: String,
    /// The buffers that are read.
    pub inputs: Vec<Input>,
    /// Every value that is computed.
    pub nodes: Vec<Node>,
    /// What is stored in y or dx.
    pub output: Expression,
    /// The further tensors that are stored.
    pub outputs: Vec<Output>,
    /// The sums that are stored.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sums: Vec<DeclaredSum>,
}

/// The name of the epilogue of a set that names none.
pub const STANDARD: &str = "standard";
const LONGEST_NAME: usize = 32;

/// Says why `name` cannot be that of an epilogue or of its operand, if so. An epilogue's name
/// becomes part of symbols and of file names.
pub fn check_name(name: &str) -> Result<(), String> {
    const TAKEN: [&str; 9] = ["acc", "output", STANDARD, "x", "w", "y", "dx", "dw", "dy"];
    let is_word = name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
    match () {
        () if !is_word || name.len() > LONGEST_NAME => Err(format!(
            "`{name}` is no name; use up to {LONGEST_NAME} of a-z, 0-9 and `_`, a letter first"
        )),
        () if TAKEN.contains(&name) => Err(format!("the name `{name}` is taken; use another")),
        () => Ok(()),
    }
}

impl Definition {
    /// The position of the first sum among the operands.
    pub fn first_sum(&self) -> usize {
        self.inputs.len() + self.outputs.len()
    }

    /// What one of the epilogue's sums adds up.
    pub fn summand(&self, sum: &DeclaredSum) -> Summand {
        let is_stored = |node: &usize| self.nodes[*node] == Node::Rounded(self.output.node);
        match &self.nodes[sum.value.node] {
            _ if is_stored(&sum.value.node) => Summand::Output,
            Node::Apply(Primitive::Mul, sides) if sides.iter().all(is_stored) => Summand::Square,
            _ => Summand::Node(sum.value.node),
        }
    }

    /// The names of the inputs, then of the further outputs, and then of the sums.
    fn operand_names(&self) -> impl Iterator<Item = &String> {
        let inputs = self.inputs.iter().map(|input| &input.name);
        inputs.chain(self.outputs.iter().map(|o| &o.name)).chain(self.sums.iter().map(|s| &s.name))
    }

    fn check(&self) -> Result<(), String> {
        let Self { name, inputs, nodes, output, outputs, sums } = self;
        let names = Vec::from_iter(self.operand_names());
        names.iter().chain([&name]).try_for_each(|name| check_name(name))?;
        let stored = outputs.iter().map(|further| &further.value).chain([output]);
        let mut stored = stored.chain(sums.iter().map(|sum| &sum.value));
        let is_sound = names.len() <= DeclaredOperand::MOST
            && (0..names.len()).all(|at| !names[..at].contains(&names[at]))
            && (0..nodes.len()).all(|at| nodes[at].fits(&nodes[..at], inputs.len()))
            && sums.iter().all(|sum| DeclaredSum::KINDS.contains(&sum.per))
            && stored.all(|value| nodes.get(value.node).map(Node::ty) == Some(Type::Number));
        is_sound.ok_or_else(|| format!("the epilogue `{name}` is malformed"))
    }

    /// A hash of what is computed, which spaces, comments and the names after `let` leave alone.
    fn digest(&self) -> u64 {
        let mut hash = Fnv::default();
        let dtype = |dtype: Option<DType>| dtype.map_or(String::new(), |dtype| dtype.to_string());
        for input in &self.inputs {
            hash.line(format_args!("{} {} {}", input.name, input.kind, dtype(input.dtype)));
        }
        for node in &self.nodes {
            match node {
                Node::Acc => hash.line("acc"),
                Node::Input(position) => hash.line(format_args!("input {position}")),
                Node::Constant(bits) => hash.line(bits),
                Node::Rounded(node) => hash.line(format_args!("rounded {node}")),
                Node::Apply(primitive, nodes) => hash.line(format_args!("{primitive} {nodes:?}")),
            }
        }
        hash.line(self.output.node);
        for output in &self.outputs {
            hash.line(format_args!(
                "{} {} {}",
                output.name,
                output.value.node,
                dtype(output.dtype)
            ));
        }
        for DeclaredSum { name, value, per } in &self.sums {
            hash.line(format_args!("{name} {} per {per}", value.node));
        }
        hash.finish()
    }
}

struct Interned {
    definition: Definition,
    digest: u64,
    operands: Vec<(usize, String)>,
}

/// An epilogue that a kernel set declares. Two are equal if they have one name and compute the same.
///
/// Each distinct declaration is kept once for the life of the process, so that problems and plans
/// hold only a pointer. It displays as its name.
#[derive(Clone, Copy)]
pub struct DeclaredEpilogue(&'static Interned);

impl DeclaredEpilogue {
    /// The epilogue of `definition`, if that is well formed.
    pub fn new(definition: Definition) -> Result<Self, String> {
        type Known = HashMap<Definition, DeclaredEpilogue>;
        static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
        definition.check()?;
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(*known.entry(definition).or_insert_with_key(|definition| {
            let operands = definition.operand_names().cloned().enumerate().collect();
            let (definition, digest) = (definition.clone(), definition.digest());
            Self(Box::leak(Box::new(Interned { definition, digest, operands })))
        }))
    }

    /// The epilogue's name.
    pub fn name(self) -> &'static str {
        &self.0.definition.name
    }

    /// A hash of the operands and the expressions, which ends the names of the instances.
    pub fn digest(self) -> u64 {
        self.0.digest
    }

    /// All that the declaration says.
    pub fn definition(self) -> &'static Definition {
        &self.0.definition
    }

    /// The inputs, then the further outputs, and then the sums.
    pub fn operands(self) -> impl Iterator<Item = Operand> {
        self.0.operands.iter().map(|operand| Operand::Declared(DeclaredOperand(operand)))
    }

    /// The input, further output or sum called `name`.
    pub fn operand(self, name: &str) -> Option<Operand> {
        self.operands().find(|operand| operand.name() == name)
    }

    /// Whether an input is of this kind.
    pub fn reads(self, kind: InputKind) -> bool {
        self.definition().inputs.iter().any(|input| input.kind == kind)
    }

    fn key(self) -> (u64, &'static str) {
        (self.digest(), self.name())
    }
}

impl PartialEq for DeclaredEpilogue {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for DeclaredEpilogue {}

impl Ord for DeclaredEpilogue {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }
}

impl PartialOrd for DeclaredEpilogue {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for DeclaredEpilogue {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest().hash(state);
    }
}

impl fmt::Display for DeclaredEpilogue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Debug for DeclaredEpilogue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeclaredEpilogue({self}, {:016x})", self.digest())
    }
}

impl Serialize for DeclaredEpilogue {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.definition().serialize(to)
    }
}

impl<'de> Deserialize<'de> for DeclaredEpilogue {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::new(Definition::deserialize(from)?).map_err(serde::de::Error::custom)
    }
}
