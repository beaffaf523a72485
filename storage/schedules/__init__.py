"""Datasets, schedules, and what schedules remember of files."""
