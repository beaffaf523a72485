"""Runs a job's chunks, each in three steps: read, run, commit."""
