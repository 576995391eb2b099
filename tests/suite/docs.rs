//! The README, the changelog and the pages under docs/: their links, tables and YAML examples.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use serde_json::Value;
use strum::VariantArray;
use tileconv_codegen::{Architectures, Build, Source};
use tileconv_families::family::Key;
use tileconv_model::Family;
use tileconv_model::text::joined;
use walkdir::WalkDir;

use crate::folder::{Folder, assert_contains};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// What the tests need of a Markdown file.
#[derive(Default)]
struct Page {
    path: PathBuf,
    anchors: Vec<String>,
    /// The targets of links and images, except those with a scheme.
    links: Vec<String>,
    yaml_blocks: Vec<String>,
}

impl Page {
    fn read(path: &Path) -> Self {
        let markdown = fs::read_to_string(path).unwrap();
        let mut page = Self { path: path.into(), ..Self::default() };
        let (mut text, mut is_yaml) = (String::new(), false);
        for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. })
                    if !dest_url.contains("://") =>
                {
                    page.links.push(dest_url.into_string());
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&text)),
                Event::Start(Tag::CodeBlock(kind)) => {
                    is_yaml = kind == CodeBlockKind::Fenced("yaml".into());
                    text.clear();
                }
                Event::End(TagEnd::CodeBlock) if is_yaml => page.yaml_blocks.push(text.clone()),
                Event::Text(part) | Event::Code(part) => text += &part,
                _ => {}
            }
        }
        page
    }

    /// Whether the file that one of this page's links names exists, and has the heading it names.
    fn resolves(&self, link: &str) -> bool {
        let (file, heading) = link.split_once('#').unwrap_or((link, ""));
        let target = if file.is_empty() { &self.path } else { &self.path.with_file_name(file) };
        let has_heading = || Self::read(target).anchors.iter().any(|anchor| anchor == heading);
        target.exists() && (heading.is_empty() || has_heading())
    }
}

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let is_kept = |letter: &char| letter.is_alphanumeric() || "-_".contains(*letter);
    heading.to_lowercase().replace(' ', "-").chars().filter(is_kept).collect()
}

/// The README, and then all other pages.
fn pages() -> Vec<Page> {
    let roots = ["README.md", "CHANGELOG.md", "docs"].map(|name| Path::new(ROOT).join(name));
    let paths = roots.iter().flat_map(WalkDir::new).map(|entry| entry.unwrap().into_path());
    let is_markdown = |path: &PathBuf| path.extension().is_some_and(|ending| ending == "md");
    paths.filter(is_markdown).map(|path| Page::read(&path)).collect()
}

#[test]
fn every_link_and_anchor_resolves() {
    let mut broken = Vec::new();
    for page in pages() {
        let links = page.links.iter().filter(|link| !page.resolves(link));
        broken.extend(links.map(|link| format!("{}: {link}", page.path.display())));
    }
    assert!(broken.is_empty(), "these links lead nowhere: {broken:#?}");
}

#[test]
fn the_readme_links_to_every_page() {
    let pages = pages();
    for page in &pages[1..] {
        let name = page.path.strip_prefix(ROOT).unwrap().to_str().unwrap();
        assert!(pages[0].links.iter().any(|link| link == name), "add {name} to the README's table");
    }
}

#[test]
fn the_table_of_rules_has_those_of_the_source_and_no_others() {
    let mut in_source = BTreeSet::from(["axes".to_owned()]); // The one that is not written with its fields.
    let folders = ["model/src", "families/src", "codegen/src/expand"];
    for entry in folders.iter().flat_map(|name| WalkDir::new(Path::new(ROOT).join(name))) {
        let text = fs::read_to_string(entry.unwrap().path()).unwrap_or_default();
        let pieces = Vec::from_iter(text.split('"'));
        for [before, rule, after] in pieces.array_windows() {
            if before.ends_with("rule: ") || after.trim_start().starts_with("[Field::") {
                in_source.insert(rule.to_string());
            }
        }
    }
    let page = include_str!("../../docs/guide/checking-sets.md");
    assert_eq!(BTreeSet::from_iter(first_column(page, "rule").map(str::to_owned)), in_source);
}

#[test]
fn one_page_lists_every_key() {
    let page = include_str!("../../docs/guide/declarations.md");
    let folder = Folder::with_sets(
        "what: 1\nsets: [{name: a, what: 1, signature: {what: 1}, algorithm: {family: any, what: 1}}]",
    );
    let errors = folder.fails("expand sets.yaml --arch gfx942");
    for (place, table) in [
        ("the file", "file"),
        ("a set", "set"),
        ("signature", "signature"),
        ("algorithm", "algorithm"),
    ] {
        let (_, known) = errors.split_once(&format!("in {place}: unknown key `what`")).unwrap();
        let known = known.lines().next().unwrap().split_once("use one of ").unwrap().1.split(", ");
        assert_eq!(BTreeSet::from_iter(first_column(page, table)), BTreeSet::from_iter(known));
    }
    for &family in Family::VARIANTS {
        for Key { name, values } in tileconv_families::rules(family).keys() {
            assert_contains(
                page,
                &format!("| `{name}` | `{family}` | {} |", joined(*values, ", ")),
            );
        }
    }
}

/// The words in backticks in the first column of each table whose first heading is `heading`.
pub fn first_column<'a>(page: &'a str, heading: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let start = format!("| {heading} |");
    let rows =
        page.split("\n\n").filter(move |block| block.starts_with(&start)).flat_map(str::lines);
    rows.filter_map(|row| row.split('|').nth(1)).flat_map(|cell| cell.split('`').skip(1).step_by(2))
}

#[test]
fn every_yaml_example_expands_on_the_architectures_that_it_claims() {
    let entries = fs::read_to_string(Path::new(ROOT).join("model/architectures.yaml")).unwrap();
    let mut expanded = 0;
    for Page { path, yaml_blocks, .. } in pages() {
        for yaml in yaml_blocks {
            let file: Value = serde_saphyr::from_str(&yaml).unwrap();
            if let Some(sets) = file["sets"].as_array() {
                expand_sets(&path, &yaml, sets.len());
                expanded += 1;
            } else if let Some(architectures) = file["architectures"].as_array() {
                architectures.iter().for_each(|entry| expand_builtin_sets(&yaml, &entry["name"]));
            } else {
                assert!(
                    file.is_null() || entries.contains(&yaml),
                    "{}: this is no whole file, and no excerpt of architectures.yaml:\n{yaml}",
                    path.display()
                );
            }
        }
    }
    assert_ne!(expanded, 0, "no example was found");
}

/// Expands a file of `count` sets for each architecture alone, as the owner of one GPU would.
fn expand_sets(page: &Path, yaml: &str, count: usize) {
    let mut filled = BTreeSet::new();
    for arch in Architectures::builtin().iter() {
        let build = Build::new().source(Source::new("example.yaml", yaml)).target(&arch.name);
        let place = format!("{}, on {}", page.display(), arch.name);
        let selections = build.expand().unwrap_or_else(|error| panic!("{place}: {error}"));
        // A set whose `arch` leaves this architecture out has no candidates.
        for set in selections[0].expansion.sets.iter().filter(|set| set.candidates > 0) {
            assert_ne!(set.instances, 0, "{place}: set `{}` is empty", set.name);
            filled.insert(set.name.clone());
        }
    }
    assert_eq!(filled.len(), count, "{}: a set is for no architecture:\n{yaml}", page.display());
}

/// Expands the built-in sets for the entry `name` of an architecture file.
fn expand_builtin_sets(architectures: &str, name: &Value) {
    let (folder, name) = (Folder::empty(), name.as_str().unwrap());
    folder.write("entries.yaml", architectures);
    let printed = folder.succeeds(&format!("expand --arch-file entries.yaml --arch {name}"));
    assert_contains(&printed, "grouped_conv_");
}
