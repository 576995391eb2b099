//! Ranking instances, and explaining why none serves.
#![cfg(feature = "builtin")]

mod common;

use common::{long_reduction, rotation};
use tileconv::{
    Candidate, DType, DeviceSpec, Dispatcher, Error, Instance, Op, PlanOptions, Ranking, Rejection,
    Result,
};
use tileconv_model::rejection::Field;

fn instances(dispatcher: &Dispatcher) -> impl Iterator<Item = &Instance> {
    dispatcher.target().instances.iter().map(|compiled| &compiled.instance)
}

fn named(name: &str) -> PlanOptions {
    PlanOptions { instance: Some(name.to_owned()), ..PlanOptions::default() }
}

#[test]
fn every_instance_answers_and_the_plan_takes_the_fastest() -> Result<()> {
    let dispatcher = common::builtin(DeviceSpec::host());
    let ranking = dispatcher.rank(&rotation(), &PlanOptions::default());
    assert_eq!(ranking.candidates.len() + ranking.declined.len(), instances(&dispatcher).count());
    assert!(ranking.candidates.is_sorted_by_key(|candidate| candidate.estimate().time_us));

    let (plan, best) = (dispatcher.plan(&rotation())?, ranking.best()?);
    assert_eq!(plan.instance(), best.instance);
    assert!(plan.launches().iter().any(|launch| launch.symbol == best.name));
    assert!(plan.launches()[0].arguments.bytes().is_err(), "pointers are bound only at launch");
    Ok(())
}

#[test]
fn equal_estimates_rank_by_name_in_any_order_of_registration() -> Result<()> {
    let dispatcher = common::builtin(DeviceSpec::host());
    let general = dispatcher.plan(&rotation())?.instance().clone();
    // A twin: one kernel under a second, longer name.
    let twin = Instance { groups: Some(1), ..general.clone() };
    for pair in [[&general, &twin], [&twin, &general]] {
        let ranking =
            Ranking::new(pair, &dispatcher.target().arch, &rotation(), &PlanOptions::default());
        let [first, second]: [Candidate<'_>; 2] = ranking.candidates.try_into().unwrap();
        assert_eq!(first.estimate().time_us, second.estimate().time_us);
        assert!(first.name < second.name);
    }
    Ok(())
}

#[test]
fn a_failed_dispatch_lists_the_nearest_instances_first() -> Result<()> {
    let dispatcher = common::builtin(DeviceSpec::host());
    let serves = |instance: &&Instance| instance.op == Op::Forward && instance.dtype == DType::Bf16;
    let near = Instance { groups: Some(2), ..dispatcher.plan(&rotation())?.instance().clone() };
    let others = instances(&dispatcher).filter(|instance| !serves(instance)).chain([&near]);
    let arch = &dispatcher.target().arch;
    let ranking = Ranking::new(others, arch, &rotation(), &PlanOptions::default());

    let Err(Error::NoInstance(error)) = ranking.best() else { panic!("{ranking:?}") };
    let reasons: Vec<_> = error.nearest.iter().map(|(_, reason)| reason.clone()).collect();
    assert_eq!(reasons, [Field::Groups, Field::Dtype, Field::Op].map(Rejection::Signature));
    assert!(error.to_string().contains(&format!("\n  {near}: declared for another groups")));
    Ok(())
}

#[test]
fn a_named_instance_is_the_only_one_asked() -> Result<()> {
    let dispatcher = common::builtin(DeviceSpec::host());
    let ranking = dispatcher.rank(&rotation(), &PlanOptions::default());
    let slowest = ranking.candidates.last().unwrap();
    let plan = dispatcher.plan_with(&rotation(), &named(&slowest.name))?;
    assert_eq!(plan.instance(), slowest.instance);

    let error = dispatcher.plan_with(&long_reduction(), &named(&slowest.name)).unwrap_err();
    std::assert_matches!(error, Error::Declined { reason: Rejection::Signature(Field::Op), .. });
    let error = dispatcher.plan_with(&rotation(), &named("absent")).unwrap_err();
    std::assert_matches!(error, Error::UnknownInstance { .. });
    Ok(())
}

#[test]
fn every_workspace_limit_gets_a_plan_within_it() -> Result<()> {
    let dispatcher = common::builtin(DeviceSpec::host());
    let wanted = dispatcher.plan(&long_reduction())?.workspace_bytes();
    for limit in [0, 1, 255, wanted / 2, wanted - 1, wanted] {
        let options = PlanOptions { workspace_limit: Some(limit), ..PlanOptions::default() };
        assert!(dispatcher.plan_with(&long_reduction(), &options)?.workspace_bytes() <= limit);
    }
    Ok(())
}
