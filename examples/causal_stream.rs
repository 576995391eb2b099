//! A causal 1D layer that takes its input a few frames at a time, and keeps its state on the device.
//!
//!     cargo run --example causal_stream
//!
//! An output frame depends on its own input frame and on the `PAST` before it. Over a whole sequence
//! that is padding on one side. A stream has no padding: its window holds the last `PAST` frames,
//! which are the state, and then the new ones. Time is the outermost axis in memory, so the state of
//! the whole batch is one range of bytes.

use tileconv::{Activation, Bindings, DType, Device, DeviceSpec, Dispatcher, Layout, Op, Operand};
use tileconv::{Problem, Registry, TypedBuffer};

const BATCH: u64 = 2;
const CHANNELS: u64 = 32;
const TAPS: u64 = 4;
const DILATION: u64 = 2;
/// The earlier frames that an output frame sees.
const PAST: u64 = (TAPS - 1) * DILATION;
/// The frames of one step, and of the whole sequence.
const STEP: u64 = 4;
const FRAMES: u64 = 10 * STEP;
/// The values of one frame, over the whole batch, and their bytes.
const FRAME: u64 = BATCH * CHANNELS;
const FRAME_BYTES: u64 = FRAME * size_of::<f32>() as u64;

fn main() -> anyhow::Result<()> {
    let device = Device::open(DeviceSpec::Auto)?;
    let dispatcher = Dispatcher::new(device.clone(), Registry::builtin())?;

    // Depthwise, with a bias and SiLU, as in Mamba. Strides are in the order N,C,T.
    let layer = |frames| {
        Problem::builder(DType::Fp32, &[BATCH, CHANNELS, frames], &[CHANNELS, 1, TAPS])
            .groups(CHANNELS)
            .dilation(&[DILATION])
            .layout_of(Operand::W, Layout::Nhwc)
            .strides_of(Operand::X, &[CHANNELS, 1, FRAME])
            .strides_of(Operand::Y, &[CHANNELS, 1, FRAME])
            .bias()
            .activation(Activation::Silu)
    };
    let whole = dispatcher.plan(&layer(FRAMES).padding_sides(&[PAST], &[0]).build(Op::Forward)?)?;
    let step = dispatcher.plan(&layer(PAST + STEP).build(Op::Forward)?)?;
    let workspace = device.allocate(whole.workspace_bytes().max(step.workspace_bytes()))?;

    let mut random = fastrand::Rng::with_seed(1);
    let mut draw = |len| {
        let values = Vec::from_iter((0..len).map(|_| 2.0 * random.f32() - 1.0));
        TypedBuffer::from_slice(&device, &values)
    };
    let (x, w, bias) = (draw(FRAMES * FRAME)?, draw(CHANNELS * TAPS)?, draw(CHANNELS)?);
    let zeros = |frames| TypedBuffer::<f32>::zeros(&device, (frames * FRAME) as usize);
    let (streamed, at_once) = (zeros(FRAMES)?, zeros(FRAMES)?);
    let frames = |buffer: &TypedBuffer<f32>, first, count| {
        buffer.slice(first * FRAME_BYTES, count * FRAME_BYTES)
    };

    // The state starts as zeros. Two windows take turns, since a copy may not overlap itself.
    let (mut window, mut next) = (zeros(PAST + STEP)?, zeros(PAST + STEP)?);
    let stream = device.create_stream()?;
    for first in (0..FRAMES).step_by(STEP as usize) {
        stream.copy(&frames(&window, PAST, STEP)?, &frames(&x, first, STEP)?)?;
        let y = frames(&streamed, first, STEP)?;
        step.launch(
            Bindings::new(&window, &w, &y).bias(&bias).workspace(&workspace).stream(&stream),
        )?;
        stream.copy(&frames(&next, 0, PAST)?, &frames(&window, STEP, PAST)?)?;
        (window, next) = (next, window);
    }
    stream.synchronize()?;

    whole.launch(Bindings::new(&x, &w, &at_once).bias(&bias).workspace(&workspace))?;
    let pairs = streamed.to_vec()?.into_iter().zip(at_once.to_vec()?);
    let errors = Vec::from_iter(pairs.map(|(a, b)| (a - b).abs()));
    assert!(
        errors.iter().all(|&error| error < 1e-5),
        "streaming gives the whole sequence's result"
    );
    println!("{device} streamed {FRAMES} frames, {STEP} at a time, with {}", step.instance());
    Ok(())
}
