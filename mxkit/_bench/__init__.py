"""Instruction counts and modelled cycles of the region between the marker functions."""
