# Named entities in WikiGold with a hidden Markov model.
data:
  train: dataset:wikigold/train
  test: dataset:wikigold/test
features:
  preset: words
model:
  kind: hmm
  constraints: none
  smoothing: 0.1
