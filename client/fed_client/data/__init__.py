"""Readers that turn a site's own files into the records that a study describes."""
