//! The lane layouts of `isa/instructions.hpp` agree with AMD's matrix instruction calculator.
//!
//! The host emulates an instruction with the very layout that the kernels use, so no other test
//! would notice a wrong one.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use crate::folder::{Folder, reference_data};

/// A wrapper, its lanes, and the calculator's table and name for it.
const INSTRUCTIONS: [(&str, u32, &str, &str); 8] = [
    ("Mfma32x32x8", 64, "cdna3", "v_mfma_f32_32x32x8_f16"),
    ("Mfma16x16x16", 64, "cdna3", "v_mfma_f32_16x16x16_f16"),
    ("Mfma16x16x8", 64, "cdna3", "v_mfma_f32_16x16x8_xf32"),
    ("Mfma16x16x4", 64, "cdna3", "v_mfma_f32_16x16x4_f32"),
    ("Mfma32x32x16", 64, "cdna4_derived", "v_mfma_f32_32x32x16_f16"),
    ("Mfma16x16x32", 64, "cdna4_derived", "v_mfma_f32_16x16x32_f16"),
    ("WmmaRdna3", 32, "rdna3", "v_wmma_f32_16x16x16_f16"),
    ("WmmaRdna4", 32, "rdna4", "v_wmma_f32_16x16x16_f16"),
];

/// Prints rows of the calculator's tables. Its B is k x n, and ours n x k.
const PRINTER: &str = r#"
#include <cstdio>
#include "isa/target.hpp"
template <class Mma>
void print(const char* name, int lanes) {
  const auto row = [&](char matrix, int r, int c, int lane, int e) {
    std::printf("%s,%c,0,%d,%d,%d,%d\n", name, matrix, r, c, lane, e);
  };
  for (int l = 0; l < lanes; ++l) {
    for (int e = 0; e < Mma::kA; ++e) row('A', Mma::a(l, e).row, Mma::a(l, e).column, l, e);
    for (int e = 0; e < Mma::kB; ++e) row('B', Mma::b(l, e).column, Mma::b(l, e).row, l, e);
    for (int e = 0; e < Mma::kD; ++e) row('D', Mma::d(l, e).row, Mma::d(l, e).column, l, e);
  }
}
"#;

fn rows_of<'a>(table: &'a str, name: &str) -> BTreeSet<&'a str> {
    table.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix(',')).collect()
}

#[test]
fn amd_layouts_match_the_calculator() {
    let Some(reference) = reference_data() else { return };
    let folder = Folder::empty();
    let calls = INSTRUCTIONS
        .map(|(wrapper, lanes, ..)| format!("print<tileconv::{wrapper}>(\"{wrapper}\", {lanes});"));
    folder.write("print.cpp", format!("{PRINTER}int main() {{ {} }}", calls.concat()));
    let compiled = Command::new("c++")
        .args(["-std=c++20", "-DTILECONV_HOST", "-DTILECONV_WAVE_SIZE=64"])
        .arg(concat!("-I", env!("CARGO_MANIFEST_DIR"), "/templates/hip"))
        .args([folder.path("print.cpp"), "-o".into(), folder.path("print")])
        .status();
    assert!(compiled.unwrap().success());
    let printed = Command::new(folder.path("print")).output().unwrap();
    let ours = String::from_utf8(printed.stdout).unwrap();

    for (wrapper, _, table, name) in INSTRUCTIONS {
        let path = reference.join(format!("amd-matrix-layouts/{table}.csv"));
        let theirs = fs::read_to_string(path).unwrap();
        assert!(!rows_of(&theirs, name).is_empty(), "{table} lacks {name}");
        assert!(rows_of(&ours, wrapper) == rows_of(&theirs, name), "{wrapper} differs from {name}");
    }
}
