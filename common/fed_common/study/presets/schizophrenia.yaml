name: schizophrenia
description: Schizophrenia from resting-state fMRI, by the correlations of 140 regions.
data:
  kind: connectome
  regions: 140
  classes: [control, schizophrenia]
model: {name: linear}
rounds: 20
training: {optimizer: sgd, learning_rate: 0.001}
