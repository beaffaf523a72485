"""Finds, fetches and describes model files, with no runtime."""
