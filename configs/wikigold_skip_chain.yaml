# Named entities in WikiGold, with an edge between the repeats of a capitalised word in a document.
data:
  train: dataset:wikigold/train
  test: dataset:wikigold/test
features:
  preset: words
model:
  kind: graph_crf
  structure: skip_chain
train:
  l2: 0.1
