"""Flower, metrics and beat's health."""
