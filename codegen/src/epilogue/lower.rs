//! From `syn`'s tree to typed nodes. All that is not in the language is refused here.

use syn::spanned::Spanned;
use syn::{BinOp, Expr, ExprBinary, ExprCall, ExprIf, Lit, Local, Pat, Stmt, UnOp};
use tileconv_model::epilogue::{Node, Primitive, Type};

use super::syntax::{Mistake, parse};
use crate::diagnostic::unknown;

/// The functions that kernels and the reference implement.
const PRIMITIVES: [Primitive; 10] = {
    use Primitive::*;
    [Abs, Min, Max, Sqrt, Exp, Ln, Sin, Cos, Tanh, Erf]
};

/// The functions that are written in the language itself: name, parameters and body.
const DERIVED: [(&str, &[&str], &str); 8] = [
    ("clamp", &["x", "low", "high"], "min(max(x, low), high)"),
    ("relu", &["x"], "max(x, 0)"),
    ("sigmoid", &["x"], "1 / (1 + exp(-x))"),
    ("silu", &["x"], "x * sigmoid(x)"),
    ("gelu", &["x"], "0.5 * x * (1 + erf(x * 0.70710678))"),
    ("gelu_tanh", &["x"], "0.5 * x * (1 + tanh(0.79788456 * (x + 0.044715 * x * x * x)))"),
    ("hardswish", &["x"], "x * clamp(x + 3, 0, 6) / 6"),
    ("leaky_relu", &["x", "slope"], "if x < 0 { x * slope } else { x }"),
];

/// The position of a node.
type Lowered = Result<usize, Mistake>;

/// The nodes so far, and the names that stand for some of them.
#[derive(Default)]
pub(super) struct Lowering {
    pub nodes: Vec<Node>,
    /// A later entry shadows an earlier one.
    pub scope: Vec<(String, usize)>,
}

impl Lowering {
    /// The position of `node`, which is added unless it is there.
    pub fn node(&mut self, node: Node) -> usize {
        self.nodes.iter().position(|known| *known == node).unwrap_or_else(|| {
            self.nodes.push(node);
            self.nodes.len() - 1
        })
    }

    /// The number that `text` computes. Its outermost `let`s stay in scope.
    pub fn text(&mut self, text: &str) -> Lowered {
        self.statements(&parse(text)?, proc_macro2::Span::call_site(), Some(Type::Number))
    }

    fn statements(&mut self, all: &[Stmt], end: proc_macro2::Span, ty: Option<Type>) -> Lowered {
        for (place, statement) in all.iter().enumerate() {
            match statement {
                Stmt::Local(local) => self.bind(local)?,
                Stmt::Expr(value, None) if place + 1 == all.len() => return self.typed(value, ty),
                other => {
                    let message = "only `let` may come before the value, which ends without `;`";
                    return Err(Mistake::at(other.span(), message));
                }
            }
        }
        Err(Mistake::at(end, "a value is missing here"))
    }

    fn block(&mut self, block: &syn::Block, ty: Option<Type>) -> Lowered {
        let outer = self.scope.len();
        let value = self.statements(&block.stmts, block.brace_token.span.close(), ty);
        self.scope.truncate(outer);
        value
    }

    fn bind(&mut self, local: &Local) -> Result<(), Mistake> {
        let (name, value) = match (&local.pat, &local.init) {
            (Pat::Ident(name), Some(init))
                if name.by_ref.is_none() && name.mutability.is_none() && init.diverge.is_none() =>
            {
                (name.ident.to_string(), self.expression(&init.expr)?)
            }
            _ => return Err(Mistake::at(local.span(), "write `let NAME = VALUE;`")),
        };
        self.scope.push((name, value));
        Ok(())
    }

    fn typed(&mut self, expression: &Expr, wanted: Option<Type>) -> Lowered {
        let node = self.expression(expression)?;
        let (found, remedy) = match self.nodes[node].ty() {
            Type::Number => (Type::Number, "compare it, as in `v > 0`"),
            Type::Condition => (Type::Condition, "write `if CONDITION { 1 } else { 0 }`"),
        };
        match wanted.filter(|&wanted| wanted != found) {
            None => Ok(node),
            Some(wanted) => {
                let message = format!("this is a {found}, but a {wanted} is needed; {remedy}");
                Err(Mistake::at(expression.span(), message))
            }
        }
    }

    fn expression(&mut self, expression: &Expr) -> Lowered {
        let refuse = |message: String| Err(Mistake::at(expression.span(), message));
        match expression {
            Expr::Paren(inner) => self.expression(&inner.expr),
            Expr::Block(inner) => self.block(&inner.block, None),
            Expr::Lit(literal) => self.number(&literal.lit),
            Expr::Path(path) if path.path.get_ident().is_some() => {
                let name = path.path.segments[0].ident.to_string();
                match self.scope.iter().rfind(|(known, _)| *known == name) {
                    Some(&(_, node)) => Ok(node),
                    None => refuse(unknown("name", &name, self.scope.iter().map(|(name, _)| name))),
                }
            }
            Expr::Unary(unary) if matches!(unary.op, UnOp::Neg(_)) => {
                self.apply(Primitive::Neg, &[&unary.expr])
            }
            Expr::Unary(unary) if matches!(unary.op, UnOp::Not(_)) => {
                self.apply(Primitive::Not, &[&unary.expr])
            }
            Expr::Binary(binary) => self.binary(binary),
            Expr::If(choice) => self.choice(choice),
            Expr::Call(call) => self.call(call),
            Expr::MethodCall(call) => {
                let message = format!("an epilogue has no methods; write `{}(v)`", call.method);
                Err(Mistake::at(call.method.span(), message))
            }
            _ => refuse(
                "an epilogue has only numbers, names, arithmetic, comparisons, `let`, `if` and calls"
                    .into(),
            ),
        }
    }

    fn number(&mut self, literal: &Lit) -> Lowered {
        let refuse = |message| Err(Mistake::at(literal.span(), message));
        let digits = match literal {
            Lit::Int(number) if number.suffix().is_empty() => number.base10_digits(),
            Lit::Float(number) if number.suffix().is_empty() => number.base10_digits(),
            _ => return refuse("write a plain number, such as 6, 0.5 or 1e-5"),
        };
        let is_zero = digits.split(['e', 'E']).take(1).flat_map(str::chars).all(|c| c < '1');
        match digits.parse::<f32>() {
            Ok(value) if value.is_normal() || is_zero => {
                Ok(self.node(Node::Constant(value.to_bits())))
            }
            _ => refuse("this number is outside fp32's range; use 0, or 1.2e-38 to 3.4e38"),
        }
    }

    fn arguments(&mut self, types: &[Type], given: &[&Expr]) -> Result<Vec<usize>, Mistake> {
        given.iter().zip(types).map(|(argument, &ty)| self.typed(argument, Some(ty))).collect()
    }

    fn apply(&mut self, primitive: Primitive, given: &[&Expr]) -> Lowered {
        let arguments = self.arguments(primitive.signature().0, given)?;
        Ok(self.node(Node::Apply(primitive, arguments)))
    }

    fn binary(&mut self, ExprBinary { left, op, right, .. }: &ExprBinary) -> Lowered {
        let primitive = match op {
            BinOp::Add(_) => Primitive::Add,
            BinOp::Sub(_) => Primitive::Sub,
            BinOp::Mul(_) => Primitive::Mul,
            BinOp::Div(_) => Primitive::Div,
            BinOp::And(_) => Primitive::And,
            BinOp::Or(_) => Primitive::Or,
            BinOp::Eq(_) | BinOp::Ne(_) => Primitive::Equal,
            BinOp::Lt(_) | BinOp::Le(_) | BinOp::Gt(_) | BinOp::Ge(_) => Primitive::Less,
            _ => {
                let message = "unknown operator; use one of + - * / < <= > >= == != && || !";
                return Err(Mistake::at(op.span(), message));
            }
        };
        let mut sides = self.arguments(primitive.signature().0, &[left, right])?;
        if matches!(op, BinOp::Gt(_) | BinOp::Ge(_)) {
            sides.reverse();
        }
        let node = self.node(Node::Apply(primitive, sides.clone()));
        Ok(match op {
            BinOp::Ne(_) => self.node(Node::Apply(Primitive::Not, vec![node])),
            BinOp::Le(_) | BinOp::Ge(_) => {
                let equal = self.node(Node::Apply(Primitive::Equal, sides));
                self.node(Node::Apply(Primitive::Or, vec![node, equal]))
            }
            _ => node,
        })
    }

    fn choice(&mut self, choice: &ExprIf) -> Lowered {
        let condition = self.typed(&choice.cond, Some(Type::Condition))?;
        let first = self.block(&choice.then_branch, Some(Type::Number))?;
        let Some((_, second)) = &choice.else_branch else {
            return Err(Mistake::at(choice.if_token.span, "this `if` needs an `else`"));
        };
        let second = self.typed(second, Some(Type::Number))?;
        Ok(self.node(Node::Apply(Primitive::Select, vec![condition, first, second])))
    }

    fn call(&mut self, call: &ExprCall) -> Lowered {
        let refuse = |message: String| Err(Mistake::at(call.span(), message));
        let name = match &*call.func {
            Expr::Path(path) => path.path.get_ident().map(ToString::to_string),
            _ => None,
        };
        let Some(name) = name else { return refuse("only a function can be called".into()) };
        let given = Vec::from_iter(&call.args);
        let miscounted =
            |wanted| refuse(format!("`{name}` takes {wanted} arguments, not {}", given.len()));
        if let Some(&primitive) = PRIMITIVES.iter().find(|known| known.to_string() == name) {
            let wanted = primitive.signature().0.len();
            return if given.len() == wanted {
                self.apply(primitive, &given)
            } else {
                miscounted(wanted)
            };
        }
        let Some(&(_, parameters, body)) = DERIVED.iter().find(|(known, ..)| *known == name) else {
            let known = PRIMITIVES.iter().map(ToString::to_string);
            return refuse(unknown("function", &name, known.chain(DERIVED.map(|f| f.0.into()))));
        };
        if given.len() != parameters.len() {
            return miscounted(parameters.len());
        }
        let arguments = self.arguments(&vec![Type::Number; given.len()], &given)?;
        let own = parameters.iter().map(ToString::to_string).zip(arguments).collect();
        let outer = std::mem::replace(&mut self.scope, own);
        let value = self.text(body);
        self.scope = outer;
        value
    }
}
