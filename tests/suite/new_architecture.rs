//! The walk-through of docs/guide/new-architecture.md, on the entry and the commands that it shows.

use tileconv::{Device, Dispatcher, Registry};
use tileconv_codegen::{Architectures, Toolchain};

use crate::folder::{Folder, SMALL, assert_contains, failure};
use crate::skips::has;
use crate::support::{case, check_all_instances};

const PAGE: &str = include_str!("../../docs/guide/new-architecture.md");

#[test]
fn one_entry_gives_a_bundle_that_this_program_runs() {
    if !has(Toolchain::Host) || !has(Toolchain::Amd) {
        return;
    }
    assert!(Architectures::builtin().get("gfx1103").is_err(), "the page needs another example");
    let blocks = |language| PAGE.split("```").filter_map(move |block| block.strip_prefix(language));
    let folder = Folder::empty();
    folder.write("gfx1103.yaml", blocks("yaml\n").next().unwrap());
    let mut printed = String::new();
    for line in blocks("sh\n").flat_map(str::lines) {
        let few = if line.contains("--out") { "--sets core --only *_fwd_fp16_*" } else { "" };
        printed += &folder.succeeds(&format!("{} {few}", line.strip_prefix("tileconv ").unwrap()));
    }
    assert_contains(&printed, "\ngfx1103 grouped_conv_fwd_fp16_nhwc_2d_row_stream");
    assert_contains(&printed, ": ok on ");

    let registry = Registry::from_bundle(folder.path("bundle")).unwrap();
    assert_eq!(registry.target("gfx1103", false).unwrap().arch.card.bandwidth_gbs, 90);
    let device = Device::open("host:gfx1103".parse().unwrap()).unwrap();
    let problem = case("convfp16 -n 1 -c 32 -H 9 -W 9 -k 32 -g 4 -I NHWC -f NHWC -O NHWC -F 1");
    let dispatcher = Dispatcher::new(device, registry).unwrap();
    check_all_instances(&dispatcher, &problem, tileconv::check::Data::Integers);
}

#[test]
fn an_instruction_that_the_compiler_lacks_is_named_in_place_of_its_crash() {
    if !has(Toolchain::Amd) {
        return;
    }
    // clang 22 takes RDNA4's builtin for gfx1250, and then crashes on it.
    let entry = PAGE.split_once("```yaml\n").unwrap().1.split_once("```").unwrap().0;
    let folder = Folder::with_sets(SMALL);
    folder
        .write("entry.yaml", entry.replace("WmmaRdna3", "WmmaRdna4").replace("gfx1103", "gfx1250"));
    folder.write("tmp/own", "");
    let mut build =
        folder.command("build sets.yaml --arch-file entry.yaml --arch gfx1250 --out out");
    let error = failure(build.env("TMPDIR", folder.path("tmp")));
    assert_contains(&error, "the entry for gfx1250 lists an instruction that no clang");
    assert_contains(&error, "it has no WmmaRdna4 for fp16 or WmmaRdna4 for bf16 there");
    assert!(!error.contains("Fma") && !error.contains("Stack dump"), "{error}");
    assert_eq!(folder.path("tmp").read_dir().unwrap().count(), 1);
}

#[test]
fn a_target_without_matrix_instructions_says_so() {
    let folder = Folder::with_sets(SMALL);
    let expanded = folder.succeeds("expand sets.yaml --arch gfx1250,gfx942");
    assert_contains(&expanded, "gfx1250 gets no matrix instructions");
    assert!(!expanded.contains("gfx942 gets no"), "{expanded}");
    if has(Toolchain::Amd) {
        let built = folder.succeeds("build sets.yaml --arch gfx908 --out out");
        assert_contains(&built, "gfx908 gets no matrix instructions");
    }
}
