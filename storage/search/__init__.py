"""A job's embeddings as one matrix, in a cache that can be deleted at any time."""
