# row_stream in fp32 on AMD GPUs. A lane owns one channel, so a tile's N is the size of a wave.
version: 1
spills: drop

x-cdna: &cdna Mfma16x16x16
x-rdna: &rdna [WmmaRdna3, WmmaRdna4]
x-last: &last { op: "*", dtype: fp32, layout: nhwc, filter: 3 }
x-first: &first { <<: *last, layout: nchw }
x-data: &data { <<: *last, op: [forward, bwd_data] }
x-weight: &weight { <<: *last, op: bwd_weight }
x-rows: &rows { family: row_stream, wave: 4x1x1 }
x-eight: &eight { <<: *rows, wave: 8x1x1 }

sets:
  - name: rdna_fp32_groups
    arch: *rdna
    signature: { <<: *last, layout: [nhwc, nchw] }
    algorithm: { <<: *rows, tile: [16x32x4, 16x32x8] }
  - name: rdna_fp32_width_16
    arch: *rdna
    signature: *data
    algorithm: { <<: *rows, tile: 16x32x16 }
  - name: rdna_fp32_width_16_weight
    arch: *rdna
    signature: *weight
    algorithm: { <<: *rows, tile: 8x32x16 }
  - name: rdna_fp32_groups_strided
    arch: *rdna
    signature: { <<: *last, stride: 2 }
    algorithm: { <<: *rows, tile: [16x32x4, 8x32x8] }
  - name: rdna_fp32_depthwise
    arch: *rdna
    signature: { <<: *last, filter: [5, 7], group_width: 1 }
    algorithm: { <<: *rows, tile: 16x32x4 }
  - name: rdna_fp32_depthwise_strided
    arch: *rdna
    signature: { <<: *last, filter: 7, stride: 2, group_width: 1 }
    algorithm: { <<: *rows, tile: 8x32x4 }
  - name: rdna_fp32_depthwise_planes
    arch: *rdna
    signature: { <<: *first, filter: 7, group_width: 1 }
    algorithm: { <<: *rows, tile: 16x32x4 }
  - name: rdna_fp32_depthwise_volumes
    arch: *rdna
    signature: { <<: *last, dims: 3, group_width: 1 }
    algorithm: { <<: *rows, tile: 16x32x4 }

  - name: cdna_fp32_groups
    arch: *cdna
    signature: { <<: *last, layout: [nhwc, nchw] }
    algorithm: { <<: *rows, tile: [16x64x4, 16x64x8] }
  # The weights fill most of LDS, so one block has all of a compute unit's waves.
  - name: cdna_fp32_width_16
    arch: *cdna
    signature: *data
    algorithm: { <<: *eight, tile: 32x64x16 }
  - name: cdna_fp32_width_16_weight
    arch: *cdna
    signature: *weight
    algorithm: { <<: *eight, tile: 16x64x16 }
  - name: cdna_fp32_groups_strided
    arch: *cdna
    signature: { <<: *last, stride: 2 }
    algorithm: { <<: *rows, tile: [8x64x4, 8x64x8] }
  - name: cdna_fp32_depthwise
    arch: *cdna
    signature: { <<: *last, filter: [5, 7], group_width: 1 }
    algorithm: { <<: *rows, tile: 16x64x4 }
  - name: cdna_fp32_depthwise_strided
    arch: *cdna
    signature: { <<: *last, filter: 7, stride: 2, group_width: 1 }
    algorithm: { <<: *rows, tile: 8x64x4 }
  - name: cdna_fp32_depthwise_planes
    arch: *cdna
    signature: { <<: *first, filter: 7, group_width: 1 }
    algorithm: { <<: *rows, tile: 16x64x4 }
  - name: cdna_fp32_depthwise_volumes
    arch: *cdna
    signature: { <<: *last, dims: 3, group_width: 1 }
    algorithm: { <<: *rows, tile: 16x64x4 }
