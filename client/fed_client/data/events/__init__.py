"""Event logs: rows of time, variable and value, binned into a sequence for each record."""
