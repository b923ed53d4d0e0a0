# The topics of papers in Cora, from their words and their citations.
data:
  train: dataset:cora/train
  test: dataset:cora/test
features:
  templates: ["ngrams1(text[0])"]
  pairs: all
model:
  kind: graph_crf
  structure: relational
train:
  l2: 2.0
