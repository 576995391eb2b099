//! `list`, `explain`, `run` and `bench`, run as a user runs them.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::folder::{Folder, SMALL, assert_contains};
use crate::support::LAYER;

#[track_caller]
fn succeeded(line: &str) -> Vec<Value> {
    let (records, success) = Folder::empty().records(line);
    assert!(success && !records.is_empty(), "{line}: {records:#?}");
    records
}

fn column(records: &[Value], field: &str) -> Value {
    records.iter().map(|record| record[field].clone()).collect()
}

#[test]
fn run_checks_each_direction_and_names_its_instance() {
    let records = succeeded(&format!("run --device host --json --alpha -2 --beta 0.5 {LAYER}"));
    assert_eq!(column(&records, "direction"), json!(["fwd", "bwd_data", "bwd_weight"]));
    assert_eq!(column(&records, "ok"), json!([true, true, true]));
    assert_eq!(column(&records, "checked"), json!([1344, 1344, 1152]));
    let names = column(&succeeded("list --json"), "name");
    assert!(records.iter().all(|record| names.as_array().unwrap().contains(&record["instance"])));
}

#[test]
fn the_epilogue_goes_to_forward_and_is_refused_without_it() {
    let run = "run --device host --json --bias --residual --activation GELU";
    assert_eq!(succeeded(&format!("{run} {LAYER}")).len(), 3);
    assert_contains(&Folder::empty().fails(&format!("{run} {LAYER} -F 2")), "forward only");
}

#[test]
fn explain_shows_what_runs_on_misaligned_tensors() {
    let field = |line: &str, field| column(&succeeded(&format!("{line} --json {LAYER}")), field);
    let [explained, run] =
        ["explain", "run"].map(|verb| format!("{verb} --device host --misalign"));
    assert_eq!(field(&explained, "instance"), field(&run, "instance"));
    assert_ne!(field(&explained, "launches"), field("explain --device host", "launches"));
}

#[test]
fn all_instances_marks_the_one_that_is_chosen_alone() {
    let records = succeeded(&format!("bench --device host --json --all-instances {LAYER} -F 1"));
    let chosen = &succeeded(&format!("explain --device host --json {LAYER} -F 1"))[0]["instance"];
    assert!(records.len() > 1);
    for record in &records {
        assert_eq!(record["selected"], record["instance"] == *chosen);
        assert!(record["time_us"].as_f64().unwrap() > 0.0);
    }

    let last = records[records.len() - 1]["instance"].as_str().unwrap();
    for options in ["--instance", "--only", "--all-instances --only"] {
        let records = succeeded(&format!("run --device host --json {options} {last} {LAYER} -F 1"));
        assert_eq!(column(&records, "instance"), json!([last]));
    }
}

#[test]
fn bench_gives_rates_and_the_floor_and_writes_them_as_csv() {
    let folder = Folder::empty();
    folder.write("problems.txt", format!("{LAYER} -F 1 # =a, \"b\"\nconvint4\n"));
    let bench = "bench --device host --problems problems.txt --csv";
    let (records, success) = folder.records(&format!("{bench} out.csv --json"));
    assert!(!success);
    let [time_us, tflops, gbs, floor_us, share] =
        ["time_us", "tflops", "gbs", "floor_us", "floor_share"]
            .map(|f| records[0][f].as_f64().unwrap());
    let (flops, bytes) = (2.0 * 1344.0 * 72.0, 2.0 * (1344.0 + 1152.0 + 1344.0));
    // An MI300X moves 5300 GB/s.
    let pairs = [(tflops * 1e6, flops), (gbs * 1e3, bytes), (share * 5300e3, bytes)];
    assert!(pairs.iter().all(|(rate, amount)| (rate * time_us / amount - 1.0).abs() < 1e-9));
    assert!((floor_us / time_us / share - 1.0).abs() < 1e-9);

    let mut reader = csv::Reader::from_path(folder.path("out.csv")).unwrap();
    let rows: Vec<HashMap<String, String>> = reader.deserialize().map(Result::unwrap).collect();
    assert_eq!((rows.len(), rows[0]["comment"].as_str()), (2, "'=a, \"b\""));
    assert!((rows[0]["time_us"].parse::<f64>().unwrap() / time_us - 1.0).abs() < 1e-9);
    assert_eq!(records[0]["instance"], rows[0]["instance"]);
    assert_eq!(records[1]["error"], rows[1]["error"]);
    assert_contains(&folder.fails(&format!("{bench} problems.txt")), "name another file");
}

#[test]
fn a_failing_line_does_not_stop_the_others() {
    let folder = Folder::empty();
    let lines = format!("{LAYER} -F 1 # first\nconvint4 -n 1\n\n{LAYER} -g 3 -F 2\n{LAYER} -F 4\n");
    folder.write("problems.txt", lines);
    let (records, success) = folder.records("run --device host --json --problems problems.txt");
    assert!(!success);
    assert_eq!(column(&records, "line"), json!([1, 2, 4, 5]));
    assert_eq!(column(&records, "ok"), json!([true, false, false, true]));
    assert_eq!(records[0]["comment"], "first");
    let errors = folder.fails("run --device host --problems problems.txt");
    assert_contains(&errors, "line 4: bwd_data: 3 groups do not divide the 16 channels");
}

#[test]
fn explain_describes_the_launches_of_any_architecture() {
    let record = &succeeded(&format!("explain --arch gfx1201 --json {LAYER} -n 64 -F 4"))[0];
    assert_eq!(record["problem"]["w"], json!([16, 8, 3, 3]));
    assert!(record["workspace_bytes"].as_u64().unwrap() > 0);
    let launch = &record["launches"][0];
    assert_eq!(launch["symbol"], record["instance"]);
    for arg in launch["args"].as_array().unwrap() {
        assert_eq!(arg["hex"].as_str().unwrap().len() as u64, 2 * arg["size"].as_u64().unwrap());
    }
    let capped = format!("explain --arch gfx1201 --json --workspace-limit 0 {LAYER} -n 64 -F 4");
    assert_eq!(succeeded(&capped)[0]["workspace_bytes"], 0);
}

#[test]
fn a_bundle_replaces_the_built_in_instances() {
    let folder = Folder::with_sets(SMALL);
    folder.succeeds("build sets.yaml --arch host --out out");
    let (listed, _) = folder.records("list --bundle out --json");
    assert_eq!(column(&listed, "tile"), json!([[64, 64, 32]]));

    let (ran, success) =
        folder.records(&format!("run --device host --bundle out --json {LAYER} -F 1"));
    assert!(success && ran[0]["instance"] == listed[0]["name"]);
    let (plans, _) =
        folder.records(&format!("explain --arch host --bundle out --json {LAYER} -F 1"));
    assert!(folder.path(plans[0]["launches"][0]["code_object"].as_str().unwrap()).is_file());
    let refusal = folder.fails(&format!("run --device host --bundle out {LAYER} -F 2"));
    assert_contains(&refusal, "declared for another op");
}

/// x and y are longer than the period of their values, and too much work to check in full.
#[test]
fn a_large_problem_is_checked_on_a_sample() {
    let large = format!("{LAYER} -c 64 -k 64 -g 1 -H 50 -W 50 -F 1");
    let record =
        &succeeded(&format!("run --device host --json --beta 2 --data integers {large}"))[0];
    assert!((4096..=8192).contains(&record["checked"].as_u64().unwrap()), "{record}");
}

#[test]
fn an_empty_batch_succeeds() {
    let records = succeeded(&format!("bench --device host --json {LAYER} -n 0"));
    assert_eq!(column(&records, "ok"), json!([true, true, true]));
}

#[test]
fn each_mistake_is_named() {
    let folder = Folder::empty();
    folder.write("empty.txt", "# nothing\n");
    for (arguments, cause) in [
        ("--problems absent.txt", "cannot read \"absent.txt\""),
        ("--problems empty.txt", "found no problem"),
        ("--instance other conv", "no instance named `other`"),
        ("--only other conv", "--only matches none"),
        ("--direction fwd conv -F 2", "--direction keeps none"),
        ("--tf32 convfp16", "TF32"),
        ("conv -c 0", "is 0"),
        ("conv -H 2", "add padding"),
        ("conv -n 4000000000 -c 4000000000", "above the limit"),
        ("conv --out_strides 1,1,1,1 -F 1", "overlap itself"),
        ("conv -F 1 --json", "'--json' found; tileconv's own options go before"),
    ] {
        assert_contains(&folder.fails(&format!("run --device host {arguments}")), cause);
    }
}
