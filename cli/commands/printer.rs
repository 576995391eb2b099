//! Going through the problems of a command line, and printing what became of each.

use std::io::{self, Write};

use anyhow::{Result, anyhow, ensure};
use serde_json::{Value, json};
use tileconv::{Dispatcher, Layout, Operand};

use super::options::{Chosen, Problems};
use super::table::Table;
use crate::case::Case;

/// How results are printed.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Format {
    /// Print one JSON object a line
    #[arg(long)]
    pub json: bool,
}

/// What a subcommand has to say about one instance, in both formats.
pub struct Finding {
    pub fields: Value,
    pub text: String,
}

/// Prints findings as they come, and counts failures, which also go to standard error.
pub struct Printer {
    format: Format,
    /// The table of `--csv`, which gets every record too.
    table: Option<Table>,
    /// The fields of every record on the present subject.
    fields: Value,
    /// What names the subject in text.
    label: String,
    records: usize,
    failures: usize,
}

impl Printer {
    pub fn new(format: Format) -> Self {
        let (fields, label) = (json!({}), String::new());
        Self { format, table: None, fields, label, records: 0, failures: 0 }
    }

    /// Also puts the records into `table`, which is saved at the end.
    pub fn with_table(self, table: Option<Table>) -> Self {
        Self { table, ..self }
    }

    /// Calls `work` for each direction of each problem. One that fails does not stop the rest.
    pub fn each_case(
        mut self,
        problems: &Problems,
        dispatcher: &Dispatcher,
        mut work: impl FnMut(&Case, &mut Self) -> Result<()>,
    ) -> Result<()> {
        let (extras, mut is_any_kept) = (problems.extras_on(dispatcher)?, false);
        for line in problems.lines()? {
            let times =
                if line.count > 1 { format!(" ({} times)", line.count) } else { String::new() };
            let place =
                problems.problems.as_ref().map(|_| format!("line {}{times}: ", line.number));
            let place = place.unwrap_or_default();
            let comment = line.comment.as_deref().unwrap_or_default();
            let fields = json!({ "line": line.number, "count": line.count, "comment": comment });
            let spec = match &line.spec {
                Ok(spec) => spec,
                Err(error) => {
                    (self.fields, self.label) = (fields, place);
                    self.record(json!({}), "", Err(anyhow!("{error:#}")))?;
                    continue;
                }
            };
            for &op in spec.ops.iter().filter(|&&op| problems.keeps(op)) {
                is_any_kept = true;
                self.label = format!("{place}{}: ", op.short_name());
                self.fields = merged(fields.clone(), json!({ "direction": op.short_name() }));
                let done = Case::new(spec, op, extras).map_err(Into::into).and_then(|case| {
                    self.fields["problem"] = describe(&case);
                    work(&case, &mut self)
                });
                if let Err(error) = done {
                    self.record(json!({ "instance": null }), "", Err(error))?;
                }
            }
        }
        ensure!(
            is_any_kept || self.records > 0,
            "--direction keeps none of the directions that -F asks for"
        );
        self.finish()
    }

    /// What names the present problem in text.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// Prints what became of one instance on the present problem.
    pub fn candidate(&mut self, chosen: Chosen<'_>, result: Result<Finding>) -> Result<()> {
        let Chosen { candidate, selected, origin } = chosen;
        let mut fields = json!({
            "instance": candidate.name,
            "source": origin.to_string(),
            "split": candidate.estimate().split,
            "workspace_bytes": candidate.workspace_bytes(),
            "estimate_us": candidate.estimate().time_us,
        });
        if let Some(selected) = selected {
            fields["selected"] = json!(selected);
        }
        let mark = if selected == Some(true) { " (selected)" } else { "" };
        self.record(fields, &format!("{}{mark}: ", candidate.name), result)
    }

    /// Prints one record, with more `fields` and a longer `label`.
    pub fn record(&mut self, fields: Value, label: &str, result: Result<Finding>) -> Result<()> {
        self.records += 1;
        let (outcome, text) = match result {
            Ok(Finding { fields, text }) => (merged(fields, json!({ "ok": true })), Some(text)),
            Err(error) if super::is_broken_pipe(&error) => return Err(error),
            Err(error) => {
                self.failures += 1;
                writeln!(io::stderr(), "error: {}{label}{error:#}", self.label)?;
                (json!({ "ok": false, "error": format!("{error:#}") }), None)
            }
        };
        let record = merged(merged(self.fields.clone(), fields), outcome);
        self.table.as_mut().map_or(Ok(()), |table| table.add(&record))?;
        if self.format.json {
            writeln!(io::stdout(), "{record}")?;
        } else if let Some(text) = text {
            writeln!(io::stdout(), "{}{label}{text}", self.label)?;
        }
        Ok(())
    }

    /// Fails if any record did.
    pub fn finish(self) -> Result<()> {
        // A run without any result must not take the place of an earlier one's.
        self.table.filter(|_| self.failures < self.records).map_or(Ok(()), Table::save)?;
        ensure!(self.failures == 0, "{} of {} failed", self.failures, self.records);
        Ok(())
    }
}

/// `object` with the fields of `more`.
pub fn merged(mut object: Value, more: Value) -> Value {
    if let (Value::Object(object), Value::Object(more)) = (&mut object, more) {
        object.extend(more);
    }
    object
}

/// The parsed problem, in PyTorch's terms, so that scripts need no parser of their own.
fn describe(Case { spec, extras, problem, .. }: &Case) -> Value {
    let x = problem.view(Operand::X);
    json!({
        "command": spec.to_string(),
        "dtype": problem.dtype(),
        "tf32": extras.tf32,
        "x": problem.shape(Operand::X),
        "w": problem.shape(Operand::W),
        "y": problem.shape(Operand::Y),
        "groups": spec.groups,
        "stride": spec.along(|axis| axis.stride),
        "dilation": spec.along(|axis| axis.dilation),
        "padding": spec.along(|axis| axis.pad),
        "padding_after": spec.along(|axis| axis.pad_after),
        "output_padding": spec.along(|axis| axis.output_pad),
        "transposed": spec.transposed,
        "channels_last": x.is(Layout::Nhwc),
        "bytes": problem.conv().bytes(),
        "multiply_adds": problem.conv().multiply_adds(),
    })
}
