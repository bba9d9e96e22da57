# The recipe is that of `pneumonia`. It has not been tuned on real tuberculosis data.
extends: pneumonia
name: tuberculosis
description: Whether a chest X-ray shows tuberculosis.
data:
  classes: [Normal, Tuberculosis]
  patient: null
