"""Arithmetic, logic and channels: each element by itself."""
