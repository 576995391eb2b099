//! The kinds of problem on which the conformance harness checks every instance.

use strum::VariantArray;
use tileconv::check::Data;
use tileconv::{DType, Instance, Math, Op};

/// What the parts of a tile count. Families differ, so the harness tries each reading and keeps
/// those that the instance accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray)]
pub enum Reading {
    /// The three sides of the matrix product of one group.
    Product,
    /// Positions along rows, channels over several groups, and the width of a group.
    Groups,
    /// Positions along rows, and channels that are each a group.
    Depthwise,
}

/// How the sizes of a problem compare with a tile's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray)]
pub enum Fit {
    /// The sizes leave part of the tile empty.
    Below,
    /// The sizes fill the tile.
    At,
    /// The sizes spill into a second tile.
    Above,
}

/// Something about a problem that takes its own path through a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray)]
pub enum Feature {
    /// Padding that differs between the two sides.
    UnevenPadding,
    /// Padding wider than the filter, so that some outputs see nothing else.
    WidePadding,
    /// Dilation.
    Dilation,
    /// A stride, at times larger than the filter.
    Stride,
    /// More or fewer output than input channels in a group.
    Multiplier,
    /// Fewer spatial dimensions than the instance serves.
    FewerDims,
    /// Tensors with gaps.
    Gaps,
    /// An input that overlaps itself.
    Overlap,
    /// Pointers aligned only to their element.
    Misaligned,
    /// An alpha other than 1, without beta.
    Scale,
    /// A beta other than 0, perhaps with an alpha.
    Bilinear,
    /// Any terms of the standard epilogue: an activation in forward, and its derivative in
    /// backward-data.
    Epilogue,
    /// A bias, perhaps a scale, and an activation that only clamps.
    Clamp,
    /// Sums of y. In backward-weight, the gradient of a bias.
    Sums,
    /// An fp32 dw.
    Widened,
    /// A transposed convolution, with output padding.
    Transposed,
    /// A reduction long enough to be split.
    LongReduction,
    /// A long reduction without workspace.
    NoWorkspace,
    /// A split other than the one that the instance would take.
    OtherSplit,
    /// Images of one or two pixels.
    Tiny,
    /// An empty batch.
    Empty,
}

impl Feature {
    /// Whether the feature also occurs by chance beside other features.
    pub fn mixes(self) -> bool {
        use Feature::{Clamp, Empty, LongReduction, NoWorkspace, OtherSplit, Sums, Tiny, Widened};
        !matches!(
            self,
            Sums | Widened | Clamp | LongReduction | NoWorkspace | OtherSplit | Tiny | Empty
        )
    }
}

/// A demand on one problem. What it leaves open is drawn at random.
#[derive(Clone, Copy, Debug)]
pub struct Scenario {
    /// How all sizes fit the tile. With `None`, each size has its own fit.
    pub fit: Option<Fit>,
    /// The features that the problem must have.
    pub features: &'static [Feature],
    /// The kind of values in the tensors.
    pub data: Data,
}

impl Scenario {
    /// A plain problem with one fit.
    pub fn fitting(fit: Fit) -> Self {
        Self { fit: Some(fit), features: &[], data: Data::Integers }
    }

    /// Whether the scenario is best met by a problem with a split-K reduction.
    pub fn seeks_split(self) -> bool {
        self.features.contains(&Feature::LongReduction)
    }

    /// Whether the scenario is best met by a problem that can be split in several ways.
    pub fn seeks_other_split(self) -> bool {
        self.features.contains(&Feature::OtherSplit)
    }

    /// What the scenario's problem may cost the reference: little, unless size is the point.
    pub fn most_multiply_adds(self) -> f64 {
        match self.data {
            _ if self.fit.is_some() => 2e7,
            Data::Integers | Data::Random if self.seeks_split() => 2e7,
            Data::Integers | Data::Random => 6e6,
            _ if self.seeks_split() => 6e6,
            _ => 2e6,
        }
    }

    /// Each feature on integers; then rounding, subnormals, NaN and infinity.
    pub fn varied(instance: &Instance) -> impl Iterator<Item = Self> {
        use Feature::{Bilinear, Clamp, Epilogue, LongReduction, OtherSplit};
        use Feature::{Scale, Stride, Sums, UnevenPadding, Widened};
        let exact = Feature::VARIANTS.chunks(1).map(|feature| (feature, Data::Integers));
        let others: [(&[Feature], Data); _] = [
            (&[LongReduction, Bilinear, Epilogue], Data::Integers),
            (&[], Data::Random),
            (&[Epilogue], Data::Random),
            (&[Bilinear, Epilogue], Data::Random),
            (&[LongReduction], Data::Random),
            (&[Sums, Widened, Clamp], Data::Random),
            (&[Sums], Data::OneNonFinite),
            (&[], Data::Subnormal),
            (&[OtherSplit], Data::OneNonFinite),
            (&[UnevenPadding], Data::NonFinite),
            (&[Stride, Bilinear, Epilogue], Data::NonFinite),
            (&[Stride], Data::Masked),
            (&[Clamp], Data::Masked),
            (&[UnevenPadding], Data::Infinities),
            (&[LongReduction, OtherSplit, Bilinear, Epilogue], Data::Infinities),
            (&[], Data::SignedInfinities),
            (&[Scale, Clamp], Data::SignedInfinities),
            (&[Bilinear, Epilogue], Data::SignedInfinities),
            (&[], Data::NonFiniteWeights),
            (&[Scale, Clamp], Data::NonFiniteWeights),
            (&[Stride, Bilinear, Epilogue], Data::NonFiniteWeights),
            (&[], Data::Large),
            (&[LongReduction], Data::Large),
            (&[Scale, Clamp], Data::Large),
        ];
        let all = exact.chain(others).map(|(features, data)| Self { fit: None, features, data });
        all.filter(|scenario| scenario.concerns(instance))
    }

    fn concerns(self, instance: &Instance) -> bool {
        let is_byte = instance.dtype.is_byte();
        match self.data {
            _ if is_byte && self.features.contains(&Feature::Sums) => false,
            Data::Large => is_byte,
            data if instance.dtype.is_integer()
                && !matches!(data, Data::Integers | Data::Random) =>
            {
                false
            }
            _ if self.features == [Feature::Widened] => {
                instance.op == Op::BwdWeight && instance.dtype != DType::Fp32
            }
            _ if self.features.contains(&Feature::Sums) && instance.epilogue.is_some() => false,
            Data::NonFiniteWeights => instance.op != Op::BwdWeight,
            // Matrix units may flush the subnormals of bf16 and TF32, which are below 1.2e-38.
            Data::Subnormal => instance.dtype != DType::Bf16 && instance.math == Math::Exact,
            _ => true,
        }
    }
}
