# Named entities on a tiny model-labelled sample. Everything else is a default.
data:
  train: ../experiments/quickstart/train.txt
  test: ../experiments/quickstart/test.txt
