"""The kernels of `graph/ops/images/`."""
