# Not tuned on real photographs of the retina.
name: retinopathy
description: The grade of diabetic retinopathy in a photograph of the retina.
data:
  kind: images
  classes: [No_DR, Mild, Moderate, Severe, Proliferate_DR]
  label:
    map: {0: No_DR, 1: Mild, 2: Moderate, 3: Severe, 4: Proliferate_DR}
    per_patient: false  # A patient's eyes may differ.
  size: 224
  colour: true
model:
  name: resnet-18
  # Lesions are small and can lie anywhere.
  pooling: {mean: [1, 1, 1, 1], max: [1, 1, 1, 1]}
head_start: true
rounds: 3
training:
  learning_rate: 3e-5
  prior_correction: true
  max_gradient_norm: 1
  freeze: {stages: 1}
  augment: {flip: true, rotation: 180}
