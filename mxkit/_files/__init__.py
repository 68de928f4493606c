"""Reading tensors and dumps, and writing files without losing any."""
