"""Takes a job in, and lists its inputs into chunks."""
