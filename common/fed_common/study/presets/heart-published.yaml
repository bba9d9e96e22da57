extends: heart
name: heart-published
description: >-
  Coronary artery disease with a recurrent network, as published. A row is a sequence of one step.
model: {name: gru, hidden: [64, 32], dropout: 0.2, output: sigmoid, masks: false}
rounds: 20
head_start: false
training:
  loss: cross-entropy
  optimizer: adam
  learning_rate: 1e-3
  weight_decay: 1e-4
  batch_size: 32
strategy: {name: fedavg}
privacy: {epsilon: 8}  # The paper trains with DP-SGD, but states neither its ε nor its layers' sizes.
evidence: {calibrate: false, threshold: probability, target: 0.5}
