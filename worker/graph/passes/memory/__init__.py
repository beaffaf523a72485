"""Passes that spare memory: narrow types, strips and pooled buffers."""
