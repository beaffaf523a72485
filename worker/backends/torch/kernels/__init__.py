"""Kernels on batches. Each gives what the CPU's gives, or leaves the node to it."""
