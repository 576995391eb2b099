//! `explain --from` and `subset --from`: choosing from sets that are not compiled.

use serde_json::Value;

use crate::folder::{Folder, SMALL, assert_contains};
use crate::support::LAYER;

/// The instance and the split of each choice.
#[track_caller]
fn choices(folder: &Folder, command: &str) -> Vec<[Value; 2]> {
    let (records, success) = folder.records(command);
    assert!(success, "{records:#?}");
    records.iter().map(|record| ["instance", "split"].map(|key| record[key].clone())).collect()
}

#[test]
fn sets_choose_as_their_bundle_does_and_compile_nothing() {
    let folder = Folder::with_sets(SMALL);
    let explain = |options| choices(&folder, &format!("explain --json {options} {LAYER} -F 1"));
    let declared = explain("--from sets.yaml --arch host");
    assert_eq!(explain("--from sets.yaml --device host"), declared);
    assert_eq!(explain("--from sets.yaml --builtin --arch host"), explain("--arch host"));
    assert!(!folder.path("cache").exists());
    folder.succeeds("build sets.yaml --arch host --out out");
    assert_eq!(explain("--bundle out --device host"), declared);
    assert_ne!(explain("--arch host"), declared);
}

#[test]
fn the_readme_s_sets_serve_resnext_and_a_subset_of_them_chooses_alike() {
    let (_, sets) = include_str!("../../README.md").split_once("```yaml\n").unwrap();
    let folder = Folder::with_sets(sets.split_once("```").unwrap().0);
    let grouped = include_str!("../../benches/workloads/grouped.txt").lines();
    let grouped = Vec::from_iter(grouped.filter(|line| line.contains("resnext50"))).join("\n");
    let dense = ["-c 3 -H 224 -W 224 -k 64 -y 7 -x 7 -u 2 -v 2", "-c 256 -k 128 -y 1 -x 1"];
    let dense = dense.map(|layer| format!("convfp16 -I NHWC -f NHWC -O NHWC {layer}\n"));
    folder.write("layers.txt", dense.concat() + &grouped);

    folder.succeeds(
        "subset --from sets.yaml --arch gfx942,sm_90a --problems layers.txt --out used.yaml",
    );
    for arch in ["gfx942", "sm_90a"] {
        let explain = |sets| {
            choices(
                &folder,
                &format!("explain --json --from {sets} --arch {arch} --problems layers.txt"),
            )
        };
        assert_eq!(explain("sets.yaml").len(), 3 * 8);
        assert_eq!(explain("used.yaml"), explain("sets.yaml"));
    }
}

#[test]
fn bad_sets_and_bad_options_are_named() {
    let folder = Folder::with_sets(SMALL);
    folder.write("wrong.yaml", SMALL.replace("tile:", "tiel:"));
    folder.write("nvidia.yaml", format!("{SMALL}    arch: nvidia\n"));
    for (command, cause) in [
        ("explain --from absent.yaml", "cannot read absent.yaml"),
        ("explain --from wrong.yaml", "wrong.yaml:4:17: in algorithm: unknown key `tiel`"),
        ("explain --from nvidia.yaml", "no set of --from is for gfx942"),
        ("subset --from sets.yaml --out ./sets.yaml", "name another file"),
    ] {
        assert_contains(&folder.fails(&format!("{command} --arch gfx942 {LAYER} -F 1")), cause);
    }
    assert_eq!(folder.text("sets.yaml"), SMALL);
}
