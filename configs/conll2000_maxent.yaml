# Chunking on CoNLL-2000 with maximum entropy.
data:
  train: dataset:conll2000/train.txt
  test: dataset:conll2000/test.txt
  columns: [word, pos, label]
features:
  template_file: dataset:crfpp/chunking/template
model:
  kind: maxent
  constraints: none  # so that each position stands alone
train:
  l2: 1.0
