//! Which problems a command works on.

use std::cell::OnceCell;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use tileconv::{Dispatcher, Op};

use crate::case::{Case, Extras};
use crate::driver::{HOW_ONE_STARTS, Line, read_file, read_lines};

/// The problems of a command line.
#[derive(Debug, clap::Args)]
pub struct Problems {
    /// Read MIOpenDriver commands, one a line, or a MIOPEN_ENABLE_LOGGING_CMD log
    #[arg(long, value_name = "FILE", conflicts_with = "problem")]
    pub problems: Option<PathBuf>,

    /// Keep only these directions: fwd, bwd_data, bwd_weight
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    #[arg(value_parser = tileconv_model::text::word::<Op>)]
    direction: Vec<Op>,

    /// A MIOpenDriver command, such as: convfp16 -n 8 -c 64 -H 56 -W 56 -k 64 -g 8 -F 1
    #[arg(trailing_var_arg = true, required_unless_present = "problems")]
    problem: Vec<String>,

    #[command(flatten)]
    pub extras: Extras,

    /// Compute y or dx with this declared epilogue of the instances
    #[arg(long, value_name = "NAME", conflicts_with_all = ["alpha", "beta", "Terms"])]
    epilogue: Option<String>,

    #[arg(skip)]
    lines: OnceCell<Vec<Line>>,
}

impl Problems {
    /// The lines with problems, at least one. They are read once, since the file may be a pipe.
    pub fn lines(&self) -> Result<&[Line]> {
        if let Some(lines) = self.lines.get() {
            return Ok(lines);
        }
        let lines = match &self.problems {
            Some(path) => read_file(path)?,
            None => read_lines(&self.problem.join(" ")),
        };
        ensure!(!lines.is_empty(), "found no problem; {HOW_ONE_STARTS}");
        Ok(self.lines.get_or_init(|| lines))
    }

    /// The options of every problem, with the epilogue that `dispatcher` has by the given name.
    pub fn extras_on(&self, dispatcher: &Dispatcher) -> Result<Extras> {
        let epilogue =
            self.epilogue.as_deref().map(|name| dispatcher.epilogue(name)).transpose()?;
        Ok(Extras { epilogue, ..self.extras })
    }

    /// Each direction that is kept of each line, less those that are mistakes.
    pub fn valid_cases(&self, dispatcher: &Dispatcher) -> Result<impl Iterator<Item = Case>> {
        let extras = self.extras_on(dispatcher)?;
        let specs = self.lines()?.iter().filter_map(|line| line.spec.as_ref().ok());
        Ok(specs.flat_map(move |spec| {
            let ops = spec.ops.iter().filter(move |&&op| self.keeps(op));
            ops.filter_map(move |&op| Case::new(spec, op, extras).ok())
        }))
    }

    pub fn keeps(&self, op: Op) -> bool {
        self.direction.is_empty() || self.direction.contains(&op)
    }
}
