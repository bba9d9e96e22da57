# A long clip norm lets the class weights count: clipping every gradient would undo them.
data: {measure: pearson}
model: {name: linear, dropout: 0, squash: null}
head_start: false
rounds: 40
training:
  loss: cross-entropy
  class_weights: true
  optimizer: sgd
  learning_rate: 0.05
  rate_decay: 1
  momentum: 0
  weight_decay: 1e-4
  epochs: 1
  batch_size: 1024
strategy: {name: fedavg, learning_rate: null}
privacy: {sample_rate: 1, clip_norm: 8, statistics_share: 0.03}
