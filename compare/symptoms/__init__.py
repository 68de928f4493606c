"""Patterns in an output's errors. Each function yields the symptoms that hold."""
