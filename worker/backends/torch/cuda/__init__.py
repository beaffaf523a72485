"""Our own CUDA kernels, and the calls to the driver that they need."""
