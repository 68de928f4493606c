"""Models of how hardware matrix units sum their products."""
