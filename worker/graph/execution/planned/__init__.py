"""Runs a CPU island as `fuse_strips` and `plan_buffers` planned it."""
