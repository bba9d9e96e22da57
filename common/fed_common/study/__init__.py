"""A study: its schema, its quantities, its privacy plan and the presets."""
