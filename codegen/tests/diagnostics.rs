//! What users are told about mistaken files.

use expect_test::expect_file;
use tileconv_codegen::{Build, Error, SetRegistry, Source};

/// The line, the column and the message of every mistake, on gfx942.
fn mistakes(yaml: &str) -> Vec<(usize, usize, String)> {
    match Build::new().source(Source::new("sets.yaml", yaml)).target("gfx942").expand() {
        Err(Error::Declarations(found)) => Vec::from_iter(found.as_slice().iter().map(|mistake| {
            let span = mistake.span.as_ref().unwrap();
            (span.line, span.column, mistake.message.clone())
        })),
        other => panic!("{other:?} from\n{yaml}"),
    }
}

#[track_caller]
fn assert_mistakes(yaml: &str, expected: &[(usize, usize, &str)]) {
    let found = mistakes(yaml);
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    for ((line, column, message), &(wanted_line, wanted_column, part)) in found.iter().zip(expected)
    {
        assert!(
            (*line, *column) == (wanted_line, wanted_column) && message.contains(part),
            "{found:#?}"
        );
    }
}

/// A set whose `algorithm` lines start at line 4, column 5.
fn with_algorithm(lines: &[&str]) -> String {
    format!("sets:\n- name: a\n  algorithm:\n    {}\n", lines.join("\n    "))
}

#[test]
fn mistakes_of_form_match_their_golden_file() {
    let source = Source::new("mistakes.yaml", include_str!("golden/mistakes.yaml"));
    let found = SetRegistry::from_yaml(&source).unwrap_err();
    expect_file!["golden/mistakes.txt"].assert_eq(&format!("{found}\n"));
}

#[test]
fn a_bare_star_is_told_to_take_quotes() {
    for (line, column) in [("warp: *", 11), ("wave: [2, 2, *]", 18), ("tile: *x64x32", 11)] {
        assert_mistakes(&with_algorithm(&[line]), &[(4, column, "quote the wildcard")]);
    }
}

#[test]
fn a_value_that_is_legal_nowhere_is_named_though_the_set_has_instances() {
    let yaml = with_algorithm(&["tile: [64x64x32, 100x64x32]", "wave: 2x2x1", "warp: 32x32x16"]);
    assert_mistakes(&yaml, &[(4, 22, "tile 100x64x32 is legal nowhere in set `a`; on gfx942")]);
}

#[test]
fn an_empty_set_blames_each_guilty_field_and_no_other() {
    let yaml = with_algorithm(&["tile: 64x64x32", "wave: 2x2x1", "warp: 7x7x7", "pipeline: async"]);
    assert_mistakes(&yaml, &[(6, 11, "warp 7x7x7"), (7, 15, "pipeline async")]);
}

#[test]
fn mistakes_of_form_and_of_legality_come_together() {
    let yaml = with_algorithm(&["tile: 64x64", "colour: red", "warp: 0x32x16"]);
    let expected = [(4, 11, "MxNxK"), (5, 5, "unknown key `colour`"), (6, 11, "use 1 to 1024")];
    assert_mistakes(&yaml, &expected);
    assert_mistakes(&format!("\u{feff}{}", yaml.replace('\n', "\r\n")), &expected);
}

#[test]
fn a_listed_architecture_must_exist_and_get_instances() {
    let yaml = "sets:\n- name: a\n  arch: [gfx942, gfx1201, gfx943]\n  signature: {dtype: fp32, math: tf32}";
    assert_mistakes(yaml, &[(3, 18, "comes out empty there"), (3, 27, "did you mean `gfx942`")]);
}

#[test]
fn a_filter_must_have_as_many_axes_as_dims() {
    let yaml = "sets:\n- name: a\n  signature: {dims: 3, stride: 1x2}";
    assert_mistakes(yaml, &[(3, 32, "stride 1x2 has 2 axes, but dims is 3")]);
}

#[test]
fn a_huge_set_is_refused_with_its_count_and_causes() {
    let numbers = Vec::from_iter(1..=1000);
    let yaml = format!(
        "sets:\n- name: a\n  signature: {{op: any, groups: {numbers:?}, group_width: {numbers:?}}}\n  \
         algorithm: {{tile: 64x64x32, wave: 2x2x1, warp: 32x32x16}}"
    );
    let message = "3000000 candidates on gfx942, above the limit of 20000; narrow groups (1000 \
                   values), group_width (1000 values), op (3 values)";
    assert_mistakes(&yaml, &[(2, 9, message)]);
}

#[test]
fn files_without_sets_say_so() {
    for yaml in ["", "# nothing\n", "version: 1"] {
        assert_mistakes(yaml, &[(1, 1, "declares nothing")]);
    }
    assert_mistakes("sets: []", &[(1, 7, "an empty list")]);
    assert_mistakes("version: 2\nkernels: []", &[(1, 10, "only 1 is read")]);
}

#[test]
fn extreme_numbers_are_mistakes_or_instances_but_never_a_panic() {
    let numbers = ["0", "1", "3", "1024", "1025", "4294967295", "4294967296", "-2", "1.5"];
    let mut outcomes = [0, 0];
    for (family, number) in
        ["implicit_gemm", "any"].into_iter().flat_map(|f| numbers.map(|n| (f, n)))
    {
        let signatures = ["dims", "groups", "filter", "stride", "group_width"].map(|key| {
            format!("signature: {{{key}: {number}}}, algorithm: {{family: {family}, wave: 2x2x1}}")
        });
        let algorithms = ["tile", "wave", "warp"].map(|key| {
            format!("algorithm: {{family: {family}, {key}: [{number}, {number}, {number}]}}")
        });
        for body in signatures.iter().chain(&algorithms) {
            let source = Source::new("sets.yaml", &format!("sets: [{{name: a, {body}}}]"));
            match Build::new().source(source).target("sm_80").expand() {
                Ok(_) => outcomes[0] += 1,
                Err(Error::Declarations(_)) => outcomes[1] += 1,
                Err(other) => panic!("{other} from {body}"),
            }
        }
    }
    assert!(outcomes.iter().all(|&count| count > 0), "{outcomes:?}");
}
