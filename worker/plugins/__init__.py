"""Users' own ops, kernels and backends."""
