//! The paths of `toeplitz` that shapes drawn around a tile do not reach.

use crate::folder::Folder;

const SETS: &str = "sets:
  - name: data
    signature: {op: [forward, bwd_data], dtype: fp16, layout: [nhwc, nchw], dims: 3, filter: 3x10x12}
    algorithm: {family: toeplitz, tile: 32x8x16, wave: 1x4x1}
  - name: weight
    signature: {op: bwd_weight, dtype: fp16, layout: [nhwc, nchw], dims: 3, filter: 2x3x12}
    algorithm: {family: toeplitz, tile: 32x8x16, wave: 1x4x1}
";

/// In backward-weight, most of these filters are cut into windows.
const SHAPES: [&str; 5] = [
    // Tiles above each other, the first of which starts within its padding.
    "-n 1 -H 90 -W 12 -y 10 -x 3 -p 7 -q 1",
    // Phases of unequal length.
    "-n 2 -H 29 -W 20 -y 5 -x 4 -p 6 -q 4 -l 3 -j 3",
    // Images that share a tile, under a filter larger than they are.
    "-n 19 -H 5 -W 5 -y 9 -x 11 -p 4 -q 5",
    // Tiles that see nothing but padding.
    "-n 1 -H 3 -W 4 -y 2 -x 2 -p 40 -q 30",
    // Tiles behind each other, in phases.
    "-n 2 -H 6 -W 8 -y 4 -x 3 -p 1 -q 1 --spatial_dim 3 --in_d 37 --fil_d 3 --pad_d 2 --dilation_d 2",
];

#[test]
fn images_of_many_tiles_and_filters_of_many_windows_are_right() {
    let problem = |shape: &str, layouts: [&str; 2]| {
        let layout = layouts[usize::from(shape.contains("--in_d"))];
        format!("convfp16 -c 8 -k 8 -g 8 {shape} -I {layout} -f {layout} -O {layout} -F 0\n")
    };
    let layouts = [["NHWC", "NDHWC"], ["NCHW", "NCDHW"]];
    let mut problems: String =
        SHAPES.iter().flat_map(|shape| layouts.map(|layouts| problem(shape, layouts))).collect();
    // Too tall for the instances, unless height and width are exchanged.
    problems += &problem("-n 2 -H 20 -W 9 -y 12 -x 2 -p 5 -q 1", layouts[0]);

    let folder = Folder::with_sets(SETS);
    folder.write("problems.txt", &problems);
    folder.succeeds("build sets.yaml --arch host:sm_80 --out out");
    let (records, ok) =
        folder.records("run --json --device host:sm_80 --bundle out --problems problems.txt");
    assert!(ok, "{records:#?}");
    assert_eq!(records.len(), 3 * problems.lines().count());
}
