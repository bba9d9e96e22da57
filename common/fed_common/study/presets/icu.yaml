name: icu
description: >-
  Death in hospital from the first 48 hours of an intensive care stay, with the variables of the
  PhysioNet/Computing in Cardiology Challenge 2012.
data:
  kind: events
  classes: [survived, died]
  label:
    column: In-hospital_death
    map: {0: survived, 1: died}
    per_patient: false  # A patient may survive one stay and die in the next.
  id: RecordID
  time: Time
  variable: Parameter
  value: Value
  step: 1
  steps: 48
  missing: [-1]
  outliers: missing  # Monitors record a pressure of 0 when a line is off, and people type a pH of 735.
  features:
    Age: {unit: years, range: [14, 110]}
    Gender: {categories: [0, 1]}  # female, male
    Height: {unit: cm, range: [100, 230]}
    Weight: {unit: kg, range: [20, 350]}
    ICUType: {categories: [1, 2, 3, 4]}  # coronary, cardiac surgery, medical, surgical
    GCS: {range: [3, 15]}
    HR: {unit: bpm, range: [10, 250]}
    RespRate: {unit: /min, range: [1, 80]}
    Temp: {unit: °C, range: [25, 44]}
    SysABP: {unit: mmHg, range: [20, 300]}
    DiasABP: {unit: mmHg, range: [10, 200]}
    MAP: {unit: mmHg, range: [15, 250]}
    NISysABP: {unit: mmHg, range: [20, 300]}
    NIDiasABP: {unit: mmHg, range: [10, 200]}
    NIMAP: {unit: mmHg, range: [15, 250]}
    Urine: {unit: mL, range: [0, 3000]}
    MechVent: {categories: [0, 1]}
    FiO2: {unit: fraction, range: [0.2, 1]}
    SaO2: {unit: "%", range: [20, 100]}
    PaO2: {unit: mmHg, range: [10, 700]}
    PaCO2: {unit: mmHg, range: [5, 200]}
    pH: {range: [6.5, 8]}
    HCO3: {unit: mmol/L, range: [2, 60]}
    Lactate: {unit: mmol/L, range: [0, 35]}
    Na: {unit: mEq/L, range: [90, 190]}
    K: {unit: mEq/L, range: [1, 12]}
    Mg: {unit: mg/dL, range: [0.3, 12]}
    Glucose: {unit: mg/dL, range: [5, 1600]}
    BUN: {unit: mg/dL, range: [0, 250]}
    Creatinine: {unit: mg/dL, range: [0, 25]}
    Albumin: {unit: g/dL, range: [0.5, 7]}
    Bilirubin: {unit: mg/dL, range: [0, 85]}
    ALP: {unit: IU/L, range: [0, 5000]}
    ALT: {unit: IU/L, range: [0, 20000]}
    AST: {unit: IU/L, range: [0, 40000]}
    Cholesterol: {unit: mg/dL, range: [10, 700]}
    TroponinI: {unit: µg/L, range: [0, 60]}
    TroponinT: {unit: µg/L, range: [0, 35]}
    HCT: {unit: "%", range: [5, 70]}
    WBC: {unit: /nL, range: [0, 300]}
    Platelets: {unit: /nL, range: [0, 2500]}
  subgroups:
    Gender: {categories: [0, 1]}
    Age: {bands: [50, 65, 80]}
# On these summaries an MLP validates at least as well as `gru`, in half the time.
model:
  name: mlp
  hidden: [128]
  dropout: 0.5
  squash: 3
  summaries: [first, last, mean, min, max, deviation, last-deviation, ever]
rounds: 30
training: {optimizer: sgd, learning_rate: 0.1, rate_decay: 0.95, weight_decay: 0.01, batch_size: 64}
strategy: {name: fedavgm, momentum: 0.8}
