"""The cases that `run` checks and that `bench` measures, for each operator."""
