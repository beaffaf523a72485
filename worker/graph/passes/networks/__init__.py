"""Passes that depend on the models which are bound to a graph."""
