"""Differential privacy at a site: sampling, clipping and noise."""
