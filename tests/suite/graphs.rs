//! A declared epilogue as a node of a graph.

use tileconv::graph::{Convolution, Graph, Tensor};
use tileconv::{Activation, DType, Layout, TypedBuffer};
use tileconv_codegen::{Build, Source};

use crate::folder::{Folder, assert_contains};

const SETS: &str = "epilogues:
  gated:
    inputs: { bias: channel, gate: image_channel }
    output: (acc + bias) * gate
    outputs: { before: acc }
    sums: { total: { of: output, per: channel } }
sets:
  - name: gated
    signature: { dtype: fp32, layout: nchw, epilogue: gated }
    algorithm: { family: direct, tile: 4x4x1, wave: 1x1x1 }
";

#[test]
fn a_declared_epilogue_takes_its_inputs_and_gives_its_results_by_name() -> anyhow::Result<()> {
    let folder =
        Folder::with_bundle(Build::new().source(Source::new("a.yaml", SETS)).target("host"));
    let dispatcher = folder.dispatcher("host");
    let (gated, device) = (dispatcher.epilogue("gated")?, dispatcher.device());

    let mut start = Graph::new("block", DType::Fp32);
    start.layout = Some(Layout::Nchw);
    let inputs: [(&str, &[u64]); 4] =
        [("x", &[1, 2, 3]), ("w", &[2, 1, 2]), ("b", &[1, 2, 1]), ("g", &[1, 2, 1])];
    let [x, w, b, g] = inputs.map(|(name, dims)| start.tensor(Tensor::new(name, dims)));
    let conv = start.conv_fprop(x, w, Convolution::default());

    let mut graph = start.clone();
    let results = graph.epilogue(conv, gated, &[("gate", g), ("bias", b)]);
    let built = graph.build(&dispatcher)?;
    let values: [(_, &[f32]); 7] = [
        (results["output"], &[0.0; 4]),
        (results["before"], &[0.0; 4]),
        (results["total"], &[0.0; 2]),
        (x, &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]),
        (w, &[5.0, 7.0, 2.0, -1.0]),
        (b, &[1.0, -2.0]),
        (g, &[2.0, 10.0]),
    ];
    let buffers = values.map(|(id, values)| (id, TypedBuffer::from_slice(device, values).unwrap()));
    let pack = buffers.iter().map(|(id, buffer)| (built.uid(*id), &**buffer)).collect();
    built.execute(&pack, &device.allocate(built.workspace_bytes())?, None)?;
    assert_eq!(buffers[0].1.to_vec()?, [40.0, 64.0, 10.0, 20.0]);
    assert_eq!(buffers[1].1.to_vec()?, [19.0, 31.0, 3.0, 4.0]);
    assert_eq!(buffers[2].1.to_vec()?, [104.0, 30.0]);

    let refusal = |graph: &Graph| graph.validate().unwrap_err().to_string();
    for named in [&[("bias", b)][..], &[("bias", b), ("bias", g)], &[("bias", b), ("before", g)]] {
        let mut graph = start.clone();
        graph.epilogue(conv, gated, named);
        assert_contains(&refusal(&graph), r#"has the inputs ["bias", "gate"], but its node names"#);
    }
    graph.activation(results["output"], Activation::Relu);
    assert_contains(&refusal(&graph), "activated does not fuse");
    let activated = start.activation(conv, Activation::Relu);
    start.epilogue(activated, gated, &[("gate", g), ("bias", b)]);
    assert_contains(&refusal(&start), "follows its convolution directly");
    Ok(())
}
