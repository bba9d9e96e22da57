"""Embedded data for any study, written as the files that a hospital would have."""
