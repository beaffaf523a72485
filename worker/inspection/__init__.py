"""What can be said of a job or a graph without running it."""
