"""Limits, leaks and baselines: each judges a test by its figures, once it has been torn down."""
