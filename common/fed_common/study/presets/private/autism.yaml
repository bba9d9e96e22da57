# Thousands of correlations need thousands of patients before they show through the noise.
model: {name: linear, dropout: 0, squash: null}
head_start: false
rounds: 20
training:
  loss: cross-entropy
  class_weights: false
  optimizer: sgd
  learning_rate: 3
  rate_decay: 1
  momentum: 0
  weight_decay: 1e-4
  epochs: 1
  batch_size: 1024
strategy: {name: fedavg, learning_rate: null}
privacy: {sample_rate: 1, clip_norm: 1, statistics_share: 0.03}
# A threshold fitted to a few noised validation records does worse than one half.
evidence: {calibrate: false, threshold: probability, target: 0.5}
