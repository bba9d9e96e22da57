"""CSV and Excel files, from cells to values. Event logs and label tables are read by these too."""
