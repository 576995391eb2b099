//! The schemas accept what the readers accept, and refuse mistakes that the readers refuse.

use serde_json::Value;
use tileconv_codegen::{Architectures, Build, Source};
use tileconv_model::arch::BUILTIN_FILE;

use crate::folder::Folder;

/// Validates YAML against the schema that the command prints.
fn validator(format: &str) -> impl Fn(&str) -> Result<(), String> {
    let schema = serde_json::from_str(&Folder::empty().succeeds(&format!("schema {format}")));
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("urn:schema", schema.unwrap()).unwrap();
    let index = compiler.compile("urn:schema", &mut schemas).unwrap();
    move |yaml| {
        let options = serde_saphyr::options! {
            budget: serde_saphyr::budget! { enforce_alias_anchor_ratio: false },
        };
        let value: Value = serde_saphyr::from_str_with_options(yaml, options).unwrap();
        schemas.validate(&value, index).map_err(|error| format!("{error:#}"))
    }
}

#[test]
fn the_built_in_files_are_valid() {
    let validate = validator("sets");
    tileconv_instances::SETS.iter().for_each(|(name, text)| validate(text).expect(name));
    validator("architectures")(BUILTIN_FILE).unwrap();
}

#[test]
fn the_schema_of_sets_agrees_with_expansion() {
    let validate = validator("sets");
    let sound = "version: 1
x-note: mine
sets:
  - name: one
    tag: 7
    arch: [gfx942, amd]
    spills: keep
    signature: {op: fwd, dtype: [FP16, bf16], layout: NDHWC, dims: 2, filter: [3, 1x7], groups: any}
    algorithm: {tile: [[64, 64, 32], 128x64x32], wave: [2, 2, -1], warp: 32x*x16, vector: [1, 2]}";
    let verdicts = |yaml: &str| {
        let build = Build::new().source(Source::new("sets.yaml", yaml)).target("gfx942");
        (validate(yaml), build.expand().map(drop))
    };
    let (by_schema, by_reader) = verdicts(sound);
    by_schema.unwrap();
    by_reader.unwrap();
    let respelled = sound.replace("op:", "conv_type:").replace("NDHWC", "ndhwgc");
    for sizes in ["vector_sizes: [4, 8, 8]", "vector_size_a: 4, pipeline: basic_v1"] {
        let (by_schema, by_reader) = verdicts(&respelled.replace("vector: [1, 2]", sizes));
        by_schema.unwrap();
        by_reader.unwrap();
    }

    for (right, wrong) in [
        ("version: 1", "version: 2"),
        ("x-note", "note"),
        ("name: one", "x-name: one"),
        ("[gfx942, amd]", "[]"),
        ("keep", "any"),
        ("signature", "signatures"),
        ("op:", "ops:"),
        ("fwd", "backward"),
        ("FP16", "fp4"),
        ("dims: 2", "dims: 2.5"),
        ("1x7", "1x2x3x4"),
        ("groups: any", "groups: 0"),
        ("[64, 64, 32]", "[64, 64]"),
        ("128x64x32", "128x64"),
        ("-1", "-2"),
        ("vector: [1, 2]", "vector: [1, 3]"),
        ("vector", "vectors"),
    ] {
        let (by_schema, by_reader) = verdicts(&sound.replacen(right, wrong, 1));
        assert!(by_schema.is_err() && by_reader.is_err(), "{wrong}: {by_schema:?}, {by_reader:?}");
    }
}

#[test]
fn the_schema_of_architectures_refuses_what_the_reader_refuses() {
    let validate = validator("architectures");
    for (right, wrong) in [
        ("version: 1", "version: 2"),
        ("vendor: amd", "vendor: intel"),
        ("    wave_size: 64\n", ""),
        ("registers: 512", "registers: many"),
        ("clock_mhz:", "clock:"),
        ("[32, 32, 8]", "[32, 32]"),
        ("compv3: [", "compv9: ["),
    ] {
        let yaml = BUILTIN_FILE.replacen(right, wrong, 1);
        let by_reader = Architectures::builtin().load(&Source::new("archs.yaml", &yaml));
        assert!(validate(&yaml).is_err() && by_reader.is_err(), "{wrong}");
    }
}
