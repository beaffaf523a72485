"""Searches a job's embeddings, and finds its duplicates.

The caller's process multiplies. Models run in `child`, which `encoder` starts and ends.
"""
