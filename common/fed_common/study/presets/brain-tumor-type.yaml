extends: brain-tumor
name: brain-tumor-type
description: Which of three kinds of tumour a brain MRI shows, if any.
data:
  classes: [glioma, meningioma, notumor, pituitary]
  label: {map: {}}
