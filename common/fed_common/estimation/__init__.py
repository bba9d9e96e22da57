"""What summed, and perhaps noised, counts say of ranks, calibration and the best threshold."""
