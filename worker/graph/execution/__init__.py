"""Runs a planned graph."""
