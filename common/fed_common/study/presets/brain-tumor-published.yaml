name: brain-tumor-published
description: Glioma against no tumour on brain MRI, by ResNet-18 with FedProx, as published.
data:
  kind: images
  classes: [notumor, glioma]
  label: {ignore: [meningioma, pituitary]}
  size: 224
  slices: 10
model: {name: resnet-18}
rounds: 25
training:
  class_weights: true
  label_smoothing: 0.1
  learning_rate: 3e-4
  augment: {flip: true, rotation: 10}
  # The paper uses each of these but gives no value.
  proximal_mu: 0.01
  weight_decay: 1e-4
  rate_decay: 0.95
  max_gradient_norm: 1
  freeze: {stages: 3, rounds: 3}
  epochs: 1
  batch_size: 32
evidence: {calibrate: false, threshold: probability, target: 0.5}
