# The published schizophrenia recipe on ABIDE, because the paper's own data is not public.
extends: schizophrenia-published
name: tvfed-abide
description: Autism from resting-state fMRI, with the MLP and training of TVFed-P.
data:
  regions: 111
  classes: [control, autism]
  label: {column: DX_GROUP, map: {1: autism, 2: control}}
  id: FILE_ID
rounds: 10  # The paper has 100.
