"""The little plumbing that no library provides."""
