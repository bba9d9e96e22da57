name: pneumonia
description: Whether a chest X-ray shows pneumonia.
data:
  kind: images
  classes: [NORMAL, PNEUMONIA]
  # As Kermany et al. name their files: person123_, IM-0123- or NORMAL2-IM-0123-.
  patient: {pattern: '^(person\d+|(?:NORMAL2-)?IM-\d+)'}
  size: 128
model:
  name: resnet-18
  pooling: {mean: [3, 3, 3, 0]}
head_start: true
rounds: 5
training:
  learning_rate: 3e-5
  prior_correction: true
  max_gradient_norm: 1
  freeze: {stages: 1}
  augment: {rotation: 5, zoom: 0.1, shift: 0.05}
