"""The coordinator's daemon."""
