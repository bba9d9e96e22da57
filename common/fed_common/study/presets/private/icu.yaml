# Noise grows with the number of weights, so the model is linear, on few summaries.
model: {name: linear, dropout: 0, summaries: [last, mean], squash: 2}
head_start: false
rounds: 20
training:
  loss: cross-entropy
  class_weights: false
  optimizer: sgd
  learning_rate: 0.2
  rate_decay: 1
  momentum: 0
  weight_decay: 1e-4
  epochs: 2
  batch_size: 1024
strategy: {name: fedavg, learning_rate: null}
privacy: {sample_rate: 1, clip_norm: 5, statistics_share: 0.1}
