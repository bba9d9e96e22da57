# The head start alone, with the whole budget. Noise favours few features: 512, from two stages.
data: {size: 128}
model:
  name: resnet-18
  dropout: 0
  pooling: {mean: [0, 1, 1, 0], max: [0, 0, 0, 0], std: [0, 1, 0, 0]}
head_start: true
rounds: 0
strategy: {name: fedavg, ridge: {penalty: null, temperature: null}}
privacy: {statistics_share: 0.05, sample_rate: 1}
# If rounds are added, they train the classifier only.
training:
  optimizer: sgd
  learning_rate: 0.05
  rate_decay: 1
  label_smoothing: 0
  batch_size: 1024
  freeze: {stages: 4}
  augment: {flip: false, rotation: 0, zoom: 0, shift: 0}
