"""A hospital's daemon, and prediction with a finished model."""
