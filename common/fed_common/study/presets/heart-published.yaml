extends: heart
name: heart-published
description: >-
  Coronary artery disease with a recurrent network, as published. A row is a sequence of one step.
model: {name: gru, hidden: [64, 32], dropout: 0.2, output: sigmoid}
rounds: 20
head_start: false
training: {loss: cross-entropy, optimizer: adam, learning_rate: 1e-3, batch_size: 32}
strategy: {name: fedavg}
evidence: {calibrate: false, threshold: probability, target: 0.5}
