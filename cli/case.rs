//! A MIOpenDriver command together with what such a command cannot say.

use std::fmt;

use anyhow::Context;
use tileconv::check::Scalars;
use tileconv::{Architecture, DeclaredEpilogue, Instance, Math, Op, PlanOptions, Problem};
use tileconv::{ProblemBuilder, ProblemError, Ranking, Split};

use crate::driver::{Line, Spec};
use crate::terms::Terms;
use crate::types::Types;

/// The options that extend every problem of a command line. They print as they are typed.
#[derive(Clone, Copy, Debug, PartialEq, clap::Args)]
#[command(next_help_heading = "Problem options")]
pub struct Extras {
    /// Scale the convolution: output = alpha * conv + beta * output
    #[arg(long, value_name = "A", default_value_t = 1.0)]
    #[arg(allow_negative_numbers = true, value_parser = finite)]
    pub alpha: f32,
    /// Scale the old output, which 0 leaves unread
    #[arg(long, value_name = "B", default_value_t = 0.0)]
    #[arg(allow_negative_numbers = true, value_parser = finite)]
    pub beta: f32,
    /// Allow TF32 in fp32 problems
    #[arg(long)]
    pub tf32: bool,
    /// The types of single tensors.
    #[command(flatten)]
    pub types: Types,
    /// The terms of the standard epilogue.
    #[command(flatten)]
    pub terms: Terms,
    /// The declared epilogue that `--epilogue` names.
    #[arg(skip)]
    pub epilogue: Option<DeclaredEpilogue>,
    /// Use at most this much workspace
    #[arg(long, value_name = "BYTES")]
    pub workspace_limit: Option<u64>,
    /// Start every tensor one element past an aligned address
    #[arg(long)]
    pub misalign: bool,
}

fn finite(text: &str) -> Result<f32, &'static str> {
    text.parse().ok().filter(|value: &f32| value.is_finite()).ok_or("use a finite number")
}

impl Default for Extras {
    fn default() -> Self {
        Self {
            alpha: 1.0,
            beta: 0.0,
            tf32: false,
            types: Types::default(),
            terms: Terms::default(),
            epilogue: None,
            workspace_limit: None,
            misalign: false,
        }
    }
}

impl fmt::Display for Extras {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { alpha, beta, tf32, types, terms, epilogue, workspace_limit, misalign } = *self;
        let options = [
            (alpha != 1.0).then(|| format!("--alpha {alpha}")),
            (beta != 0.0).then(|| format!("--beta {beta}")),
            tf32.then(|| "--tf32".to_owned()),
            epilogue.map(|epilogue| format!("--epilogue {epilogue}")),
            workspace_limit.map(|limit| format!("--workspace-limit {limit}")),
            misalign.then(|| "--misalign".to_owned()),
        ];
        let (before, after) = options.split_at(3);
        let all = [before, &types.options(), &terms.options(), after].concat();
        all.iter().flatten().try_for_each(|option| write!(f, "{option} "))
    }
}

/// One valid problem in one direction, with all that is needed to launch it. It prints as the end
/// of a `tileconv run` command.
#[derive(Clone, Debug)]
pub struct Case {
    /// The command, narrowed to this direction.
    pub spec: Spec,
    /// The options that apply to this direction.
    pub extras: Extras,
    /// The problem that the two describe.
    pub problem: Problem,
    /// The only way of dividing the work to consider. It is not printed.
    pub split: Option<Split>,
}

impl Case {
    /// The direction `op` of `spec`. Where `spec` asks for forward among others, a declared
    /// epilogue goes to forward alone.
    pub fn new(spec: &Spec, op: Op, mut extras: Extras) -> Result<Self, ProblemError> {
        extras.terms = extras.terms.share(op, &spec.ops)?;
        extras.terms.bias |= spec.bias && op != Op::BwdData;
        if op != Op::Forward && spec.ops.contains(&Op::Forward) {
            extras.epilogue = None;
        }
        extras.tf32 = spec.math.map_or(extras.tf32, |math| math == Math::Tf32);
        let math = if extras.tf32 { Math::Tf32 } else { Math::Exact };
        let builder = extras.terms.add_to(extras.types.add_to(spec.builder()?).math(math));
        let builder = extras.epilogue.into_iter().fold(builder, ProblemBuilder::epilogue);
        let spec = Spec { ops: vec![op], bias: false, math: None, ..spec.clone() };
        Ok(Self { spec, extras, problem: builder.build(op)?, split: None })
    }

    /// Each direction that `spec` asks for, without options.
    pub fn directions(spec: &Spec) -> Result<Vec<Self>, ProblemError> {
        spec.ops.iter().map(|&op| Self::new(spec, op, Extras::default())).collect()
    }

    /// Each direction of each line, or the first mistake.
    pub fn of_lines(lines: Vec<Line>) -> anyhow::Result<Vec<Self>> {
        let mut cases = Vec::new();
        for Line { number, spec, .. } in lines {
            let directions = spec.and_then(|spec| Ok(Self::directions(&spec)?));
            cases.extend(directions.with_context(|| format!("line {number}"))?);
        }
        Ok(cases)
    }

    /// Alpha and beta.
    pub fn scalars(&self) -> Scalars {
        Scalars { alpha: self.extras.alpha, beta: self.extras.beta }
    }

    /// The bytes by which every tensor starts past an aligned address.
    pub fn misalignment(&self) -> u64 {
        let widest = self.problem.operand_table().map(|row| row.dtype.bytes()).max();
        widest.filter(|_| self.extras.misalign).map_or(0, u64::from)
    }

    /// What a plan for this case is held to.
    pub fn options(&self, instance: Option<&str>) -> PlanOptions {
        let instance = instance.map(str::to_owned);
        let (workspace_limit, alignment) = (self.extras.workspace_limit, Some(self.misalignment()));
        PlanOptions { workspace_limit, instance, split: self.split, alignment }
    }

    /// The ranking of `instances` by the built-in cost model.
    pub fn rank<'a>(
        &self,
        instances: impl IntoIterator<Item = &'a Instance>,
        arch: &'a Architecture,
        named: Option<&str>,
    ) -> Ranking<'a> {
        Ranking::new(instances, arch, &self.problem, &self.options(named))
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.extras, self.spec)
    }
}
