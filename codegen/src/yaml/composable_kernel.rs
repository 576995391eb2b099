//! Composable Kernel's words: those that are read as ours, and what does the job of the others.

use tileconv_model::rejection::Field;

use super::sets::{Mapping, Reader};
use super::values;
use crate::declare::Pick;
use crate::{Algorithm, Choice, Shape};

/// Other spellings of our keys.
pub(crate) const SYNONYMS: [(&str, Field); 4] = [
    ("conv_type", Field::Op),
    ("variant", Field::Op),
    ("num_dims", Field::Dims),
    ("ndim_spatial", Field::Dims),
];

/// The key that the vector sizes stand for.
const VECTOR: &str = "vector";
/// The vector sizes of the two inputs and the output, as a triple.
pub(crate) const VECTOR_SIZES: &str = "vector_sizes";
/// The same three sizes, one by one.
pub(crate) const VECTOR_SIZE_KEYS: [&str; 3] = ["vector_size_a", "vector_size_b", "vector_size_c"];

/// Keys that are not read, and what does their job.
const OTHER_KEYS: [(&[&str], &str); 15] = [
    (
        &["specialization", "spec"],
        "every instance serves any filter unless its signature has `filter` and `stride`, so write \
         `filter: 1, stride: 1` for filter1x1_stride1_pad0",
    ),
    (&["dtype_bias", "datatype"], "the signature's `dtype` gives the type of all tensors"),
    (
        &["dtype_acc", "dtype_workspace"],
        "accumulators and partial sums are fp32, and int32 for int8",
    ),
    (&["tile_m", "tile_n", "tile_k"], "write the three parts as one `tile: MxNxK`"),
    (&["tile_output"], "M of `tile` counts a block's output pixels, across rows and images"),
    (
        &[
            "wave_m",
            "wave_n",
            "wave_k",
            "warp_m",
            "warp_n",
            "warp_k",
            "warp_tile_m",
            "warp_tile_n",
            "warp_tile_k",
        ],
        "write the waves of a block as `wave: MxNxK`, and the warp tile as `warp: MxNxK`",
    ),
    (&["block_size"], "`wave` gives the threads of a block: its three parts times the wave size"),
    (
        &["block_per_cu"],
        "the blocks on a compute unit follow from the LDS and registers of `tile` and `pipeline`, \
         and `tileconv list` prints them",
    ),
    (&["num_wave_groups"], "waves share the K loop when the last part of `wave` is 2 or more"),
    (
        &["num_groups_to_merge"],
        "`family: row_stream` merges narrow groups, as many as fit K of its `tile`",
    ),
    (
        &["double_smem_buffer"],
        "`pipeline` decides the LDS buffers: compv4 has two, and async as many as its `stages`",
    ),
    (
        &["epilogue"],
        "each kernel chooses its own way to store, so cshuffle needs no key; an `epilogue` under \
         `signature` names fused arithmetic",
    ),
    (
        &[
            "memory_op",
            "two_stage",
            "streamk_enabled",
            "streamk_persistent",
            "streamk_reduction_strategy",
        ],
        "each plan chooses its own split-K, which adds fp32 partial sums in a second launch, with no \
         atomics; a launch's beta adds to the output",
    ),
    (
        &["pad_m", "pad_n", "pad_k"],
        "every instance serves sizes that are no multiple of its `tile`",
    ),
    (
        &["split_image", "explicit_gemm"],
        "`layout: strided` has 64-bit offsets for large images, and any instance serves a 1x1 layer",
    ),
];

/// Values that are not read, by their key, and what does their job.
const OTHER_VALUES: [(Field, &[&str], &str); 6] = [
    (
        Field::Pipeline,
        &["compv5"],
        "waves share the K loop in any pipeline when the last part of `wave` is 2, so use compv3 \
         with that",
    ),
    (Field::Pipeline, &["compv6"], "mem keeps several tiles in flight, as many as its `stages`"),
    (Field::Pipeline, &["basic_v2", "compv2"], "use basic, which also has one LDS buffer"),
    (
        Field::Pipeline,
        &["comp_async", "basic_async_v1"],
        "async loads straight to LDS, into as many buffers as its `stages`",
    ),
    (
        Field::Pipeline,
        &["wavelet"],
        "only tma, on sm_90a, has waves that only load; else use compv4",
    ),
    (
        Field::Epilogue,
        &["cshuffle"],
        "each kernel chooses its own way to store, so leave the key out",
    ),
];

/// The message for a key of a set that only Composable Kernel has.
pub(super) fn other_key(key: &str) -> Option<String> {
    let (_, instead) = OTHER_KEYS.iter().find(|(keys, _)| keys.contains(&key))?;
    Some(format!("Composable Kernel's key `{key}` is not read: {instead}"))
}

/// The message for a value of `key` that only Composable Kernel has.
pub(super) fn other_value(key: &str, value: &str) -> Option<String> {
    let value = value.to_ascii_lowercase();
    let (.., instead) = OTHER_VALUES
        .iter()
        .find(|(field, values, _)| field.to_string() == key && values.contains(&value.as_str()))?;
    Some(format!("Composable Kernel's {key} `{value}` is not read: {instead}"))
}

impl Reader<'_> {
    /// Reads the vector sizes as `vector`, which is one width for both inputs: the smaller of their
    /// two. The output's size is only checked, since stores take the widest that a problem allows.
    pub(super) fn vector_sizes(&mut self, keys: &mut Mapping<'_>, algorithm: &mut Algorithm) {
        let triple = keys.synonym(VECTOR_SIZES);
        let singles = VECTOR_SIZE_KEYS.map(|key| Some((key, keys.synonym(key)?)));
        let first_single = singles.iter().flatten().next().map(|&(_, node)| node);
        let Some(first) = triple.or(first_single) else { return };
        if !algorithm.family_keys().contains(&VECTOR) {
            let family = &algorithm.family;
            return self.report(first, format!("{family} has no vector sizes; leave them out"));
        }
        if algorithm.options.contains_key(VECTOR) || triple.and(first_single).is_some() {
            return self.report(first, "the vector sizes are given twice; keep only `vector`");
        }

        let picks = match triple {
            Some(node) => {
                let triples = self.choice(VECTOR_SIZES, node, values::shape, true).0.into_iter();
                let inputs = |Shape([a, b, _])| Some(a?.min(b?));
                triples
                    .map(|Pick { value, span }| Pick { value: value.and_then(inputs), span })
                    .collect()
            }
            None => {
                let mut read = |(key, node)| self.choice(key, node, values::number, false).0;
                match singles.map(|single| single.map(&mut read)) {
                    [Some(a), Some(b), _] => {
                        // A size is the smaller of some pair if the other list has one as large.
                        let most =
                            |sizes: &[Pick<u32>]| sizes.iter().filter_map(|pick| pick.value).max();
                        let limit = most(&a).into_iter().chain(most(&b)).min();
                        a.into_iter().chain(b).filter(|pick| pick.value <= limit).collect()
                    }
                    [a, b, _] => a.or(b).unwrap_or_default(),
                }
            }
        };
        if !picks.is_empty() {
            algorithm.options.insert(VECTOR.to_owned(), Choice(picks));
        }
    }
}
