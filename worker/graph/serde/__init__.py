"""The versioned JSON form of a graph."""
