"""The built-in ops: signatures and shape rules. Their kernels are in `worker/backends/`."""
