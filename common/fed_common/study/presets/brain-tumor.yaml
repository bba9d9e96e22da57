name: brain-tumor
description: Whether a brain MRI shows a tumour of any kind.
data:
  kind: images
  classes: [notumor, tumor]
  label:
    map: {glioma: tumor, meningioma: tumor, pituitary: tumor}
  size: 128
model:
  name: resnet50.a1_in1k
  # How much each channel varies over a slice, in three stages: 1,792 features.
  pooling: {mean: [0, 0, 0, 0], std: [1, 1, 1, 0]}
head_start: true
# These refine the classifier on cached features, so each image is seen once.
rounds: 3
training:
  optimizer: sgd
  learning_rate: 1e-3
  prior_correction: true
  max_gradient_norm: 1
  freeze: {stages: 4}
