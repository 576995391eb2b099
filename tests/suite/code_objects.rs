//! What the GPU compilers make of the generated files.

use std::process::Command;

use tileconv_codegen::Toolchain;

use crate::folder::{Folder, SMALL, has, skip};

const DISASSEMBLER: &str = "llvm-objdump-22";

/// The address of an instruction, from the comment that ends its line: `// 000000001A04: BF84..`.
fn address(line: &str) -> Option<i64> {
    i64::from_str_radix(line.split_once("// ")?.1.split_once(':')?.0, 16).ok()
}

/// Where a branch goes. Its operand counts words from the next instruction, in 16 bits.
fn branch_target(line: &str) -> Option<i64> {
    let mut words = line.split_whitespace();
    words.next().filter(|name| name.starts_with("s_cbranch") || *name == "s_branch")?;
    let offset = words.next()?.parse::<u16>().ok()?.cast_signed();
    Some(address(line)? + 4 + 4 * i64::from(offset))
}

/// Whether some loop both loads from global memory and multiplies on the matrix cores.
fn has_mfma_loop(assembly: &str) -> bool {
    let mut loops = assembly.lines().filter_map(|line| Some(branch_target(line)?..address(line)?));
    loops.any(|body| {
        let inside = |line: &&str| address(line).is_some_and(|at| body.contains(&at));
        let holds = |name| assembly.lines().filter(inside).any(|line| line.contains(name));
        holds("v_mfma_") && (holds("buffer_load") || holds("global_load"))
    })
}

#[test]
fn mfma_outside_a_loop_does_not_count() {
    let assembly = |offset: i16| {
        format!(
            "v_mfma_f32 // 00: 0\nbuffer_load_dword // 08: 0\ns_cbranch_scc1 {} // 10: 0",
            offset.cast_unsigned()
        )
    };
    assert_eq!([-5, -3, 2].map(|offset| has_mfma_loop(&assembly(offset))), [true, false, false]);
}

#[test]
fn gfx942_main_loops_hold_mfma() {
    if !has(Toolchain::Amd) {
        return;
    }
    if let Err(error) = Command::new(DISASSEMBLER).arg("--version").output() {
        return skip(format_args!("cannot run {DISASSEMBLER}, of the package llvm-22: {error}"));
    }
    let folder = Folder::with_sets(
        "sets:
  - name: gemm
    signature: {op: any}
    algorithm: {tile: 64x64x32, wave: 2x2x1, warp: 32x32x16}
  - name: pipelines
    signature: {dtype: bf16}
    algorithm: {tile: 64x64x32, wave: 2x2x1, warp: 16x16x16, pipeline: any}",
    );
    folder.succeeds("build sets.yaml --arch gfx942 --out out");
    let instances = &folder.manifest().targets[0].instances;
    assert!(instances.len() > 3);
    for bundled in instances {
        let mut command = Command::new(DISASSEMBLER);
        command.arg(format!("--disassemble-symbols={}", bundled.instance));
        let output = command.arg(folder.path("out").join(&bundled.code_object)).output().unwrap();
        assert!(has_mfma_loop(&String::from_utf8_lossy(&output.stdout)), "{}", bundled.instance);
    }
}

#[test]
fn an_nvidia_code_object_holds_the_symbol_of_its_instance() {
    if !has(Toolchain::Nvidia) {
        return;
    }
    let folder = Folder::with_sets(SMALL);
    folder.succeeds("build sets.yaml --arch sm_90a --out out");
    let bundled = &folder.manifest().targets[0].instances[0];
    let mut dump = Command::new("cuobjdump");
    let dump = dump.arg("--dump-elf-symbols").arg(folder.path("out").join(&bundled.code_object));
    let Ok(output) = dump.output() else { return skip("cuobjdump is not installed") };
    let symbols = String::from_utf8(output.stdout).unwrap();
    assert!(symbols.split_whitespace().any(|word| word == bundled.instance.name()), "{symbols}");
}
