"""Comparing outputs with golden, and saying why they differ."""
