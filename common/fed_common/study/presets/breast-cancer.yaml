name: breast-cancer
description: >-
  Malignancy from measurements of cell nuclei in a fine-needle aspirate, with the columns of the
  Wisconsin Diagnostic Breast Cancer data (Wolberg, Street and Mangasarian).
data:
  kind: table
  classes: [benign, malignant]
  label: {column: diagnosis, map: {B: benign, M: malignant}}
  features:
    mean radius: {range: [0, 40]}
    mean texture: {range: [0, 50]}
    mean perimeter: {range: [0, 300]}
    mean area: {range: [0, 4000]}
    mean smoothness: {range: [0, 0.3]}
    mean compactness: {range: [0, 0.5]}
    mean concavity: {range: [0, 0.6]}
    mean concave points: {range: [0, 0.3]}
    mean symmetry: {range: [0, 0.4]}
    mean fractal dimension: {range: [0, 0.15]}
    radius error: {range: [0, 4]}
    texture error: {range: [0, 8]}
    perimeter error: {range: [0, 30]}
    area error: {range: [0, 800]}
    smoothness error: {range: [0, 0.04]}
    compactness error: {range: [0, 0.2]}
    concavity error: {range: [0, 0.5]}
    concave points error: {range: [0, 0.08]}
    symmetry error: {range: [0, 0.1]}
    fractal dimension error: {range: [0, 0.04]}
    worst radius: {range: [0, 50]}
    worst texture: {range: [0, 80]}
    worst perimeter: {range: [0, 400]}
    worst area: {range: [0, 6000]}
    worst smoothness: {range: [0, 0.3]}
    worst compactness: {range: [0, 1.5]}
    worst concavity: {range: [0, 2]}
    worst concave points: {range: [0, 0.4]}
    worst symmetry: {range: [0, 1]}
    worst fractal dimension: {range: [0, 0.3]}
model: {name: linear}
rounds: 15
training: {optimizer: sgd, learning_rate: 0.1, weight_decay: 0.01, batch_size: 16}
