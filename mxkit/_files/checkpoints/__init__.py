"""Models as people have them: which files, which tensors, and which of those belong together."""
