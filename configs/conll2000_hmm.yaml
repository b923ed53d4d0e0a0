# Chunking on CoNLL-2000 with a hidden Markov model.
data:
  train: dataset:conll2000/train.txt
  test: dataset:conll2000/test.txt
  columns: [word, pos, label]
features:
  template_file: dataset:crfpp/chunking/template
model:
  kind: hmm
  constraints: none
  smoothing: 0.001
