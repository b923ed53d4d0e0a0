# Chunking on CoNLL-2000 with CRF++'s own template, set up as CRFsuite would train it.
data:
  train: dataset:conll2000/train.txt
  test: dataset:conll2000/test.txt
  columns: [word, pos, label]
features:
  template_file: dataset:crfpp/chunking/template
  pairs: seen
model:
  kind: chain_crf
  boundaries: false
  constraints: none
train:
  l2: 1.0
