name: autism
description: >-
  Autism from resting-state fMRI: the correlations of 111 Harvard-Oxford regions, as the
  Preprocessed Connectomes Project extracts them for ABIDE.
data:
  kind: connectome
  regions: 111
  measure: log-pearson
  classes: [control, autism]
  label: {column: DX_GROUP, map: {1: autism, 2: control}}
  id: FILE_ID
  subgroups:
    SEX: {categories: [1, 2]}  # male, female
    AGE_AT_SCAN: {bands: [12, 18]}
model: {name: linear}
rounds: 20
# There are far more features than people, so the weights need strong decay.
training: {optimizer: sgd, learning_rate: 0.005, weight_decay: 6, batch_size: 256}
evidence: {threshold: probability, target: 0.5}
