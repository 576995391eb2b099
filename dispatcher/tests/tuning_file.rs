//! Rules, saved choices, and files that are stale or damaged.
#![cfg(feature = "builtin")]

mod common;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use common::{builder, long_reduction, rotation};
use tempfile::TempDir;
use tileconv::tuning::{TuneOptions, Tuning};
use tileconv::{Activation, Problem, Registry, Result, Settings};
use tileconv::{DeviceSpec, Dispatcher, Instance, Layout, Op, Operand, Origin, PlanOptions};

/// A tuning file, and the warnings of the dispatchers that have read it.
struct Config {
    builtin: Dispatcher,
    folder: TempDir,
    warnings: Arc<Mutex<Vec<String>>>,
}

impl Config {
    fn new(builtin: Dispatcher) -> Self {
        Self { builtin, folder: TempDir::new().unwrap(), warnings: Arc::default() }
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("tuning.toml")
    }

    fn text(&self) -> String {
        fs::read_to_string(self.path()).unwrap()
    }

    fn open(&self) -> Dispatcher {
        let warnings = self.warnings.clone();
        let settings = Settings {
            config_path: Some(self.path()),
            cached_plans: 0,
            on_warning: Arc::new(move |warning| warnings.lock().unwrap().push(warning.to_string())),
            ..Settings::default()
        };
        Dispatcher::with_settings(self.builtin.device().clone(), Registry::builtin(), settings)
            .unwrap()
    }

    fn with(&self, text: impl AsRef<[u8]>) -> Dispatcher {
        fs::write(self.path(), text).unwrap();
        self.open()
    }

    /// The warnings since the last call must be one for each of `parts`.
    #[track_caller]
    fn assert_warned(&self, parts: &[&str]) {
        let warnings = std::mem::take(&mut *self.warnings.lock().unwrap());
        let agree = warnings.iter().zip(parts).all(|(warning, part)| warning.contains(part));
        assert!(agree && warnings.len() == parts.len(), "{warnings:#?} for {parts:?}");
    }

    /// An instance that serves [`rotation`], and that the cost model does not choose.
    fn outsider(&self) -> &Instance {
        self.builtin.rank(&rotation(), &PlanOptions::default()).candidates[1].instance
    }
}

fn tune(dispatcher: &Dispatcher, problem: &Problem) -> Tuning {
    let options = TuneOptions { time_budget: Duration::ZERO, ..TuneOptions::default() };
    dispatcher.tune(problem, &options).unwrap()
}

fn origin(dispatcher: &Dispatcher, problem: &Problem) -> String {
    dispatcher.plan(problem).unwrap().origin().to_string()
}

#[test]
fn a_rule_names_its_instance_by_name_or_id_and_matches_with_wildcards() -> Result<()> {
    let config = Config::new(common::builtin(DeviceSpec::host()));
    let (outsider, id) = (config.outsider(), config.outsider().id());
    let names = [
        format!("'{outsider}'"),
        format!("{id:#x}"),
        format!("{id}"),
        format!("'{id:#X}'"),
        id.cast_signed().to_string(),
    ];
    for name in &names {
        let plan = config.with(format!("\n[[rule]]\ninstance = {name}")).plan(&rotation())?;
        assert_eq!((plan.instance(), plan.origin()), (outsider, Origin::Rule { line: 2 }));
    }
    let patterns = [
        ("x = ['*', 32, -1, 'any']\nop = 'fwd'\nDType = 'BF16'\nlayout = 'nhwc'", "rule"),
        ("arch = '*gfx9?2'\ndevice = 'cpu'\nw = '*'\nstride = [1, 1]\nbias = false", "rule"),
        ("x = ['*', 64, '*', '*']", "model"),
        ("x = ['*', 32, '*']", "model"),
        ("arch = 'gfx942'", "model"),
        ("groups = 2", "model"),
    ];
    for (pattern, expected) in patterns {
        let dispatcher = config.with(format!("[[rule]]\n{pattern}\ninstance = {id}"));
        assert_eq!(origin(&dispatcher, &rotation()), expected, "{pattern}");
    }
    config.assert_warned(&[]);
    Ok(())
}

#[test]
fn the_first_rule_that_applies_wins_and_each_one_skipped_warns_once() -> Result<()> {
    let config = Config::new(common::builtin(DeviceSpec::host()));
    let id = |problem| config.builtin.plan(&problem).unwrap().instance().id();
    let rules = [
        "instance = 'gone'\n".to_owned(),
        format!("instance = {}\n", id(long_reduction())),
        format!("instance = {}\nsplit = '77/0'", id(rotation())),
        format!("instance = {}\n", config.outsider().id()),
        format!("instance = {}\n", id(rotation())),
    ];
    let dispatcher = config.with(rules.map(|rule| format!("[[rule]]\n{rule}\n")).concat());
    tune(&dispatcher, &rotation());
    for _ in 0..3 {
        let plan = dispatcher.plan(&rotation())?;
        assert_eq!(
            (plan.instance(), plan.origin()),
            (config.outsider(), Origin::Rule { line: 10 })
        );
    }
    config.assert_warned(&[
        ":1: this entry is skipped: there is no instance",
        "another op",
        "77/0",
    ]);
    Ok(())
}

#[test]
fn a_tuned_choice_holds_for_its_whole_problem_and_its_device_alone() -> Result<()> {
    let config = Config::new(common::builtin(DeviceSpec::host()));
    tune(&config.open(), &rotation());
    let (dispatcher, text) = (config.open(), config.text());
    assert_eq!(origin(&dispatcher, &rotation()), "tuning");
    let others = [
        builder().padding_sides(&[0, 0], &[0, 1]),
        builder().stride(&[1, 2]),
        builder().layout_of(Operand::Y, Layout::Nchw),
        builder().strides_of(Operand::X, &[2000, 1, 200, 32]),
        builder().transposed(),
        builder().residual(),
        builder().activation(Activation::Relu),
    ];
    for other in others {
        assert_eq!(origin(&dispatcher, &other.build(Op::Forward)?), "model", "{other:?}");
    }
    assert_eq!(origin(&dispatcher, &builder().build(Op::BwdData)?), "model");
    for (ours, theirs) in [("CPU", "MI300X"), ("host:gfx942", "gfx942"), ("units = ", "units = 1")]
    {
        assert_eq!(origin(&config.with(text.replace(ours, theirs)), &rotation()), "model");
    }
    config.assert_warned(&[]);

    let stale = config.with(text.replace("grouped_conv", "retired_conv"));
    assert_eq!([(); 2].map(|()| origin(&stale, &rotation())), ["model"; 2]);
    config.assert_warned(&["tuning.toml:3: this entry is skipped"]);
    tune(&stale, &rotation());
    assert_eq!(origin(&config.open(), &rotation()), "tuning");
    Ok(())
}

#[test]
fn a_new_choice_is_found_in_a_file_that_was_edited_by_hand() -> Result<()> {
    let config = Config::new(common::builtin(DeviceSpec::host()));
    tune(&config.open(), &rotation());
    let stale = config.text().replace("grouped_conv", "retired_conv");
    for (written, edited) in [("[[tuned]]", "[[Tuned]]"), ("CPU", "c*")] {
        let dispatcher = config.with(stale.replace(written, edited));
        let problems = [builder().bias().build(Op::Forward)?, rotation()];
        problems.iter().for_each(|problem| drop(tune(&dispatcher, problem)));
        let later = config.open();
        assert_eq!(problems.map(|problem| origin(&later, &problem)), ["tuning"; 2], "{edited}");
        config.assert_warned(&["is skipped"]);
    }
    Ok(())
}

#[test]
fn a_choice_that_needs_more_workspace_than_the_caller_has_is_skipped() -> Result<()> {
    let config = Config::new(common::builtin(DeviceSpec::host()));
    assert!(tune(&config.open(), &long_reduction()).candidates[0].workspace_bytes > 0);
    let options = PlanOptions { workspace_limit: Some(0), ..PlanOptions::default() };
    let plan = config.open().plan_with(&long_reduction(), &options)?;
    assert_eq!((plan.origin(), plan.workspace_bytes()), (Origin::Model, 0));
    config.assert_warned(&["is skipped"]);
    Ok(())
}

#[test]
fn saving_changes_only_the_choice_and_keeps_the_link_and_the_mode() -> Result<()> {
    let config = Config::new(common::builtin(DeviceSpec::host()));
    let real = config.folder.path().join("real.toml");
    symlink("real.toml", config.path()).unwrap();
    tune(&config.open(), &rotation());
    let mine = "# mine\r\n[[rule]] # never\r\n  groups=7\r\n  instance=1\r\n# no line end";
    let dispatcher = config.with(format!("\u{feff}{mine}"));
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    tune(&dispatcher, &rotation());
    tune(&dispatcher, &long_reduction());
    assert!(config.text().starts_with(&format!("\u{feff}version = 1\r\n{mine}\r\n[[tuned]]\r\n")));

    let before = config.text().replacen("\r\ntime_us = ", " # checked\r\ntime_us = 999", 1);
    tune(&config.with(&before), &rotation());
    let after = config.text();
    let changed: Vec<_> =
        before.split('\n').zip(after.split('\n')).filter(|(a, b)| a != b).collect();
    std::assert_matches!(changed[..], [(old, _)] if old.starts_with("time_us = 999"));
    assert_eq!(before.lines().count(), after.lines().count());
    assert!(config.path().is_symlink());
    assert_eq!(fs::metadata(&real).unwrap().permissions().mode() & 0o777, 0o640);
    config.assert_warned(&[]);

    fs::set_permissions(&real, fs::Permissions::from_mode(0o444)).unwrap();
    let reader = config.open();
    assert_eq!(origin(&reader, &rotation()), "tuning");
    assert_eq!((tune(&reader, &rotation()).saved_to, config.text()), (None, after));
    config.assert_warned(&["it is read-only"]);
    Ok(())
}

#[test]
fn a_damaged_file_is_reported_with_its_position_and_never_overwritten() -> Result<()> {
    let config = Config::new(common::builtin(DeviceSpec::host()));
    let texts: [(&[u8], &str); 11] = [
        (b"version = 1\n[[rule]\n", ":2:8: "),
        (b"# new\nversion = 2", ":2:11: version is 2; use a newer tileconv"),
        (b"[package]\nname = 'x'", ":1:1: the key \"package\" is unknown"),
        (b"[rule]\ninstance = 1", ":1:1: rule is [rule]; use tables that start with [[rule]]"),
        (b"tuned = []", ":1:9: tuned is []"),
        (b"\n[[rule]]\nop = 'fwd'", ":2:1: this rule names no instance"),
        (b"[[rule]]\ninstance = 1\ngropus = 2", ":3:10: the key \"gropus\" is unknown"),
        (
            b"[[rule]]\ninstance = 1\nop = 'back'",
            ":3:6: op is 'back'; use one of forward, bwd_data",
        ),
        (b"[[rule]]\ninstance = 1\nx = [1, -2, 3]", ":3:5: x is [1, -2, 3]; use a list"),
        (b"[[rule]]\ninstance = 1\nsplit = 4", ":3:9: split is 4"),
        (b"[[tuned]]\ndevice = 'CPU'", ":1:1: this [[tuned]] entry lacks an exact arch"),
    ];
    for (text, place) in texts {
        let dispatcher = config.with(text);
        assert_eq!(origin(&dispatcher, &rotation()), "model");
        config.assert_warned(&[place]);
        assert_eq!(tune(&dispatcher, &rotation()).saved_to, None);
        config.assert_warned(&[place]);
        assert_eq!(origin(&dispatcher, &rotation()), "tuning");
        assert_eq!(fs::read(config.path()).unwrap(), text);
    }
    Ok(())
}

#[test]
fn bytes_that_are_not_utf_8_are_read_past_and_never_saved_over() -> Result<()> {
    let config = Config::new(common::builtin(DeviceSpec::host()));
    tune(&config.open(), &rotation());
    let bytes = [b"# caf\xe9\n", config.text().as_bytes()].concat();
    let dispatcher = config.with(&bytes);
    assert_eq!(origin(&dispatcher, &rotation()), "tuning");
    assert_eq!(tune(&dispatcher, &rotation()).saved_to, None);
    config.assert_warned(&[":1:6: this is not UTF-8"]);
    assert_eq!(fs::read(config.path()).unwrap(), bytes);
    Ok(())
}

#[test]
fn an_entry_may_leave_out_the_keys_that_have_defaults() -> Result<()> {
    let config = Config::new(common::builtin(DeviceSpec::host()));
    tune(&config.open(), &rotation());
    let defaults = ["math", "transposed", "groups", "bias", "residual", "activation"];
    let text = config.text();
    let short =
        text.split_inclusive('\n').filter(|line| !defaults.iter().any(|key| line.starts_with(key)));
    let dispatcher = config.with(String::from_iter(short));
    assert_eq!(origin(&dispatcher, &rotation()), "tuning");
    assert_eq!(origin(&dispatcher, &builder().bias().build(Op::Forward)?), "model");
    tune(&dispatcher, &rotation());
    assert_eq!(config.text().lines().count(), text.lines().count() - defaults.len());
    config.assert_warned(&[]);
    Ok(())
}

#[test]
fn a_narrowed_search_keeps_a_faster_choice_even_if_another_process_saved_it() -> Result<()> {
    let config = Config::new(common::builtin(DeviceSpec::host()));
    let instances = Some(vec![config.outsider().name()]);
    let narrowed = TuneOptions { instances, time_budget: Duration::ZERO, ..Default::default() };
    let unaware = config.open();
    tune(&config.open(), &rotation());
    let text = config.text();
    let timed =
        |time_us| format!("{}time_us = {time_us}\n", &text[..text.find("time_us").unwrap()]);

    let kept = config.with(timed("0.001")).tune(&rotation(), &narrowed)?.kept;
    assert_eq!(kept.map(|kept| kept.time_us), Some(0.001));
    unaware.tune(&rotation(), &narrowed)?;
    assert_eq!(config.text(), timed("0.001"));

    // A choice that is slower, cannot be planned, or was measured again does not stay.
    for old in [timed("1e12"), timed("0.001").replace("grouped_conv", "retired_conv")] {
        assert_eq!(config.with(old).tune(&rotation(), &narrowed)?.kept, None);
        assert_eq!(config.open().plan(&rotation())?.instance(), config.outsider());
    }
    assert_eq!(tune(&config.with(timed("0.001")), &rotation()).kept, None);
    assert_ne!(config.text(), timed("0.001"));
    Ok(())
}

#[test]
fn a_batch_has_saved_every_choice_once_it_is_dropped() -> Result<()> {
    let config = Config::new(common::builtin(DeviceSpec::host()));
    let problem = |pad| builder().padding(&[pad, 0]).build(Op::Forward).unwrap();
    let options = TuneOptions { time_budget: Duration::ZERO, ..TuneOptions::default() };
    // Long comments make saves slow, and so put them off.
    let dispatcher = config.with(format!("# {}\n", "x".repeat(1 << 20)));
    let mut batch = dispatcher.tuning_batch();
    for pad in 0..4 {
        batch.tune(&problem(pad), &options, |_| ())?;
        assert_eq!(origin(&dispatcher, &problem(pad)), "tuning");
    }
    drop(batch);
    assert!((0..4).all(|pad| origin(&config.open(), &problem(pad)) == "tuning"));
    Ok(())
}

#[test]
fn a_file_cut_anywhere_still_gives_a_plan() -> Result<()> {
    let config = Config::new(common::builtin(DeviceSpec::host()));
    tune(&config.open(), &rotation());
    let text = config.text();
    for end in 0..text.rfind("time_us").unwrap() {
        assert_eq!(origin(&config.with(&text[..end]), &rotation()), "model", "cut at {end}");
    }
    Ok(())
}
