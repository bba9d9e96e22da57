"""Frames, messages, TLS and identities."""
