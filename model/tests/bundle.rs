//! The command that rebuilds a bundle.

use std::path::Path;

use tileconv_model::bundle::Recipe;

#[test]
fn a_recipe_keeps_its_text_out_of_the_shells_hands() {
    let recipe = Recipe {
        sources: vec!["it's.yaml".into()],
        archs: vec!["gfx942".into(), "host:sm_80".into()],
        only: vec!["*_fp16_*".into()],
        ..Recipe::default()
    };
    assert_eq!(
        recipe.command(Path::new("-a $b")),
        r"tileconv build './-a $b/it'\''s.yaml' --arch gfx942 --arch host:sm_80 --only '*_fp16_*' --out './-a $b'"
    );
}
