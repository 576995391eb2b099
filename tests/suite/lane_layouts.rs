//! Every AMD matrix instruction of the architecture file agrees with AMD's matrix instruction
//! calculator.
//!
//! The host emulates an instruction with the very layout that the kernels use, so no other test
//! would notice a wrong one. The compiler says which instruction a wrapper is, and the calculator's
//! tables for that one judge the layout and the emulation.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use tileconv::{Architecture, DType, Math};
use tileconv_codegen::Architectures;
use tileconv_model::arch::{Instruction, Vendor};

use crate::folder::printed;
use crate::probe::{PROBES, compiler, run_on_host};
use crate::skips::{has_program, reference_data};

const CLANG: &str = "clang-22";

/// The calculator's generations in which to look for an architecture's instructions.
fn generations(arch: &str) -> &'static [&'static str] {
    match arch {
        "gfx90a" => &["cdna2"],
        "gfx942" => &["cdna3"],
        "gfx950" => &["cdna4_derived", "cdna3"],
        "gfx1100" | "gfx1151" => &["rdna3"],
        "gfx1200" | "gfx1201" => &["rdna4"],
        _ => panic!("name the tables of {arch}"),
    }
}

/// The instruction that the wrapper compiles to, which must take A and B in that order.
fn mnemonic(source: &Path, arch: &Architecture, flags: &[String]) -> String {
    let mut compile = compiler(CLANG, arch);
    compile.args("-x hip -O3 -nogpuinc -nogpulib --cuda-device-only -S -o -".split(' '));
    let assembly =
        printed(compile.arg(format!("--offload-arch={}", arch.name)).args(flags).arg(source));
    let lines = || assembly.lines().map(str::trim);
    let found =
        Vec::from_iter(lines().filter(|l| l.starts_with("v_mfma") || l.starts_with("v_wmma")));
    let [line] = found[..] else { panic!("{flags:?} on {} is {found:?}", arch.name) };
    let words = Vec::from_iter(line.split([' ', ',']).filter(|word| !word.is_empty()));
    for (comment, operand) in [("; A ", words[2]), ("; B ", words[3])] {
        assert_eq!(lines().find_map(|line| line.strip_prefix(comment)), Some(operand), "{line}");
    }
    words[0].to_owned()
}

/// The rows `matrix,block,row,col,lane,elem` of an instruction, which must be what we take it for.
fn table(tables: &Path, arch: &Architecture, name: &str, expected: &str) -> BTreeSet<String> {
    let read = |file: &str| fs::read_to_string(tables.join(format!("{file}.csv"))).unwrap();
    let index = read("instructions");
    let look_up = |&generation: &&'static str| {
        let key = format!("{generation},{name},");
        Some((generation, index.lines().find_map(|line| line.strip_prefix(&key))?.split_once(',')?))
    };
    let found = generations(&arch.name).iter().find_map(look_up);
    let (generation, (layout, facts)) = found.unwrap_or_else(|| panic!("no table has {name}"));
    assert!(facts.starts_with(expected), "{name} is {facts}, not {expected}");
    let key = format!("{layout},");
    read(generation).lines().filter_map(|line| Some(line.strip_prefix(&key)?.to_owned())).collect()
}

/// The row and column of a matrix's elements, lane after lane.
fn places(table: &BTreeSet<String>, matrix: &str) -> Vec<(usize, usize)> {
    let rows = table.iter().filter_map(|row| row.strip_prefix(matrix)?.strip_prefix(",0,"));
    let numbers = rows.map(|row| Vec::from_iter(row.split(',').map(|n| n.parse().unwrap())));
    BTreeMap::from_iter(numbers.map(|n| ((n[2], n[3]), (n[0], n[1])))).into_values().collect()
}

fn check(tables: &Path, arch: &Architecture, instruction: &Instruction, dtype: DType) {
    let Instruction { wrapper, shape, math, .. } = instruction;
    let (element, their_type) = match (dtype, math) {
        (DType::Fp16, _) => ("Half", "fp16"),
        (DType::Bf16, _) => ("BFloat", "bf16"),
        (DType::Fp32, Math::Exact) => ("f32", "fp32"),
        (DType::Fp32, Math::Tf32) => ("f32", "xf32"),
        (DType::Int8, _) => ("i8", if wrapper.starts_with("Wmma") { "iu8" } else { "int8" }),
        _ => panic!("name the calculator's type for {dtype}"),
    };
    let source = Path::new(PROBES).join("instruction.hip");
    let is_wrapped = arch.name == "gfx90a" && dtype == DType::Fp16;
    let bare = if is_wrapped { format!("Flushing<{wrapper}>") } else { wrapper.clone() };
    let flags = [format!("-DWRAPPER={bare}"), format!("-DELEMENT={element}")];
    let name = mnemonic(&source, arch, &flags);
    let sums = if dtype.is_integer() { "int32" } else { "fp32" };
    let facts =
        format!("{},{},{},{},1,{their_type},{sums},", arch.wave_size, shape.m, shape.n, shape.k);
    let theirs = table(tables, arch, &name, &facts);

    // Three matrices of small integers, dealt to the lanes as the table says.
    let mut rng = fastrand::Rng::with_seed(0);
    let matrices = [(); 3].map(|()| [[(); 32]; 32].map(|row| row.map(|()| rng.i32(-9..=9))));
    let dealt = matrices.iter().zip(["A", "B", "D"]).flat_map(|(values, matrix)| {
        places(&theirs, matrix).into_iter().map(|(row, column)| values[row][column].to_string())
    });
    let output = run_on_host(&source, arch, &flags, &Vec::from_iter(dealt).join(" "));
    let (layout, sums) = output.split_once("sums\n").unwrap();
    let ours = BTreeSet::from_iter(layout.lines().map(str::to_owned));
    assert!(ours == theirs, "{wrapper} is not laid out as {name}");

    let [a, b, c] = matrices;
    let product = |(m, n): (usize, usize)| {
        (0..shape.k as usize).fold(c[m][n], |sum, k| sum + a[m][k] * b[k][n])
    };
    let sums = sums.lines().map(|sum| sum.parse::<f64>().unwrap());
    let sums =
        sums.map(|sum| if arch.adds_exactly(dtype) { sum } else { (sum * 256.).round() / 256. });
    assert!(
        sums.eq(places(&theirs, "D").into_iter().map(product).map(f64::from)),
        "{wrapper} is not emulated as {name}"
    );
}

#[test]
fn amd_instructions_match_the_calculator() {
    let Some(reference) = reference_data() else { return };
    if !has_program(CLANG) {
        return;
    }
    let mut checked = 0;
    for arch in Architectures::builtin().iter().filter(|arch| arch.vendor == Vendor::Amd) {
        for instruction in arch.instructions.iter().filter(|each| !each.wrapper.starts_with("Fma"))
        {
            for &dtype in &instruction.dtypes {
                check(&reference.join("amd-matrix-layouts"), arch, instruction, dtype);
                checked += 1;
            }
        }
    }
    assert!(checked > 0);

    // No instance names this instruction, but gfx90a falls back on it for fp16.
    let architectures = Architectures::builtin();
    let gfx90a = architectures.get("gfx90a").unwrap();
    let fp32 = gfx90a.instructions_for(DType::Fp32, Math::Exact).next().unwrap().clone();
    let fallback = Instruction { wrapper: "Mfma32x32x2".into(), shape: [32, 32, 2].into(), ..fp32 };
    check(&reference.join("amd-matrix-layouts"), gfx90a, &fallback, DType::Fp32);
}
