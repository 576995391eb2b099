//! The options that give single tensors a type, in place of that of the command's first word.

use tileconv::{DType, ProblemBuilder};
use tileconv_model::text::word;

/// The types of x, w and y, and the zero point of x.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::Args)]
pub struct Types {
    /// The type of x: fp8, bf8, fp8_fnuz or bf8_fnuz beside another of these
    #[arg(long, value_name = "TYPE", value_parser = word::<DType>)]
    pub dtype_in: Option<DType>,
    /// The type of w, likewise
    #[arg(long, value_name = "TYPE", value_parser = word::<DType>)]
    pub dtype_wei: Option<DType>,
    /// The type of y, which may be any if x and w have 8 bits
    #[arg(long, value_name = "TYPE", value_parser = word::<DType>)]
    pub dtype_out: Option<DType>,
    /// The value of an int8 x that stands for zero
    #[arg(long, value_name = "Z", default_value_t, allow_negative_numbers = true)]
    pub zero_point: i8,
}

impl Types {
    /// Gives `builder` these types.
    pub fn add_to(self, builder: ProblemBuilder) -> ProblemBuilder {
        let builder = self.dtype_in.into_iter().fold(builder, ProblemBuilder::dtype_in);
        let builder = self.dtype_wei.into_iter().fold(builder, ProblemBuilder::dtype_wei);
        let builder = self.dtype_out.into_iter().fold(builder, ProblemBuilder::dtype_out);
        builder.zero_point(self.zero_point)
    }

    /// The options as they are typed, with `None` for each that has its default.
    pub fn options(self) -> [Option<String>; 4] {
        [
            self.dtype_in.map(|dtype| format!("--dtype-in {dtype}")),
            self.dtype_wei.map(|dtype| format!("--dtype-wei {dtype}")),
            self.dtype_out.map(|dtype| format!("--dtype-out {dtype}")),
            (self.zero_point != 0).then(|| format!("--zero-point {}", self.zero_point)),
        ]
    }
}
