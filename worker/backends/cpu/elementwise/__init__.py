"""The kernels of `graph/ops/elementwise/`."""
