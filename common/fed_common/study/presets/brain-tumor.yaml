name: brain-tumor
description: Whether a brain MRI shows a tumour of any kind.
data:
  kind: images
  classes: [notumor, tumor]
  label:
    map: {glioma: tumor, meningioma: tumor, pituitary: tumor}
  size: 128
model:
  name: resnet-18
  # Where a feature lies says more about a scan than ResNet's last stage does.
  pooling: {mean: [3, 3, 2, 0]}
head_start: true
rounds: 3
training:
  learning_rate: 3e-5
  prior_correction: true
  max_gradient_norm: 1
  freeze: {stages: 1}
  augment: {flip: true, rotation: 10}
