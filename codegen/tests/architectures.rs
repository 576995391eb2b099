//! Architecture files.

use tileconv_codegen::model::arch::BUILTIN_FILE;
use tileconv_codegen::{Architectures, Build, Source};

const CUSTOM: &str = "
architectures:
  - name: gfx1103
    vendor: amd
    wave_size: 32
    lds_bytes: 65536
    registers: 256
    async_copy: absent
    unit: { lds_bytes: 131072, registers: 131072, threads: 2048 }
    card: { units: 6, clock_mhz: 2700, bandwidth_gbs: 90 }
    instructions:
      - { wrapper: WmmaRdna3, shape: [16, 16, 16], dtypes: [fp16, bf16], rate: 512 }
    pipelines: { compv4: [intrawave] }
    default_pipeline: compv4
    default_scheduler: intrawave
";

fn load(text: &str) -> Result<Architectures, String> {
    let mut architectures = Architectures::builtin();
    let loaded = architectures.load(&Source::new("arch.yaml", text));
    loaded.map(|()| architectures).map_err(|found| found.to_string())
}

#[test]
fn the_built_in_file_passes_the_checks_of_any_other() {
    assert_eq!(load(BUILTIN_FILE), Ok(Architectures::builtin()));
}

#[test]
fn an_entry_is_added_or_replaces_the_one_of_its_name() {
    let count = Architectures::builtin().iter().count();
    assert_eq!(load(CUSTOM).unwrap().iter().count(), count + 1);
    let replaced = load(&CUSTOM.replace("gfx1103", "gfx1100")).unwrap();
    assert_eq!((replaced.iter().count(), replaced.get("gfx1100").unwrap().card.units), (count, 6));
}

#[test]
fn sets_expand_for_an_added_architecture() {
    let sets = Source::new("sets.yaml", "sets: [{name: a, algorithm: {tile: 64x64x32}}]");
    let build = Build::new().source(sets).target("host:gfx1103");
    assert!(build.expand().unwrap_err().to_string().contains("unknown architecture `gfx1103`"));
    let selections = build.arch_file(Source::new("arch.yaml", CUSTOM)).expand().unwrap();
    assert!(!selections[0].expansion.instances.is_empty());
}

#[test]
fn entries_that_would_break_a_command_or_a_kernel_are_refused() {
    let cases = [
        ("gfx1103", "gfx1103 -o other", "use the compiler's name"),
        ("gfx1103", "gfx/../up", "use the compiler's name"),
        ("WmmaRdna3", "\"int; int\"", "unknown wrapper"),
        ("[16, 16, 16]", "[16, 16, 32]", "but it is 16x16x16"),
        ("wave_size: 32", "wave_size: 0", "use 32 or 64"),
        ("units: 6", "units: 0", "card.units is 0"),
        ("rate: 512", "rate: 0", "rate is 0"),
        ("default_pipeline: compv4", "default_pipeline: mem", "list that pair"),
        ("registers: 256", "regsiters: 256", "regsiters"),
        ("architectures:", "version: 2\narchitectures:", "only 1 is read"),
    ];
    for (old, new, part) in cases {
        let error = load(&CUSTOM.replace(old, new)).unwrap_err();
        assert!(error.contains("arch.yaml:") && error.contains(part), "{error}");
    }
}
