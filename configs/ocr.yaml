# Handwritten words from 128 pixels a letter and a bias. For the large split, put `large` in place of `small`.
data:
  train: dataset:ocr/small/train
  test: dataset:ocr/small/test
features:
  templates: [bias]
  pairs: all
model:
  boundaries: false
train:
  l2: 1.0
