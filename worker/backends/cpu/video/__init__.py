"""The kernels of `graph/ops/video/`."""
