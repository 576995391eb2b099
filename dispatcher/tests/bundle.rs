//! Loading, refusing and merging bundles.
#![cfg(feature = "builtin")]

mod common;

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;
use tileconv::{BundleError, DeviceSpec, Dispatcher, Error, Registry, Result};
use tileconv_model::bundle::{
    BundledInstance, BundledTarget, BundledUtility, MANIFEST_FILE, MANIFEST_VERSION, Manifest,
    Recipe, code_digest,
};
use tileconv_model::embedded::EmbeddedTarget;

use common::{Tensors, rotated, rotation};

const CODE_OBJECT: &str = "rotation.so";
const UTILITY: &str = "utility.so";

/// A change to a manifest.
type Edit = fn(&mut Value);

/// A bundle of the built-in instance that serves [`rotation`], with its manifest edited.
fn bundle(builtin: &Dispatcher, edit: Edit) -> TempDir {
    let arch = builtin.target().arch.clone();
    let instance = builtin.plan(&rotation()).unwrap().instance().clone();
    let mut targets = tileconv_instances::TARGETS.iter();
    let target = targets.find(|target| target.host && (target.architecture)() == arch).unwrap();
    let embedded = target.instances.iter().find(|e| (e.instance)() == instance).unwrap();

    let recipe = Recipe {
        sources: vec!["sets.yaml".into()],
        archs: vec!["host:gfx942".into()],
        ..Recipe::default()
    };
    let interface = tileconv_families::interface::hash(&arch, [&instance]).unwrap();
    let (dtype, utility) = *target.utilities.iter().find(|each| each.0 == instance.dtype).unwrap();
    let utilities =
        vec![BundledUtility { dtype, code_object: UTILITY.into(), sha256: code_digest(utility) }];
    let instances = vec![BundledInstance {
        instance,
        code_object: CODE_OBJECT.into(),
        sha256: code_digest(embedded.code),
        resources: None,
        nvcc: None,
    }];
    let targets = vec![BundledTarget { arch, host: true, interface, instances, utilities }];
    let mut manifest = json!(Manifest { version: MANIFEST_VERSION, recipe, targets });
    edit(&mut manifest);

    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join(CODE_OBJECT), embedded.code).unwrap();
    fs::write(folder.path().join(UTILITY), utility).unwrap();
    fs::write(folder.path().join(MANIFEST_FILE), format!("\u{feff}{manifest:#}\r\n")).unwrap();
    folder
}

#[test]
fn code_that_is_cut_or_altered_is_refused_on_opening_and_at_its_first_launch() -> Result<()> {
    let builtin = common::builtin(DeviceSpec::host());
    let folder = bundle(&builtin, |_| ());
    let path = folder.path().join(CODE_OBJECT);
    let code = fs::read(&path).unwrap();
    let dispatcher = Dispatcher::new(builtin.device().clone(), Registry::from_bundle(&folder)?)?;
    let (plan, tensors) = (dispatcher.plan(&rotation())?, Tensors::new(dispatcher.device()));
    assert_eq!(plan.compiled().path(&plan.launches()[0]), Some(&*path));
    let mut flipped = code.clone();
    flipped[code.len() / 2] ^= 1;
    for damaged in [&code[..code.len() - 1], &flipped, &[]] {
        fs::write(&path, damaged).unwrap();
        let on_opening = Registry::from_bundle(&folder).unwrap_err();
        for error in [on_opening, plan.launch(tensors.bindings()).unwrap_err()] {
            let advice = "rotation.so is truncated or altered; rebuild it with\n    tileconv build";
            assert!(error.to_string().contains(advice), "{error}");
        }
    }
    fs::write(&path, code).unwrap();
    plan.launch(tensors.bindings())?;
    tensors.assert_y(rotated);
    Ok(())
}

#[test]
fn a_bundle_that_does_not_match_is_refused_with_its_rebuild_command() -> Result<()> {
    let builtin = common::builtin(DeviceSpec::host());
    let edits: [(Edit, &str); 7] = [
        (|m| m["targets"][0]["interface"] = json!("0"), "kernel interface for host:gfx942"),
        (|m| m["targets"][0]["arch"]["wave_size"] = json!(0), "architecture entry"),
        (|m| m["targets"][0]["instances"][0]["instance"]["groups"] = json!(1), "this program's is"),
        (|m| m["targets"][0]["instances"][0]["instance"]["dims"] = json!(9), "illegal on host"),
        (|m| m["targets"][0]["instances"][0]["code_object"] = json!("gone"), "gone is unreadable"),
        (|m| m["targets"][0]["arch"]["new_key"] = json!(1), "does not understand"),
        (|m| *m = json!({ "version": 99, "recipe": m["recipe"] }), "version 99"),
    ];
    for (edit, cause) in edits {
        let folder = bundle(&builtin, edit);
        let error = Registry::from_bundle(&folder).unwrap_err().to_string();
        let at = folder.path().display();
        let command = format!("tileconv build --rebuild {at}");
        assert!(error.contains(cause) && error.ends_with(&command), "{error}");
    }
    Ok(())
}

#[test]
fn a_manifest_of_version_2_is_loaded_while_its_kernels_are_current() -> Result<()> {
    let folder = bundle(&common::builtin(DeviceSpec::host()), |manifest| {
        manifest["version"] = json!(2);
        manifest["recipe"] = json!({ "sources": ["sets.yaml"], "archs": ["host:gfx942"] });
    });
    let registry = Registry::from_bundle(&folder)?;
    assert_eq!(registry.targets()[0].instances[0].bundle(), Some(folder.path()));
    Ok(())
}

#[test]
fn a_folder_without_a_manifest_is_refused() {
    let folder = TempDir::new().unwrap();
    let reason = || match Registry::from_bundle(&folder) {
        Err(Error::Bundle { reason, .. }) => reason,
        other => panic!("{other:?}"),
    };
    std::assert_matches!(reason(), BundleError::Unreadable(_));
    fs::write(folder.path().join(MANIFEST_FILE), "{\"version\":").unwrap();
    std::assert_matches!(reason(), BundleError::Malformed(_));
}

#[test]
fn merging_keeps_one_copy_of_each_instance_and_prefers_the_newcomer() -> Result<()> {
    let builtin = common::builtin(DeviceSpec::host());
    let folder = bundle(&builtin, |_| ());
    let registry = Registry::builtin().merge(Registry::from_bundle(&folder)?)?;
    let merged = Dispatcher::new(builtin.device().clone(), registry)?;
    assert_eq!(merged.target().instances.len(), builtin.target().instances.len());
    assert!(merged.plan(&rotation())?.compiled().bundle().is_some());

    let architecture = || {
        let mut arch = Registry::builtin().target("gfx942", true).unwrap().arch.clone();
        arch.lds_bytes /= 2;
        arch
    };
    let other = EmbeddedTarget { host: true, architecture, instances: &[], utilities: &[] };
    let conflict = Registry::builtin().merge(Registry::from_embedded(&[other]));
    std::assert_matches!(conflict, Err(Error::ConflictingTargets(_)));
    Ok(())
}
