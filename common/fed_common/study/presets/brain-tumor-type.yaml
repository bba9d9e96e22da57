name: brain-tumor-type
description: Which of three kinds of tumour a brain MRI shows, if any.
data:
  kind: images
  classes: [glioma, meningioma, notumor, pituitary]
  size: 140
# Frozen features know a patient's other slices, but not the kinds of tumour. A transformer learns
# them in a few rounds, and has no BatchNorm for skewed sites to pull apart.
model:
  name: vit_small_patch14_dinov2
  pooling: {mean: [0, 0, 0, 1]}
head_start: true
# Validation levels off here, and two cores need under 20 minutes even without bfloat16.
rounds: 9
strategy:
  name: fedavgm
  momentum: 0.5
  # A tight fit would leave the rounds no gradient to learn from.
  ridge: {penalty: 1, temperature: 0.15}
training:
  learning_rate: 4e-5
  rate_decay: 0.87
  weight_decay: 0
  batch_size: 16
  prior_correction: true
  label_smoothing: 0.1
  max_gradient_norm: 1
  freeze: {stages: 3}
  augment: {flip: true}
  precision: bfloat16
