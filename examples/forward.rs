//! A grouped 3x3 convolution with a bias and ReLU, on a GPU if there is one.
//!
//!     cargo run --example forward

use tileconv::{
    Activation, Bindings, Buffer, DType, Device, DeviceSpec, Dispatcher, Op, Operand, Problem,
    Registry,
};

fn main() -> anyhow::Result<()> {
    let device = Device::open(DeviceSpec::Auto)?;
    let dispatcher = Dispatcher::new(device.clone(), Registry::builtin())?;

    // Shapes are N,C,H,W and K,C/G,Y,X. In memory the tensors are channels-last.
    let problem = Problem::builder(DType::Fp32, &[1, 32, 14, 14], &[32, 8, 3, 3])
        .groups(4)
        .padding(&[1, 1])
        .bias()
        .activation(Activation::Relu)
        .build(Op::Forward)?;
    let plan = dispatcher.plan(&problem)?;
    println!("{device} runs {}", plan.instance());

    let filled = |operand, value: f32| -> tileconv::Result<Buffer> {
        device.upload(&value.to_le_bytes().repeat(problem.bytes(operand) as usize / 4))
    };
    let (x, w) = (filled(Operand::X, 1.0)?, filled(Operand::W, 0.5)?);
    let bias = filled(Operand::Bias, -6.0)?;
    let y = device.allocate(problem.bytes(Operand::Y))?;
    let workspace = device.allocate(plan.workspace_bytes())?;
    plan.launch(Bindings::new(&x, &w, &y).bias(&bias).workspace(&workspace))?;

    // A corner sees 4 taps of 8 channels: 32 * 0.5 - 6.
    let mut corner = [0; 4];
    y.download(&mut corner)?;
    println!("y[0, 0, 0, 0] = {}", f32::from_le_bytes(corner));
    assert_eq!(f32::from_le_bytes(corner), 10.0);
    Ok(())
}
