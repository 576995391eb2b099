//! Lists the headers below `hip/`, so that a new one needs no registration.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

use walkdir::WalkDir;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=hip");
    let mut rows = String::new();
    for entry in WalkDir::new("hip").sort_by_file_name() {
        let path = entry?.into_path();
        if path.extension().is_some_and(|extension| extension == "hpp") {
            let name = path.strip_prefix("hip")?;
            let file = format!(r#"concat!(env!("CARGO_MANIFEST_DIR"), "/", {path:?})"#);
            rows += &format!("    ({name:?}, include_str!({file})),\n");
        }
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("headers.rs"), format!("&[\n{rows}]\n"))?)
}
