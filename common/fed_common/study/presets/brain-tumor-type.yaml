extends: brain-tumor
name: brain-tumor-type
description: Which of three kinds of tumour a brain MRI shows, if any.
data:
  classes: [glioma, meningioma, notumor, pituitary]
  label: {map: {}}
model:
  # The kinds differ in where they grow, so the first stage is pooled by quarters.
  pooling: {mean: [2, 0, 0, 0], std: [2, 1, 1, 0]}
