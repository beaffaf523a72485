"""A job's compiled graph, with its models and values."""
