name: heart
description: >-
  Coronary artery disease from ten routine findings, with the columns of the UCI Heart Disease
  data (Janosi, Steinbrunn, Pfisterer and Detrano).
data:
  kind: table
  classes: [healthy, disease]
  label: {column: num, map: {0: healthy, 1: disease, 2: disease, 3: disease, 4: disease}}
  features:
    age: {unit: years, range: [18, 100]}
    sex: {categories: [0, 1]}  # female, male
    cp: {categories: [1, 2, 3, 4]}  # typical angina, atypical angina, other pain, no pain
    trestbps: {unit: mmHg, range: [60, 240], missing: [0]}
    chol: {unit: mg/dL, range: [80, 700], missing: [0]}
    fbs: {categories: [0, 1]}  # fasting blood sugar above 120 mg/dL
    restecg: {categories: [0, 1, 2]}  # normal, ST-T abnormality, ventricular hypertrophy
    thalach: {unit: bpm, range: [40, 230]}
    exang: {categories: [0, 1]}  # angina on exercise
    oldpeak: {unit: mm, range: [-4, 8]}
  subgroups:
    sex: {categories: [0, 1]}
    age: {bands: [50, 60]}
model: {name: linear, masks: true}
rounds: 8
# Strong decay suits a few hundred records. Calibration then restores the probabilities' scale.
training: {optimizer: sgd, learning_rate: 0.05, weight_decay: 0.4, batch_size: 32}
# The classes are about as common as each other, and a fitted threshold would rest on few records.
evidence: {threshold: probability, target: 0.5}
