# Named entities in WikiGold with naive Bayes.
data:
  train: dataset:wikigold/train
  test: dataset:wikigold/test
features:
  preset: words
model:
  kind: naive_bayes
  constraints: none  # so that each position stands alone
  smoothing: 0.1
