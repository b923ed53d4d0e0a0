# Numbering the cells of a snake from head to tail, where each cell's colour points to the next.
data:
  train: dataset:snakes/train
  test: dataset:snakes/test
features:
  preset: palette
model:
  kind: graph_crf
  structure: grid
  loss: pseudolikelihood
train:
  l2: 0.1
