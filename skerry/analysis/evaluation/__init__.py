"""Scores what a model found against the truth: reads it, matches it, and measures."""
