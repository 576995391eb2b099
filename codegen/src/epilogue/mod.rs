//! Epilogues as users write them. YAML fills the same builder.

mod lower;
mod syntax;

use lower::Lowering;
use syntax::Mistake;
use tileconv_model::epilogue::{
    DeclaredSum, Definition, Expression, Input, InputKind, Node, Output, check_name,
};
use tileconv_model::{DType, DeclaredEpilogue, DeclaredOperand};

use crate::{Diagnostic, Diagnostics, Span};

/// A name or an expression, with the place where its YAML scalar starts.
#[derive(Clone, Debug)]
pub(crate) struct Text {
    pub text: String,
    pub span: Option<Span>,
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self { text: text.trim().to_owned(), span: None }
    }
}

/// The declaration of an epilogue. Nothing is checked until [`build`](Self::build).
///
/// ```
/// use tileconv_codegen::{Algorithm, Declaration, Epilogue, InputKind, Signature};
///
/// let snake = Epilogue::new("snake", "let v = acc + bias; v + sin(a * v) * sin(a * v) / a")
///     .input("bias", InputKind::Channel)
///     .input("a", InputKind::Channel)
///     .output("before", "v")
///     .build()?;
/// let declaration = Declaration::new(Signature::new().epilogue(snake), Algorithm::new());
///
/// let mistakes = Epilogue::new("typo", "acc + bais").input("bias", InputKind::Channel).build();
/// assert!(mistakes.unwrap_err().to_string().contains("line 1, column 7"));
/// # Ok::<(), tileconv_codegen::Diagnostics>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Epilogue {
    pub(crate) name: Text,
    pub(crate) inputs: Vec<(Text, InputKind, Option<DType>)>,
    pub(crate) output: Text,
    /// The name, the expression and the stated type of each further output.
    pub(crate) outputs: Vec<(Text, Text, Option<DType>)>,
    /// The name, the expression and the shape of each sum.
    pub(crate) sums: Vec<(Text, Text, InputKind)>,
}

impl Epilogue {
    /// An epilogue that stores the expression `output` in y or dx.
    pub fn new(name: &str, output: &str) -> Self {
        let (inputs, outputs, sums) = Default::default();
        Self { name: name.into(), inputs, output: output.into(), outputs, sums }
    }

    /// Adds an input of the output's type.
    pub fn input(mut self, name: &str, kind: InputKind) -> Self {
        self.inputs.push((name.into(), kind, None));
        self
    }

    /// Adds an input of a type of its own.
    pub fn input_as(mut self, name: &str, kind: InputKind, dtype: DType) -> Self {
        self.inputs.push((name.into(), kind, Some(dtype)));
        self
    }

    /// Also stores the expression `of` in a tensor like the output. It may use `output`, and the
    /// names that the output's expression gives with `let`.
    pub fn output(mut self, name: &str, of: &str) -> Self {
        self.outputs.push((name.into(), of.into(), None));
        self
    }

    /// As [`output`](Self::output), in a type of its own.
    pub fn output_as(mut self, name: &str, of: &str, dtype: DType) -> Self {
        self.outputs.push((name.into(), of.into(), Some(dtype)));
        self
    }

    /// Also stores the fp32 sum of the expression `of` over the pixels, `per` channel or image and
    /// channel. It sees what a further output sees, but `output` is the rounded value that is stored.
    pub fn sum(mut self, name: &str, of: &str, per: InputKind) -> Self {
        self.sums.push((name.into(), of.into(), per));
        self
    }

    /// Parses and checks the declaration.
    pub fn build(&self) -> Result<DeclaredEpilogue, Diagnostics> {
        let (mut found, most) = (self.mistaken_names(), DeclaredOperand::MOST);
        let count = self.inputs.len() + self.outputs.len() + self.sums.len();
        if count > most {
            let message = format!(
                "there are {count} inputs, further outputs and sums, above the limit of {most}"
            );
            found.push(self.mistake(&self.name, message));
        }
        for (name, _, per) in self.sums.iter().filter(|sum| !DeclaredSum::KINDS.contains(&sum.2)) {
            let message = format!("a sum is per `channel` or `image_channel`, not per `{per}`");
            found.push(self.mistake(name, message));
        }
        let typed = self.inputs.iter().map(|i| (&i.0, i.2));
        for (name, dtype) in typed.chain(self.outputs.iter().map(|o| (&o.0, o.2))) {
            if let Some(dtype) = dtype.filter(|dtype| !DType::WIDE.contains(dtype)) {
                let message =
                    format!("an epilogue's operand cannot be {dtype}; use fp16, bf16 or fp32");
                found.push(self.mistake(name, message));
            }
        }
        Diagnostics::check(found)?;
        let parsed = syntax::with_room(|| self.parse());
        let no_thread = |error| self.mistake(&self.name, format!("cannot start a thread: {error}"));
        let definition = parsed.map_err(no_thread)??;
        Ok(DeclaredEpilogue::new(definition)
            .map_err(|message| self.mistake(&self.name, message))?)
    }

    fn mistaken_names(&self) -> Vec<Diagnostic> {
        let operands = self.inputs.iter().map(|i| &i.0).chain(self.outputs.iter().map(|o| &o.0));
        let operands = operands.chain(self.sums.iter().map(|sum| &sum.0));
        let operands = Vec::from_iter(operands.take(DeclaredOperand::MOST));
        let check_operand = |at: usize, name: &str| {
            check_name(name)?;
            if syn::parse_str::<syn::Ident>(name).is_err() {
                return Err(format!("`{name}` is a keyword of Rust; use another name"));
            }
            match operands[..at].iter().any(|earlier| earlier.text == name) {
                true => Err(format!("there is already an operand `{name}`; rename one")),
                false => Ok(()),
            }
        };
        let checked = operands.iter().enumerate().map(|(at, &n)| (n, check_operand(at, &n.text)));
        let all = checked.chain([(&self.name, check_name(&self.name.text))]);
        all.filter_map(|(name, result)| Some(self.mistake(name, result.err()?))).collect()
    }

    fn parse(&self) -> Result<Definition, Diagnostics> {
        let mut lowering = Lowering::default();
        let inputs = Vec::from_iter(self.inputs.iter().map(|(name, kind, dtype)| Input {
            name: name.text.clone(),
            kind: *kind,
            dtype: *dtype,
        }));
        let named = inputs.iter().enumerate().map(|(at, input)| (&*input.name, Node::Input(at)));
        for (name, node) in [("acc", Node::Acc)].into_iter().chain(named) {
            let node = lowering.node(node);
            lowering.scope.push((name.to_owned(), node));
        }
        let lower = |lowering: &mut Lowering, key: &str, value: &Text| {
            let node = lowering.text(&value.text).map_err(|m| self.located(key, value, m))?;
            Ok::<_, Diagnostic>(Expression { text: value.text.clone(), node })
        };
        let output = lower(&mut lowering, "output", &self.output)?;
        lowering.scope.push(("output".to_owned(), output.node));

        let (shared, mut outputs, mut found) = (lowering.scope.len(), Vec::new(), Vec::new());
        for (Text { text: name, .. }, value, dtype) in &self.outputs {
            match lower(&mut lowering, name, value) {
                Ok(value) => outputs.push(Output { name: name.clone(), value, dtype: *dtype }),
                Err(mistake) => found.push(mistake),
            }
            lowering.scope.truncate(shared);
        }
        let mut sums = Vec::new();
        for (Text { text: name, .. }, value, per) in &self.sums {
            let stored = lowering.node(Node::Rounded(output.node));
            lowering.scope.push(("output".to_owned(), stored));
            match lower(&mut lowering, name, value) {
                Ok(value) => sums.push(DeclaredSum { name: name.clone(), value, per: *per }),
                Err(mistake) => found.push(mistake),
            }
            lowering.scope.truncate(shared);
        }
        Diagnostics::check(found)?;
        Ok(Definition {
            name: self.name.text.clone(),
            inputs,
            nodes: lowering.nodes,
            output,
            outputs,
            sums,
        })
    }

    fn mistake(&self, at: &Text, message: String) -> Diagnostic {
        Diagnostic::new(at.span.clone(), format!("in epilogue `{}`: {message}", self.name.text))
    }

    /// A mistake in the expression for `key`: at its place in the file, or else in the expression.
    fn located(&self, key: &str, value: &Text, Mistake { offset, message }: Mistake) -> Diagnostic {
        let text = value.text.as_str();
        let (before, rest) = offset.and_then(|at| text.split_at_checked(at)).unwrap_or((text, ""));
        let Some(start) = &value.span else {
            let line = before.split('\n').count();
            let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
            let place = format!("line {line}, column {column} of `{key}`");
            return self.mistake(value, format!("{place}: {message}"));
        };
        let span = Some(start.after(before.chars().chain(rest.chars().take(1))));
        Diagnostic { span, ..self.mistake(value, message) }
    }
}
