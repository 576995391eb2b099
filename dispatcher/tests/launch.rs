//! Launching plans, on a GPU if the machine has one.
#![cfg(feature = "builtin")]

mod common;

use std::time::Duration;

use common::{CHANNELS, ELEMENTS, Tensors, builder, bytes, long_reduction, rotated, rotation};
use tileconv::Operand::{W, X, Y};
use tileconv::tuning::TuneOptions;
use tileconv::{
    BindingError, Bindings, DType, Device, DeviceSpec, Error, Layout, Op, Plan, PlanOptions,
    Problem, Recording, Result, TypedBuffer, bf16, f16,
};

#[track_caller]
fn assert_refused(plan: &Plan, bindings: Bindings<'_>, cause: &str) {
    let Err(Error::Binding(error)) = plan.launch(bindings) else { panic!("accepted: {cause}") };
    assert!(error.to_string().contains(cause), "`{error}` lacks `{cause}`");
}

#[test]
fn one_plan_takes_new_factors_and_streams_at_each_launch() -> Result<()> {
    let dispatcher = common::builtin(DeviceSpec::Auto);
    let (plan, tensors) = (dispatcher.plan(&rotation())?, Tensors::new(dispatcher.device()));
    plan.launch(tensors.bindings())?;
    tensors.assert_y(rotated);

    let stream = dispatcher.device().create_stream()?;
    plan.launch(tensors.bindings().alpha(2.0).beta(3.0).stream(&stream))?;
    stream.synchronize()?;
    tensors.assert_y(|index| 5.0 * rotated(index));
    Ok(())
}

#[test]
fn threads_share_a_plan_that_has_outlived_its_dispatcher() -> Result<()> {
    let plan = common::builtin(DeviceSpec::Auto).plan(&rotation())?;
    std::thread::scope(|scope| {
        for alpha in [1.0, 2.0, 3.0, 4.0] {
            let plan = &plan;
            scope.spawn(move || {
                let tensors = Tensors::new(plan.device());
                plan.launch(tensors.bindings().alpha(alpha)).unwrap();
                tensors.assert_y(|index| alpha * rotated(index));
            });
        }
    });
    Ok(())
}

#[test]
fn a_plan_serves_the_alignment_that_it_was_promised_and_refuses_less() -> Result<()> {
    let dispatcher = common::builtin(DeviceSpec::Auto);
    let promises =
        [(None, 16), (Some(1), 2), (Some(4), 4), (Some(0x7f08), 8), (Some(256), 16), (Some(0), 16)];
    for (alignment, needed) in promises {
        let options = PlanOptions { alignment, ..PlanOptions::default() };
        let plan = dispatcher.plan_with(&rotation(), &options)?;
        assert_eq!(plan.alignment(), needed);
        for offset in [2, 4, 8, 16] {
            let tensors = Tensors::at_offset(dispatcher.device(), offset);
            if offset < needed {
                let remedy = format!("`PlanOptions::alignment` set to {offset}");
                assert_refused(&plan, tensors.bindings(), &remedy);
                tensors.assert_y(|_| f32::NAN);
            } else {
                plan.launch(tensors.bindings())?;
                tensors.assert_y(rotated);
            }
        }
    }
    Ok(())
}

#[test]
fn one_plan_gives_the_same_bits_wherever_its_buffers_lie() -> Result<()> {
    let dispatcher = common::builtin(DeviceSpec::Auto);
    let (device, problem) = (dispatcher.device(), long_reduction());
    let options = PlanOptions { alignment: Some(2), ..PlanOptions::default() };
    let plan = dispatcher.plan_with(&problem, &options)?;
    let values = bytes(problem.bytes(X) as usize / 2, |index| (index as f32).sin());
    let (pool, dw) = (device.allocate(problem.bytes(X) + 16)?, device.allocate(problem.bytes(W))?);
    let workspace = device.allocate(plan.workspace_bytes())?;
    let result = |offset| {
        let x = pool.slice(offset, problem.bytes(X))?;
        x.upload(&values)?;
        plan.launch(Bindings::new(&x, &dw, &x).workspace(&workspace))?;
        dw.to_vec()
    };
    assert_eq!([result(2)?, result(8)?], [result(0)?, result(16)?]);
    Ok(())
}

#[test]
fn a_tuned_choice_yields_to_an_alignment_that_it_cannot_serve() -> Result<()> {
    let dispatcher = common::builtin(DeviceSpec::Auto);
    let loose = PlanOptions { alignment: Some(2), ..PlanOptions::default() };
    let serving = dispatcher.rank(&rotation(), &loose).candidates;
    let mut all = dispatcher.rank(&rotation(), &PlanOptions::default()).candidates.into_iter();
    let wide = all.find(|c| serving.iter().all(|other| other.name != c.name)).unwrap().name;
    let named = PlanOptions { instance: Some(wide.clone()), ..loose.clone() };
    std::assert_matches!(dispatcher.plan_with(&rotation(), &named), Err(Error::Declined { .. }));

    let (instances, time_budget) = (Some(vec![wide.clone()]), Duration::ZERO);
    dispatcher.tune(&rotation(), &TuneOptions { instances, time_budget, ..Default::default() })?;
    assert_eq!(dispatcher.plan(&rotation())?.instance().name(), wide);
    assert_eq!(dispatcher.plan_with(&rotation(), &loose)?.instance(), serving[0].instance);
    Ok(())
}

#[test]
fn a_bias_is_added_and_a_residual_may_be_y_itself() -> Result<()> {
    let dispatcher = common::builtin(DeviceSpec::Auto);
    let plan = dispatcher.plan(&builder().bias().residual().build(Op::Forward)?)?;
    let tensors = Tensors::new(dispatcher.device());
    let bias = dispatcher.device().upload(&bytes(CHANNELS, |channel| channel as f32))?;
    tensors.y.upload(&bytes(ELEMENTS, |index| (index % 7) as f32))?;
    plan.launch(tensors.bindings().bias(&bias).residual(&tensors.y))?;
    tensors.assert_y(|index| rotated(index) + (index % CHANNELS + index % 7) as f32);

    let wide = dispatcher.device().allocate(2 * tensors.y.len())?;
    let shifted = wide.slice(16, tensors.y.len())?;
    let bindings = tensors.bindings().buffer(Y, &wide);
    assert_refused(&plan, bindings.residual(&wide), "bias is not bound");
    assert_refused(&plan, bindings.bias(&bias).residual(&shifted), "it overlaps residual");
    Ok(())
}

#[test]
fn bindings_that_do_not_fit_are_refused_with_nothing_written() -> Result<()> {
    let dispatcher = common::builtin(DeviceSpec::Auto);
    let (plan, tensors) = (dispatcher.plan(&rotation())?, Tensors::new(dispatcher.device()));
    let (good, size) = (tensors.bindings(), tensors.y.len());
    let odd = Tensors::at_offset(dispatcher.device(), 1);
    let other = Device::open(DeviceSpec::Host("sm_80".into()))?;

    assert_refused(&plan, Bindings::default().buffer(X, &tensors.x), "w is not bound");
    assert_refused(&plan, good.bias(&tensors.w), "a bias is bound, but the problem has none");
    let short = tensors.y.slice(0, size - 1)?;
    assert_refused(&plan, good.buffer(Y, &short), "has 1919 bytes, but the plan needs 1920");
    assert_refused(&plan, good.buffer(W, &odd.w), "not a multiple of 2 bytes");
    assert_refused(&plan, good.buffer(X, &other.allocate(size)?), "x belongs to another device");
    assert_refused(&plan, good.stream(&other.create_stream()?), "stream belongs to another");
    assert_refused(&plan, good.buffer(X, &tensors.y), "y is written, but it overlaps x");
    tensors.assert_y(|_| f32::NAN);
    Ok(())
}

#[test]
fn typed_buffers_serve_every_direction_and_refuse_another_type() -> Result<()> {
    let dispatcher = common::builtin(DeviceSpec::Auto);
    let device = dispatcher.device();
    let narrow = |values: &[f32]| Vec::from_iter(values.iter().copied().map(bf16::from_f32));
    let upload = |values: &[f32]| TypedBuffer::from_slice(device, &narrow(values));
    let (x, w, dy) = (upload(&[1.0, 2.0, 3.0])?, upload(&[5.0, 7.0])?, upload(&[1.0, 10.0])?);
    let builder = Problem::builder(DType::Bf16, &[1, 1, 3], &[1, 1, 2]);
    for (op, first, second, expected) in [
        (Op::Forward, &x, &w, [19.0, 31.0].as_slice()),
        (Op::BwdData, &dy, &w, &[5.0, 57.0, 70.0]),
        (Op::BwdWeight, &dy, &x, &[21.0, 32.0]),
    ] {
        let output = dispatcher.plan(&builder.build(op)?)?.compute(first, second)?;
        assert_eq!(output.to_vec()?, narrow(expected));
    }

    let (plan, tensors) = (dispatcher.plan(&rotation())?, Tensors::new(device));
    let other = TypedBuffer::<f16>::zeros(device, ELEMENTS)?;
    let cause = "for x holds fp16, but the problem is in bf16";
    assert_refused(&plan, tensors.bindings().buffer(X, &other), cause);
    assert!(TypedBuffer::<f32>::zeros(device, usize::MAX).is_err());
    Ok(())
}

#[test]
fn tensors_may_be_adjacent_but_not_share_an_element() -> Result<()> {
    let dispatcher = common::builtin(DeviceSpec::Auto);
    let (plan, tensors) = (dispatcher.plan(&rotation())?, Tensors::new(dispatcher.device()));
    let size = tensors.x.len();
    let both = dispatcher.device().allocate(2 * size)?;
    both.upload(&tensors.x.to_vec()?)?;
    let tensors = Tensors { x: both.clone(), y: both.slice(size, size)?, ..tensors };
    assert_refused(
        &plan,
        tensors.bindings().buffer(Y, &both.slice(size - 16, size)?),
        "overlaps x",
    );
    plan.launch(tensors.bindings())?;
    tensors.assert_y(rotated);
    Ok(())
}

#[test]
fn a_workspace_is_checked_and_can_be_done_without() -> Result<()> {
    let dispatcher = common::builtin(DeviceSpec::Auto);
    let (device, problem) = (dispatcher.device(), long_reduction());
    let plan = dispatcher.plan(&problem)?;
    let needed = plan.workspace_bytes();
    assert!(needed > 0 && needed % plan.workspace_alignment() == 0);

    let ones = device.upload(&bytes(problem.bytes(X) as usize / 2, |_| 1.0))?;
    let (dw, spare) = (device.allocate(problem.bytes(W))?, device.allocate(needed + 256)?);
    let bare = Bindings::new(&ones, &dw, &ones);
    assert_refused(&plan, bare, "the workspace is not bound");
    assert_refused(&plan, bare.workspace(&spare.slice(0, needed - 1)?), "but the plan needs");
    assert_refused(&plan, bare.workspace(&spare.slice(128, needed)?), "not a multiple of 256");
    assert_refused(&plan, bare.buffer(W, &spare).workspace(&spare), "overlaps the workspace");

    let options = PlanOptions { workspace_limit: Some(0), ..PlanOptions::default() };
    let frugal = dispatcher.plan_with(&problem, &options)?;
    for (plan, bindings) in [(plan, bare.workspace(&spare)), (frugal, bare)] {
        dw.fill(0xFF)?;
        spare.fill(0xFF)?;
        plan.launch(bindings)?;
        assert_eq!(dw.to_vec()?, bytes(64, |_| 8192.0));
    }
    Ok(())
}

#[test]
fn an_empty_batch_launches_nothing() -> Result<()> {
    let dispatcher = common::builtin(DeviceSpec::Auto);
    let layer = Problem::builder(DType::Fp16, &[0, 8, 4], &[8, 8, 3]);
    let problem = layer.layout(Layout::Nhwc).build(Op::Forward)?;
    let plan = dispatcher.plan(&problem)?;
    assert!(plan.launches().is_empty());
    let w = dispatcher.device().allocate(problem.bytes(W))?;
    let empty = w.slice(16, 0)?;
    plan.launch(Bindings::new(&empty, &w, &empty))
}

#[test]
fn a_recording_runs_its_launches_only_when_replayed() -> Result<()> {
    let dispatcher = common::builtin(DeviceSpec::Auto);
    let (plan, tensors) = (dispatcher.plan(&rotation())?, Tensors::new(dispatcher.device()));
    tensors.y.fill(0)?;
    let launches = [(&plan, tensors.bindings().beta(1.0)); 2];
    let mut recording = Recording::new(dispatcher.device(), launches)?;
    tensors.assert_y(|_| 0.0);
    assert!(!recording.replay(3)?.is_zero());
    tensors.assert_y(|index| 6.0 * rotated(index));

    let other = Device::open(DeviceSpec::host())?;
    let refused = Recording::new(&other, launches).err();
    std::assert_matches!(refused, Some(Error::Binding(BindingError::OtherDevice { .. })));
    Ok(())
}
