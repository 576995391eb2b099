//! The language of epilogues: its mistakes, its limits, and its translation to C++.

use std::fmt::Write;
use std::process::Command;

use fastrand::Rng;
use tileconv::DType;
use tileconv_check::interval::{Interval, evaluate};
use tileconv_codegen::{Build, DeclaredEpilogue, Epilogue, InputKind, SetRegistry, Source};
use tileconv_families::{epilogue::functor, interface};

use crate::folder::{Folder, assert_contains, printed};

const UNARY: [&str; 13] = [
    "-", "abs", "sqrt", "exp", "ln", "sin", "cos", "tanh", "erf", "relu", "sigmoid", "silu", "gelu",
];

fn declare(output: &str) -> Epilogue {
    Epilogue::new("e", output).input("a", InputKind::Channel).input("b", InputKind::Tensor)
}

fn reference(epilogue: DeclaredEpilogue, [acc, a, b]: [f32; 3]) -> Interval {
    let definition = epilogue.definition();
    evaluate(&definition.nodes, tileconv::DType::Fp32, Interval::exact(acc), |input| [a, b][input])
        [definition.output.node]
}

fn number(rng: &mut Rng, depth: u32) -> String {
    if depth == 0 {
        return rng.choice(["acc", "acc", "a", "b", "0", "2", "0.3", "1e-3"]).unwrap().into();
    }
    let [p, q, s] = [depth - 1, rng.u32(..depth), rng.u32(..depth)].map(|depth| number(rng, depth));
    match rng.u8(..9) {
        0..3 => format!("({p} {} {q})", rng.choice(["+", "-", "*", "/"]).unwrap()),
        3..6 => format!("{}({p})", rng.choice(UNARY).unwrap()),
        6 => format!("{}({p}, {q})", rng.choice(["min", "max"]).unwrap()),
        7 => format!("({{ let a = {p}; a * {q} + {s} }})"),
        _ => {
            let compare = rng.choice(["<", "<=", ">", ">=", "==", "!="]).unwrap();
            let more = rng.choice(["", " && a > 0", " || !(b < 0)"]).unwrap();
            format!("(if {q} {compare} {s}{more} {{ {p} }} else {{ {s} }})")
        }
    }
}

fn value(rng: &mut Rng) -> f32 {
    const SPECIAL: [f32; 8] =
        [0.0, -0.0, 1.0, 2.0, f32::MAX, f32::INFINITY, -f32::INFINITY, f32::NAN];
    match rng.u8(..16) {
        0 => rng.choice(SPECIAL).unwrap(),
        1 => f32::from_bits(rng.u32(..)),
        2 => 200.0 * rng.f32() - 100.0,
        _ => 6.0 * rng.f32() - 3.0,
    }
}

/// The bits that the C++ functor of each epilogue gives for each of `values`, a line for each.
fn run_translations(epilogues: &[DeclaredEpilogue], values: &[[f32; 3]]) -> String {
    let mut text = "#include \"isa/target.hpp\"\n#include \"common/functions.hpp\"
        extern \"C\" int printf(const char*, ...);
        using namespace tileconv;
        struct Values {
          u32 bits[3];
          template <class T> f32 channel(int input) const { return bit_cast<f32>(bits[1 + input]); }
          template <class T> f32 tensor(int input) const { return channel<T>(input); }
        };
        Values all[] = {\n"
        .to_owned();
    for [acc, a, b] in values.iter().map(|values| values.map(f32::to_bits)) {
        writeln!(text, "{{{{{acc}u, {a}u, {b}u}}}},").unwrap();
    }
    text += "};\n";
    let mut functions = String::new();
    for (number, &epilogue) in epilogues.iter().enumerate() {
        writeln!(text, "namespace e{number} {{\n{}}}", functor(epilogue, DType::Fp32)).unwrap();
        write!(functions, "e{number}::DeclaredEpilogue::apply<Values>, ").unwrap();
    }
    text += &format!(
        "f32 (*translations[])(f32, const Values&) = {{{functions}}};
        int main() {{
          for (auto apply : translations) for (const Values& one : all)
            printf(\"%u\\n\", bit_cast<u32>(apply(bit_cast<f32>(one.bits[0]), one)));
        }}"
    );
    let folder = Folder::empty();
    folder.write_templates();
    folder.write(&format!("hip/{}", interface::HEADER), interface::header());
    folder.write("all.cpp", text);
    // GPUs fuse multiplies with adds, and so does this compiler where the CPU can.
    let flags = "-std=c++20 -O2 -march=native -ffp-contract=fast -DTILECONV_HOST \
                 -DTILECONV_WAVE_SIZE=32 -I hip all.cpp -o all";
    printed(Command::new("c++").args(flags.split_whitespace()).current_dir(&folder.0));
    printed(&mut Command::new(folder.path("all")))
}

#[test]
fn translations_lie_within_the_reference_s_narrow_bounds() {
    let mut rng = Rng::with_seed(18);
    let mut texts = Vec::from(UNARY.map(|function| format!("{function}(acc)")));
    texts.extend((0..150).map(|case| number(&mut rng, 1 + case % 4)));
    let epilogues = Vec::from_iter(texts.iter().map(|text| declare(text).build().unwrap()));
    let values = Vec::from_iter((0..1500).map(|_| [(); 3].map(|()| value(&mut rng))));

    let (results, mut narrow) = (run_translations(&epilogues, &values), 0);
    let mut results = results.lines().map(|bits| f32::from_bits(bits.parse().unwrap()));
    for (&epilogue, text) in epilogues.iter().zip(&texts) {
        for &values in &values {
            let (result, bound) = (results.next().unwrap(), reference(epilogue, values));
            assert!(
                bound.contains(result.into()),
                "{text} of {values:?} is {result}, not {bound:?}"
            );
            let is_wide = bound.high - bound.low > 1e-4 * (1.0 + bound.low.abs());
            narrow += usize::from(!is_wide);
        }
    }
    let all = epilogues.len() * values.len();
    assert!(10 * narrow > 9 * all, "only {narrow} of {all} bounds are narrow");
}

/// The translation and the reference share the parser, so Rust itself is the judge of that.
#[test]
fn expressions_mean_what_they_mean_in_rust() {
    macro_rules! same {
        (|$acc:ident, $a:ident, $b:ident| $($body:expr),+) => {$(
            let epilogue = declare(stringify!($body)).build().unwrap();
            for values in [[1.5, -2.0, 0.25], [-2.0, -2.0, 3.0], [-3.0, 0.5, 0.5], [f32::NAN, 1.0, 2.0]] {
                let [$acc, $a, $b] = values.map(f64::from);
                let bound = reference(epilogue, values);
                assert!(bound.contains($body), "{} of {values:?}: {bound:?}", stringify!($body));
            }
        )+};
    }
    let (sigmoid, clamp) = (|x: f64| 1.0 / (1.0 + (-x).exp()), f64::clamp);
    let (relu, silu) = (|x| clamp(x, 0.0, f64::INFINITY), |x| x * sigmoid(x));
    let [gelu, gelu_tanh, hardswish] = {
        use tileconv::Activation::{Gelu, GeluTanh, Hardswish};
        [Gelu, GeluTanh, Hardswish].map(|activation| {
            let epilogue = tileconv_model::conv::Epilogue { activation, ..Default::default() };
            move |x| tileconv_check::standard::activate(epilogue, x)
        })
    };
    let leaky_relu = |x: f64, slope| if x < 0.0 { x * slope } else { x };
    same!(
        |acc, a, b| acc - a - b / 2.0 * -a,
        gelu_tanh(acc) + hardswish(a) + leaky_relu(acc, b),
        {
            let a = acc + a;
            let b = {
                let a = b;
                a * a
            };
            a - b
        },
        if acc < a {
            b
        } else if acc >= b {
            a
        } else {
            7.0
        },
        if acc <= a || acc > b && a != b { 1.0 } else { 2.0 },
        if !(acc == a || a > b) { 1.0 } else { 2.0 },
        clamp(acc, a, b) + relu(acc) + sigmoid(a) * silu(b) - gelu(acc)
    );
}

#[test]
fn junk_is_parsed_or_refused_without_a_panic() {
    let words = Vec::from_iter(
        "acc a b 1 0.5 1e99 0x1 1u8 ( ) { } , ; + - * / < > = == ! && || | . .. let if else as \
         return match loop sin min clamp \" ' // /* */ # \\ é \n \0 :: [ ] r#a _ mut"
            .split(' '),
    );
    let (mut rng, mut accepted) = (Rng::with_seed(18), 0);
    for _ in 0..3000 {
        let mut text = number(&mut rng, 2);
        for _ in 0..rng.u8(1..4) {
            let at = text.floor_char_boundary(rng.usize(..=text.len()));
            let end = text.floor_char_boundary(at + rng.usize(..3));
            text.replace_range(at..end, &format!(" {} ", rng.choice(&words).unwrap()));
        }
        let yaml = format!(
            "epilogues: {{e: {{inputs: {{a: scalar, b: scalar}}, output: {}}}}}\nsets: [{{name: s}}]",
            serde_json::json!(text)
        );
        match SetRegistry::from_yaml(&Source::new("junk.yaml", &yaml)) {
            Ok(_) => accepted += 1,
            Err(mistakes) => assert_contains(&mistakes.to_string(), "junk.yaml:1:"),
        }
    }
    assert!((1..1500).contains(&accepted), "{accepted}");
}

#[test]
fn large_and_deep_expressions_are_refused() {
    let refusal = |text: String| declare(&text).build().unwrap_err().to_string();
    assert_contains(&refusal("(".repeat(1 << 20)), "above the limit of 4096");
    assert_contains(&refusal("(".repeat(2000) + &")".repeat(2000)), "limit of 16");
    assert_contains(&refusal("-".repeat(4000) + "a"), "limit of 512 tokens");
    // The deepest recursions that the limits let through.
    for link in ["& ", "* ", "a = ", "| | ", "return ", "if ", "a as a < ", "let a = ", "break "] {
        let count = 511 / link.split_whitespace().count();
        assert!(!refusal(link.repeat(count) + "a").contains("limit"), "{link}");
    }
    declare(&("-".repeat(511) + "a")).build().unwrap();
}

#[test]
fn mistakes_are_reported_where_they_are_written() {
    let yaml = "epilogues:
  plain: { output: acc + bais, inputs: { bias: channel } }
  quoted: { output: \"1 + sine(acc)\" }
  block:
    output: |-
      -acc +
        (acc > 0)
  folded:
    output: let v = acc;
      if v > 0 { v }
  short: { output: acc * }
  names: { output: acc, inputs: { w: scalar, fn: scalar, A: scalar } }
  kinds: { output: acc, inputs: { a: chanel, b: { kind: tensor, dtype: fp61 } } }
  sums: { output: acc, sums: { sum: { of: output, per: tensor } } }
  further: { output: acc, outputs: { a: \"min(output)\", b: acc.abs(), c: 1e40, d: acc % 2 } }
  fine: { output: acc }
sets:
  - { name: a, signature: { epilogue: fien }, algorithm: &one { tile: 64x64x32, wave: 2x2x1 } }
  - { name: b, signature: { epilogue: fine, op: bwd_weight }, algorithm: *one }
";
    let refused = Build::new().source(Source::new("a.yaml", yaml)).target("gfx942").expand();
    let report = refused.unwrap_err().to_string();
    let headlines =
        String::from_iter(report.split_inclusive('\n').filter(|l| l.starts_with("a.yaml")));
    expect_test::expect![[r#"
        a.yaml:2:26: in epilogue `plain`: unknown name `bais` (did you mean `bias`?); use one of acc, bias
        a.yaml:3:26: in epilogue `quoted`: unknown function `sine` (did you mean `sin`?); use one of abs, min, max, sqrt, exp, ln, sin, cos, tanh, erf, clamp, relu, sigmoid, silu, gelu, gelu_tanh, hardswish, leaky_relu
        a.yaml:7:9: in epilogue `block`: this is a condition, but a number is needed; write `if CONDITION { 1 } else { 0 }`
        a.yaml:10:7: in epilogue `folded`: this `if` needs an `else`
        a.yaml:11:24: in epilogue `short`: unexpected end of input, expected an expression
        a.yaml:12:35: in epilogue `names`: the name `w` is taken; use another
        a.yaml:12:46: in epilogue `names`: `fn` is a keyword of Rust; use another name
        a.yaml:12:58: in epilogue `names`: `A` is no name; use up to 32 of a-z, 0-9 and `_`, a letter first
        a.yaml:13:38: unknown kind `chanel` (did you mean `channel`?); use one of scalar, channel, image_channel, tensor
        a.yaml:13:72: unknown dtype `fp61` (did you mean `fp16`?); use one of fp16, bf16, fp32, int8, int32, fp8, bf8, fp8_fnuz, bf8_fnuz
        a.yaml:14:32: in epilogue `sums`: a sum is per `channel` or `image_channel`, not per `tensor`
        a.yaml:15:42: in epilogue `further`: `min` takes 2 arguments, not 1
        a.yaml:15:63: in epilogue `further`: an epilogue has no methods; write `abs(v)`
        a.yaml:15:73: in epilogue `further`: this number is outside fp32's range; use 0, or 1.2e-38 to 3.4e38
        a.yaml:15:86: in epilogue `further`: `%` has no meaning in an epilogue
        a.yaml:18:39: unknown epilogue `fien` (did you mean `fine`?); use one of plain, quoted, block, folded, short, names, kinds, sums, further, fine, standard
        a.yaml:19:49: op bwd_weight is legal nowhere in set `b`, which comes out empty; on gfx942: bwd_weight takes no epilogue; use forward or bwd_data
    "#]].assert_eq(&headlines);
}

#[test]
fn the_hash_follows_what_is_computed() {
    let digest = |epilogue: Epilogue| epilogue.build().unwrap().digest();
    let first = digest(declare("acc + a"));
    assert_eq!(first, digest(declare("let v = (acc+a); // the sum\n v")));
    assert_ne!(first, digest(declare("acc + b")));
    assert_ne!(first, digest(declare("acc + a").output("more", "acc")));
    assert_ne!(first, digest(declare("acc + a").input_as("c", InputKind::Scalar, DType::Fp32)));
}
