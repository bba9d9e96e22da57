name: pneumonia-published
description: Pneumonia on chest X-rays, by EfficientNet-B3 with FedProx, as published.
data:
  kind: images
  classes: [NORMAL, PNEUMONIA]
  patient: {pattern: '^(person\d+|(?:NORMAL2-)?IM-\d+)'}
  size: 300
model: {name: efficientnet-b3}
rounds: 15
training:
  learning_rate: 1e-3
  weight_decay: 0
  epochs: 5
  batch_size: 32
  proximal_mu: 0.05  # The paper also tries 0.5.
strategy: {name: fedavg, weighting: equal}
evidence: {calibrate: false, threshold: probability, target: 0.5}
