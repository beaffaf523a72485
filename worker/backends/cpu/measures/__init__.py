"""The kernels of `graph/ops/measures/`."""
