//! `tune`, and the processes and bundles that meet in one tuning file.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::folder::{Folder, SMALL, assert_contains, failure, printed};

const LAYER: &str = "convfp16 -c 8 -H 4 -W 4 -k 8 -p 1 -q 1 -I NHWC -f NHWC -O NHWC -F 1";
const TUNE: &str = "tune --device host --time-budget 0";
const EXPLAIN: &str = "explain --device host --json";

/// A folder whose `problems.txt` has the layer at each batch size from 1 to `count`, twice.
fn folder_with_problems(count: usize) -> Folder {
    let folder = Folder::empty();
    folder.write(
        "problems.txt",
        String::from_iter((1..=count).map(|n| format!("{LAYER} -n {n}\n").repeat(2))),
    );
    folder
}

/// Where the choice for each distinct line of `problems.txt` comes from.
fn sources(folder: &Folder, config: &str) -> Vec<Value> {
    let (records, _) =
        folder.records(&format!("{EXPLAIN} --config {config} --problems problems.txt"));
    records.iter().map(|record| record["source"].clone()).collect()
}

fn record(command: &mut Command) -> Value {
    serde_json::from_slice(&command.output().unwrap().stdout).unwrap()
}

#[test]
fn later_commands_take_the_tuned_choice_unless_a_rule_comes_first() {
    let (folder, layer) = (Folder::empty(), format!("{LAYER} -n 1"));
    let predicted = record(&mut folder.command(&format!("{EXPLAIN} {layer}")));
    assert_eq!(predicted["source"], "model");
    let rival = predicted["ranking"][1]["instance"].as_str().unwrap();
    let tuned = record(
        &mut folder.command(&format!("tune --device host --json --instance {rival} {layer}")),
    );
    assert_eq!((&tuned["ok"], &tuned["selected"]), (&json!(true), &json!(true)));
    assert_eq!(tuned["candidates"][0]["time_us"].as_f64().unwrap(), tuned["time_us"]);

    for command in
        ["explain --device host", "explain --arch host", "run --device host", "bench --device host"]
    {
        let mut later = folder.command(&format!("{command} --json {layer}"));
        let later = record(later.env("TILECONV_CONFIG_PATH", "tileconv-tuning.toml"));
        let choice = json!([later["source"], later["instance"], later["split"]]);
        assert_eq!(choice, json!(["tuning", rival, tuned["split"]]), "{command}");
    }
    let rule = format!("[[rule]]\ninstance = {}\n", predicted["id"]);
    folder.write("ruled.toml", folder.text("tileconv-tuning.toml") + &rule);
    let explained = folder.succeeds(&format!("explain --device host --config ruled.toml {layer}"));
    for part in ["chosen by the rule on line 28", rival, "more: declared for another op"] {
        assert_contains(&explained, part);
    }
}

#[test]
fn all_instances_gives_a_record_for_each_instance() {
    let line = format!("--device host --json --all-instances {LAYER} -n 1");
    let (records, success) = Folder::empty().records(&format!("tune --time-budget 1e9 {line}"));
    assert!(success);
    assert_eq!(records.len(), Folder::empty().records(&format!("explain {line}")).0.len());
    assert!(records.is_sorted_by_key(|record| record["time_us"].as_f64().unwrap()));
    assert!(records.iter().enumerate().all(|(place, record)| record["selected"] == (place == 0)));
}

#[test]
fn sixteen_processes_that_write_at_once_lose_no_entry() {
    let folder = folder_with_problems(32);
    let start = |shard| {
        let line = format!("{TUNE} --config t.toml --shard {shard}/16 --problems problems.txt");
        folder.command(&line).stdout(Stdio::null()).spawn().unwrap()
    };
    let children: Vec<_> = (1..=16).map(start).collect();
    assert!(children.into_iter().all(|mut child| child.wait().unwrap().success()));
    assert_eq!(sources(&folder, "t.toml"), ["tuning"; 32]);
    assert_eq!(folder.text("t.toml").matches("[[tuned]]").count(), 32);
}

#[test]
fn shards_divide_the_distinct_problems_and_their_files_merge() {
    let folder = folder_with_problems(3);
    for shard in 1..=4 {
        folder.succeeds(&format!(
            "{TUNE} --config {shard}.toml --shard {shard}/4 --problems problems.txt"
        ));
    }
    assert_eq!(sources(&folder, "2.toml"), ["model", "tuning", "model"]);
    folder.write("all.toml", "# mine\n");
    assert_contains(&folder.fails("tune --config all.toml --merge 1.toml 5.toml"), "5.toml");
    assert_eq!(folder.text("all.toml"), "# mine\n");
    folder.succeeds("tune --config all.toml --merge 1.toml 2.toml 3.toml 4.toml 1.toml");
    assert_eq!(sources(&folder, "all.toml"), ["tuning"; 3]);
    assert_eq!(folder.text("all.toml").matches("[[tuned]]").count(), 3);
    assert_contains(&folder.text("all.toml"), "# mine\n");
}

#[test]
fn a_kill_in_mid_write_leaves_the_old_file() {
    let folder = folder_with_problems(3);
    folder.succeeds(&format!("{TUNE} --config new.toml --problems problems.txt"));
    folder.write("t.toml", "# old\n");
    // The kernel kills a process as it writes past the limit, of 512 or 1024 bytes.
    let script = "ulimit -c 0; ulimit -f 1; exec \"$0\" tune --config t.toml --merge new.toml";
    let mut killed = Command::new("sh");
    killed.args(["-c", script, env!("CARGO_BIN_EXE_tileconv")]).current_dir(&folder.0);
    assert!(killed.output().unwrap().status.signal().is_some());
    assert_contains(&folder.text("t.toml.draft"), "[[tuned]]");
    assert_eq!(folder.text("t.toml"), "# old\n");

    folder.succeeds("tune --config t.toml --merge new.toml");
    assert_eq!(sources(&folder, "t.toml"), ["tuning"; 3]);
    assert!(!folder.path("t.toml.draft").exists());
}

#[test]
fn a_file_that_cannot_be_used_stops_tune_at_once_and_no_other_command() {
    let folder = folder_with_problems(2);
    folder.write("damaged.toml", "version = 1\n[[rule]]\ninstance = *\n");
    for (config, cause) in [("damaged.toml", "damaged.toml:3:12: "), (".", "no regular file")] {
        let line = format!("--device host --config {config} --problems problems.txt");
        assert_contains(&folder.fails(&format!("tune {line}")), cause);
        let output = folder.command(&format!("run {line}")).output().unwrap();
        let warnings = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success() && warnings.lines().count() == 1, "{warnings}");
        assert_contains(&warnings, cause);
    }
    assert_eq!(folder.text("damaged.toml"), "version = 1\n[[rule]]\ninstance = *\n");
}

#[test]
fn a_home_that_is_read_only_or_absent_is_never_needed() {
    let folder = Folder::empty();
    fs::create_dir(folder.path("home")).unwrap();
    fs::set_permissions(folder.path("home"), fs::Permissions::from_mode(0o555)).unwrap();
    for home in [Some("home"), Some("absent"), None] {
        for command in [TUNE, "run --device host"] {
            let mut command = folder.command(&format!("{command} {LAYER} -n 1"));
            command.env_clear().envs(home.map(|home| ("HOME", folder.path(home))));
            assert!(command.output().unwrap().status.success(), "{command:?}");
        }
    }
    assert!(
        fs::read_dir(folder.path("home")).unwrap().next().is_none()
            && !folder.path("absent").exists()
    );
    assert_contains(&folder.text("tileconv-tuning.toml"), "[[tuned]]");
}

#[test]
fn bundles_stand_beside_the_built_in_instances_at_their_priorities() {
    let folder = Folder::with_sets(&SMALL.replace("fp16", "fp16, groups: 1"));
    folder.succeeds("build sets.yaml --arch host --out out");
    folder.succeeds("build sets.yaml --arch host --out copy");
    let bundled = folder.manifest().targets.remove(0).instances.remove(0);
    let command = |path: &str, line: &str| {
        let mut command = folder.command(&format!("{line} {LAYER} -n 1"));
        command.env("TILECONV_BUNDLE_PATH", path);
        command
    };
    // The folder from which the chosen code comes, and the number of instances that apply.
    let choice = |path, options: &str| {
        let record = record(&mut command(path, &format!("{EXPLAIN} {options}")));
        let code = record["launches"][0]["code_object"].as_str().unwrap_or("/builtin/");
        let source = ["/out/", "/copy/", "/builtin/"].into_iter().find(|name| code.contains(name));
        (source.unwrap(), record["ranking"].as_array().unwrap().len())
    };
    let count = choice("", "").1 + 1;
    assert_eq!(choice("high=out", ""), ("/out/", count));
    assert_eq!(choice("low=out", ""), ("/builtin/", count));
    assert_eq!(choice("low=out::high=copy:high=out", ""), ("/copy/", count));
    assert_eq!(choice("", "--builtin --bundle low=out --bundle high=copy"), ("/copy/", count));
    assert_eq!(choice("", "--bundle low=out"), ("/out/", 1));
    let explained =
        record(&mut command("low=out", &format!("{EXPLAIN} --builtin --bundle high=copy")));
    assert_eq!(
        (&explained["bundle"], &explained["ranking"][1]["bundle"]),
        (&json!(folder.path("copy").canonicalize().unwrap()), &json!(null))
    );
    assert_contains(
        &printed(&mut command("high=out", "explain --device host")),
        &format!("from the bundle {}\n", folder.path("out").canonicalize().unwrap().display()),
    );
    assert!(command("high=out", "run --device host").output().unwrap().status.success());

    folder.write(&format!("out/{}", bundled.code_object), "\x7fELF");
    assert_contains(
        &failure(&mut command("copy:out", "run --device host")),
        "truncated or altered",
    );
}

#[test]
fn an_instance_with_a_wrong_result_is_reported_and_never_chosen() {
    let folder = Folder::with_sets(&SMALL.replace("fp16", "fp16, groups: 1"));
    folder.write_templates();
    let standard = folder.text("hip/common/standard.hpp");
    let doubling = standard
        .replace("output.alpha == 1", "false")
        .replace("output.alpha != 1", "true")
        .replace("scale * acc", "2 * acc");
    folder.write("hip/common/standard.hpp", doubling);
    folder.succeeds("build sets.yaml --arch host --templates hip --out out");
    let wrong = folder.manifest().targets.remove(0).instances.remove(0).instance.name();
    let line =
        format!("--device host --json --config t.toml --builtin --bundle high=out {LAYER} -n 1");
    let (records, success) = folder.records(&format!("tune --time-budget 0 {line}"));
    let (best, faults) = records.split_first().unwrap();
    assert!(!success && best["ok"] == true && best["instance"] != wrong, "{records:#?}");
    assert_eq!(faults[0]["instance"], wrong);
    assert_contains(faults[0]["error"].as_str().unwrap(), "checked outputs are wrong");
    assert_eq!(folder.records(&format!("run {line}")).0[0]["instance"], best["instance"]);
}
