//! The standard epilogue's formulas and options. The conformance harness takes it through the families.

use strum::VariantArray;
use tileconv::Activation;

use crate::folder::{Folder, assert_contains};

/// With one product for each output, the check allows little more than a function's own error.
const ONE_PRODUCT: &str = "-n 1 -c 1 -k 8 -H 16 -W 32 -y 1 -x 1 -I NHWC -f NHWC -O NHWC";

#[test]
fn every_activation_and_derivative_keeps_its_error_bound() {
    let folder = Folder::empty();
    for activation in &Activation::VARIANTS[1..] {
        let slope = if *activation == Activation::LeakyRelu { "--negative-slope -0.3" } else { "" };
        for (command, alpha) in [("conv", 9.0), ("conv", 1e30), ("convfp16", 9.0)] {
            let report = folder.succeeds(&format!(
                "run --device host --data random --alpha {alpha} --activation {activation} {slope} \
                 --activation-derivative {activation} {command} {ONE_PRODUCT} -F 3"
            ));
            assert_contains(&report, "bwd_data");
        }
    }
}

#[test]
fn options_that_do_not_fit_are_refused() {
    let folder = Folder::empty();
    for (options, message) in [
        ("--activation-derivative gelu", "fused into bwd_data only"),
        ("--negative-slope 0.2 --activation relu", "needs the activation leaky_relu"),
        ("--residual --residual-after", "cannot be used with"),
        ("--epilogue snake --post-affine", "cannot be used with"),
    ] {
        let line = format!("run --device host {options} conv {ONE_PRODUCT} -F 1");
        let output = folder.command(&line).output().unwrap();
        assert!(!output.status.success(), "{options}");
        assert_contains(str::from_utf8(&output.stderr).unwrap(), message);
    }
}
