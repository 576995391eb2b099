//! Convolves ones with ones on the one instance that `build.rs` compiled.

use tileconv::{
    Bindings, DType, Device, DeviceSpec, Dispatcher, EmbeddedTarget, Layout, Op, Operand, Problem,
    Registry,
};

static TARGETS: &[EmbeddedTarget] = include!(concat!(env!("OUT_DIR"), "/registry.rs"));

/// The fp16 bits of 1, and of 72: a 3x3 filter over 8 channels.
const ONE: u16 = 0x3c00;
const SEVENTY_TWO: u16 = 0x5480;

fn main() -> tileconv::Result<()> {
    let device = Device::open(DeviceSpec::host())?;
    let dispatcher = Dispatcher::new(device.clone(), Registry::from_embedded(TARGETS))?;
    let problem = Problem::builder(DType::Fp16, &[1, 16, 8, 8], &[16, 8, 3, 3])
        .groups(2)
        .layout(Layout::Nhwc)
        .build(Op::Forward)?;
    let plan = dispatcher.plan(&problem)?;

    let filled =
        |operand, bits: u16| bits.to_le_bytes().repeat(problem.bytes(operand) as usize / 2);
    let x = device.upload(&filled(Operand::X, ONE))?;
    let w = device.upload(&filled(Operand::W, ONE))?;
    let y = device.allocate(problem.bytes(Operand::Y))?;
    let workspace = device.allocate(plan.workspace_bytes())?;
    plan.launch(Bindings::new(&x, &w, &y).workspace(&workspace))?;

    assert_eq!(y.to_vec()?, filled(Operand::Y, SEVENTY_TWO));
    println!("{} gave 72 everywhere", plan.instance());
    Ok(())
}

#[test]
fn the_embedded_instance_gives_the_right_sums() {
    main().unwrap();
}
