sets:
  - name: first
    signature:
      dtype: fp61
      layuot: nhwc
      groups: many
      filter: 3x3x3x3
    algorithm:
      tile: [128, 128]
      wave: []
      pipeline:
  - name: first
  - tag: nameless
  - just text
