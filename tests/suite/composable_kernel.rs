//! Composable Kernel's words in a set: read where they mean the same, and explained elsewhere.

use tileconv::Instance;
use tileconv_codegen::{Build, Source};

use crate::docs::first_column;
use crate::folder::assert_contains;

const PAGE: &str = include_str!("../../docs/guide/from-composable-kernel.md");

/// The instances of a set with these further keys, or its mistakes.
fn expand(signature: &str, algorithm: &str) -> Result<Vec<Instance>, String> {
    let shapes = "tile: 64x64x32, wave: 2x2x1, warp: 32x32x16";
    let yaml = format!(
        "sets: [{{name: a, signature: {{{signature}}}, algorithm: {{{shapes}, {algorithm}}}}}]"
    );
    let build = Build::new().source(Source::new("a.yaml", &yaml)).target("gfx942");
    let expansion = build.expand().map_err(|error| error.to_string())?.remove(0).expansion;
    let mut instances = Vec::from_iter(expansion.instances.into_iter().map(|each| each.instance));
    instances.sort();
    Ok(instances)
}

#[test]
fn its_spellings_declare_the_same_instances_as_ours() {
    for (theirs, ours) in [
        ("conv_type: bwd_data, layout: nhwgc", "op: bwd_data, layout: nhwc"),
        ("variant: '*', layout: NDHWGC, ndim_spatial: 3", "op: any, dims: 3"),
        ("layout: ngcw, num_dims: 1", "layout: nchw, dims: 1"),
    ] {
        assert_eq!(expand(theirs, ""), Ok(expand(ours, "").unwrap()), "{theirs}");
    }
    for (theirs, ours) in [
        ("pipeline: [basic_v1, compv1]", "pipeline: basic"),
        ("vector_sizes: [4, 8, 8]", "vector: 4"),
        ("vector_sizes: [[8, 8, 1], 8x2x8]", "vector: [8, 2]"),
        ("vector_sizes: any", "vector: any"),
        ("vector_size_a: 8, vector_size_b: 2, vector_size_c: 1", "vector: 2"),
        ("vector_size_a: [1, 8], vector_size_b: [2, 4]", "vector: [1, 2, 4]"),
        ("vector_size_b: 4", "vector: 4"),
        ("vector_size_c: 4", ""),
    ] {
        assert_eq!(expand("", theirs), Ok(expand("", ours).unwrap()), "{theirs}");
    }
}

#[test]
fn a_key_in_two_spellings_or_a_bad_size_is_refused() {
    for (signature, algorithm, cause) in [
        ("op: forward, conv_type: bwd_data", "", "op is given twice"),
        ("conv_type: backward", "", "unknown op `backward`"),
        ("", "vector: 4, vector_sizes: 4x4x4", "given twice"),
        ("", "vector_size_a: 4, vector_sizes: 4x4x4", "given twice"),
        ("", "vector_sizes: [4, 8]", "vector_sizes is `[4, 8]`"),
        ("", "vector_sizes: [16, 16, 8]", "vector is 16; use one of 1, 2, 4, 8"),
        ("", "vector_size_c: wide", "vector_size_c is `wide`"),
        ("", "family: direct, vector_size_a: 4", "direct has no vector sizes"),
    ] {
        assert_contains(&expand(signature, algorithm).unwrap_err(), cause);
    }
}

#[test]
fn every_other_word_of_the_page_gets_its_own_message() {
    let keys = Vec::from_iter(first_column(PAGE, "key"));
    let pipelines = Vec::from_iter(first_column(PAGE, "pipeline"));
    assert!(keys.contains(&"block_per_cu") && pipelines.contains(&"compv5"));
    for key in keys {
        let error = expand("", &format!("{key}: 1")).unwrap_err();
        assert_contains(&error, &format!("Composable Kernel's key `{key}` is not read: "));
    }
    for pipeline in pipelines {
        let error = expand("", &format!("pipeline: [mem, {pipeline}]")).unwrap_err();
        assert_contains(
            &error,
            &format!("Composable Kernel's pipeline `{pipeline}` is not read: "),
        );
    }
    assert_contains(&expand("specialization: default", "").unwrap_err(), "`filter: 1, stride: 1`");
    assert_contains(&expand("epilogue: cshuffle", "").unwrap_err(), "leave the key out");
}
