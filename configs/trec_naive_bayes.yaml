# The six classes of TREC's questions, from counts of words and word pairs, with naive Bayes.
data:
  train: dataset:trec_qc/train
  test: dataset:trec_qc/test
features:
  preset: text
model:
  kind: naive_bayes
  smoothing: 1.0
