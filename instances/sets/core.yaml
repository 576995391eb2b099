# The core tier: at most 60 instances for an architecture, which serve every valid problem.
version: 1
spills: keep
sets:
  # The last resort: any strides, any size.
  - name: core_strided
    signature: { op: "*", dtype: "*", layout: strided, dims: 3 }
    algorithm: { tile: 64x32x32, wave: 4x1x1, warp: 16x16x16, pipeline: basic }

  # The same for 8-bit inputs, with every type of output. bwd_data serves transposed layers.
  - name: core_int8
    arch: [Mma16x8x32, MfmaInt16x16x16, MfmaInt16x16x32, WmmaIntRdna3, WmmaIntRdna4, Fma8x4x16, Fma8x8x16]
    signature: { op: [forward, bwd_data], dtype: int8, dtype_out: "*", layout: strided, dims: 3 }
    algorithm: { tile: 64x32x32, wave: 4x1x1, warp: 16x16x32, pipeline: basic }

  - name: core_fp8
    signature:
      { op: [forward, bwd_data], dtype: fp8, dtype_in: "*", dtype_wei: "*", dtype_out: "*", layout: strided, dims: 3 }
    algorithm: { tile: 64x32x32, wave: 4x1x1, warp: 16x16x16, pipeline: basic }

  - name: core_channels_last
    signature: { op: "*", dtype: [fp16, bf16], layout: nhwc, dims: 2 }
    algorithm: { tile: 64x64x64, wave: 2x2x1, warp: 16x16x16, pipeline: compv4 }

  - name: core_channels_last_fp32
    signature: { op: "*", dtype: fp32, layout: nhwc, dims: 2 }
    algorithm: { tile: 64x32x32, wave: 4x1x1, warp: 16x16x16, pipeline: compv4 }

  - name: core_tf32
    arch: [nvidia, Mfma16x16x8]
    signature: { op: "*", dtype: fp32, math: tf32, layout: nhwc, dims: 2 }
    algorithm: { tile: 64x64x32, wave: 2x2x1, warp: 16x16x16, pipeline: compv4 }

  - name: core_narrow_groups
    arch: [nvidia, Mfma16x16x16, WmmaRdna3, WmmaRdna4]
    signature: { op: "*", dtype: [fp16, bf16], layout: nhwc, dims: 2, filter: 3, stride: [1, 2] }
    algorithm: { family: row_stream, tile: 16x64x16, wave: 1x4x1, vector: 1 }

  - name: core_depthwise_fp32
    signature: { op: "*", dtype: fp32, layout: [nhwc, nchw], dims: 3 }
    algorithm: { family: direct, tile: 4x4x1 }
