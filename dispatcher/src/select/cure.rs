//! The instances that are asked in place of one that declined, to find which keys would cure it.
//!
//! Families give no hints. A cure is an instance that was asked, so it is legal and it serves.

use strum::VariantArray;

use crate::model::signature::Signature;
use crate::model::{Architecture, Conv, Family, Pipeline, Triple};
use crate::{Instance, Layout};

/// Instances near `declined` that match the signature of `conv`, those with the least change first.
pub(super) fn nearby(
    declined: &Instance,
    conv: &Conv,
    arch: &Architecture,
) -> impl Iterator<Item = Instance> {
    let signature = Signature::of(conv);
    let fitted = signature.fitted(declined);
    let further = [plain_pipeline(&fitted, arch), general_family(&fitted, arch)];
    let starts = [fitted].into_iter().chain(further.into_iter().flatten());
    let all = starts.flat_map(|start| neighbours(start, conv));
    all.filter(move |instance| signature.check(instance).is_ok())
}

/// `start` itself, and then the instances that differ from it in one key.
fn neighbours(start: Instance, conv: &Conv) -> Vec<Instance> {
    let mut all = vec![start.clone()];
    let mut add = |edit: &dyn Fn(&mut Instance)| {
        let mut edited = start.clone();
        edit(&mut edited);
        all.extend((edited != start).then_some(edited));
    };
    let narrow = |size: u64| u32::try_from(size).unwrap_or(u32::MAX);
    let taps = conv.axes.map(|axis| narrow(axis.filter));
    let dilated = conv.axes.map(|axis| narrow((axis.filter - 1) * axis.dilation + 1));
    add(&|each| each.filter = Some(taps));
    add(&|each| each.filter = Some(dilated));
    add(&|each| each.stride = Some(conv.axes.map(|axis| narrow(axis.stride))));
    for key in tileconv_families::rules(start.family).keys() {
        add(&|each| _ = each.options.remove(key.name));
        // The largest value first, since the widest vector that serves is the fastest.
        for &value in key.values.iter().rev() {
            add(&|each| _ = each.options.insert(key.name.to_owned(), value));
        }
    }
    add(&|each| each.group_width = None);
    let Triple { m, n, k } = start.tile;
    for factor in [2, 4, 8] {
        add(&|each| each.tile = Triple::new(m, n.max(k * factor), k * factor));
    }
    for &layout in Layout::VARIANTS {
        add(&|each| each.layout = layout);
    }
    all
}

/// `instance` with the architecture's default pipeline, if it has one that serves fewer problems.
fn plain_pipeline(instance: &Instance, arch: &Architecture) -> Option<Instance> {
    matches!(instance.pipeline, Pipeline::Async | Pipeline::Tma).then(|| Instance {
        pipeline: arch.default_pipeline,
        scheduler: arch.default_scheduler,
        options: Default::default(),
        ..instance.clone()
    })
}

/// A small instance of the default family, which serves every problem, for the same signature.
fn general_family(instance: &Instance, arch: &Architecture) -> Option<Instance> {
    let family = Family::default();
    let offered = tileconv_families::rules(family).wildcards(arch, instance.dtype, instance.math);
    Some(Instance {
        family,
        tile: Triple::new(64, 64, 32),
        wave: Triple::new(2, 2, 1),
        warp: *offered.warps.first()?,
        pipeline: offered.default_pipeline,
        scheduler: arch.default_scheduler,
        filter: None,
        options: Default::default(),
        ..instance.clone()
    })
}
