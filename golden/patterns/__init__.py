"""Generated inputs that aim at the corners of each format."""
