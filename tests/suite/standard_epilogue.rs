//! The standard epilogue's formulas and options. The conformance harness takes it through the families.

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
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

#[test]
fn a_flat_activation_stops_a_gradient_that_is_not_finite() {
    let folder = Folder::empty();
    let bytes = |values: &[f32]| Vec::from_iter(values.iter().flat_map(|v| v.to_le_bytes()));
    let arguments = bytes(&[-4.0, -3.0, 0.0, 1.0, 6.0]);
    for gradient in [f32::INFINITY, f32::NAN] {
        let (dy, w) = (bytes(&[gradient; 5]), bytes(&[1.0]));
        let tensors =
            [("dy", &dy), ("w", &w), ("pre_activation", &arguments)].map(|(name, data)| {
                (name, TensorView::new(Dtype::F32, vec![1, 1, 1, data.len() / 4], data).unwrap())
            });
        std::fs::write(folder.0.path().join("in"), safetensors::serialize(tensors, None).unwrap())
            .unwrap();
        for (activation, stopped) in [
            ("relu", [true, true, true, false, false]),
            ("relu6", [true, true, true, false, true]),
            ("hardswish", [true, true, false, false, false]),
        ] {
            folder.succeeds(&format!(
                "run --device host --load in --save out --activation-derivative {activation} \
                 conv -n 1 -c 1 -k 1 -H 1 -W 5 -y 1 -x 1 -F 2"
            ));
            let file = std::fs::read(folder.0.path().join("out")).unwrap();
            let dx = SafeTensors::deserialize(&file).unwrap().tensor("dx").unwrap();
            let dx =
                Vec::from_iter(dx.data().as_chunks().0.iter().copied().map(f32::from_le_bytes));
            assert!(dx.iter().map(|&v| v == 0.0).eq(stopped), "{activation}: {dx:?}");
            assert!(dx.iter().all(|&v| v == 0.0 || !v.is_finite()), "{activation}: {dx:?}");
        }
    }
}
