# toeplitz's full tier. An instance serves every filter up to its own, and in bwd_weight every
# filter that is no wider.
version: 1
spills: keep

x-nvidia: &nvidia nvidia
x-large-lds: &large_lds [sm_80, sm_90a, sm_100]
x-small-lds: &small_lds [sm_86, sm_89, sm_120]
x-all: &all { op: "*", dtype: [fp16, bf16], layout: [nhwc, nchw] }
x-data: &data { <<: *all, op: [forward, bwd_data] }
x-weight: &weight { <<: *all, op: bwd_weight }
x-planar: &planar { <<: *all, layout: nchw }
x-ahead: &ahead { family: toeplitz, wave: 1x8x1, pipeline: mem }
x-basic: &basic { <<: *ahead, pipeline: basic }

sets:
  # Channels-last filters whose band is one step wide.
  - name: banded_7x7
    arch: *nvidia
    signature: { <<: *all, layout: nhwc, filter: 7 }
    algorithm: { <<: *ahead, tile: 56x16x15 }
  - name: banded_7x7_large
    arch: *large_lds
    signature: { <<: *data, layout: nhwc, filter: 7 }
    algorithm: { <<: *ahead, tile: 56x32x15, wave: 1x16x1 }
  # With 100 KiB of LDS, 16 waves are resident only as two low tiles or as one block.
  - name: banded_7x7_low
    arch: *small_lds
    signature: { <<: *data, layout: nhwc, filter: 7 }
    algorithm: { <<: *ahead, tile: 32x16x10 }
  - name: banded_7x7_many_waves
    arch: *small_lds
    signature: { <<: *all, layout: nhwc, filter: 7 }
    algorithm: { <<: *ahead, tile: 56x16x15, wave: 1x16x1 }
  - name: banded_9x9
    arch: *nvidia
    signature: { <<: *data, layout: nhwc, filter: 9 }
    algorithm: { <<: *ahead, tile: 32x32x10 }
  - name: banded_9x9_weight
    arch: *nvidia
    signature: { <<: *weight, layout: nhwc, filter: 9 }
    algorithm: { <<: *ahead, tile: 64x16x14 }
  - name: banded_dilated
    arch: *nvidia
    signature: { <<: *all, layout: nhwc, filter: 7x25 }
    algorithm: { <<: *ahead, tile: 40x16x16 }

  # Large filters.
  - name: banded_21x25
    arch: *nvidia
    signature: { <<: *data, filter: 21x25 }
    algorithm: { <<: *basic, tile: 56x16x19 }
  - name: banded_25_weight
    arch: *nvidia
    signature: { <<: *weight, filter: 13x25 }
    algorithm: { <<: *ahead, tile: 56x8x20 }
  - name: banded_32x57
    arch: *nvidia
    signature: { <<: *data, filter: 32x57 }
    algorithm: { <<: *basic, tile: 56x8x32 }
  - name: banded_41_weight
    arch: *nvidia
    signature: { <<: *weight, filter: [8x41, 5x57] }
    algorithm: { <<: *ahead, tile: 56x8x24 }

  # Sequences, and filters of one row or one column.
  - name: banded_row
    arch: *nvidia
    signature: { <<: *data, layout: nhwc, filter: 1x41 }
    algorithm: { <<: *ahead, tile: 24x32x6 }
  - name: banded_row_weight
    arch: *nvidia
    signature: { <<: *weight, layout: nhwc, filter: 1x41 }
    algorithm: { <<: *ahead, tile: 32x32x7, rounds: 2 }
  - name: banded_long_row
    arch: *nvidia
    signature: { <<: *all, filter: 1x137 }
    algorithm: { <<: *ahead, tile: 32x16x12, rounds: 2 }

  # Volumes.
  - name: banded_volume
    arch: *nvidia
    signature: { <<: *data, dims: 3, filter: 7 }
    algorithm: { <<: *basic, tile: 64x8x32 }
  - name: banded_volume_weight
    arch: *nvidia
    signature: { <<: *weight, dims: 3, filter: 2x7x7 }
    algorithm: { <<: *ahead, tile: 64x8x28 }

  # Channels-first, where small filters have no better family.
  - name: planar_3x3
    arch: *nvidia
    signature: { <<: *planar, filter: 3 }
    algorithm: { <<: *basic, tile: 56x8x15, wave: 1x4x1 }
  - name: planar_3x3_weight
    arch: *nvidia
    signature: { <<: *planar, op: bwd_weight, filter: 3 }
    algorithm: { <<: *ahead, tile: 56x8x15, wave: 1x4x1 }
  - name: planar_7x7
    arch: *nvidia
    signature: { <<: *planar, filter: 7 }
    algorithm: { <<: *ahead, tile: 56x8x15, wave: 1x4x1 }
  - name: planar_9x9
    arch: *nvidia
    signature: { <<: *planar, filter: 9 }
    algorithm: { <<: *ahead, tile: 64x8x16, wave: 1x4x1 }
  - name: planar_strided
    arch: *nvidia
    signature: { <<: *planar, op: [forward, bwd_weight], filter: 3, stride: 2 }
    algorithm: { <<: *basic, tile: 32x8x28 }
  - name: planar_strided_5x5
    arch: *nvidia
    signature: { <<: *planar, op: [forward, bwd_weight], filter: 5, stride: 2 }
    algorithm: { <<: *ahead, tile: 56x8x38 }
  - name: planar_strided_7x7
    arch: *nvidia
    signature: { <<: *planar, op: [forward, bwd_weight], filter: 7, stride: 2 }
    algorithm: { <<: *basic, tile: 56x8x38 }
  - name: planar_strided_data
    arch: *nvidia
    signature: { <<: *planar, op: bwd_data, filter: [3, 7], stride: 2 }
    algorithm: { <<: *basic, tile: 56x16x15 }
  - name: planar_row
    arch: *nvidia
    signature: { <<: *planar, filter: 1x9 }
    algorithm: { <<: *ahead, tile: 8x32x2, wave: 1x4x1 }
  - name: planar_volume
    arch: *nvidia
    signature: { <<: *planar, dims: 3, filter: 3 }
    algorithm: { <<: *basic, tile: 56x8x32 }
  - name: planar_volume_strided
    arch: *nvidia
    signature: { <<: *planar, dims: 3, filter: 3, stride: [1x2x2, 2] }
    algorithm: { <<: *basic, tile: 32x8x40 }
