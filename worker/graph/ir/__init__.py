"""What a graph is made of: values, ops and nodes."""
