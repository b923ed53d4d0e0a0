# The resolved config of this run. `jcrf run` on it repeats the run.
seed: 0
data:
  train: ../../a.txt
  dev: null
  test: null
  split:
    dev: 0.0
    test: 0.0
    folds: 3
    fold: 0
  format: null
  columns: null
  encoding: utf-8-sig
  label: null
  text: null
  sequence: null
  label_names: null
  misaligned: refuse
  comments: true
  partial_labels: true
  tokenizer: auto
  scheme: auto
features:
  preset: null
  templates:
  - word[0]
  template_file: null
  gazetteers: {}
  lexicons: {}
  word_vectors: null
  encoder: null
  min_count: 1
  pairs: seen
  standardize: false
  window: null
model:
  kind: chain_crf
  transitions: all
  boundaries: true
  bias: false
  constraints: auto
  constrain_training: false
  smoothing: 1.0
  distribution: auto
  states: null
  structure: null
  second_label: null
  loss: null
  cost: null
  order: 1
  min_probability: null
train:
  optimizer: lbfgs
  l1: 0.0
  l2: 1.0
  max_steps: 5
  tolerance: 0.0
  memory: 1
  batch_size: 64
  epochs: 10
  learning_rate: null
  schedule: linear
  warmup_steps: 0
  clip_norm: null
  average: false
  patience: null
  init: null
  precision: float32
  devices: null
  checkpoint_every: null
  toward_init: false
  fine_tune: false
  encoder_learning_rate: null
report: false
sweep: {}
