//! Compiles `kernels.yaml` for the host, so that the example runs on any machine. Without
//! `target`, it would be compiled for `TILECONV_ARCHS`, or for the host and this machine's GPUs.

use tileconv_codegen::{Build, Error, Source};

fn main() -> Result<(), Error> {
    Build::new().source(Source::read("kernels.yaml")?).target("host").embed()
}
