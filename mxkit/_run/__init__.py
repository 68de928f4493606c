"""Building kernels and running them on cases."""
