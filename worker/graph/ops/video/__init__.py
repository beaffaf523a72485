"""Frames, and their place in a stream."""
