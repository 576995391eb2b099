//! A decline names the keys that would cure it, and a set with those keys serves.

use std::collections::BTreeMap;

use tileconv::{Instance, Ranking};
use tileconv_cli::declarations::declared;
use tileconv_codegen::{Build, Source};
use tileconv_model::text::joined;

use crate::folder::{Folder, SMALL, assert_contains};
use crate::support::{self, case};

const NHWC: &str = "-I NHWC -f NHWC -O NHWC";
/// ResNeXt's first grouped layer, with 4 channels a group.
const RESNEXT: &str = "convfp16 -n 8 -c 128 -H 56 -W 56 -k 128 -p 1 -q 1 -g 32";

#[test]
fn the_cure_is_the_key_that_an_engineer_would_change() {
    let row_stream =
        "sets: [{name: a, algorithm: {family: row_stream, tile: 16x64x16, wave: 1x4x1}}]";
    let fixed = SMALL.replace("dtype: fp16", "groups: 2, filter: 1");
    for (sets, layer, cure) in [
        (SMALL, "-F 1", "allow 4; it would serve with `vector: 4`\n"),
        (SMALL, "-F 2 -g 4", "another op; it would serve with `op: bwd_data`\n"),
        (&fixed, "-F 1 -g 4", "serve with `groups: 4` and with `filter: 3x3`\n"),
        (row_stream, "-F 1 -y 5", "limit of 3; it would serve with `filter: 5x3`\n"),
        (row_stream, "-F 1 -u 2 -v 2", "it would serve with `stride: 2x2`\n"),
        (row_stream, "-F 1 -g 4", "it would serve with `tile: 16x64x32`\n"),
        (row_stream, "-F 1 -c 512 -k 512 -g 1", "it would serve with `family: implicit_gemm`"),
    ] {
        let explain = format!("explain --from sets.yaml --arch gfx942 {RESNEXT} {NHWC} {layer}");
        assert_contains(&Folder::with_sets(sets).fails(&explain), cure);
    }
}

#[test]
fn explain_gives_the_cure_of_an_instance_that_others_stand_in_for() {
    let folder = Folder::with_sets(&SMALL.replace("32x32x16}", "32x32x16, vector: [8, 1]}"));
    let explain = |options: &str| {
        format!("explain --from sets.yaml --arch gfx942 {options} {RESNEXT} {NHWC} -F 1")
    };
    assert_contains(&folder.succeeds(&explain("")), "it would serve with `vector: 4`");
    let declined = &folder.records(&explain("--json")).0[0]["declined"][0];
    assert_eq!(declined["cure"], serde_json::json!({ "vector": "4" }));
    let named = format!("--instance {}", declined["instance"].as_str().unwrap());
    assert_contains(&folder.fails(&explain(&named)), "it would serve with `vector: 4`");
}

/// The set that declares `instance` with some keys changed or left out.
fn edited(instance: &Instance, changes: Vec<(String, Option<String>)>) -> String {
    const SIGNATURE: &str = "op dtype math layout dims groups group_width filter stride";
    let keys = instance.keys().into_iter().map(|(key, value)| (key, Some(value)));
    let keys = BTreeMap::from_iter(keys.chain(changes));
    let [signature, algorithm] = [true, false].map(|wanted| {
        let own = keys.iter().filter(|(key, _)| SIGNATURE.split(' ').any(|k| k == *key) == wanted);
        joined(own.filter_map(|(key, value)| Some(format!("{key}: {}", value.as_ref()?))), ", ")
    });
    format!("sets: [{{name: cured, signature: {{{signature}}}, algorithm: {{{algorithm}}}}}]")
}

#[test]
fn every_kind_of_built_in_decline_has_a_cure_that_serves_when_written_out() {
    let problems = [
        format!("{RESNEXT} {NHWC} -F 1"),
        format!("convbfp16 -n 2 -c 30 -H 30 -W 30 -k 30 -y 11 -x 11 -l 2 -j 2 -g 30 {NHWC} -F 4"),
        "--workspace-limit 0 conv -_ 3 -n 2 -c 6 -k 10 -u 2 -g 2 -F 2".to_owned(),
    ];
    for arch in ["sm_90a", "gfx942"] {
        let selection = support::declared(arch);
        let instances = || selection.expansion.instances.iter().map(|each| &each.instance);
        for case in problems.iter().map(|text| case(text)) {
            let ranking: Ranking<'_> = case.rank(instances(), &selection.target.arch, None);
            let kinds = BTreeMap::from_iter(ranking.declined.iter().map(|each| {
                ((each.instance.family, each.instance.pipeline, each.reason.to_string()), each)
            }));
            assert!(kinds.len() > 10);
            for declined in kinds.into_values() {
                let cure = ranking.cure(declined).unwrap_or_else(|| panic!("{case}: {declined:?}"));
                let yaml = edited(declined.instance, cure.changes);
                let cured =
                    declared(Build::new().source(Source::new("a.yaml", &yaml)), arch).unwrap();
                let ranking = case.rank([&cured.instances[0].instance], &cured.arch, None);
                assert!(ranking.best().is_ok(), "{case}: {yaml}");
            }
        }
    }
}
