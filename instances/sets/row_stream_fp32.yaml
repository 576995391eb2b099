# row_stream in fp32, where a lane holds all weights of one channel. Wider groups go to implicit_gemm.
version: 1
spills: keep

x-last: &last { op: "*", dtype: fp32, layout: nhwc, filter: 3 }
x-first: &first { <<: *last, layout: nchw }
x-rows: &rows { family: row_stream, wave: 4x1x1 }
x-planes: &planes { <<: *rows, pipeline: basic }

sets:
  - name: fp32_groups
    arch: nvidia
    signature: { <<: *last, stride: [1, 2] }
    algorithm: { <<: *rows, tile: [32x32x4, 32x32x8, 32x32x16] }
  - name: fp32_groups_planes
    arch: nvidia
    signature: *first
    algorithm: { <<: *planes, tile: [32x32x4, 32x32x8, 32x32x16] }
  - name: fp32_groups_planes_strided
    arch: nvidia
    signature: { <<: *first, stride: 2 }
    algorithm: { <<: *planes, tile: [16x32x8, 16x32x16] }

  - name: fp32_depthwise
    arch: nvidia
    signature: { <<: *last, filter: [5, 7, 9], group_width: 1 }
    algorithm: { <<: *rows, tile: 32x32x4 }
  - name: fp32_depthwise_strided
    arch: nvidia
    signature: { <<: *last, filter: 7, stride: 2, group_width: 1 }
    algorithm: { <<: *rows, tile: 16x32x4 }
  - name: fp32_depthwise_planes
    arch: nvidia
    signature: { <<: *first, filter: [7, 9], group_width: 1 }
    algorithm: { <<: *planes, tile: 32x32x4 }

  - name: fp32_depthwise_volumes
    arch: nvidia
    signature: { <<: *last, dims: 3, filter: [3, 5], group_width: 1 }
    algorithm: { <<: *rows, tile: 32x32x4 }
  - name: fp32_groups_volumes
    arch: nvidia
    signature: { <<: *last, dims: 3 }
    algorithm: { <<: *rows, tile: 32x32x4 }
