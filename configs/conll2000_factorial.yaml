# Chunks and parts of speech together on CoNLL-2000, from the words alone.
data:
  train: dataset:conll2000/train.txt
  test: dataset:conll2000/test.txt
  columns: [word, pos, label]
features:
  preset: words
model:
  kind: graph_crf
  structure: factorial
  second_label: pos
train:
  l2: 0.1
  max_steps: 60
