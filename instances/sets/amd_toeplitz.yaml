# toeplitz on AMD GPUs with matrix instructions. Its patches are 16 columns wide, so a band of up to
# 17 taps takes two steps, and each further step adds 16.
version: 1
spills: drop

x-matrix: &matrix [Mfma16x16x16, WmmaRdna3, WmmaRdna4]
x-cdna: &cdna Mfma16x16x16
x-rdna: &rdna [WmmaRdna3, WmmaRdna4]
x-compact: &compact [Mfma16x16x16, WmmaRdna4] # an operand takes at most four registers
x-all: &all { op: "*", dtype: [fp16, bf16], layout: [nhwc, nchw] }
x-data: &data { <<: *all, op: [forward, bwd_data] }
x-weight: &weight { <<: *all, op: bwd_weight }
x-planar: &planar { <<: *all, layout: nchw }
x-basic: &basic { family: toeplitz, wave: 1x4x1, pipeline: basic }
x-ahead: &ahead { <<: *basic, pipeline: mem }
x-eight: &eight { <<: *basic, wave: 1x8x1, rounds: 1 }

sets:
  - name: amd_banded_5x17
    arch: *matrix
    signature: { <<: *data, filter: 5x17 }
    algorithm: { <<: *ahead, tile: 64x8x20, rounds: 2 }
  - name: amd_banded
    arch: *matrix
    signature: { <<: *data, filter: [7x17, 9x17, 32x33] }
    algorithm: { <<: *basic, tile: 64x8x20 }
  # A wave of 32 lanes needs twice as many waves for the same LDS.
  - name: amd_banded_7x17_many_waves
    arch: *rdna
    signature: { <<: *data, layout: nhwc, filter: 7x17 }
    algorithm: { <<: *basic, tile: [32x16x8, 32x16x10], wave: 1x8x1 }
  - name: amd_banded_32x65
    arch: *matrix
    signature: { <<: *data, filter: 32x65 }
    algorithm: { <<: *basic, tile: 32x8x12 }
  - name: amd_banded_weight
    arch: *matrix
    signature: { <<: *weight, filter: [4x17, 2x49, 2x65] }
    algorithm: { <<: *eight, tile: 32x8x10 }
  - name: amd_banded_7x17_weight
    arch: *cdna
    signature: { <<: *weight, filter: 7x17 }
    algorithm: { <<: *eight, tile: 32x8x10 }

  # Sequences, and filters of one row or one column.
  - name: amd_banded_row
    arch: *matrix
    signature: { <<: *data, filter: [1x33, 1x129] }
    algorithm: { <<: *basic, tile: 32x16x8 }
  - name: amd_banded_row_weight
    arch: *matrix
    signature: { <<: *weight, filter: [1x33, 1x97] }
    algorithm: { <<: *eight, tile: 32x8x8 }

  # Volumes.
  - name: amd_banded_volume
    arch: *matrix
    signature: { <<: *data, dims: 3, filter: [3x3x17, 7x7x17] }
    algorithm: { <<: *basic, tile: 32x8x22 }
  - name: amd_banded_volume_weight
    arch: *matrix
    signature: { <<: *weight, dims: 3, filter: 1x4x17 }
    algorithm: { <<: *eight, tile: 32x8x12 }
  - name: amd_banded_volume_weight_deep
    arch: *compact
    signature: { <<: *weight, dims: 3, filter: 2x3x17 }
    algorithm: { <<: *eight, tile: 32x8x20 }

  # Channels-first, where small filters have no better family.
  - name: amd_planar_3x3
    arch: *matrix
    signature: { <<: *planar, op: [forward, bwd_data], filter: 3x17 }
    algorithm: { <<: *ahead, tile: 64x8x16, rounds: 2 }
  - name: amd_planar_strided
    arch: *matrix
    signature: { <<: *planar, op: [forward, bwd_data], filter: [3, 7], stride: 2 }
    algorithm: { <<: *basic, tile: 32x8x24 }
  - name: amd_planar_strided_weight
    arch: *matrix
    signature: { <<: *planar, op: bwd_weight, filter: 3x7, stride: 2 }
    algorithm: { <<: *eight, tile: 16x8x12 }
