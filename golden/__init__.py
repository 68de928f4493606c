"""The expected bytes, in NumPy. Shares docs/numerics.md with the kernels, and no code."""
