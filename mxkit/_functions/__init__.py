"""Checking a Python function on the suite's cases, in this process."""
