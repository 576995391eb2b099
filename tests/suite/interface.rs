//! What the kernels and the Rust side must agree on.

use serde_json::Value;
use tileconv_model::bundle::BundledTarget;

use crate::folder::{Folder, SMALL, assert_contains};

#[test]
fn kernels_without_the_formula_of_an_activation_do_not_compile() {
    let folder = Folder::with_sets(SMALL);
    folder.write_templates();
    let activations = folder.text("hip/common/activations.hpp");
    let older = activations.replace("kActivations == 9", "kActivations == 8");
    assert_ne!(older, activations);
    folder.write("hip/common/activations.hpp", older);
    let error = folder.fails("build sets.yaml --arch host --templates hip --out out");
    assert_contains(&error, "an activation has no formula");
}

#[test]
fn the_first_releases_code_is_outdated() {
    let manifest = include_str!("../released/bundle/manifest.json");
    let manifest: Value = serde_json::from_str(manifest).unwrap();
    let targets: Vec<BundledTarget> = serde_json::from_value(manifest["targets"].clone()).unwrap();
    assert!(!targets.is_empty());
    for target in targets {
        assert_contains(
            &tileconv_families::interface::verify(&target).unwrap_err(),
            "but this program's is",
        );
    }
}
