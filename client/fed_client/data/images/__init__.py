"""Pictures, NIfTI volumes and DICOM files, decoded into the square views that a model takes."""
