# row_stream's full tier. An instance serves every filter up to its own, and every group up to its
# tile's K; a `vector` of 1 or 4 adds channel counts that are no multiple of 8.
version: 1
spills: keep

x-nvidia: &nvidia nvidia
x-large-lds: &large_lds [sm_80, sm_90a, sm_100]
x-all: &all { op: "*", dtype: [fp16, bf16], layout: nhwc }
x-data: &data { <<: *all, op: [forward, bwd_data] }
x-weight: &weight { <<: *all, op: bwd_weight }

sets:
  # Depthwise, and groups of up to 8 channels.
  - name: narrow_3x3
    arch: *nvidia
    signature: { <<: *all, filter: 3, stride: [1, 2] }
    algorithm: { family: row_stream, tile: 32x64x8, wave: 1x8x1 }
  - name: narrow_3x3_short_rows
    arch: *nvidia
    signature: { <<: *data, filter: 3, stride: [1, 2] }
    algorithm: { family: row_stream, tile: 16x128x8, wave: 1x8x1 }
  - name: narrow_3x3_short_rows_strided
    arch: *nvidia
    signature: { <<: *all, filter: 3, stride: 2 }
    algorithm: { family: row_stream, tile: 16x64x8, wave: 1x8x1 }
  - name: narrow_3x3_short_rows_strided_weight
    arch: *nvidia
    signature: { <<: *weight, filter: 3, stride: 2 }
    algorithm: { family: row_stream, tile: 16x128x8, wave: 1x8x1 }
  - name: narrow_3x3_short_rows_weight
    arch: *nvidia
    signature: { <<: *weight, filter: 3, stride: 1 }
    algorithm: { family: row_stream, tile: 16x64x8, wave: 1x8x1 }
  - name: narrow_3x3_few_waves
    arch: *nvidia
    signature: { <<: *all, filter: 3 }
    algorithm: { family: row_stream, tile: [16x64x8, 32x32x8], wave: 1x4x1 }
  - name: narrow_3x3_few_channels
    arch: *nvidia
    signature: { <<: *all, filter: 3, stride: 2 }
    algorithm: { family: row_stream, tile: 16x32x8, wave: 1x4x1 }
  - name: narrow_3x3_96_channels
    arch: *large_lds
    signature: { <<: *all, filter: 3, stride: 2 }
    algorithm: { family: row_stream, tile: 32x96x8, wave: 1x12x1 }
  - name: narrow_3x3_96_channels_data
    arch: *large_lds
    signature: { <<: *all, op: bwd_data, filter: 3, stride: 2 }
    algorithm: { family: row_stream, tile: 16x96x8, wave: 1x6x1 }
  - name: narrow_3x3_half_chunks
    arch: *nvidia
    signature: { <<: *all, filter: 3 }
    algorithm: { family: row_stream, tile: 32x128x8, wave: 1x8x1, vector: 4 }
  - name: narrow_unaligned
    arch: *nvidia
    signature: { <<: *all, filter: [3, 5], stride: [1, 2] }
    algorithm: { family: row_stream, tile: 16x128x8, wave: 1x8x1, vector: 1 }
  - name: narrow_5x5
    arch: *nvidia
    signature: { <<: *all, filter: 5, stride: [1, 2] }
    algorithm: { family: row_stream, tile: 16x64x8, wave: 1x4x1 }
  - name: narrow_5x5_many_waves
    arch: *large_lds
    signature: { <<: *all, filter: 5, stride: [1, 2] }
    algorithm: { family: row_stream, tile: 32x64x8, wave: 1x8x1 }
  - name: narrow_7x7
    arch: *nvidia
    signature: { <<: *all, filter: 7, stride: [1, 2] }
    algorithm: { family: row_stream, tile: 32x32x8, wave: 1x4x1 }
  - name: narrow_7x7_unaligned
    arch: *nvidia
    signature: { <<: *all, filter: 7, stride: 2 }
    algorithm: { family: row_stream, tile: 16x32x8, wave: 1x4x1, vector: 1 }
  - name: narrow_9x9
    arch: *nvidia
    signature: { <<: *all, filter: 9, stride: [1, 2] }
    algorithm: { family: row_stream, tile: 16x32x8, wave: 1x4x1, vector: 1 }
  - name: narrow_one_stride
    arch: *nvidia
    signature: { <<: *all, filter: 5, stride: [1x2, 2x1] }
    algorithm: { family: row_stream, tile: 16x64x8, wave: 1x4x1 }
  - name: narrow_patches
    arch: *large_lds
    signature: { <<: *all, filter: 8, stride: 4 }
    algorithm: { family: row_stream, tile: 16x32x8, wave: 1x4x1, vector: 1 }

  # Wider groups.
  - name: width_8
    arch: *nvidia
    signature: { <<: *data, filter: 3, stride: [1, 2], group_width: 8 }
    algorithm: { family: row_stream, tile: [32x64x8, 16x128x8], wave: 1x8x1 }
  - name: width_16
    arch: *nvidia
    signature: { <<: *data, filter: 3, stride: [1, 2], group_width: 16 }
    algorithm: { family: row_stream, tile: 32x64x16, wave: 1x8x1 }
  - name: width_16_large
    arch: *large_lds
    signature: { <<: *data, filter: 3, group_width: 16 }
    algorithm: { family: row_stream, tile: 64x64x16, wave: 2x4x1 }
  - name: width_16_strided
    arch: *large_lds
    signature: { <<: *data, filter: 3, stride: 2, group_width: 16 }
    algorithm: { family: row_stream, tile: 16x128x16, wave: 1x8x1 }
  - name: width_16_strided_few_waves
    arch: *nvidia
    signature: { <<: *data, filter: 3, stride: 2, group_width: 16 }
    algorithm: { family: row_stream, tile: 32x64x16, wave: 1x4x1 }
  - name: width_16_weight
    arch: *nvidia
    signature: { <<: *weight, filter: 3 }
    algorithm: { family: row_stream, tile: 32x64x16, wave: 1x4x1 }
  - name: width_16_strided_weight
    arch: *nvidia
    signature: { <<: *weight, filter: 3, stride: 2 }
    algorithm: { family: row_stream, tile: 32x64x16, wave: 1x4x3 }
  - name: width_16_strided_weight_small
    arch: *nvidia
    signature: { <<: *weight, filter: 3, stride: 2 }
    algorithm: { family: row_stream, tile: 16x64x16, wave: 1x8x1 }
  - name: width_16_weight_large
    arch: *nvidia
    signature: { <<: *weight, filter: 3 }
    algorithm: { family: row_stream, tile: 64x64x16, wave: 1x4x3 }
  - name: width_24
    arch: *nvidia
    signature: { <<: *data, filter: 3, group_width: 24 }
    algorithm: { family: row_stream, tile: 32x96x24, wave: 1x4x1 }
  - name: width_24_three_groups
    arch: *large_lds
    signature: { <<: *data, filter: 3, group_width: 24 }
    algorithm: { family: row_stream, tile: 64x72x24, wave: 4x3x1 }
  - name: width_24_three_groups_strided
    arch: *large_lds
    signature: { <<: *data, filter: 3, stride: 2, group_width: 24 }
    algorithm: { family: row_stream, tile: 32x72x24, wave: 1x9x1 }
  - name: width_24_three_groups_weight
    arch: *nvidia
    signature: { <<: *weight, filter: 3 }
    algorithm: { family: row_stream, tile: 64x72x24, wave: 1x3x5 }
  - name: width_24_weight
    arch: *nvidia
    signature: { <<: *weight, filter: 3 }
    algorithm: { family: row_stream, tile: 32x96x24, wave: 1x12x1 }
  - name: width_24_strided
    arch: *nvidia
    signature: { <<: *data, filter: 3, stride: 2, group_width: 24 }
    algorithm: { family: row_stream, tile: 16x96x24, wave: 1x12x1 }
  - name: width_24_strided_weight
    arch: *nvidia
    signature: { <<: *weight, filter: 3, stride: 2 }
    algorithm: { family: row_stream, tile: 16x96x24, wave: 1x12x1 }
  - name: width_32
    arch: *nvidia
    signature: { <<: *data, filter: 3, group_width: 32 }
    algorithm: { family: row_stream, tile: 32x64x32, wave: 1x4x1 }
  - name: width_32_one_group
    arch: *nvidia
    signature: { <<: *data, filter: 3, group_width: 32 }
    algorithm: { family: row_stream, tile: 64x32x32, wave: 2x2x1 }
  - name: width_32_weight
    arch: *nvidia
    signature: { <<: *weight, filter: 3 }
    algorithm: { family: row_stream, tile: 64x32x32, wave: 1x4x2 }
  - name: width_32_strided
    arch: *large_lds
    signature: { <<: *data, filter: 3, stride: 2, group_width: 32 }
    algorithm: { family: row_stream, tile: 32x64x32, wave: [1x8x1, 2x4x1] }
  - name: width_32_strided_one_group
    arch: *nvidia
    signature: { <<: *data, filter: 3, stride: 2, group_width: 32 }
    algorithm: { family: row_stream, tile: 32x32x32, wave: 1x4x1 }
  - name: width_32_strided_weight
    arch: *nvidia
    signature: { <<: *weight, filter: 3, stride: 2 }
    algorithm: { family: row_stream, tile: 16x64x32, wave: 1x8x1 }
  - name: width_32_strided_weight_one_group
    arch: *nvidia
    signature: { <<: *weight, filter: 3, stride: 2 }
    algorithm: { family: row_stream, tile: 32x32x32, wave: 1x2x3 }
  - name: width_any
    arch: *nvidia
    signature: { <<: *all, filter: [1, 3] }
    algorithm: { family: row_stream, tile: 32x64x32, wave: 1x8x1, vector: 1 }
  - name: width_any_strided
    arch: *nvidia
    signature: { <<: *all, filter: 3, stride: 2 }
    algorithm: { family: row_stream, tile: 16x64x32, wave: 1x8x1, vector: 1 }
  - name: width_16_7x7
    arch: *nvidia
    signature: { <<: *all, filter: 7 }
    algorithm: { family: row_stream, tile: 32x32x16, wave: 1x4x1 }
  - name: width_16_5x5
    arch: *nvidia
    signature: { <<: *all, filter: 5, stride: [1, 2] }
    algorithm: { family: row_stream, tile: 16x64x16, wave: 1x8x1, vector: 1 }

  # Sequences.
  - name: sequence_short
    arch: *nvidia
    signature: { <<: *all, dims: 1, filter: [4, 8] }
    algorithm: { family: row_stream, tile: 32x128x8, wave: 1x8x1 }
  - name: sequence_long
    arch: *nvidia
    signature: { <<: *all, dims: 1, filter: [16, 32] }
    algorithm: { family: row_stream, tile: 64x64x8, wave: 1x8x1 }
  - name: sequence_strided
    arch: *nvidia
    signature: { <<: *all, dims: 1, filter: [8, 16], stride: 2 }
    algorithm: { family: row_stream, tile: 32x64x8, wave: 1x8x1, vector: 1 }
  - name: sequence_41
    arch: *large_lds
    signature: { <<: *all, dims: 1, filter: 41, stride: 2 }
    algorithm: { family: row_stream, tile: 128x32x8, wave: 1x4x1 }
  - name: sequence_41_wide
    arch: *nvidia
    signature: { <<: *all, dims: 1, filter: 41, stride: [1, 2, 4] }
    algorithm: { family: row_stream, tile: 64x32x16, wave: 1x4x1 }

  # Volumes.
  - name: volume
    arch: *nvidia
    signature: { <<: *all, dims: 3, filter: [1x3x3, 3x3x3, 5x1x1] }
    algorithm: { family: row_stream, tile: 32x64x8, wave: 1x8x1 }
  - name: volume_weight
    arch: *large_lds
    signature: { <<: *weight, dims: 3, filter: 3 }
    algorithm: { family: row_stream, tile: 64x64x8, wave: 1x8x1 }
  - name: volume_unaligned
    arch: *nvidia
    signature: { <<: *all, dims: 3, filter: 3 }
    algorithm: { family: row_stream, tile: 32x64x8, wave: 1x8x1, vector: [1, 4] }
  - name: volume_strided
    arch: *nvidia
    signature: { <<: *all, dims: 3, filter: 3, stride: [1x2x2, 2x2x2] }
    algorithm: { family: row_stream, tile: 32x32x8, wave: 1x4x1, vector: 1 }
  - name: volume_strided_aligned
    arch: *large_lds
    signature: { <<: *all, dims: 3, filter: 3, stride: 1x2x2 }
    algorithm: { family: row_stream, tile: 32x64x8, wave: 1x8x1 }
  - name: volume_width_16
    arch: *nvidia
    signature: { <<: *all, dims: 3, filter: 3 }
    algorithm: { family: row_stream, tile: 32x32x16, wave: 1x4x1 }
  - name: volume_5
    arch: *nvidia
    signature: { <<: *data, dims: 3, filter: 5 }
    algorithm: { family: row_stream, tile: 32x32x8, wave: 1x4x1 }
  - name: volume_5_weight
    arch: *nvidia
    signature: { <<: *weight, dims: 3, filter: 5 }
    algorithm: { family: row_stream, tile: 32x32x8, wave: 1x4x2 }
