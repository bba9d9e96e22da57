name: adaptive-published
description: >-
  Four classes of brain MRI, switching between FedAvg and FedSGD on the sites' divergence, as
  published. The paper has ten sites, and also uses googlenet, efficientnetv2 and resnet-rs.
data:
  kind: images
  classes: [glioma, meningioma, notumor, pituitary]
  size: 224
# The paper gives no dropout rate, frozen depth, learning rate, schedule or threshold.
model: {name: vgg16, dropout: 0.3}
rounds: 20
training:
  optimizer: sgd
  learning_rate: 0.01
  weight_decay: 0
  epochs: 1
  batch_size: 32
  freeze: {stages: 3}
  patience: 5
strategy: {name: adaptive}
evidence: {calibrate: false}
