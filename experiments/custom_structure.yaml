# For the kind that custom_structure.py defines. That script also draws the pictures.
data:
  train: pictures.npz
  split: {dev: 0.25}
model:
  kind: blobs
train:
  l2: 0.1
  max_steps: 25
sweep:
  model.blocks: [false, true]
