# row_stream on AMD GPUs with matrix instructions, which are 16 channels wide. A wave keeps an operand
# for each tap, so RDNA3 leaves larger filters to toeplitz and implicit_gemm.
version: 1
spills: drop

x-matrix: &matrix [Mfma16x16x16, WmmaRdna3, WmmaRdna4]
x-cdna: &cdna Mfma16x16x16
x-compact: &compact [Mfma16x16x16, WmmaRdna4] # an operand takes at most four registers
x-all: &all { op: "*", dtype: [fp16, bf16], layout: nhwc }
x-data: &data { <<: *all, op: [forward, bwd_data] }
x-weight: &weight { <<: *all, op: bwd_weight }

sets:
  # Depthwise, and groups of up to 16 channels. The core has 3x3 for any channel count.
  - name: amd_3x3
    arch: *matrix
    signature: { <<: *all, filter: 3 }
    algorithm: { family: row_stream, tile: 32x64x16, wave: 1x4x1 }
  - name: amd_3x3_strided
    arch: *matrix
    signature: { <<: *all, filter: 3, stride: 2 }
    algorithm: { family: row_stream, tile: 16x64x16, wave: 1x4x1 }
  - name: amd_5x5
    arch: *compact
    signature: { <<: *data, filter: 5 }
    algorithm: { family: row_stream, tile: 16x64x16, wave: 1x4x1, vector: [1, 8] }
  - name: amd_5x5_strided
    arch: *compact
    signature: { <<: *all, op: forward, filter: 5, stride: 2 }
    algorithm: { family: row_stream, tile: 16x64x16, wave: 1x4x1, vector: [1, 8] }
  - name: amd_5x5_strided_data
    arch: *cdna
    signature: { <<: *all, op: bwd_data, filter: 5, stride: 2 }
    algorithm: { family: row_stream, tile: 16x64x16, wave: 1x4x1, vector: [1, 8] }
  - name: amd_5x5_weight
    arch: *matrix
    signature: { <<: *weight, filter: 5, stride: [1, 2] }
    algorithm: { family: row_stream, tile: 16x32x16, wave: 1x2x3, vector: [1, 8] }
  - name: amd_one_stride
    arch: *compact
    signature: { <<: *data, filter: 5, stride: [1x2, 2x1] }
    algorithm: { family: row_stream, tile: 16x64x16, wave: 1x4x1 }
  - name: amd_one_stride_weight
    arch: *matrix
    signature: { <<: *weight, filter: 5, stride: [1x2, 2x1] }
    algorithm: { family: row_stream, tile: 16x32x16, wave: 1x2x3 }
  - name: amd_7x7
    arch: *cdna
    signature: { <<: *data, filter: 7, stride: [1, 2] }
    algorithm: { family: row_stream, tile: 16x64x16, wave: 1x4x1, vector: 1 }
  - name: amd_7x7_weight
    arch: *matrix
    signature: { <<: *weight, filter: 7, stride: [1, 2] }
    algorithm: { family: row_stream, tile: 16x16x16, wave: 1x1x7, vector: 1 }
  - name: amd_9x9
    arch: *cdna
    signature: { <<: *data, filter: 9, stride: [1, 2] }
    algorithm: { family: row_stream, tile: 16x32x16, wave: 1x2x1, vector: 1 }
  - name: amd_9x9_weight
    arch: *cdna
    signature: { <<: *weight, filter: 9, stride: [1, 2] }
    algorithm: { family: row_stream, tile: 16x16x16, wave: 1x1x5, vector: 1 }
  - name: amd_patches
    arch: *cdna
    signature: { <<: *all, filter: 8, stride: 4 }
    algorithm: { family: row_stream, tile: 16x16x16, wave: 1x1x1, vector: 1 }
  # On gfx90a fp16 takes more registers, so more waves share the taps.
  - name: amd_patches_weight
    arch: gfx90a
    signature: { <<: *weight, dtype: fp16, filter: 8, stride: 4 }
    algorithm: { family: row_stream, tile: 16x16x16, wave: 1x1x4, vector: 1 }

  # Wider groups.
  - name: amd_width_16
    arch: *matrix
    signature: { <<: *data, filter: 3, stride: [1, 2], group_width: 16 }
    algorithm: { family: row_stream, tile: 16x64x16, wave: 1x4x1 }
  - name: amd_width_32
    arch: *compact
    signature: { <<: *data, filter: 3, stride: [1, 2], group_width: 32 }
    algorithm: { family: row_stream, tile: 16x32x32, wave: 1x2x1 }
  - name: amd_width_any
    arch: *compact
    signature: { <<: *data, filter: 3 }
    algorithm: { family: row_stream, tile: 16x64x32, wave: 1x4x1, vector: [1, 8] }
  - name: amd_width_any_strided
    arch: *compact
    signature: { <<: *data, filter: 3, stride: 2 }
    algorithm: { family: row_stream, tile: 16x64x32, wave: 1x4x1 }
  - name: amd_width_any_strided_unaligned
    arch: *cdna
    signature: { <<: *data, filter: 3, stride: 2 }
    algorithm: { family: row_stream, tile: 16x64x32, wave: 1x4x1, vector: 1 }
  - name: amd_width_any_weight
    arch: *matrix
    signature: { <<: *weight, filter: 3, stride: [1, 2] }
    algorithm: { family: row_stream, tile: 16x64x32, wave: 1x4x2, vector: [1, 8] }
  - name: amd_width_any_1x1
    arch: *matrix
    signature: { <<: *all, filter: 1 }
    algorithm: { family: row_stream, tile: 32x64x32, wave: 1x4x1, vector: 1 }

  # Sequences.
  - name: amd_sequence_4
    arch: *matrix
    signature: { <<: *all, dims: 1, filter: 4 }
    algorithm: { family: row_stream, tile: 32x64x16, wave: 1x4x1 }
  - name: amd_sequence_8
    arch: *matrix
    signature: { <<: *all, dims: 1, filter: 8, stride: [1, 2] }
    algorithm: { family: row_stream, tile: 16x64x16, wave: 1x4x1, vector: [1, 8] }
  - name: amd_sequence_16
    arch: *compact
    signature: { <<: *all, dims: 1, filter: 16 }
    algorithm: { family: row_stream, tile: 16x64x16, wave: 1x4x1 }
  - name: amd_sequence_16_strided
    arch: *compact
    signature: { <<: *all, dims: 1, filter: 16, stride: 2 }
    algorithm: { family: row_stream, tile: 16x64x16, wave: 1x4x1, vector: 1 }
  - name: amd_sequence_41
    arch: *cdna
    signature: { <<: *data, dims: 1, filter: 41, stride: [1, 2, 4] }
    algorithm: { family: row_stream, tile: 32x32x16, wave: 1x2x1 }
  - name: amd_sequence_41_weight
    arch: *compact
    signature: { <<: *weight, dims: 1, filter: 41, stride: [1, 2, 4] }
    algorithm: { family: row_stream, tile: 32x32x16, wave: 1x2x4 }

  # Volumes.
  - name: amd_volume_flat
    arch: *matrix
    signature: { <<: *all, dims: 3, filter: [1x3x3, 5x1x1] }
    algorithm: { family: row_stream, tile: 16x64x16, wave: 1x4x1 }
  - name: amd_volume
    arch: *compact
    signature: { <<: *data, dims: 3, filter: 3 }
    algorithm: { family: row_stream, tile: 16x64x16, wave: 1x4x1, vector: [1, 8] }
  - name: amd_volume_weight
    arch: *matrix
    signature: { <<: *weight, dims: 3, filter: 3 }
    algorithm: { family: row_stream, tile: 16x32x16, wave: 1x2x3, vector: [1, 8] }
  - name: amd_volume_strided
    arch: *cdna
    signature: { <<: *data, dims: 3, filter: 3, stride: [1x2x2, 2x2x2] }
    algorithm: { family: row_stream, tile: 16x48x16, wave: 1x3x1, vector: 1 }
  - name: amd_volume_strided_weight
    arch: *matrix
    signature: { <<: *weight, dims: 3, filter: 3, stride: [1x2x2, 2x2x2] }
    algorithm: { family: row_stream, tile: 16x32x16, wave: 1x2x3, vector: 1 }
  - name: amd_volume_5_weight
    arch: *cdna
    signature: { <<: *weight, dims: 3, filter: 5 }
    algorithm: { family: row_stream, tile: 16x16x16, wave: 1x1x5 }
  - name: amd_volume_5_weight_many_waves
    arch: gfx90a
    signature: { <<: *weight, dtype: fp16, dims: 3, filter: 5 }
    algorithm: { family: row_stream, tile: 16x16x16, wave: 1x1x8 }
