"""Compiles graphs and runs them over chunks of a job, on one pinned device.

The scheduler goes through `interface`.
"""
