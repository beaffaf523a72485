"""Scores and compares stored jobs: for a command directly, and for the API in a process apart."""
