# Every architecture that tileconv builds for. docs/guide/architectures.md describes the keys.
#
# `card` and each instruction's `rate` only rank instances. The sm_90a figures are measured on an
# H100 SXM, except for int8. The others follow the makers' peak figures for the card beside them.
version: 1
architectures:
  - name: gfx90a
    also: [gfx9-4-generic]
    vendor: amd
    wave_size: 64
    lds_bytes: 65536
    registers: 512
    async_copy: absent
    buffer_loads: true
    unit: &cdna_unit { lds_bytes: 65536, registers: 131072, threads: 2048 }
    card: { units: 104, clock_mhz: 1700, bandwidth_gbs: 1600 } # MI210
    instructions:
      - { wrapper: Mfma32x32x8, shape: [32, 32, 8], dtypes: [fp16, bf16], rate: 512 }
      - { wrapper: Mfma16x16x16, shape: [16, 16, 16], dtypes: [fp16, bf16], rate: 512 }
      - { wrapper: Mfma16x16x4, shape: [16, 16, 4], dtypes: [fp32], rate: 128 }
      - { wrapper: MfmaInt16x16x16, shape: [16, 16, 16], dtypes: [int8], rate: 512 }
    pipelines: &through_registers
      basic: [intrawave, interwave]
      mem: [intrawave, interwave]
      compv3: [intrawave]
      compv4: [intrawave]
    default_pipeline: compv4
    default_scheduler: intrawave

  - name: gfx942
    vendor: amd
    wave_size: 64
    lds_bytes: 65536
    registers: 512
    async_copy: absent
    buffer_loads: true
    unit: { <<: *cdna_unit, per_chiplet: 38 }
    card: { units: 304, clock_mhz: 2100, bandwidth_gbs: 5300 } # MI300X
    instructions:
      - { wrapper: Mfma32x32x8, shape: [32, 32, 8], dtypes: [fp16, bf16], rate: 1024 }
      - { wrapper: Mfma16x16x16, shape: [16, 16, 16], dtypes: [fp16, bf16], rate: 1024 }
      - { wrapper: Mfma16x16x8, shape: [16, 16, 8], dtypes: [fp32], math: tf32, rate: 512 }
      - { wrapper: Mfma16x16x4, shape: [16, 16, 4], dtypes: [fp32], rate: 128 }
      - { wrapper: MfmaInt16x16x32, shape: [16, 16, 32], dtypes: [int8], rate: 2048 }
    pipelines: *through_registers
    default_pipeline: compv4
    default_scheduler: intrawave

  - name: gfx950
    vendor: amd
    wave_size: 64
    lds_bytes: 163840
    registers: 512
    async_copy: consecutive
    buffer_loads: true
    lds_banks: 64
    unit: { <<: *cdna_unit, lds_bytes: 163840, per_chiplet: 32 }
    card: { units: 256, clock_mhz: 2400, bandwidth_gbs: 8000 } # MI355X
    instructions:
      - { wrapper: Mfma32x32x16, shape: [32, 32, 16], dtypes: [fp16, bf16], rate: 2048 }
      - { wrapper: Mfma16x16x32, shape: [16, 16, 32], dtypes: [fp16, bf16], rate: 2048 }
      - { wrapper: Mfma16x16x16, shape: [16, 16, 16], dtypes: [fp16, bf16], rate: 1024 }
      - { wrapper: Mfma16x16x4, shape: [16, 16, 4], dtypes: [fp32], rate: 128 }
      - { wrapper: MfmaInt16x16x32, shape: [16, 16, 32], dtypes: [int8], rate: 2048 }
    pipelines: &with_async
      basic: [intrawave, interwave]
      mem: [intrawave, interwave]
      compv3: [intrawave]
      compv4: [intrawave]
      async: [intrawave]
    default_pipeline: compv4
    default_scheduler: intrawave

  - &rdna3
    name: gfx1100
    also: ["gfx110?", gfx11-generic]
    vendor: amd
    wave_size: 32
    lds_bytes: 65536
    registers: 256
    async_copy: absent
    buffer_loads: true
    unit: { lds_bytes: 131072, registers: 196608, threads: 2048 }
    card: { units: 48, clock_mhz: 2500, bandwidth_gbs: 960 } # RX 7900 XTX
    instructions:
      - { wrapper: WmmaRdna3, shape: [16, 16, 16], dtypes: [fp16, bf16], rate: 512 }
      - { wrapper: Fma8x4x4, shape: [8, 4, 4], dtypes: [fp32], rate: 128 }
      - { wrapper: WmmaIntRdna3, shape: [16, 16, 16], dtypes: [int8], rate: 512 }
    pipelines: *through_registers
    default_pipeline: compv4
    default_scheduler: intrawave

  - <<: *rdna3
    name: gfx1151
    also: ["gfx115?"]
    card: { units: 20, clock_mhz: 2900, bandwidth_gbs: 256 } # Radeon 8060S

  - &rdna4
    <<: *rdna3
    name: gfx1200
    also: [gfx12-generic]
    card: { units: 16, clock_mhz: 3100, bandwidth_gbs: 320 } # RX 9060 XT
    instructions:
      - { wrapper: WmmaRdna4, shape: [16, 16, 16], dtypes: [fp16, bf16], rate: 1024 }
      - { wrapper: Fma8x4x4, shape: [8, 4, 4], dtypes: [fp32], rate: 128 }
      - { wrapper: WmmaIntRdna4, shape: [16, 16, 16], dtypes: [int8], rate: 2048 }

  - <<: *rdna4
    name: gfx1201
    also: []
    card: { units: 32, clock_mhz: 2950, bandwidth_gbs: 640 } # RX 9070 XT

  # The two portable entries have only plain multiply-adds, and serve every other AMD target.
  - &portable
    <<: *rdna3
    name: gfx1030
    also: ["gfx1???", "gfx1?-*generic"]
    buffer_loads: false
    unit: { lds_bytes: 131072, registers: 131072, threads: 2048 }
    card: { units: 40, clock_mhz: 2250, bandwidth_gbs: 512 } # RX 6900 XT
    instructions:
      - { wrapper: Fma8x4x8, shape: [8, 4, 8], dtypes: [fp16, bf16], rate: 128 }
      - { wrapper: Fma8x4x4, shape: [8, 4, 4], dtypes: [fp32], rate: 128 }
      - { wrapper: Fma8x4x16, shape: [8, 4, 16], dtypes: [int8], rate: 128 }

  - <<: *portable
    name: gfx906
    also: ["gfx[678]??", "gfx90?", gfx9-generic]
    wave_size: 64
    unit: { lds_bytes: 65536, registers: 65536, threads: 2560 }
    card: { units: 60, clock_mhz: 1725, bandwidth_gbs: 1024 } # MI50
    instructions:
      - { wrapper: Fma8x8x8, shape: [8, 8, 8], dtypes: [fp16, bf16], rate: 64 }
      - { wrapper: Fma8x8x4, shape: [8, 8, 4], dtypes: [fp32], rate: 64 }
      - { wrapper: Fma8x8x16, shape: [8, 8, 16], dtypes: [int8], rate: 64 }

  - &ampere
    name: sm_80
    also: [sm_87]
    vendor: nvidia
    wave_size: 32
    lds_bytes: 166912
    registers: 255
    async_copy: scattered
    unit: { lds_bytes: 167936, registers: 65536, threads: 2048 }
    card: { units: 108, clock_mhz: 1410, bandwidth_gbs: 1900 } # A100
    instructions:
      - { wrapper: Mma16x8x16, shape: [16, 8, 16], dtypes: [fp16, bf16], rate: 1024 }
      - { wrapper: Mma16x8x8, shape: [16, 8, 8], dtypes: [fp32], math: tf32, rate: 512 }
      - { wrapper: Fma16x32x4, shape: [16, 32, 4], dtypes: [fp32], rate: 64 }
      - { wrapper: Fma8x4x4, shape: [8, 4, 4], dtypes: [fp32], rate: 64 }
      - { wrapper: Mma16x8x32, shape: [16, 8, 32], dtypes: [int8], rate: 2048 }
    pipelines: *with_async
    default_pipeline: compv4
    default_scheduler: intrawave

  - &consumer
    <<: *ampere
    name: sm_86
    also: [sm_88]
    lds_bytes: 101376
    unit: { lds_bytes: 102400, registers: 65536, threads: 1536 }
    card: { units: 82, clock_mhz: 1700, bandwidth_gbs: 936 } # RTX 3090
    instructions:
      - { wrapper: Mma16x8x16, shape: [16, 8, 16], dtypes: [fp16, bf16], rate: 256 }
      - { wrapper: Mma16x8x8, shape: [16, 8, 8], dtypes: [fp32], math: tf32, rate: 128 }
      - { wrapper: Fma16x32x4, shape: [16, 32, 4], dtypes: [fp32], rate: 128 }
      - { wrapper: Fma8x4x4, shape: [8, 4, 4], dtypes: [fp32], rate: 128 }
      - { wrapper: Mma16x8x32, shape: [16, 8, 32], dtypes: [int8], rate: 1024 }

  - <<: *consumer
    name: sm_89
    also: []
    card: { units: 128, clock_mhz: 2520, bandwidth_gbs: 1008 } # RTX 4090

  - <<: *consumer
    name: sm_120
    also: [sm_121]
    card: { units: 170, clock_mhz: 2400, bandwidth_gbs: 1792 } # RTX 5090

  - &hopper
    <<: *ampere
    name: sm_90a
    also: []
    lds_bytes: 232448
    unit: { lds_bytes: 233472, registers: 65536, threads: 2048 }
    card: { units: 132, clock_mhz: 1750, bandwidth_gbs: 3000 } # H100 SXM
    instructions: &hopper_mma
      - { wrapper: Mma16x8x16, shape: [16, 8, 16], dtypes: [fp16, bf16], rate: 1300 }
      - { wrapper: Mma16x8x8, shape: [16, 8, 8], dtypes: [fp32], math: tf32, rate: 650 }
      - { wrapper: Fma16x32x4, shape: [16, 32, 4], dtypes: [fp32], rate: 128 }
      - { wrapper: Fma8x4x4, shape: [8, 4, 4], dtypes: [fp32], rate: 128 }
      - { wrapper: Mma16x8x32, shape: [16, 8, 32], dtypes: [int8], rate: 2600 }
    pipelines:
      <<: *with_async
      tma: [intrawave, interwave]

  - <<: *hopper
    name: sm_100
    also: [sm_90, sm_103, sm_110]
    card: { units: 148, clock_mhz: 1850, bandwidth_gbs: 8000 } # B200
    instructions: *hopper_mma
    pipelines: *with_async
