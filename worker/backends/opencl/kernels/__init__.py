"""Which of the CPU's kernels also run on a `UMat`, and when not. Few need a body of their own.

An `unless` refuses what would take a NumPy branch, what OpenCV would map back to the host, and what
its OpenCL kernel gets wrong. `python -m tests.worker.backends.opencl.sweep` finds all three.
"""
