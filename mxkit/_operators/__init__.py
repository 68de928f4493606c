"""The operators and their registry: what joins golden, inputs, kernels and plans under one name."""
