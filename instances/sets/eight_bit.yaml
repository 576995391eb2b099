# 8-bit inputs whose channels are last and come in whole loads. The core serves all others.
version: 1
spills: drop

x-signature: &signature { op: [forward, bwd_data], dtype_out: "*", layout: nhwc, dims: 3 }
x-algorithm: &algorithm { wave: 2x2x1, pipeline: compv4 }

sets:
  - name: int8_channels_last
    arch: [Mma16x8x32, MfmaInt16x16x16, MfmaInt16x16x32, WmmaIntRdna3, WmmaIntRdna4]
    signature: { <<: *signature, dtype: int8 }
    algorithm: { <<: *algorithm, tile: 64x64x64, warp: 16x16x32 }
  - name: fp8_channels_last
    arch: [nvidia, Mfma16x16x16, WmmaRdna3, WmmaRdna4]
    signature: { <<: *signature, dtype: fp8, dtype_in: "*", dtype_wei: "*" }
    algorithm: { <<: *algorithm, tile: 64x64x32, warp: 16x16x16 }
