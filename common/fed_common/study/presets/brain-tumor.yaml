name: brain-tumor
description: Whether a brain MRI shows a tumour of any kind.
data:
  kind: images
  classes: [notumor, tumor]
  label:
    map: {glioma: tumor, meningioma: tumor, pituitary: tumor}
  size: 160
model: {name: resnet-18}
head_start: true
rounds: 2
training:
  learning_rate: 1e-4
  freeze: {stages: 4}
