//! Compiles every file in `sets/`, as any crate's build script would compile its own.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

use tileconv_codegen::{Build, Source, Tier};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=sets");
    let mut paths = Vec::new();
    for entry in fs::read_dir("sets")? {
        paths.push(entry?.path());
    }
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "yaml"));
    paths.sort();
    let sources = paths.iter().map(Source::read).collect::<Result<Vec<_>, _>>()?;

    let texts: Vec<_> = sources.iter().map(|source| (source.path(), source.text())).collect();
    fs::write(Path::new(&env::var("OUT_DIR")?).join("sets.rs"), format!("&{texts:#?}\n"))?;

    Ok(Build::new()
        .sources(sources)
        .tier(Tier::from_env()?)
        .model_path("::tileconv_model")
        .embed()?)
}
