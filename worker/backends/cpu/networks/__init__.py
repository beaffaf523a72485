"""The kernels of `graph/ops/networks/`."""
