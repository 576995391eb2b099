//! Writing instances and declarations back as kernel sets.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use serde_json::json;
use tileconv_model::epilogue::STANDARD;
use tileconv_model::rejection::Field;
use tileconv_model::{DType, DeclaredEpilogue, Instance};

use super::VERSION;
use crate::diagnostic::joined;
use crate::{Algorithm, Choice, Declaration, Signature};

/// A kernel-set file that expands to these instances and no others, each on the architectures that
/// it is paired with.
///
/// ```
/// use tileconv_codegen::{Build, Source, declare_exactly};
///
/// let expand = |yaml: &str| Build::new().source(Source::new("a.yaml", yaml)).target("sm_80").expand();
/// let many = expand("sets: [{name: many, algorithm: {tile: 128x128x32}}]")?.remove(0).expansion;
/// let last = &many.instances.last().unwrap().instance;
/// let one = expand(&declare_exactly([("sm_80", last)]))?.remove(0).expansion;
/// assert_eq!((one.instances.len(), &one.instances[0].instance), (1, last));
/// # Ok::<(), tileconv_codegen::Error>(())
/// ```
pub fn declare_exactly<'a>(instances: impl IntoIterator<Item = (&'a str, &'a Instance)>) -> String {
    let mut archs = BTreeMap::<_, BTreeSet<_>>::new();
    for (arch, instance) in instances {
        archs.entry(instance).or_default().insert(arch);
    }
    let sets = archs.iter().map(|(instance, archs)| set(instance, archs));
    // A problem may have no other instance, so none is dropped.
    let epilogues = epilogues(archs.keys().filter_map(|instance| instance.epilogue));
    format!("version: {VERSION}\nspills: keep\n{epilogues}sets:\n{}", joined(sets, ""))
}

/// The `epilogues` of a file, or nothing if there are none.
fn epilogues(all: impl IntoIterator<Item = DeclaredEpilogue>) -> String {
    let typed = |name: &str, key: &str, value: &str, dtype: Option<DType>| {
        let dtype = dtype.map_or(String::new(), |dtype| format!(", dtype: {dtype}"));
        format!("{}: {{ {key}: {}{dtype} }}", json!(name), json!(value))
    };
    let written = BTreeSet::from_iter(all).into_iter().map(|epilogue| {
        let own = epilogue.definition();
        let inputs =
            own.inputs.iter().map(|i| typed(&i.name, "kind", &i.kind.to_string(), i.dtype));
        let outputs = own.outputs.iter().map(|o| typed(&o.name, "of", &o.value.text, o.dtype));
        let sums = own.sums.iter().map(|sum| {
            format!("{}: {{ of: {}, per: {} }}", json!(sum.name), json!(sum.value.text), sum.per)
        });
        let sums = match own.sums.is_empty() {
            true => String::new(),
            false => format!("    sums: {{ {} }}\n", joined(sums, ", ")),
        };
        format!(
            "  {}:\n    inputs: {{ {} }}\n    output: {}\n    outputs: {{ {} }}\n{sums}",
            json!(own.name),
            joined(inputs, ", "),
            json!(own.output.text),
            joined(outputs, ", "),
        )
    });
    let written = joined(written, "");
    if written.is_empty() { written } else { format!("epilogues:\n{written}") }
}

fn set(instance: &Instance, archs: &BTreeSet<&str>) -> String {
    let keys = instance.keys();
    let family = Field::Family.to_string();
    let (signature, algorithm) =
        keys.split_at(keys.iter().take_while(|(key, _)| *key != family).count());
    let [signature, algorithm] = [signature, algorithm]
        .map(|keys| joined(keys.iter().map(|(key, value)| format!("{key}: {value}")), ", "));
    format!(
        "  - name: {instance}\n    arch: {}\n    signature: {{ {signature} }}\n    \
         algorithm: {{ {algorithm} }}\n",
        json!(archs),
    )
}

/// A kernel-set file with these sets, each as [`declare`] wrote it, and the epilogues of their
/// declarations.
pub(crate) fn file_of(sets: Vec<(String, &Declaration)>) -> String {
    let named = sets.iter().flat_map(|(_, set)| set.signature.epilogue.values().copied());
    let sets = joined(sets.iter().map(|(text, _)| text), "");
    format!("version: {VERSION}\n{}sets:\n{sets}", epilogues(named))
}

/// The set that holds `declaration`. Names and values are JSON strings, so any text stays text.
pub(crate) fn declare(name: &str, tag: Option<&str>, declaration: &Declaration) -> String {
    let Declaration { signature, algorithm, arch, spills, span: _, mistaken: _ } = declaration;
    let Signature {
        op,
        dtype,
        dtype_in,
        dtype_wei,
        dtype_out,
        math,
        layout,
        dims,
        groups,
        filter,
        stride,
        group_width,
        epilogue,
    } = signature;
    let Algorithm { family, tile, wave, warp, pipeline, scheduler, options } = algorithm;
    let signature = [
        entry(Field::Op, op),
        entry(Field::Dtype, dtype),
        entry(Field::DtypeIn, dtype_in),
        entry(Field::DtypeWei, dtype_wei),
        entry(Field::DtypeOut, dtype_out),
        entry(Field::Math, math),
        entry(Field::Layout, layout),
        entry(Field::Dims, dims),
        entry(Field::Groups, groups),
        entry(Field::Filter, filter),
        entry(Field::Stride, stride),
        entry(Field::GroupWidth, group_width),
        entry(Field::Epilogue, epilogue).map(|names| names.replace('*', STANDARD)),
    ];
    let mut algorithm = vec![
        entry(Field::Family, family),
        entry(Field::Tile, tile),
        entry(Field::Wave, wave),
        entry(Field::Warp, warp),
        entry(Field::Pipeline, pipeline),
        entry(Field::Scheduler, scheduler),
    ];
    algorithm.extend(options.iter().map(|(key, choice)| entry(key, choice)));
    let lines = [
        Some(format!("name: {}", json!(name))),
        tag.filter(|tag| !tag.is_empty()).map(|tag| format!("tag: {}", json!(tag))),
        entry("arch", arch),
        spills.map(|spills| format!("spills: {spills}")),
        Some(format!("signature: {{ {} }}", joined(signature.iter().flatten(), ", "))),
        Some(format!("algorithm: {{ {} }}", joined(algorithm.iter().flatten(), ", "))),
    ];
    format!("  - {}\n", joined(lines.iter().flatten(), "\n    "))
}

/// `key: [values]`, unless the choice was omitted.
fn entry<T: Display>(key: impl Display, choice: &Choice<T>) -> Option<String> {
    let values = choice.0.iter().map(|pick| pick.value.as_ref().map_or("*".into(), T::to_string));
    (!choice.is_omitted()).then(|| format!("{key}: {}", json!(Vec::from_iter(values))))
}
