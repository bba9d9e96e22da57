extends: brain-tumor
name: brain-tumor-type
description: Which of three kinds of tumour a brain MRI shows, if any.
data:
  classes: [glioma, meningioma, notumor, pituitary]
  label: {map: {}}
model:
  pooling: {std: [2, 1, 1, 0]}
rounds: 3
training:
  optimizer: adam
  learning_rate: 3e-5
  freeze: {stages: 2}
  augment: {flip: true, rotation: 10}
