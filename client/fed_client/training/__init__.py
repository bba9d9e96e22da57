"""What a site computes from its records."""
