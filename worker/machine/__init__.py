"""The cores and the memory that a worker's processes share."""
