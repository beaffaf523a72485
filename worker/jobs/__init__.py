"""Runs a job's chunks. `runner` claims each one, and takes it through `read`, `run`, `commit`."""
