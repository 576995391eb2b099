//! `tileconv expand`.

use serde_json::{Value, json};

use crate::folder::{Folder, SMALL, assert_contains};

#[test]
fn json_has_one_object_for_each_instance_and_architecture() {
    let out =
        Folder::with_sets(SMALL).succeeds("expand sets.yaml --arch gfx942 --arch sm_80 --json");
    let objects: Vec<Value> = out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(Vec::from_iter(objects.iter().map(|object| &object["arch"])), ["gfx942", "sm_80"]);
    let object = &objects[0];
    let shapes = json!([object["tile"], object["wave"], object["warp"]]);
    assert_eq!(shapes, json!([[64, 64, 32], [2, 2, 1], [32, 32, 16]]));
    assert_eq!([&object["pipeline"], &object["scheduler"]], ["compv4", "intrawave"]);
    assert!(object["name"].as_str().unwrap().starts_with("grouped_conv_fwd_fp16_nhwc_2d_"));
}

#[test]
fn text_counts_what_each_rule_removed() {
    let folder = Folder::with_sets(&SMALL.replace("2x2x1", "any"));
    assert_contains(&folder.succeeds("expand sets.yaml --arch gfx942"), "` removed ");
}

#[test]
fn dropped_lists_every_candidate_that_went_with_its_values() {
    let again = SMALL.replace("sets:\n", "").replace("small", "again");
    let folder = Folder::with_sets(&(SMALL.replace("2x2x1", "any") + &again));
    let records = |options: &str| {
        let (records, success) =
            folder.records(&format!("expand sets.yaml --arch gfx942 {options}"));
        assert!(success);
        records
    };
    let (kept, dropped) = (records("--json"), records("--json --dropped"));
    assert_eq!(kept.len() + dropped.len(), 7, "six waves, and the second set's one");
    let first = &dropped[0];
    assert_eq!(json!([first["set"], first["wave"]]), json!(["small", [1, 4, 1]]));
    assert_eq!(json!([first["rule"], first["keys"]]), json!(["tiling", ["tile", "wave", "warp"]]));
    let reason = first["reason"].as_str().unwrap();
    assert_contains(reason, "tile 64x64x32 is not a multiple of wave 1x4x1 times warp 32x32x16");
    let last = dropped.last().unwrap();
    assert_eq!(json!([last["set"], last["rule"]]), json!(["again", "duplicate"]));
    assert_contains(last["reason"].as_str().unwrap(), "set \"small\" at line 2");
    assert_eq!(records("--json --dropped --only *_1x4x1_*"), dropped[..1]);

    let line = format!("{}: rule `tiling`: {reason}\n", first["name"].as_str().unwrap());
    assert_contains(&folder.succeeds("expand sets.yaml --arch gfx942 --dropped"), &line);
    assert_contains(include_str!("../../docs/guide/checking-sets.md"), &line);
}

#[test]
fn without_a_file_it_expands_the_built_in_sets_and_compiles_nothing() {
    let folder = Folder::with_sets(SMALL);
    assert_contains(&folder.succeeds("expand --arch gfx1201"), "grouped_conv_bwd_weight_");
    assert!(!folder.path("cache").exists());
}

#[test]
fn the_mistakes_of_all_files_are_reported_together() {
    let folder = Folder::with_sets(&SMALL.replace("fp16", "int4"));
    folder.write("more.yaml", SMALL.replace("tile:", "tiel:"));
    let errors = folder.fails("expand sets.yaml more.yaml --arch gfx942");
    assert_contains(&errors, "sets.yaml:3:24: unknown dtype `int4`");
    assert_contains(&errors, "more.yaml:2:11: there is already a set `small`, at sets.yaml:2:11");
    assert_contains(&errors, "more.yaml:4:17: in algorithm: unknown key `tiel`");
}

#[test]
fn a_file_saved_as_utf_16_reads_the_same() {
    let folder = Folder::with_sets(SMALL);
    let units = format!("\u{feff}{SMALL}").encode_utf16().collect::<Vec<_>>();
    folder.write("wide.yaml", Vec::from_iter(units.into_iter().flat_map(u16::to_le_bytes)));
    assert_eq!(folder.succeeds("expand wide.yaml"), folder.succeeds("expand sets.yaml"));
}

#[test]
fn bad_arguments_are_named() {
    let folder = Folder::with_sets(SMALL);
    folder.write("huge.yaml", "# padding\n".repeat(110_000));
    assert_contains(&folder.fails("expand huge.yaml"), "larger than 1048576 bytes");
    let unknown = folder.command("expand --sets all").output().unwrap().stderr;
    assert_contains(&String::from_utf8_lossy(&unknown), "use one of core, sample, full, auto");
    assert_contains(&folder.fails("expand absent.yaml"), "cannot read absent.yaml");
    assert_contains(&folder.fails("expand sets.yaml --arch sm90a"), "did you mean `sm_90a`");
    assert_contains(&folder.fails("expand sets.yaml --only [a"), "the glob is \"[a\"");
}
