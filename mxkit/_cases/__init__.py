"""Making cases, and keeping them in directories."""
