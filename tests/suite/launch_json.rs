//! `explain --json` says enough to build each launch's arguments without the library.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::MaybeUninit;

use serde_json::Value;
use tileconv::Settings;
use tileconv_model::args::Sources;

use crate::folder::Folder;
use crate::prediction::offline;
use crate::support::{LAYER, case};

const WORKSPACE: u64 = 1 << 40;
const ALPHA: f32 = 0.5;
const BETA: f32 = 3.0;

/// A launch's parameter, made as docs/guide/other-launchers.md says.
fn parameter(launch: &Value, addresses: &BTreeMap<&str, u64>) -> Vec<u8> {
    let number = |value: &Value| value.as_u64().unwrap() as usize;
    let mut block = vec![0; number(&launch["args_bytes"])];
    for argument in launch["args"].as_array().unwrap() {
        let mut put = |bytes: &[u8]| {
            block[number(&argument["offset"])..][..bytes.len()].copy_from_slice(bytes);
        };
        let hex = argument["hex"].as_str().unwrap();
        let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
        put(&Vec::from_iter((0..hex.len()).step_by(2).map(byte)));
        if let Some(name) = argument["points_to"].as_str() {
            let offset = argument["workspace_offset"].as_u64();
            put(&offset.map_or_else(|| addresses[name], |at| WORKSPACE + at).to_le_bytes());
        }
        if let Some(factor) = argument["factor"].as_str() {
            put(&if factor == "alpha" { ALPHA } else { BETA }.to_le_bytes());
        }
    }
    block
}

#[test]
fn arguments_made_from_the_json_are_those_that_the_library_binds() {
    let dispatcher = offline("sm_90a", &Settings::default());
    let (mut types, mut targets) = (BTreeSet::new(), BTreeSet::new());
    for line in [
        format!("--bias {LAYER} -m trans -F 1"),
        format!("{LAYER} -n 64 -F 4"),
        "--residual convbfp16 -n 64 -c 256 -H 56 -W 56 -k 256 -p 1 -q 1 -F 1".to_owned(),
    ] {
        let record =
            Folder::empty().records(&format!("explain --arch sm_90a --json {line}")).0.remove(0);
        let problem = case(&line).problem;
        let mut sources =
            Sources { workspace: WORKSPACE, alpha: ALPHA, beta: BETA, ..Default::default() };
        let mut addresses = BTreeMap::new();
        for (buffer, place) in record["buffers"].as_array().unwrap().iter().zip(1..) {
            let name = buffer["name"].as_str().unwrap();
            let operand = problem.operand_named(name).unwrap();
            assert_eq!(buffer["bytes"], problem.bytes(operand));
            assert_eq!(buffer["written"], operand == problem.op().output());
            sources.buffers[operand] = *addresses.entry(name).or_insert(place << 32);
        }

        let (plan, described) =
            (dispatcher.plan(&problem).unwrap(), record["launches"].as_array().unwrap());
        assert_eq!(plan.launches().len(), described.len());
        for (launch, json) in plan.launches().iter().zip(described) {
            let mut room = vec![MaybeUninit::uninit(); launch.arguments.size()];
            let bound = launch.arguments.bind_copy(&sources, &mut room).unwrap();
            assert_eq!(parameter(json, &addresses), bound, "{line}: {}", launch.symbol);
            for argument in
                json["args"].as_array().unwrap().iter().filter(|a| a["points_to"].is_string())
            {
                types.extend(argument["type"].as_str().map(str::to_owned));
                targets.extend(argument["points_to"].as_str().map(str::to_owned));
            }
        }
    }
    assert_eq!(Vec::from_iter(types), ["pointer", "tensor_map"]);
    assert_eq!(
        Vec::from_iter(targets),
        ["bias", "dw", "dy", "residual", "w", "workspace", "x", "y"]
    );
}
