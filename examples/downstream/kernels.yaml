version: 1
sets:
  - name: my_layers
    signature: { op: forward, dtype: fp16, layout: nhwc }
    algorithm: { tile: 64x64x32, wave: 2x2x1, warp: 32x32x16 }
