name: schizophrenia
description: Schizophrenia from resting-state fMRI, by the correlations of 140 regions.
data:
  kind: connectome
  regions: 140
  classes: [control, schizophrenia]
model: {name: linear}
rounds: 20
# The recipe of `autism`, the nearest real data, with a smaller step for the larger atlas.
training: {optimizer: sgd, learning_rate: 0.003, weight_decay: 6, batch_size: 256}
