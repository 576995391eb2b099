//! The candidates of a declaration on one architecture: the product of its fields' values.

use std::collections::BTreeMap;
use std::fmt::Display;

use strum::VariantArray;
use tileconv_families::family::Key;
use tileconv_model::rejection::Field;
use tileconv_model::{
    Architecture, DType, Family, Illegal, Instance, Layout, Math, Op, TensorType, Triple,
};

use crate::diagnostic::joined;
use crate::{Choice, Declaration, Shape, Signature, Span, Window};

/// A value that a declaration writes out.
#[derive(Clone, Debug)]
pub(super) struct Written {
    pub field: Field,
    /// The value's position in the field's list.
    pub index: usize,
    pub text: String,
    pub span: Option<Span>,
}

/// The distinct values of a field in order, each with the written values that stand for it.
type Values<V> = Vec<(V, Vec<Written>)>;

/// Resolves a choice. `meaning` gets none for a wildcard.
fn resolve<T: Display, V: Ord + Clone>(
    field: Field,
    choice: &Choice<T>,
    omitted: Vec<V>,
    meaning: impl Fn(Option<&T>) -> Vec<V>,
) -> Values<V> {
    if choice.is_omitted() {
        return omitted.into_iter().map(|value| (value, Vec::new())).collect();
    }
    let (mut values, mut positions) = (Values::new(), BTreeMap::new());
    for (index, pick) in choice.0.iter().enumerate() {
        let written = pick.value.as_ref().map(|value| Written {
            field,
            index,
            text: value.to_string(),
            span: pick.span.clone(),
        });
        for value in meaning(pick.value.as_ref()) {
            let position = *positions.entry(value.clone()).or_insert(values.len());
            if position == values.len() {
                values.push((value, Vec::new()));
            }
            let sources: &mut Vec<Written> = &mut values[position].1;
            if sources.last().is_none_or(|last| last.index != index) {
                sources.extend(written.clone());
            }
        }
    }
    values
}

/// A field whose wildcard ranges over `all`.
fn listed<T: Display + Ord + Copy>(
    field: Field,
    choice: &Choice<T>,
    all: &[T],
    default: T,
) -> Values<T> {
    resolve(field, choice, vec![default], |value| value.map_or(all.to_vec(), |&value| vec![value]))
}

fn words<T>(field: Field, choice: &Choice<T>, default: T) -> Values<T>
where
    T: Display + Ord + Copy + VariantArray,
{
    listed(field, choice, T::VARIANTS, default)
}

/// A field that run time decides unless it is written out.
fn optional<T: Display + Ord + Clone>(field: Field, choice: &Choice<T>) -> Values<Option<T>> {
    resolve(field, choice, vec![None], |value| vec![value.cloned()])
}

/// Each combination of `dtype` and the types of single tensors, as an instance holds it.
fn types(signature: &Signature) -> Values<(DType, [TensorType; 3])> {
    let shared = listed(Field::Dtype, &signature.dtype, &DType::WIDE, DType::Fp16);
    let mut all = Values::from_iter(
        shared.into_iter().map(|(dtype, written)| ((dtype, [TensorType::Shared; 3]), written)),
    );
    let choices = [&signature.dtype_in, &signature.dtype_wei, &signature.dtype_out];
    for (place, (field, choice)) in Field::TENSOR_TYPES.into_iter().zip(choices).enumerate() {
        let values = resolve(field, choice, vec![TensorType::Shared], |value| {
            vec![value.map_or(TensorType::Any, |&dtype| TensorType::Own(dtype))]
        });
        for ((dtype, mut tensors), written) in std::mem::take(&mut all) {
            for (value, also) in &values {
                tensors[place] = *value;
                all.push(((dtype, tensors), [written.as_slice(), also].concat()));
            }
        }
    }
    for (types, _) in &mut all {
        *types = TensorType::normalized(types.0, types.1);
    }
    all
}

fn shapes(field: Field, choice: &Choice<Shape>, mut offered: Vec<Triple>) -> Values<Triple> {
    if offered.is_empty() {
        // One candidate, so that the family's rules get to say why there can be none.
        offered.push(UNIT);
    }
    resolve(field, choice, offered.clone(), |shape| match shape {
        Some(shape) if shape.triple().is_some() => vec![shape.fill(UNIT)],
        Some(shape) => offered.iter().map(|&triple| shape.fill(triple)).collect(),
        None => offered.clone(),
    })
}

const UNIT: Triple = Triple::new(1, 1, 1);

/// An instance whose filter and stride are still as written, since they depend on its dims.
#[derive(Clone)]
struct Candidate {
    instance: Instance,
    filter: Option<Window>,
    stride: Option<Window>,
}

impl Candidate {
    /// Gives the instance its filter and stride, and checks that it is legal on `arch`.
    fn judge(&mut self, arch: &Architecture) -> Result<(), Illegal> {
        let (instance, filter, stride) =
            (&mut self.instance, self.filter.take(), self.stride.take());
        let illegal =
            |rule, fields: &[_], message| Illegal { rule, fields: fields.into(), message };
        let dims = instance.dims;
        let axes = |field, window: Window| {
            window.axes(dims as usize).ok_or_else(|| {
                let message = format!(
                    "{field} {window} has {} axes, but dims is {dims}; write one size, or {dims}",
                    window.0.len()
                );
                illegal("axes", &[field, Field::Dims], message)
            })
        };
        instance.filter = filter.map(|window| axes(Field::Filter, window)).transpose()?;
        instance.stride = stride.map(|window| axes(Field::Stride, window)).transpose()?;

        let counts = [(Field::Groups, instance.groups), (Field::GroupWidth, instance.group_width)];
        if let Some(&(field, _)) = counts.iter().find(|(_, count)| *count == Some(0)) {
            return Err(illegal("range", &[field], format!("{field} is 0; use 1 or more")));
        }
        for &Key { name, values } in tileconv_families::rules(instance.family).keys() {
            if let Some(value) = instance.options.get(name).filter(|value| !values.contains(value))
            {
                let message = format!("{name} is {value}; use one of {}", joined(values, ", "));
                return Err(illegal("range", &[Field::Key(name)], message));
            }
        }
        tileconv_families::kernel(instance, arch).map(drop)
    }
}

/// One value of a declaration's field, and how it is put into a candidate.
struct Step {
    apply: Box<dyn Fn(&mut Candidate)>,
    written: Vec<Written>,
}

/// The candidates that share a family, a dtype and a math, which decide what wildcards offer.
pub(super) struct Space {
    start: Candidate,
    /// What the declaration wrote for the family, the element type and the math.
    written: Vec<Written>,
    axes: Vec<(Field, Vec<Step>)>,
}

impl Space {
    /// Every space of a declaration.
    pub fn all(declaration: &Declaration, arch: &Architecture) -> Vec<Self> {
        let Declaration { signature, algorithm, .. } = declaration;
        let mut spaces = Vec::new();
        for family in words(Field::Family, &algorithm.family, Family::default()) {
            for dtype in types(signature) {
                for math in words(Field::Math, &signature.math, Math::default()) {
                    let mut space = Self::new(declaration, arch, family.0, dtype.0, math.0);
                    space.written = [family.1.as_slice(), &dtype.1, &math.1].concat();
                    spaces.push(space);
                }
            }
        }
        spaces
    }

    fn new(
        declaration: &Declaration,
        arch: &Architecture,
        family: Family,
        (dtype, dtypes): (DType, [TensorType; 3]),
        math: Math,
    ) -> Self {
        let offered = tileconv_families::rules(family).wildcards(arch, dtype, math);
        let instance = Instance {
            op: Op::Forward,
            dtype,
            dtypes,
            math,
            layout: Layout::Nhwc,
            dims: 2,
            groups: None,
            filter: None,
            stride: None,
            group_width: None,
            epilogue: None,
            family,
            tile: UNIT,
            wave: UNIT,
            warp: UNIT,
            pipeline: offered.default_pipeline,
            scheduler: arch.default_scheduler,
            options: BTreeMap::new(),
        };
        let Instance { op, layout, dims, pipeline, scheduler, .. } = instance;
        let start = Candidate { instance, filter: None, stride: None };
        let mut space = Self { start, written: Vec::new(), axes: Vec::new() };

        macro_rules! axis {
            ($field:ident, $($place:ident).+, $values:ident($($argument:expr),+)) => {
                let values = $values(Field::$field, $($argument),+);
                space.push(Field::$field, values, |candidate, value| candidate.$($place).+ = value);
            };
        }
        let Signature { groups, filter, stride, group_width, .. } = &declaration.signature;
        let Declaration { signature, algorithm, .. } = declaration;
        axis!(Op, instance.op, words(&signature.op, op));
        axis!(Layout, instance.layout, words(&signature.layout, layout));
        axis!(Dims, instance.dims, listed(&signature.dims, &[1, 2, 3], dims));
        axis!(Groups, instance.groups, optional(groups));
        axis!(Filter, filter, optional(filter));
        axis!(Stride, stride, optional(stride));
        axis!(GroupWidth, instance.group_width, optional(group_width));
        axis!(Epilogue, instance.epilogue, optional(&signature.epilogue));
        axis!(Tile, instance.tile, shapes(&algorithm.tile, offered.tiles));
        axis!(Wave, instance.wave, shapes(&algorithm.wave, offered.waves));
        axis!(Warp, instance.warp, shapes(&algorithm.warp, offered.warps));
        axis!(Pipeline, instance.pipeline, words(&algorithm.pipeline, pipeline));
        axis!(Scheduler, instance.scheduler, words(&algorithm.scheduler, scheduler));
        for &Key { name, values } in tileconv_families::rules(family).keys() {
            if let Some(choice) = algorithm.options.get(name).filter(|choice| !choice.is_omitted())
            {
                let values = listed(Field::Key(name), choice, values, 0);
                space.push(Field::Key(name), values, move |candidate, value| {
                    candidate.instance.options.insert(name.to_owned(), value);
                });
            }
        }
        space
    }

    fn push<V: Clone + 'static>(
        &mut self,
        field: Field,
        values: Values<V>,
        set: impl Fn(&mut Candidate, V) + Copy + 'static,
    ) {
        let step = |(value, written): (V, _)| Step {
            apply: Box::new(move |candidate| set(candidate, value.clone())),
            written,
        };
        self.axes.push((field, values.into_iter().map(step).collect()));
    }

    /// The number of candidates.
    pub fn len(&self) -> u128 {
        self.sizes().fold(1, |product, (_, size)| product.saturating_mul(size as u128))
    }

    /// How many values each field has.
    pub fn sizes(&self) -> impl Iterator<Item = (Field, usize)> {
        self.axes.iter().map(|(field, steps)| (*field, steps.len()))
    }

    /// The candidates' family, dtype and math.
    pub fn key(&self) -> (Family, DType, Math) {
        let Instance { family, dtype, math, .. } = self.start.instance;
        (family, dtype, math)
    }

    /// Each candidate, the rule that it breaks and its written values. The last field changes fastest.
    pub fn judge(
        &self,
        arch: &Architecture,
    ) -> impl Iterator<Item = (Instance, Option<Illegal>, Vec<&Written>)> {
        (0..self.len() as usize).map(|mut rest| {
            let (mut candidate, mut written) = (self.start.clone(), Vec::from_iter(&self.written));
            for (_, steps) in self.axes.iter().rev() {
                let step = &steps[rest % steps.len()];
                rest /= steps.len();
                (step.apply)(&mut candidate);
                written.extend(&step.written);
            }
            let illegal = candidate.judge(arch).err();
            (candidate.instance, illegal, written)
        })
    }
}
