# The six classes of TREC's questions, from counts of words and word pairs, with maximum entropy.
data:
  train: dataset:trec_qc/train
  test: dataset:trec_qc/test
features:
  preset: text
  pairs: all
model:
  kind: maxent
train:
  l2: 0.05  # scikit-learn's C = 10
