"""Architectures, their flat layout, and the model file. Importing this loads no torch."""
