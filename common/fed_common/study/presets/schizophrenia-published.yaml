name: schizophrenia-published
description: >-
  Schizophrenia from resting-state fMRI as published (TVFed-P): a Tversky loss that each site sets
  by its share of patients, and server momentum.
data:
  kind: connectome
  regions: 140
  classes: [control, schizophrenia]
model: {name: mlp, hidden: [512, 265], dropout: 0.3, output: sigmoid}
rounds: 100
head_start: false
training:
  loss: tversky
  tversky: {personalised: true}
  optimizer: adam
  learning_rate: 1e-3
  weight_decay: 1e-4
  epochs: 1
  batch_size: 64
strategy: {name: fedavgm, momentum: 0.9}
evidence: {calibrate: false, threshold: probability, target: 0.5}
