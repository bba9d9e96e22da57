# The head start alone, with the whole budget. Noise favours few features: 448, from three stages.
model:
  name: resnet-18
  dropout: 0
  pooling: {mean: [1, 1, 1, 0], max: [0, 0, 0, 0], std: [0, 0, 0, 0]}
head_start: true
rounds: 0
privacy: {statistics_share: 0.05}
