# Named entities in WikiGold: all-MiniLM-L6-v2 and the CRF are trained together, with no templates, a sentence at a time.
data:
  train: dataset:wikigold/train
  test: dataset:wikigold/test
features:
  encoder: sentence-transformers/all-MiniLM-L6-v2
  encoder_context: 0
  templates: []
train:
  fine_tune: true
  l2: 0
