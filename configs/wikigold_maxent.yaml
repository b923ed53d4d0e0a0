# Named entities in WikiGold with maximum entropy.
data:
  train: dataset:wikigold/train
  test: dataset:wikigold/test
features:
  preset: words
model:
  kind: maxent
  constraints: none  # so that each position stands alone
train:
  l2: 0.1
