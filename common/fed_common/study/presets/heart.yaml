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
model: {name: linear}
rounds: 10
training: {optimizer: sgd, learning_rate: 0.05, batch_size: 16}
