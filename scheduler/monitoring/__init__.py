"""Flower, and the metrics for Prometheus."""
