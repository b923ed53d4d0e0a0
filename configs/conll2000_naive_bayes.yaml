# Chunking on CoNLL-2000 with naive Bayes.
data:
  train: dataset:conll2000/train.txt
  test: dataset:conll2000/test.txt
  columns: [word, pos, label]
features:
  template_file: dataset:crfpp/chunking/template
model:
  kind: naive_bayes
  constraints: none  # so that each position stands alone
  smoothing: 0.001
