"""Deletes jobs, and whatever nothing refers to."""
