# Horse or background, for each pixel of the Weizmann pictures.
data:
  train: dataset:horses/train
  test: dataset:horses/test
features:
  preset: photo
model:
  kind: graph_crf
  structure: grid
  loss: marginal
train:
  l2: 1.0
  max_steps: 60
