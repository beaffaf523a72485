"""From a job's inputs to its sources."""
